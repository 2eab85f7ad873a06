"""Checks a file against its module, by one step of the apcc program."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import onnx_ir as ir
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from apcc.errors import ExportError, list_names
from apcc.export import files, fixed_noise, state
from apcc.export.call import Call
from apcc.export.program import LEARNING_RATE, NotComparedError, Program
from apcc.export.results import LOSS

_LOSS_TOLERANCE = 1e-4
_OUTPUT_TOLERANCE = 1e-3
# A gradient may be off by this share of its size, plus the next share of the whole model's: some,
# such as that of an attention key's bias, are nothing but rounding. An update may be off by this
# share of its size, plus the next share of the buffer's.
_CHANGE_TOLERANCE = 1e-2
_ROUNDING_TOLERANCE = 1e-6
# Rounding alone moves ResNet-50's gradients by 1% to 2%, in PyTorch too. So a gradient may also be
# off by a multiple of how far PyTorch's own moves when the weights change in their last bits, up to
# a share of its size.
_JITTER = 2.0**-21
_JITTER_MULTIPLE = 3
_MAX_JITTER_TOLERANCE = 0.1
# In a module with 16-bit parameters the two sides round at different places. These are in epsilons.
_HALF_LOSS_TOLERANCE = 2
_HALF_CHANGE_TOLERANCE = 8
_HALF_ROUNDING_TOLERANCE = 0.25
_HALF_MAX_JITTER_TOLERANCE = 0.5
# Both sides hold weights and gradients, and apcc's result is read back. The rest is headroom.
_COPIES_OF_WEIGHTS = 8


@dataclass(frozen=True)
class _Step:
    """PyTorch's outputs, its gradients by parameter, and its untrained weights afterwards."""

    outputs: dict[str, Tensor]
    gradients: dict[Tensor, Tensor]
    untrained: dict[str, Tensor]


def compare_step(call: Call, model: ir.Model, model_file: Path, program: Program) -> None:
    """Raises `ExportError` unless apcc's step on the example is PyTorch's. Spoils `model`."""
    weight_bytes = sum(parameter.nbytes for parameter in call.module.parameters())
    if _COPIES_OF_WEIGHTS * weight_bytes > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise NotComparedError("the model is too large for this machine's memory")

    plan = program.compile(model_file, call)
    random = any(map(fixed_noise.is_random, model.graph))
    if random:
        fixed_noise.put_in_graph(model.graph)
        model_file = program.scratch / "fixed_noise" / model_file.name
        files.stage(model, model_file)
        plan = program.compile(model_file, call)
    outputs, weights = program.step(plan, call)
    expected = _pytorch_step(call, random)

    total = math.hypot(*map(_norm, expected.gradients.values()))
    if call.results.loss and not math.isfinite(float(expected.outputs[LOSS]) + total):
        raise NotComparedError("PyTorch's loss or gradients for the example are not finite")
    _compare_outputs(call, outputs, expected)
    _compare_updates(call, weights, expected)
    if call.results.loss:
        _compare_gradients(call, weights, expected, total, random)


def _half_epsilon(module: torch.nn.Module) -> float:
    """That of the coarsest 16-bit type among the parameters, or 0."""
    types = {parameter.dtype for parameter in module.parameters()}
    return max((torch.finfo(t).eps for t in types & {torch.float16, torch.bfloat16}), default=0)


def _norm(tensor: Tensor) -> float:
    return float(tensor.double().norm())


def _size(tensor: Tensor) -> float:
    """The norm of its finite elements: a mask may hold infinities."""
    return _norm(tensor.double().nan_to_num(0, 0, 0))


def _distance(actual: Tensor, expected: Tensor) -> float:
    if actual.shape != expected.shape:
        return math.inf
    actual, expected = actual.cpu().double(), expected.cpu().double()
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    return _norm(torch.where(same, 0, actual - expected))


def _compare_outputs(call: Call, outputs: dict[str, Tensor], step: _Step) -> None:
    half = _half_epsilon(call.module)
    loss_tolerance = max(_LOSS_TOLERANCE, _HALF_LOSS_TOLERANCE * half)
    tolerance = max(_OUTPUT_TOLERANCE, _HALF_CHANGE_TOLERANCE * half)
    for name, expected in step.outputs.items():
        error, size = _distance(outputs[name], expected), _size(expected)
        if call.results.loss and name == LOSS:
            if not error <= max(loss_tolerance * size, _ROUNDING_TOLERANCE):
                raise ExportError(
                    f"the file's loss is {outputs[name]:.7g}, where PyTorch has {expected:.7g}"
                )
        elif not error <= max(tolerance, _precision(expected)) * size + _ROUNDING_TOLERANCE:
            raise ExportError(
                f"the file's output '{name}' differs from PyTorch's by {error:.3g} in {size:.3g}"
            )


