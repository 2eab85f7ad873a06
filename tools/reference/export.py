"""Exports a PyTorch model as ONNX that still is the model's training problem."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch


def export_onnx(
    model: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    path: Path,
    *,
    outputs: Sequence[str] = ("loss",),
    dynamic_dims: Sequence[str] = (),
    external_weights: bool = True,
    dynamo: bool = True,
) -> None:
    """Writes the raw graph: the exporter's optimizer would merge, untie and rename parameters.

    Args:
        model: its parameters keep their names.
        example: one batch, keyed by the names of the model's arguments, in their order.
        path: the ONNX file.
        outputs: names for what the model returns.
        dynamic_dims: names for the leading dimensions of every input, which `--dim` binds.
        external_weights: puts the weights in a file beside the graph. Needs `dynamo`.
        dynamo: false selects the older, TorchScript exporter.
    """
    # Given one tensor twice, the exporter would read only one of the two inputs.
    arguments = tuple(tensor.clone() for tensor in example.values())
    dims = {name: dict(enumerate(dynamic_dims)) for name in example} if dynamic_dims else None

    # The exporter's warnings are about its own internals, and about packages that we do not use.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            arguments,
            path,
            input_names=list(example),
            output_names=outputs,
            optimize=False,
            do_constant_folding=False,
            dynamic_shapes=dims if dynamo else None,
            dynamic_axes=None if dynamo else dims,
            external_data=external_weights,
            dynamo=dynamo,
            verbose=False,
        )
