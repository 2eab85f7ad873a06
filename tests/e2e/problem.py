"""A model with its data, both in PyTorch and as the files that apcc reads."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import nn

from tools.reference.cli import Argument, compile_plan, run_plan
from tools.reference.export import export_onnx
from tools.reference.matching import mismatches
from tools.reference.training import Optimizer, Run, Tensors, batch_at, train

MOMENTUM = Optimizer("momentum", lr=0.05)
CLIPPED = Optimizer("momentum", lr=0.05, clip_norm=0.25)
STEPS = 5


@dataclass(frozen=True)
class Problem:
    model: nn.Module
    data: Tensors
    batch: int
    model_file: Path
    data_file: Path
    _runs: dict[Optimizer, Run] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def at(cls, folder: Path, model: nn.Module, data: Tensors, batch: int) -> "Problem":
        return cls(model, data, batch, folder / "model.onnx", folder / "data.safetensors")

    @classmethod
    def export(
        cls, folder: Path, model: nn.Module, data: Tensors, batch: int, **options: Any
    ) -> "Problem":
        """Writes the files. The options are those of `export_onnx`."""
        problem = cls.at(folder, model, data, batch)
        export_onnx(model, batch_at(data, batch, 0), problem.model_file, **options)
        save_file(data, problem.data_file)
        return problem

    def pytorch(self, optimizer: Optimizer = MOMENTUM) -> Run:
        """Trains once for all tests."""
        if optimizer not in self._runs:
            self._runs[optimizer] = train(self.model, self.data, self.batch, optimizer, STEPS)
        return self._runs[optimizer]

    def assert_matches_pytorch(
        self, folder: Path, *job: Argument, optimizer: Optimizer = MOMENTUM, backend: str = "cpu"
    ) -> dict[str, Any]:
        """Compiles, trains and compares. Returns the plan's estimate."""
        plan, weights = folder / "model.plan", folder / "trained.safetensors"
        estimate = compile_plan(self.model_file, plan, *job, *optimizer.flags())
        run = run_plan(plan, self.data_file, STEPS, "--backend", backend, save_weights=weights)
        problems = mismatches(run, self.pytorch(optimizer), self.model)
        assert not problems, "\n".join(problems)
        return estimate
