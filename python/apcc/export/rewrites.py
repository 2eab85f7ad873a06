"""Spells out, in a traced graph, what the ONNX exporter would drop or get wrong.

The exporter traces the graph again as it decomposes it, so a node may call a Python function.
apcc itself restores label_smoothing and padding_idx from the nodes' metadata, and keeps a
log-sigmoid finite.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves, tree_map_only

from apcc.export import attention, audit, batch_norm, draws, modes

aten = torch.ops.aten

# ATen's codes for a loss's reduction.
_NONE, _MEAN, _SUM = range(3)


def _cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Tensor:
    loss: Tensor
    if not target.is_floating_point():
        loss = aten.cross_entropy_loss(
            logits, target, weight, reduction, ignore_index, label_smoothing
        )
        return loss
    # ONNX's loss takes only classes, not probabilities.
    axis = min(1, logits.ndim - 1)
    costs = -logits.log_softmax(axis)
    if weight is not None:
        costs = costs * weight.reshape(-1, *[1] * (logits.ndim - axis - 1))
    share = label_smoothing / logits.shape[axis]
    loss = (costs * (target * (1 - label_smoothing) + share)).sum(axis)
    return loss if reduction == _NONE else loss.sum() if reduction == _SUM else loss.mean()


def _dropout(x: Tensor, p: float, train: bool) -> Tensor:
    if not train or p == 0:
        return x
    # ONNX's ratio is below 1.
    return modes.by_mode(x * 0, x) if p == 1 else torch.dropout(x, p, train)


def _copy(target: Tensor, source: Tensor, *_: bool) -> Tensor:
    # The exporter forgets that copy_ broadcasts.
    return target.copy_(source.expand_as(target) if isinstance(source, Tensor) else source)


_SPELLINGS: dict[object, Callable[..., Tensor]] = {
    aten.alpha_dropout.default: modes.only_in_training(torch.alpha_dropout),
    aten.copy_.default: _copy,
    aten.cross_entropy_loss.default: _cross_entropy,
    aten.dropout.default: _dropout,
    aten.dropout_.default: draws.in_place(_dropout),
    aten.feature_alpha_dropout.default: modes.only_in_training(torch.feature_alpha_dropout),
    aten.scaled_dot_product_attention.default: attention.four_dimensional,
    # Attention's result may have other strides in the second trace than in the first.
    aten.view.default: torch.reshape,
    **draws.SPELLINGS,
}


def _is_only_read_by(statistic: object, norm: fx.Node) -> bool:
    """Whether it is a weight that nothing else reads, but for the copy that ends the trace."""
    if not isinstance(statistic, fx.Node) or statistic.op != "placeholder":
        return False
    others = [user for user in statistic.users if user is not norm]
    return (
        len(others) == 1
        and all(user.op == "output" for user in others[0].users)
        and (others[0].target is aten.clone.default)
    )


def _spelling(node: fx.Node, *, nested: bool) -> Any:
    if node.target in (aten.batch_norm.default, aten.instance_norm.default):
        arguments = audit.arguments_of(node)
        statistics = [arguments["running_mean"], arguments["running_var"]]
        if None not in statistics and arguments.get("use_input_stats"):
            return batch_norm.instance_norm
        if None not in statistics and arguments.get("training"):
            alone = not nested and all(_is_only_read_by(value, node) for value in statistics)
            return batch_norm.as_operator if alone else batch_norm.spelled_out
    return _SPELLINGS.get(node.target, node.target)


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


def restore_training(
    region: fx.GraphModule, *, gradients: bool = True, nested: bool = False
) -> None:
    """Rewrites the graph and those nested in it. `gradients` is false inside `no_grad`."""
    for node in region.graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload):
            in_place = node.target._schema.is_mutable
            node.target = _spelling(node, nested=nested)
            if not gradients:
                node.target = _without_gradient(node.target, in_place=in_place)
        elif isinstance(node.target, torch._ops.HigherOrderOperator):
            switches = node.target.name() == "wrap_with_set_grad_enabled"
            for operand in node.all_input_nodes:
                inner = getattr(region, operand.target) if operand.op == "get_attr" else None
                if isinstance(inner, fx.GraphModule):
                    enabled = node.args[0] if switches else gradients
                    restore_training(inner, gradients=enabled, nested=True)
    region.recompile()
