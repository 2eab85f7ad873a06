"""Calls the apcc program, and parses what it prints."""

import json
import shlex
import subprocess
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from tools.reference.program import APCC
from tools.reference.training import Run

Argument = str | int | Path

_TIMEOUT_SECONDS = 1800


class ApccError(Exception):
    """apcc exited with a status other than the expected one."""

    def __init__(self, command: list[str], status: int, message: str) -> None:
        super().__init__(f"{shlex.join(command)}\nexited with status {status}:\n{message}")
        self.status = status
        self.message = message


def run_apcc(*arguments: Argument, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs apcc, and raises `ApccError` unless it exits with `status`."""
    command = [str(word) for word in (APCC, *arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, check=False
    )
    if result.returncode != status:
        raise ApccError(command, result.returncode, result.stderr or result.stdout)
    return result


def apcc(*arguments: Argument) -> str:
    """Runs apcc and returns its standard output, or raises `ApccError`."""
    return run_apcc(*arguments).stdout


def warnings_of(*arguments: Argument) -> str:
    """The same for its standard error."""
    return run_apcc(*arguments).stderr


def compile_plan(model: Path, plan: Path, *flags: Argument) -> dict[str, Any]:
    """Writes `plan`, and returns its estimate."""
    estimate: dict[str, Any] = json.loads(apcc("compile", model, *flags, "-o", plan, "--json"))
    return estimate


def run_plan(
    plan: Path, data: Path, steps: int, *flags: Argument, save_weights: Path | None = None
) -> Run:
    """Trains. The result has weights only if there is a file to save them to."""
    if save_weights:
        flags += ("--save-weights", save_weights)
    output = apcc("run", plan, "--data", data, "--steps", steps, "--json", *flags)
    lines = [json.loads(line) for line in output.splitlines()]
    return Run(
        # JSON has only null for a loss that is not finite.
        losses=[float("nan") if line["loss"] is None else line["loss"] for line in lines],
        seconds=[line["seconds"] for line in lines],
        weights=load_file(save_weights) if save_weights else {},
    )
