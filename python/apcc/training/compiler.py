"""A compiled plan for each shape of batch that a module meets, in training and in evaluation."""

import logging
import re
import tempfile
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from apcc import _native
from apcc.errors import Error, ExportError, ExportWarning, PlanWarning, list_names
from apcc.export import Export, export, outline_of
from apcc.export.call import Dims, named_axes
from apcc.export.results import Results
from apcc.training.batch import Batch
from apcc.training.flags import Flags
from apcc.training.snapshot import Snapshot

_log = logging.getLogger("apcc")


class Compiler:
    """Only plans from the first export hold the module's weights."""

    def __init__(
        self,
        module: torch.nn.Module,
        example: Batch,
        flags: Flags,
        job: str,
        dims: Dims,
        outputs: Sequence[str],
        *,
        compare: bool,
    ) -> None:
        self.module = module
        self.example = example
        self.trains = "--optimizer" in dict(flags) or (bool(job) and _native.job_trains(job))
        self._flags = flags + [("--keep-output", name) for name in outputs if self.trains]
        self._job, self._dims, self._outputs = job, dims, outputs
        self._snapshot = Snapshot(module)
        self.has_training_mode = self._snapshot.is_training
        # Both go by a batch's signature, and whether the module is put in eval mode.
        self._exports: dict[tuple[Hashable, bool], Export] = {}
        self._plans: dict[tuple[Hashable, bool], _native.Plan] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="apcc-")
        weights = not any(parameter.is_meta for parameter in module.parameters())
        self._first = self._export(example, dims, weights=weights, compare=compare and weights)
        self._exports[example.signature(), False] = self._first
        self._axes = named_axes(example.tensors, dims)
        self.plan_for(example)

    def plan_for(self, batch: Batch, *, evaluating: bool = False) -> _native.Plan:
        """Compiles only the first time."""
        key = batch.signature(), evaluating
        if key in self._plans:
            return self._plans[key]
        model, sizes = self._model_for(batch, evaluating)
        # Files of weights need not hold these. Such a name would be no pattern of itself alone.
        flags = [("--init", f"{name}=0") for name in model.unread if not {*name} & {"*", "="}]
        flags += self._flags + [("--dim", f"{dim}={size}") for dim, size in sizes.items()]
        with self._files_unnamed():
            self._plans[key] = _native.compile(str(model.path), self._job, flags)
        for note in self._plans[key].notes:
            _log.info(note)
        return self._plans[key]

    def evaluates_in_place(self, batch: Batch) -> bool:
        """Whether the batch's own plan can compute what the module does in eval mode."""
        own, wanted = (self._model_for(batch, mode)[0].outline for mode in (False, True))
        return own.evaluated == wanted.evaluated if self.trains else own.exact == wanted.exact

    def warn_of_evaluation(self, batch: Batch) -> None:
        """Of what makes it differ from the module's after `eval()`."""
        if classes := self._snapshot.own_switches() if self.has_training_mode else []:
            warnings.warn(
                "evaluate() sets `training` to False, and does not call the train() or eval() of "
                f"{list_names(classes)}; if that does more, compile the module in eval mode too",
                PlanWarning,
                stacklevel=3,
            )
        if self.trains and self._model_for(batch, self.has_training_mode)[0].outline.is_training:
            warnings.warn(
                "evaluate() turns off dropout or batch statistics that the module keeps on in eval "
                "mode; to keep them, compile it without an optimizer too",
                PlanWarning,
                stacklevel=3,
            )

    def _model_for(self, batch: Batch, evaluating: bool) -> tuple[Export, dict[str, int]]:
        """An export that holds for the batch, and the sizes of its symbolic dimensions."""
        if (sizes := self._symbolic_sizes(batch)) is not None:
            model = self._later_export(self.example, self._dims, evaluating)
            if batch.signature() == self.example.signature() or model.sizes.admit(sizes):
                return model, sizes
        return self._later_export(batch, (), evaluating), {}

    def _later_export(self, batch: Batch, dims: Dims, evaluating: bool) -> Export:
        key = batch.signature(), evaluating
        if key not in self._exports:
            self._check_unchanged()
            with self._snapshot.restored(evaluating=evaluating), warnings.catch_warnings():
                if evaluating:
                    # They are about training.
                    warnings.simplefilter("ignore", ExportWarning)
                self._exports[key] = self._export(batch, dims, weights=False, compare=False)
        return self._exports[key]

    def _check_unchanged(self) -> None:
        """The forward may read what no snapshot holds, such as a global or a configuration."""
        results = Results(self.trains, tuple(self._outputs))
        with self._snapshot.restored():
            outline = outline_of(self.module, self.example.on_cpu(), self._dims, results)
        if outline != self._first.outline:
            raise ExportError(
                "this call needs another export, but the module no longer computes what it did "
                "when it was compiled; undo the change to what its forward reads, or compile again"
            )

    def _export(self, batch: Batch, dims: Dims, *, weights: bool, compare: bool) -> Export:
        with self._files_unnamed():
            return export(
                self.module,
                batch.on_cpu(),
                Path(self._folder.name, f"model{len(self._exports) or ''}.onnx"),
                dims=dims,
                outputs=self._outputs,
                loss=self.trains,
                weights=weights,
                keep_unread=True,
                compare=compare,
            )

    @contextmanager
    def _files_unnamed(self) -> Iterator[None]:
        """The user never sees those files."""
        try:
            yield
        except Error as error:
            path = re.escape(self._folder.name) + r"\S*\.onnx"
            error.args = (re.sub(path, type(self.module).__name__, str(error)),)
            raise

    def _symbolic_sizes(self, batch: Batch) -> dict[str, int] | None:
        """None unless the batch differs from the example in symbolic dimensions alone."""
        known = self.example.tensors
        settings = {repr(sorted(each.settings.items())) for each in (batch, self.example)}
        if batch.tensors.keys() != known.keys() or len(settings) > 1:
            return None
        sizes: dict[str, int] = {}
        for name, tensor in batch.tensors.items():
            if (tensor.dtype, tensor.ndim) != (known[name].dtype, known[name].ndim):
                return None
            for axis, size in enumerate(tensor.shape):
                dim = self._axes.get(name, {}).get(axis)
                if size != (
                    known[name].shape[axis] if dim is None else sizes.setdefault(dim, size)
                ):
                    return None
        return sizes
