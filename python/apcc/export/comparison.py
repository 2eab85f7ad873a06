"""Checks a file against its module, by one training step of the apcc program."""

import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from apcc.errors import ExportError, list_names
from apcc.export.call import Call

# The gradient is read from how far SGD moves a weight. A step this long drowns the weight's own
# rounding, and a power of two adds none.
_LEARNING_RATE = 2.0**24
_LOSS_TOLERANCE = 1e-4
# A gradient may be off by this share of its size, plus this share of the whole model's: some, such
# as that of an attention key's bias, are nothing but rounding.
_GRADIENT_TOLERANCE = 1e-2
_ROUNDING_TOLERANCE = 1e-6
# Both sides hold weights and gradients, and apcc's result is read back. The rest is headroom.
_COPIES_OF_WEIGHTS = 8


class NotComparedError(Exception):
    """Why the comparison cannot be made, which says nothing against the file."""


def compare_step(
    call: Call, model_file: Path, scratch: Path, program: str | os.PathLike[str] | None
) -> None:
    """Raises `ExportError` unless apcc finds PyTorch's loss and gradients for the example."""
    executable = _find_program(program)
    weight_bytes = sum(parameter.nbytes for parameter in call.module.parameters())
    if _COPIES_OF_WEIGHTS * weight_bytes > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise NotComparedError("the model is too large for this machine's memory")

    loss, weights = _apcc_step(executable, call, model_file, scratch)
    expected_loss, gradients = _pytorch_step(call)
    total = math.hypot(*(float(gradient.double().norm()) for gradient in gradients.values()))
    if not math.isfinite(expected_loss + total):
        raise NotComparedError("PyTorch's loss or gradients for the example are not finite")
    if not math.isclose(loss, expected_loss, rel_tol=_LOSS_TOLERANCE, abs_tol=_ROUNDING_TOLERANCE):
        raise ExportError(f"the file's loss is {loss:.7g}, where PyTorch has {expected_loss:.7g}")

    wrong = {}
    for name, parameter in call.module.named_parameters(remove_duplicate=False):
        if name not in weights:
            continue
        actual = (parameter.detach().cpu().double() - weights[name]) / _LEARNING_RATE
        expected = gradients.get(parameter, torch.zeros(())).cpu().double()
        error, size = float((actual - expected).norm()), float(expected.norm())
        if not error <= _GRADIENT_TOLERANCE * size + _ROUNDING_TOLERANCE * total:
            wrong[name] = f"the first is off by {error:.3g} in {size:.3g}"
    if wrong:
        raise ExportError(
            f"the file's gradients for {list_names(list(wrong))} are not PyTorch's: "
            f"{next(iter(wrong.values()))}. An export keeps no backward of a custom "
            "autograd.Function, gradient hook or inference_mode; use operators and detach()"
        )


def _find_program(program: str | os.PathLike[str] | None) -> str:
    named = program or os.environ.get("APCC")
    if found := shutil.which(named or "apcc"):
        return os.fspath(found)
    if named:
        raise NotComparedError(f"there is no apcc program at {os.fspath(named)}")
    raise NotComparedError("the apcc program is not on the PATH, and APCC does not name it")


def _run(*command: object) -> str:
    try:
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    except OSError as error:
        raise NotComparedError(f"the apcc program does not start ({error})") from error
    if result.returncode != 0:
        raise ExportError(
            f"apcc cannot train the file, and `apcc {command[1]}` ended with status "
            f"{result.returncode}:\n{result.stderr.strip()}"
        )
    return result.stdout


def _apcc_step(
    program: str, call: Call, model_file: Path, scratch: Path
) -> tuple[float, dict[str, torch.Tensor]]:
    plan, data, weights = scratch / "plan", scratch / "data", scratch / "weights"
    save_file(call.inputs, data)
    dims = [f"--dim={name}={size}" for name, size in call.sizes().items()]
    job = ["--optimizer", "sgd", "--lr", _LEARNING_RATE, *dims]
    _run(program, "compile", model_file, *job, "-o", plan)
    files = ["--data", data, "--save-weights", weights]
    step = _run(program, "run", plan, *files, "--threads", torch.get_num_threads(), "--json")
    # JSON has only null for a loss that is not finite.
    loss = json.loads(step)["loss"]
    return math.nan if loss is None else loss, load_file(weights)


def _pytorch_step(call: Call) -> tuple[float, dict[torch.Tensor, torch.Tensor]]:
    """The loss, and the gradient of each parameter that has one. Leaves `grad` as it was."""
    before = {parameter: parameter.grad for parameter in call.module.parameters()}
    try:
        call.module.zero_grad()
        with torch.enable_grad():
            loss = call.loss()
            if not loss.requires_grad:
                raise ExportError("the loss has no gradient: all that it reads is detached")
            loss.backward()
        return loss.item(), {p: p.grad.to_dense() for p in before if p.grad is not None}
    finally:
        for parameter, gradient in before.items():
            parameter.grad = gradient