def _precision(tensor: Tensor) -> float:
    """What some layers of rounding in the tensor's type add up to."""
    return 8 * torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0


def _compare_updates(call: Call, weights: dict[str, Tensor], step: _Step) -> None:
    wrong = []
    half = _half_epsilon(call.module)
    tolerance = max(_CHANGE_TOLERANCE, _HALF_CHANGE_TOLERANCE * half)
    for name, before in state.untrained(call.module).items():
        after = step.untrained[name]
        storage = _ROUNDING_TOLERANCE * (_size(after) + 1)
        if after.is_floating_point() and after.element_size() == 2:
            storage += torch.finfo(after.dtype).eps * _size(after)
        allowed = tolerance * _distance(before, after) + storage
        if not _distance(weights.get(name, before), after) <= allowed:
            wrong.append(name)
    if wrong:
        raise ExportError(f"after one step, the file's {list_names(wrong)} differ from PyTorch's")


def _compare_gradients(
    call: Call, weights: dict[str, Tensor], step: _Step, total: float, random: bool
) -> None:
    @cache
    def jittered() -> _Step:
        with _jitter(call.module):
            return _pytorch_step(call, random)

    half = _half_epsilon(call.module)
    tolerance = max(_CHANGE_TOLERANCE, _HALF_CHANGE_TOLERANCE * half)
    rounding = max(_ROUNDING_TOLERANCE, _HALF_ROUNDING_TOLERANCE * half)
    most_jitter = _HALF_MAX_JITTER_TOLERANCE if half else _MAX_JITTER_TOLERANCE
    wrong = {}
    for name, parameter in call.module.named_parameters(remove_duplicate=False):
        if not parameter.requires_grad:
            continue
        before = parameter.detach().cpu().double()
        actual = (before - weights.get(name, before)) / LEARNING_RATE
        expected = step.gradients.get(parameter, torch.zeros(())).expand_as(actual)
        error, size = _distance(actual, expected), _norm(expected)
        excess = error - tolerance * size - rounding * total
        if 0 < excess <= most_jitter * size:
            moved = _distance(jittered().gradients.get(parameter, expected), expected)
            excess -= _JITTER_MULTIPLE * moved
        if not excess <= 0:
            wrong[name] = f"the first is off by {error:.3g} in {size:.3g}"
    if wrong:
        raise ExportError(
            f"the file's gradients for {list_names(list(wrong))} are not PyTorch's: "
            f"{next(iter(wrong.values()))}"
        )


@contextmanager
def _jitter(module: torch.nn.Module) -> Iterator[None]:
    """Changes the parameters' last bits. They stay the same objects, and so keep their hooks."""
    generator = torch.Generator().manual_seed(0)
    with ExitStack() as stack:
        for parameter in filter(state.is_trained, module.parameters()):
            stack.callback(setattr, parameter, "data", parameter.data)
            noise = torch.randn(parameter.shape, generator=generator).to(parameter)
            share = max(_JITTER, torch.finfo(parameter.dtype).eps)
            parameter.data = parameter.data * (1 + share * noise)
        yield


def _pytorch_step(call: Call, random: bool) -> _Step:
    """Leaves the module, its gradients and the random generator as they were."""
    module, untrained = call.module, state.untrained(call.module)
    before = {parameter: parameter.grad for parameter in module.parameters()}
    with ExitStack() as stack:
        copies = {tensor: state.copy_of(tensor) for tensor in untrained.values()}
        stack.enter_context(state.substituted(module, copies))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(torch.enable_grad())
        if random:
            # The other kernels draw their noise out of sight.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            stack.enter_context(fixed_noise.InPyTorch())
        for parameter, gradient in before.items():
            stack.callback(setattr, parameter, "grad", gradient)
            parameter.grad = None

        outputs = call.run()
        if call.results.loss:
            if not outputs[LOSS].requires_grad:
                raise ExportError("the loss has no gradient: all that it reads is detached")
            outputs[LOSS].backward()
        return _Step(
            {name: tensor.detach() for name, tensor in outputs.items()},
            {p: p.grad.to_dense() for p in before if p.grad is not None},
            {name: state.weight_at(module, name).detach() for name in untrained},
        )
