"""Writes a PyTorch module as an ONNX file that is still the module's training problem."""

import os
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir
import torch

from apcc.errors import ExportError, ExportWarning
from apcc.export import audit, comparison, conversion, rewrites, weightless
from apcc.export.call import Call, Dims, Example

# Protobuf cannot hold 2 GiB, and makes several copies of what it holds.
MAX_EMBEDDED_BYTES = 1 << 30


@dataclass(frozen=True)
class Export:
    """A file that `export` wrote, and whether apcc's gradients for it were found to be right."""

    path: Path
    compared: bool


def export(
    module: torch.nn.Module,
    example: Example,
    path: str | os.PathLike[str],
    *,
    dims: Dims = (),
    weights: bool = True,
    compare: bool = True,
    program: str | os.PathLike[str] | None = None,
) -> Export:
    """Writes a file whose inputs are the example's tensors, and whose one output is `loss`.

    Args:
        module: returns its loss alone, first in a tuple, or under the name `loss`.
        example: one batch of the forward's arguments, by position or by name. Those that are not
            tensors are fixed in the file.
        path: the ONNX file. Weights of over 1 GiB go beside it, with `.data` added to its name.
        dims: names for symbolic dimensions, which `--dim` binds: for the leading dimensions of
            every input, or by input. None leaves a dimension fixed.
        weights: false leaves out the parameters' values, as is done anyway if some are on the meta
            device. Buffers keep theirs.
        compare: trains the file for one step with apcc, and checks its loss and gradients.
        program: the apcc program. Default: the APCC variable, or else `apcc` on the PATH.

    Raises:
        ExportError: the file would not train as the module does. Nothing is written.
    """
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise ExportError(f"cannot write {path}: name a file in a folder that exists")
    call = Call.bind(module, example, dims)
    weights = weights and not any(parameter.is_meta for parameter in module.parameters())

    with weightless.stand_ins(module):
        traced, tracer_warnings = call.trace()
        audit.refuse_lost_calls(traced)
        notes = audit.hidden_dropout(module, traced) + audit.assigned_attributes(tracer_warnings)
        rewrites.restore_training(traced.graph_module)
        model = conversion.to_onnx(traced, call, weights=weights)

    compared = False
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        staged = Path(scratch, "staged", path.name)
        _save(model, staged)
        if compare:
            try:
                if not weights:
                    raise comparison.NotComparedError("the file has no weights")
                comparison.compare_step(call, staged, Path(scratch), program)
                compared = True
            except comparison.NotComparedError as reason:
                notes.append(
                    f"the comparison with PyTorch's gradients was not made, since {reason}; "
                    "a custom autograd.Function or a gradient hook would go unnoticed"
                )
        # Before the file appears, in case warnings are errors.
        for note in notes:
            warnings.warn(note, ExportWarning, stacklevel=2)
        _publish(staged, path)
    return Export(path, compared)


def _data_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def _save(model: ir.Model, path: Path) -> None:
    path.parent.mkdir()
    tensors = (value.const_value for value in model.graph.initializers.values())
    large = sum(tensor.nbytes for tensor in tensors if tensor is not None) > MAX_EMBEDDED_BYTES
    ir.save(model, path, format="protobuf", external_data=_data_file(path).name if large else None)


def _publish(staged: Path, path: Path) -> None:
    if _data_file(staged).exists():
        # An older graph must never be seen beside the new weights.
        path.unlink(missing_ok=True)
        _data_file(staged).replace(_data_file(path))
    staged.replace(path)
