"""Writes a PyTorch module as an ONNX file that is still the module's training problem."""

import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from apcc.errors import ExportError, ExportWarning
from apcc.export import (
    audit,
    comparison,
    conversion,
    custom_gradients,
    files,
    rewrites,
    tracing,
    weightless,
)
from apcc.export.call import Call, Dims, Example
from apcc.export.outline import Outline
from apcc.export.program import NotComparedError, Program
from apcc.export.results import Results
from apcc.export.sizes import ValidSizes

_ADVICE = "write the gradient that you want with operators and detach()"


@dataclass(frozen=True)
class Export:
    """A file that `export` wrote, and whether apcc's step on it was found to be PyTorch's.

    `sizes.admit({"batch": 8})` tells whether the file is the module at those sizes too. `unread`
    names the parameters that it keeps without values, though nothing reads them.
    """

    path: Path
    compared: bool
    sizes: ValidSizes = field(repr=False, compare=False)
    outline: Outline = field(repr=False, compare=False)
    unread: list[str] = field(repr=False, compare=False)


def export(
    module: torch.nn.Module,
    example: Example,
    path: str | os.PathLike[str],
    *,
    dims: Dims = (),
    outputs: Sequence[str] = (),
    loss: bool = True,
    weights: bool = True,
    keep_unread: bool = False,
    compare: bool = True,
    program: str | os.PathLike[str] | None = None,
) -> Export:
    """Writes a file whose inputs are the example's tensors, and whose first output is `loss`.

    Args:
        module: returns its loss alone, first in a tuple, or under the name `loss`.
        example: one batch of the forward's arguments, by position or by name. Those that are not
            tensors are fixed in the file.
        path: the ONNX file. Weights of over 1 GiB go beside it, with `.data` added to its name.
        dims: names for symbolic dimensions, which `--dim` binds: for the leading dimensions of
            every input, or by input. None leaves a dimension fixed.
        outputs: further results to keep: their keys or fields, or names for those that follow the
            loss in a tuple.
        loss: false exports for inference, with `outputs`, or else every tensor that is returned.
        weights: false leaves out the parameters' values, as is done anyway if some are on the meta
            device. Buffers keep theirs.
        keep_unread: keeps the parameters that nothing reads, in a file without weights too.
        compare: runs one step with apcc, and checks its outputs, gradients and updated buffers.
        program: the apcc program. Default: the APCC variable, the wheel's own, or the PATH's.

    Raises:
        ExportError: the file would not train as the module does. Nothing is written.
    """
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise ExportError(f"cannot write {path}: name a file in a folder that exists")
    results = Results(loss, (outputs,) if isinstance(outputs, str) else tuple(outputs))
    weights = weights and not any(parameter.is_meta for parameter in module.parameters())

    with torch.inference_mode(False), weightless.stand_ins(module):
        call = Call.bind(module, example, dims, results)
        trace = tracing.trace(call)
        audit.refuse_lost_calls(trace.program)
        outline = Outline.of(trace.program)
        notes = audit.eval_mode(module, trace.program) if loss else []
        notes += audit.assigned_attributes(trace.assigned)
        rewrites.restore_training(trace.program.graph_module)
        model = conversion.to_onnx(trace, call, weights=weights, unread=keep_unread)
    sizes, unread = ValidSizes.of(trace.program, call), conversion.unread_parameters(model, call)
    hooks = custom_gradients.registered_hooks(module)
    lost = " and ".join([*hooks, *trace.custom_gradients]) if loss else ""

    compared = False
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        staged = Path(scratch, "staged", path.name)
        files.stage(model, staged)
        if compare:
            try:
                if not weights:
                    raise NotComparedError("the file has no weights")
                comparison.compare_step(call, model, staged, Program.find(program, Path(scratch)))
                compared = True
            except NotComparedError as reason:
                notes.append(f"the comparison with PyTorch was not made, since {reason}")
            except ExportError as error:
                if not lost:
                    raise
                raise ExportError(f"{error}. A file cannot hold {lost}; {_ADVICE}") from error
        if lost:
            outcome = (
                "changes no gradient of the example, but may on other data"
                if compared
                else "may change its gradients"
            )
            notes.append(f"the file lacks {lost}, which {outcome}; {_ADVICE}")
        # Before the file appears, in case warnings are errors.
        for note in notes:
            warnings.warn(note, ExportWarning, stacklevel=2)
        files.publish(staged, path)
    return Export(path, compared, sizes, outline, unread)


def outline_of(module: torch.nn.Module, example: Example, dims: Dims, results: Results) -> Outline:
    """That of an export, for the cost of a trace alone."""
    with torch.inference_mode(False), weightless.stand_ins(module):
        return Outline.of(tracing.trace(Call.bind(module, example, dims, results)).program)
