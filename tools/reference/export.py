"""Exports a PyTorch model as ONNX that still is the model's training problem."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch.onnx import TrainingMode


def export_onnx(
    model: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    path: Path,
    *,
    outputs: Sequence[str] = ("loss",),
    dynamic_dims: Sequence[str] = (),
    external_weights: bool = True,
    dynamo: bool = True,
    opset: int | None = None,
) -> None:
    """Writes the raw graph: the exporter's optimizer would merge, untie and rename parameters.

    Args:
        model: its parameters keep their names. On the meta device, they become typed inputs.
        example: one batch, keyed by the names of the model's arguments, in their order.
        path: the ONNX file.
        outputs: names for what the model returns.
        dynamic_dims: names for the leading dimensions of every input, which `--dim` binds.
        external_weights: puts the weights in a file beside the graph. Needs `dynamo`.
        dynamo: false selects the older, TorchScript exporter. It runs the model once, which moves
            the running statistics of one in training mode.
        opset: None leaves it to the exporter.
    """
    # Given one tensor twice, the exporter would read only one of the two inputs.
    arguments = tuple(tensor.clone() for tensor in example.values())
    dims = {name: dict(enumerate(dynamic_dims)) for name in example} if dynamic_dims else None
    weightless = any(parameter.is_meta for parameter in model.parameters())

    # The exporter's warnings are about its own internals, and about packages that we do not use.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            arguments,
            path,
            input_names=list(example),
            output_names=list(outputs),
            optimize=False,
            do_constant_folding=False,
            dynamic_shapes=dims if dynamo else None,
            dynamic_axes=None if dynamo else dims,
            export_params=not weightless,
            keep_initializers_as_inputs=weightless,
            external_data=external_weights,
            dynamo=dynamo,
            opset_version=opset,
            training=TrainingMode.TRAINING if model.training else TrainingMode.EVAL,
            verbose=False,
        )
