"""Fits the GPU presets' efficiencies to measured step times. Build `//benchmarks:price_plan` first.

Each constant starts from a prior, and moves only as far as the runs demand. docs/estimates.md says
where the priors come from.
"""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.published import Run

PRICE_PLAN = Path(__file__).resolve().parents[1] / "bazel-bin/benchmarks/price_plan"
AMPERE, HOPPER = ("a100", "a100-40g"), ("h100", "h200")
# As in ir/cluster/presets.cc.
ATTENTION_BACKWARD_SHARE = 0.625

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Constant:
    """A field of a Cluster, on some GPUs. The prior is trusted to a factor of exp(doubt)."""

    gpus: tuple[str, ...]
    part: str
    field: str
    prior: float
    doubt: float
    most: float = 1

    def cost(self, value: float) -> float:
        """What a step's time is close to linear in."""
        return 1 / value if self.field.endswith("efficiency") else value


CONSTANTS = (
    Constant(AMPERE, "device", "matmul_efficiency", 0.9, 0.05, most=0.97),
    Constant(AMPERE, "device", "memory_efficiency", 0.8, 0.1),
    Constant(AMPERE, "device", "attention_efficiency", 0.45, 0.1),
    Constant(HOPPER, "device", "matmul_efficiency", 0.75, 0.1),
    Constant(HOPPER, "device", "memory_efficiency", 0.8, 0.3),
    Constant(HOPPER, "device", "attention_efficiency", 0.3, 0.3),
    Constant(AMPERE + HOPPER, "device", "tile_overhead_depth", 160, 0.3, most=1000),
    Constant(AMPERE + HOPPER, "device", "speed_deviation", 0.015, 0.5),
    Constant(AMPERE + HOPPER, "device", "overlap_slowdown", 0.15, 0.5),
    Constant(AMPERE + HOPPER, "local_link", "efficiency", 0.78, 0.1),
    Constant(AMPERE + HOPPER, "network", "efficiency", 0.85, 0.3),
)
PRIORS = np.array([constant.prior for constant in CONSTANTS])
DOUBTS = np.array([constant.doubt for constant in CONSTANTS])


def _figures(gpu: str, values: Vector) -> str:
    parts: dict[str, list[str]] = {}
    for constant, value in zip(CONSTANTS, values, strict=True):
        if gpu not in constant.gpus:
            continue
        fields = parts.setdefault(constant.part, [])
        fields.append(f"{constant.field}: {value}")
        if constant.field == "attention_efficiency":
            fields.append(f"attention_backward_efficiency: {ATTENTION_BACKWARD_SHARE * value}")
    return " ".join(f"{part} {{ {' '.join(fields)} }}" for part, fields in parts.items())


def price(run: Run, folder: Path, choices: Sequence[Vector]) -> Vector:
    """The estimated step time of the run's plan under each choice of the constants."""
    texts = [_figures(run.gpu, values) for values in choices]
    distinct = list(dict.fromkeys(texts))
    command = [str(PRICE_PLAN), str(folder / f"{run.id}.plan"), *distinct]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return np.array([float(lines[distinct.index(text)]) for text in texts])


def _costs(values: Vector) -> Vector:
    return np.array([c.cost(value) for c, value in zip(CONSTANTS, values, strict=True)])


def linearize(run: Run, folder: Path) -> Vector:
    """The step time under the priors, then its slope in each cost, all over the measured time."""
    factor = 0.8
    moved = [PRIORS * np.where(row, factor, 1) for row in np.eye(len(CONSTANTS))]
    seconds = price(run, folder, [PRIORS, *moved]) / run.step_seconds
    slopes = (seconds[1:] - seconds[0]) / (_costs(PRIORS * factor) - _costs(PRIORS))
    return np.concatenate([seconds[:1], slopes])


def fit(lines: Sequence[Vector], noises: Sequence[float]) -> Vector:
    """The most probable constants given what `linearize` says of some runs, by Gauss-Newton.

    A run's noise is the relative error to expect of it. Larger ones count less than squared.
    """
    noise = np.array(noises)
    base, slopes = np.array(lines)[:, 0], np.array(lines)[:, 1:]
    signs = np.array([1 if c.cost(0.5) < 1 else -1 for c in CONSTANTS])
    limits = np.log([c.most / c.prior for c in CONSTANTS])
    shifts = np.zeros(len(CONSTANTS))
    for _ in range(200):
        costs = _costs(PRIORS * np.exp(shifts))
        ratios = base + slopes @ (costs - _costs(PRIORS))
        errors = np.log(ratios) / noise
        jacobian = slopes * costs * signs / (ratios * noise)[:, None]
        weighted = jacobian.T / np.sqrt(1 + errors**2)
        gradient = weighted @ errors + shifts / DOUBTS**2
        curvature = weighted @ jacobian + np.diag(DOUBTS**-2)
        free = (shifts < limits) | (gradient > 0)
        shifts[free] -= np.linalg.solve(curvature[np.ix_(free, free)], gradient[free]) / 2
        shifts = np.minimum(shifts, limits)
    return np.asarray(PRIORS * np.exp(shifts))
