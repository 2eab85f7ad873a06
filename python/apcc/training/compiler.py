"""A compiled plan for each shape of batch that a module meets."""

import logging
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from apcc import _native
from apcc.export import export
from apcc.export.call import Dims, named_axes
from apcc.training.batch import Batch
from apcc.training.flags import Flags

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
        self._job, self._outputs = job, outputs
        self._modes = _Modes(module)
        self._plans: dict[Hashable, _native.Plan] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="apcc-")
        has_weights = not any(parameter.is_meta for parameter in module.parameters())
        self._model = self._export(
            example, dims, weights=has_weights, compare=compare and has_weights
        )
        self._axes = named_axes(example.tensors, dims)

    def plan_for(self, batch: Batch) -> _native.Plan:
        """Compiles only the first time."""
        if (plan := self._plans.get(batch.signature())) is not None:
            return plan
        sizes = self._symbolic_sizes(batch)
        model = (
            self._model
            if sizes is not None
            else self._export(batch, (), weights=False, compare=False)
        )
        bound = [("--dim", f"{dim}={size}") for dim, size in (sizes or {}).items()]
        plan = self._plans[batch.signature()] = _native.compile(
            str(model), self._job, self._flags + bound
        )
        for note in plan.notes:
            _log.info(note)
        return plan

    def _export(self, batch: Batch, dims: Dims, *, weights: bool, compare: bool) -> Path:
        path = Path(self._folder.name, f"model{len(self._plans) or ''}.onnx")
        arguments = {name: t if t.is_meta else t.cpu() for name, t in batch.tensors.items()}
        with self._modes.restored():
            export(
                self.module,
                arguments | batch.settings,
                path,
                dims=dims,
                outputs=self._outputs,
                loss=self.trains,
                weights=weights,
                compare=compare,
            )
        return path

    def _symbolic_sizes(self, batch: Batch) -> dict[str, int] | None:
        """None unless the batch differs from the example in symbolic dimensions alone."""
        known = self.example.tensors
        if batch.tensors.keys() != known.keys() or repr(batch.settings) != repr(
            self.example.settings
        ):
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


class _Modes:
    """Training mode and frozen parameters, which a later export must find as the first did."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._training = {each: each.training for each in module.modules()}
        self._trained = {name: each.requires_grad for name, each in module.named_parameters()}

    @contextmanager
    def restored(self) -> Iterator[None]:
        present = _Modes(self._module)
        self._apply()
        try:
            yield
        finally:
            present._apply()

    def _apply(self) -> None:
        for each, training in self._training.items():
            each.training = training
        for name, parameter in self._module.named_parameters():
            parameter.requires_grad_(self._trained.get(name, parameter.requires_grad))
