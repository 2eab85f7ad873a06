"""Runs the apcc program on a file that is being exported."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from apcc.errors import ExportError
from apcc.export.call import Call
from apcc.export.results import LOSS

# The gradient is read from how far SGD moves a weight. A step this long drowns the weight's own
# rounding, and a power of two adds none.
LEARNING_RATE = 2.0**24
BUNDLED = Path(__file__).parents[1] / "bin/apcc"


class NotComparedError(Exception):
    """Why the comparison cannot be made, which says nothing against the file."""


@dataclass(frozen=True)
class Program:
    """The executable, and a folder for its files."""

    executable: str
    scratch: Path

    @classmethod
    def find(cls, path: str | os.PathLike[str] | None, scratch: Path) -> "Program":
        """The one at the path, else the one that APCC names, else the wheel's, else the PATH's."""
        named = path or os.environ.get("APCC")
        if found := shutil.which(named or (BUNDLED if BUNDLED.exists() else "apcc")):
            return cls(os.fspath(found), scratch)
        if named:
            raise NotComparedError(f"there is no apcc program at {os.fspath(named)}")
        raise NotComparedError("the apcc program is not on the PATH, and APCC does not name it")

    def compile(self, model_file: Path, call: Call) -> Path:
        """A plan for one rank and the example's sizes, which trains if the file has a loss."""
        plan = self.scratch / "plan"
        flags: list[object] = [f"--dim={name}={size}" for name, size in call.sizes().items()]
        if call.results.loss:
            flags += ["--loss", LOSS, "--optimizer", "sgd", "--lr", LEARNING_RATE]
        if call.results.loss and any(p.dtype == torch.float16 for p in call.module.parameters()):
            # PyTorch's side scales nothing, and the one step must not be skipped.
            flags += ["--loss-scale", 1]
        if call.results.loss and call.results.others:
            flags += [f"--keep-output={name}" for name in call.results.wanted()]
        self._run("compile", model_file, *flags, "-o", plan)
        return plan

    def step(
        self, plan: Path, call: Call
    ) -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
        """The outputs of one step on the example, and the weights after it."""
        data, outputs, weights = (self.scratch / name for name in ("data", "outputs", "weights"))
        save_file(call.inputs, data)
        files = ["--data", data, "--outputs", outputs, "--save-weights", weights]
        self._run("run", plan, *files, "--threads", torch.get_num_threads())
        return load_file(outputs), load_file(weights)

    def _run(self, *arguments: object) -> None:
        try:
            result = subprocess.run(
                [self.executable, *map(str, arguments)], capture_output=True, text=True
            )
        except OSError as error:
            raise NotComparedError(f"the apcc program does not start ({error})") from error
        if result.returncode != 0:
            raise ExportError(
                f"apcc cannot run the file, and `apcc {arguments[0]}` ended with status "
                f"{result.returncode}:\n{result.stderr.strip()}"
            )
