"""Spells out, in a traced graph, what the ONNX exporter would drop or get wrong.

The exporter traces the graph again as it decomposes it, so a node may call a Python function.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten

# ATen's codes for a loss's reduction.
_NONE, _MEAN, _SUM = range(3)


def _reduce(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == _NONE else losses.sum() if reduction == _SUM else losses.mean()


def _cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Tensor:
    def unsmoothed() -> Tensor:
        loss: Tensor = aten.cross_entropy_loss(logits, target, weight, reduction, ignore_index)
        return loss

    if not label_smoothing and not target.is_floating_point():
        return unsmoothed()
    axis = min(1, logits.ndim - 1)
    share = label_smoothing / logits.shape[axis]
    costs = -logits.log_softmax(axis)
    if weight is not None:
        costs = costs * weight.reshape(-1, *[1] * (logits.ndim - axis - 1))
    if target.is_floating_point():
        return _reduce((costs * (target * (1 - label_smoothing) + share)).sum(axis), reduction)

    kept = target != ignore_index
    uniform = torch.where(kept, costs.sum(axis), 0.0)
    if reduction == _MEAN:
        counts = kept.to(logits.dtype).flatten()
        if weight is not None:
            counts = counts * weight.index_select(0, torch.where(kept, target, 0).flatten())
        uniform = uniform.sum() / counts.sum()
    else:
        uniform = _reduce(uniform, reduction)
    return (1 - label_smoothing) * unsmoothed() + share * uniform


def _embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, *_: bool, **__: bool
) -> Tensor:
    rows: Tensor = aten.embedding(weight, indices)
    if padding_idx < 0:
        return rows
    return torch.where((indices == padding_idx).unsqueeze(-1), rows.detach(), rows)


def _log_sigmoid(x: Tensor) -> Tensor:
    # With abs and min, the gradient at exactly 0 would depend on how they break the tie.
    negative = x < 0
    small = torch.where(negative, x, -x).exp()
    # ONNX has no log1p, so add back what the sum rounds away.
    total = 1 + small
    log1p = total.log() + ((small - (total - 1)) / total).detach()
    return torch.where(negative, x, 0.0) - log1p


def _binary_cross_entropy_with_logits(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    log_sigmoid = _log_sigmoid(logits)
    if pos_weight is not None:
        log_sigmoid = log_sigmoid * ((pos_weight - 1) * target + 1)
    losses = (1 - target) * logits - log_sigmoid
    return _reduce(losses if weight is None else losses * weight, reduction)


_SPELLINGS: dict[object, Callable[..., Tensor]] = {
    aten.binary_cross_entropy_with_logits.default: _binary_cross_entropy_with_logits,
    aten.cross_entropy_loss.default: _cross_entropy,
    aten.embedding.default: _embedding,
    aten.log_sigmoid.default: _log_sigmoid,
}


def _without_gradient(function: Callable[..., Any], *, in_place: bool) -> Callable[..., Any]:
    def detached(values: Any, keep: list[Any]) -> Any:
        def detach(tensor: Tensor) -> Tensor:
            kept = not tensor.is_floating_point() or any(tensor is other for other in keep)
            return tensor if kept else tensor.detach()

        return tree_map_only(Tensor, detach, values)

    def without_gradient(*args: Any, **kwargs: Any) -> Any:
        if in_place:
            return function(*detached(args, [args[0]]), **kwargs)
        # A call with nothing to do, such as float() of a float, returns its operand, which keeps
        # its gradient.
        return detached(function(*args, **kwargs), tree_leaves(args))

    return without_gradient


def restore_training(region: fx.GraphModule, *, gradients: bool = True) -> None:
    """Rewrites the graph and those nested in it. `gradients` is false inside `no_grad`."""
    for node in region.graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload):
            in_place = node.target._schema.is_mutable
            node.target = _SPELLINGS.get(node.target, node.target)
            if not gradients:
                node.target = _without_gradient(node.target, in_place=in_place)
        elif isinstance(node.target, torch._ops.HigherOrderOperator):
            switches = node.target.name() == "wrap_with_set_grad_enabled"
            for operand in node.all_input_nodes:
                nested = getattr(region, operand.target) if operand.op == "get_attr" else None
                if isinstance(nested, fx.GraphModule):
                    restore_training(nested, gradients=node.args[0] if switches else gradients)
    region.recompile()
