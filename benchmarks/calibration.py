"""Calibrates this machine, and then compares the estimates of twelve plans with their runs.

Every command has its default flags. It fails unless the median error is under 15%.
"""

import argparse
import json
import math
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch
from safetensors.torch import load_file, save_file

from benchmarks.calibration_cases import CASES, MODELS, Case
from benchmarks.process import export_once
from tools.reference.cli import ApccError, apcc, compile_plan, run_plan
from tools.reference.export import export_onnx
from tools.reference.program import shard_flags
from tools.reference.training import Tensors

FILES = Path(__file__).resolve().parents[1] / "build/bench/calibration"
TARGET_ERROR = 0.15
SHORTEST_STEP, AIMED_STEP = 0.2, 0.3
WARM_UP_STEPS, TIMED_STEPS = 2, 7


def exported(name: str) -> Path:
    """The folder of the model and its rows of data. Delete it to export again."""

    def fill(folder: Path) -> None:
        torch.manual_seed(0)
        model, data = MODELS[name]()
        export_onnx(
            model,
            {key: rows[:5] for key, rows in data.items()},
            folder / "model.onnx",
            dynamic_dims=["batch"],
            # Only the older exporter keeps batch norm in training mode.
            dynamo=name != "resnet",
        )
        save_file(data, folder / "rows.safetensors")

    return export_once(FILES / name, fill)


def split_by_rows(rows: Tensors) -> list[str]:
    """The shardings that split every input's first dimension over dp."""
    return [f"{name}=dp{',_' * (tensor.ndim - 1)}" for name, tensor in rows.items()]


def save_batch(rows: Tensors, batch: int, path: Path) -> None:
    """Repeats the rows as often as the batch needs."""
    save_file({name: t[torch.arange(batch) % len(t)] for name, t in rows.items()}, path)


@dataclass(frozen=True)
class Prepared:
    """A plan with one batch of data, and its estimate."""

    plan: Path
    data: Path
    batch: int
    seconds: float


def prepare(case: Case, cluster: Path, stem: Path) -> Prepared:
    """Compiles the case with a batch that makes a step long enough."""
    folder = exported(case.model)
    rows = load_file(folder / "rows.safetensors")
    by_rows = split_by_rows(rows) if "dp=" in case.flags else []
    shardings = shard_flags(*case.shardings, *by_rows)
    flags = [*case.flags.split(), *shardings, "--cluster", str(cluster)]
    plan, data = stem.with_suffix(".plan"), stem.with_suffix(".safetensors")
    batch = case.least_batch
    while True:
        estimate = compile_plan(folder / "model.onnx", plan, *flags, "--dim", f"batch={batch}")
        if estimate["step_seconds"] >= AIMED_STEP:
            break
        wanted = batch * 1.2 * AIMED_STEP / estimate["step_seconds"]
        batch = case.least_batch * math.ceil(wanted / case.least_batch)
    save_batch(rows, batch, data)
    return Prepared(plan, data, batch, estimate["step_seconds"])


def seconds_by_kind(trace: Path) -> Counter[str]:
    """Of the instructions of all ranks."""
    seconds: Counter[str] = Counter()
    for event in json.loads(trace.read_text())["traceEvents"]:
        if event["ph"] == "X" and event["cat"] != "call":
            seconds[event["name"].split()[0]] += event["dur"] / 1e6
    return seconds


def print_kinds(prepared: Prepared, measured_trace: Path) -> None:
    """A line for each kind of instruction that takes 2% of a step."""
    estimated_trace = prepared.plan.with_suffix(".estimated.json")
    apcc("estimate", prepared.plan, "--trace", estimated_trace)
    estimated, measured = seconds_by_kind(estimated_trace), seconds_by_kind(measured_trace)
    for kind, seconds in measured.most_common():
        if max(seconds, estimated[kind]) >= 0.02 * prepared.seconds:
            print(f"{estimated[kind]:8.3f} {seconds:8.3f}{'':17}{kind}")


def main() -> None:
    """Prints a line for each plan, then the median error."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", action="store_true", help="also compare kinds of instructions")
    flags = parser.parse_args()
    FILES.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        exported(name)
    cluster = FILES / "here.cluster"
    print(apcc("calibrate", "-o", cluster))
    print(f"Seconds a step. Measured: the median of {TIMED_STEPS}, after {WARM_UP_STEPS} more.\n")
    print("estimate measured   error  batch  plan")
    errors, shortest = [], math.inf
    for number, case in enumerate(CASES):
        prepared = prepare(case, cluster, FILES / f"case{number}")
        trace = prepared.plan.with_suffix(".measured.json")
        run = run_plan(prepared.plan, prepared.data, WARM_UP_STEPS + TIMED_STEPS, "--trace", trace)
        measured = median(run.seconds[WARM_UP_STEPS:])
        shortest = min(shortest, measured)
        errors.append(prepared.seconds / measured - 1)
        print(
            f"{prepared.seconds:8.3f} {measured:8.3f} {errors[-1]:+7.1%} {prepared.batch:6}  "
            f"{case.model} {case.flags}",
            flush=True,
        )
        if flags.kinds:
            print_kinds(prepared, trace)
    typical, worst = median(map(abs, errors)), max(map(abs, errors))
    print(f"\nThe median error is {typical:.1%}, and the largest {worst:.1%}.")
    if shortest < SHORTEST_STEP:
        sys.exit(f"A step took under {SHORTEST_STEP} s, so its estimate was far too high.")
    if typical >= TARGET_ERROR:
        sys.exit(f"The target is under {TARGET_ERROR:.0%}.")


if __name__ == "__main__":
    try:
        main()
    except ApccError as error:
        sys.exit(str(error))
