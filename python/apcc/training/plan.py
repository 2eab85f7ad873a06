"""A compiled module with its training state."""

import json
import logging
import os
import threading
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from apcc import _native
from apcc.errors import InputError, PlanWarning, list_names
from apcc.training.batch import Array, Batch, as_tensor, by_name
from apcc.training.compiler import Compiler

# Each holds all the memory of its plan. Two serve a loader whose last batch is short.
_MOST_SESSIONS = 2

_log = logging.getLogger("apcc")


@dataclass(frozen=True)
class Machine:
    """Where the ranks run."""

    cuda: bool
    threads: int


@dataclass(frozen=True)
class Step:
    """What a step gives. `loss` is NaN for a plan that only infers."""

    loss: float
    outputs: dict[str, Array]
    grad_norm: float | None = None
    lr: float | None = None
    skipped: bool = False


class Plan:
    """Steps on whole batches. A batch of a new shape gets a plan of its own, on the same state.

    Other threads run while it compiles or steps. Ctrl-C stops a compilation at once, and takes
    effect at the end of a step, so the state stays whole.
    """

    def __init__(
        self, compiler: Compiler, machine: Machine, seed: int, weights: Sequence[str], resume: str
    ) -> None:
        self._compiler, self._machine = compiler, machine
        self._lock = threading.RLock()
        self._plan = compiler.plan_for(compiler.example)
        session = _native.start(self._plan, seed, weights, resume, machine.cuda, machine.threads)
        for note in session.notes:
            warnings.warn(note, PlanWarning, stacklevel=3)
        # The last one holds the state.
        self._sessions: list[tuple[Hashable, _native.Session]] = [
            (compiler.example.signature(), session)
        ]

    def step(self, *inputs: object, **named_inputs: object) -> Step:
        """Takes the forward's arguments, or one mapping or tuple of them, as a loader gives it."""
        with self._lock:
            batch = self._switch_to(inputs, named_inputs)
            result = self._session.step(batch.tensors)
            names = [tensor.name for tensor in self._plan.tensors if tensor.is_result]
            outputs = {name: batch.result(self._session.read(name)) for name in names}
        loss = float("nan") if result.loss is None else result.loss
        return Step(loss, outputs, result.grad_norm, result.lr, result.skipped)

    def evaluate(self, *inputs: object, **named_inputs: object) -> Step:
        """A training plan's forward pass alone, with dropout off. It changes no weight."""
        if not self._compiler.trains:
            return self.step(*inputs, **named_inputs)
        with self._lock:
            batch = self._switch_to(inputs, named_inputs)
            outputs = self._session.evaluate(batch.tensors)
        loss = outputs.pop("loss").item()
        return Step(loss, {name: batch.result(tensor) for name, tensor in outputs.items()})

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Whole copies of the weights, with the keys and types of the module's own."""
        own = self._compiler.module.state_dict()
        weights: dict[str, torch.Tensor] = {}
        with self._lock:
            for names in self._weight_names():
                if kept := [name for name in names if name in own]:
                    tensor = self._session.read(names[0]).to(own[kept[0]].dtype)
                    weights |= dict.fromkeys(kept, tensor)
        return {name: weights.get(name, value) for name, value in own.items()}

    def load_state_dict(self, weights: Mapping[str, Array], *, strict: bool = True) -> None:
        """Replaces weights, and leaves the optimizer's state. A tied one needs one of its names."""
        own = self._compiler.module.state_dict()
        given = {name: as_tensor(values) for name, values in weights.items() if name in own}
        groups = [names for names in self._weight_names() if own.keys() & names]
        if strict and (unknown := sorted(weights.keys() - own.keys())):
            raise InputError(f"the model has no weight {list_names(unknown)}")
        if strict and (missing := [names[0] for names in groups if not given.keys() & names]):
            raise InputError(f"the weights lack {list_names(missing)}")
        if misfits := [
            name
            for name, tensor in given.items()
            if tensor.shape != own[name].shape or tensor.is_meta
        ]:
            raise InputError(
                f"the weights have another shape, or no values, for {list_names(misfits)}"
            )
        with self._lock:
            for names in groups:
                for name in [name for name in names if name in given][:1]:
                    self._session.write(name, given[name].to(own[name].dtype))

    def set_lr(self, lr: float) -> None:
        """Replaces the learning rate. Those of groups follow, and a schedule still applies."""
        with self._lock:
            self._session.set_lr(lr)

    def save_checkpoint(self, folder: str | os.PathLike[str]) -> None:
        """All training state, for `resume` or `apcc run --resume`, on any mesh."""
        with self._lock:
            self._session.save_checkpoint(os.fspath(folder))

    def estimate(self, cluster: str = "") -> dict[str, Any]:
        """What `apcc estimate --json` says of the last batch's plan."""
        return dict(json.loads(self._plan.estimate(cluster)))

    @property
    def steps(self) -> int:
        """Of training, counting those before a checkpoint."""
        with self._lock:
            return self._session.steps

    @property
    def layouts(self) -> dict[str, str]:
        """How each weight is split, as in `[768, 3*768{tp}]`."""
        return {tensor.name: tensor.layout for tensor in self._plan.tensors if tensor.is_weight}

    @property
    def job(self) -> str:
        """The text of a job file that compiles to the last batch's plan."""
        return self._plan.job

    @property
    def _session(self) -> _native.Session:
        return self._sessions[-1][1]

    def _weight_names(self) -> list[list[str]]:
        return [[each.name, *each.aliases] for each in self._plan.tensors if each.is_weight]

    def _switch_to(self, inputs: tuple[object, ...], named_inputs: dict[str, object]) -> Batch:
        module = self._compiler.module
        batch = Batch.bind(module, by_name(module, inputs, named_inputs), self._compiler.example)
        signature = batch.signature()
        if signature == self._sessions[-1][0]:
            return batch
        plan = self._compiler.plan_for(batch)
        session = dict(self._sessions).get(signature)
        self._sessions = self._sessions[1 - _MOST_SESSIONS :]
        if session is None:
            _log.info("starting a plan for a batch of another shape")
            session = _native.start(
                plan, self._session.seed, [], "", self._machine.cuda, self._machine.threads
            )
        session.copy_state_from(self._session)
        self._plan, self._sessions = plan, [*self._sessions, (signature, session)]
        return batch
