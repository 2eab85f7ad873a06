"""Batch and instance norm in training mode, which the ONNX exporter turns into eval mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import onnx_ir as ir
import torch
from torch import Tensor, nn

from apcc.export.modes import by_mode

# The exporter takes training_mode off a BatchNormalization whose statistics nothing reads, so the
# operator passes through it under another name.
_DOMAIN = "apcc"


@dataclass(frozen=True)
class CumulativeAverage:
    """Stands for momentum=None, for which PyTorch reads the count into a Python number."""

    norm: nn.Module


@contextmanager
def cumulative_averages_marked(module: nn.Module) -> Iterator[None]:
    """Has each batch norm without a momentum pass a `CumulativeAverage` in its place."""
    norms = [
        part
        for part in module.modules()
        if isinstance(part, nn.modules.batchnorm._BatchNorm)
        and part.momentum is None
        and part.training
        and part.track_running_stats
    ]
    try:
        for norm in norms:
            vars(norm)["momentum"] = CumulativeAverage(norm)
        yield
    finally:
        for norm in norms:
            norm.momentum = None


def _update(running: Tensor, value: Tensor, momentum: float | Tensor) -> None:
    # A later call reads the result, in evaluation too.
    running.copy_(by_mode((1 - momentum) * running + momentum * value.detach(), running))


def _unbiased(variance: Tensor, x: Tensor) -> Tensor:
    count = variance.new_full((), x.numel() // variance.numel())
    return variance * (count / (count - 1))


def _scaled(
    centered: Tensor, variance: Tensor, eps: float, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    y = centered * _along_channels((variance + eps).rsqrt(), centered)
    y = y if weight is None else y * _along_channels(weight, y)
    return y if bias is None else y + _along_channels(bias, y)


def _along_channels(vector: Tensor, x: Tensor) -> Tensor:
    return vector.reshape([-1] + [1] * (x.ndim - 2))


def spelled_out(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    _training: bool,
    momentum: float | Tensor,
    eps: float,
    *_: bool,
) -> Tensor:
    """aten.batch_norm in training mode, in arithmetic and buffer updates."""
    axes = [0, *range(2, x.ndim)]
    mean = by_mode(x.mean(axes), running_mean)
    centered = x - _along_channels(mean, x)
    variance = by_mode((centered * centered).mean(axes), running_var)
    _update(running_mean, mean, momentum)
    _update(running_var, _unbiased(variance, x), momentum)
    return _scaled(centered, variance, eps, weight, bias)


def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    _use_input_stats: bool,
    momentum: float,
    eps: float,
    *_: bool,
) -> Tensor:
    """aten.instance_norm in training mode, with its running statistics updated."""
    tracked = _scaled(x - _along_channels(running_mean, x), running_var, eps, weight, bias)
    rows = x.flatten(2)
    mean = rows.mean(2)
    variance = (rows - mean.unsqueeze(2)).square().mean(2)
    _update(running_mean, mean.mean(0), momentum)
    _update(running_var, _unbiased(variance, x).mean(0), momentum)
    return by_mode(nn.functional.instance_norm(x, weight=weight, bias=bias, eps=eps), tracked)


def as_operator(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    _training: bool,
    momentum: float,
    eps: float,
    *_: bool,
) -> Tensor:
    """aten.batch_norm in training mode, as one node, whose statistics apcc updates itself."""
    weight = x.new_ones(x.shape[1]) if weight is None else weight
    bias = x.new_zeros(x.shape[1]) if bias is None else bias
    return torch.onnx.ops.symbolic(
        f"{_DOMAIN}::BatchNormalization",
        [x, weight, bias, running_mean, running_var],
        {"epsilon": float(eps), "momentum": 1.0 - momentum, "training_mode": 1},
        dtype=x.dtype,
        shape=x.shape,
        version=1,
    )


def finish_operators(model: ir.Model) -> None:
    """Turns what `as_operator` wrote into ONNX's own operator."""
    for node in [node for node in model.graph if node.domain == _DOMAIN]:
        result = node.outputs[0]
        norm = ir.node(
            node.op_type,
            node.inputs,
            node.attributes,
            num_outputs=3,
            name=node.name,
            metadata_props=node.metadata_props,
        )
        norm.outputs[1].name = f"{result.name}.running_mean"
        norm.outputs[2].name = f"{result.name}.running_var"
        ir.convenience.replace_nodes_and_values(
            model.graph, node, [node], [norm], [result], norm.outputs[:1]
        )
    model.opset_imports.pop(_DOMAIN, None)
