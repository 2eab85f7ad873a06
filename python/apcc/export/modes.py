"""Values that differ between training and evaluation, where no ONNX operator says so."""

from collections.abc import Callable

import onnx_ir as ir
import torch
from torch import Tensor

_DOMAIN = "apcc.modes"
# On a Where that always takes its first choice. apcc's evaluation takes the second.
_MARK = "apcc.by_mode"


def by_mode(training: Tensor, evaluation: Tensor) -> Tensor:
    """The first in training, and the second, which has the same shape, in evaluation."""
    return torch.onnx.ops.symbolic(
        f"{_DOMAIN}::ByMode",
        [training, evaluation.to(training.dtype)],
        dtype=training.dtype,
        shape=training.shape,
        version=1,
    )


def only_in_training(dropout: Callable[[Tensor, float, bool], Tensor]) -> Callable[..., Tensor]:
    """A dropout function that evaluation leaves out, however it is spelled."""
    return lambda x, p, train: by_mode(dropout(x, p, train), x) if train and p else x


def finish_nodes(model: ir.Model) -> None:
    """Turns what `by_mode` wrote into standard ONNX."""
    for node in [node for node in model.graph if node.domain == _DOMAIN]:
        value = ir.tensor(True, ir.DataType.BOOL)
        true = ir.node("Constant", [], {"value": value}, name=f"{node.name}.training")
        true.outputs[0].name = f"{node.outputs[0].name}.training"
        choice = ir.node(
            "Where",
            [true.outputs[0], *node.inputs],
            name=node.name,
            metadata_props={**node.metadata_props, _MARK: "1"},
        )
        ir.convenience.replace_nodes_and_values(
            model.graph, node, [node], [true, choice], node.outputs, choice.outputs
        )
    model.opset_imports.pop(_DOMAIN, None)
