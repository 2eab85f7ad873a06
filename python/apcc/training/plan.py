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
from apcc.errors import InputError, PlanWarning
from apcc.training.batch import Array, Batch, by_name
from apcc.training.compiler import Compiler
from apcc.training.weights import Weights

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


@dataclass(frozen=True)
class _Started:
    """A plan for batches of one signature. One that is `evaluating` is of the eval mode."""

    signature: Hashable
    evaluating: bool
    plan: _native.Plan
    session: _native.Session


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
        self._weights = Weights(compiler.module)
        plan = compiler.plan_for(compiler.example)
        session = _native.start(plan, seed, weights, resume, machine.cuda, machine.threads)
        for note in session.notes:
            warnings.warn(note, PlanWarning, stacklevel=3)
        # Each holds all the memory of its plan, and the first the state. Two serve a loader whose
        # last batch is short.
        self._current = _Started(compiler.example.signature(), False, plan, session)
        self._spare: _Started | None = None
        self._spare_has_weights = False

    def step(self, *inputs: object, **named_inputs: object) -> Step:
        """Takes the forward's arguments, or one mapping or tuple of them, as a loader gives it."""
        with self._lock:
            batch = self._bind(inputs, named_inputs)
            self._switch_to(batch)
            self._spare_has_weights = False
            return _step(self._current, batch)

    def evaluate(self, *inputs: object, **named_inputs: object) -> Step:
        """The forward pass alone, as the module computes it in eval mode."""
        with self._lock:
            batch = self._bind(inputs, named_inputs)
            started = self._evaluator_for(batch)
            self._compiler.warn_of_evaluation(batch)
            if not self._compiler.trains:
                return _step(started, batch)
            outputs = started.session.evaluate(batch.tensors)
        loss = outputs.pop("loss").item()
        return Step(loss, {name: batch.result(tensor) for name, tensor in outputs.items()})

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Whole copies of the weights, with the keys and types of the module's own."""
        with self._lock:
            return self._weights.read(self._plan, self._session)

    def load_state_dict(self, weights: Mapping[str, Array], *, strict: bool = True) -> None:
        """Replaces weights, and leaves the optimizer's state. A tied one needs one of its names."""
        with self._lock:
            self._spare_has_weights = False
            self._weights.write(self._plan, self._session, weights, strict=strict)

    def set_lr(self, lr: float) -> None:
        """Replaces the learning rate. Those of groups follow, and a schedule still applies."""
        with self._lock:
            self._session.set_lr(lr)

    def save_checkpoint(self, folder: str | os.PathLike[str]) -> None:
        """All training state, for `resume` or `apcc run --resume`, on any mesh."""
        with self._lock:
            self._session.save_checkpoint(os.fspath(folder))

    def estimate(self, cluster: str = "") -> dict[str, Any]:
        """What `apcc estimate --json` says of the last step's plan."""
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
        """The text of a job file that compiles to the last step's plan."""
        return self._plan.job

    @property
    def _plan(self) -> _native.Plan:
        return self._current.plan

    @property
    def _session(self) -> _native.Session:
        return self._current.session

    def _bind(self, inputs: tuple[object, ...], named_inputs: dict[str, object]) -> Batch:
        module = self._compiler.module
        return Batch.bind(module, by_name(module, inputs, named_inputs), self._compiler.example)

    def _is_spare(self, batch: Batch, *, evaluating: bool) -> bool:
        spare = self._spare
        return spare is not None and (spare.signature, spare.evaluating) == (
            batch.signature(),
            evaluating,
        )

    def _spare_for(self, batch: Batch, *, evaluating: bool) -> _Started:
        if self._spare is None or not self._is_spare(batch, evaluating=evaluating):
            plan = self._compiler.plan_for(batch, evaluating=evaluating)
            self._spare, self._spare_has_weights = None, False
            _log.info("starting a plan for a batch of another shape, or for evaluation")
            session = _native.start(
                plan, self._session.seed, [], "", self._machine.cuda, self._machine.threads
            )
            self._spare = _Started(batch.signature(), evaluating, plan, session)
        return self._spare

    def _switch_to(self, batch: Batch) -> None:
        if batch.signature() == self._current.signature:
            return
        started = self._spare_for(batch, evaluating=False)
        try:
            started.session.copy_state_from(self._session)
        except InputError as error:
            raise InputError(
                f"for a batch of this shape, the module uses other weights or state: {error}"
            ) from None
        self._current, self._spare = started, self._current

    def _evaluator_for(self, batch: Batch) -> _Started:
        is_started = batch.signature() == self._current.signature or self._is_spare(
            batch, evaluating=False
        )
        if not self._compiler.has_training_mode or (
            is_started and self._compiler.evaluates_in_place(batch)
        ):
            self._switch_to(batch)
            return self._current
        started = self._spare_for(batch, evaluating=True)
        if not self._spare_has_weights:
            for name in self._weights.shared(self._plan, started.plan):
                started.session.write(name, self._session.read(name))
            self._spare_has_weights = True
        return started


def _step(started: _Started, batch: Batch) -> Step:
    result = started.session.step(batch.tensors)
    names = [tensor.name for tensor in started.plan.tensors if tensor.is_result]
    outputs = {name: batch.result(started.session.read(name)) for name in names}
    loss = float("nan") if result.loss is None else result.loss
    return Step(loss, outputs, result.grad_norm, result.lr, result.skipped)
