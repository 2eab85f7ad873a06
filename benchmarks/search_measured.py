"""Calibrates this machine, and runs what `--auto` chooses for 2 ranks beside 8 hand-written plans.

It fails unless, for each of three models, the choice takes at most 1.1 times the best of those.
"""

import math
import sys
from pathlib import Path
from statistics import median

from safetensors.torch import load_file

from benchmarks.calibration import FILES, exported, save_batch, split_by_rows
from tools.reference.cli import ApccError, apcc, compile_plan, run_plan
from tools.reference.program import GPT2_LAYER_SHARDINGS, shard_flags
from tools.reference.training import Tensors

TARGET = 1.1
ROUNDS, WARM_UP_STEPS, TIMED_STEPS = 2, 1, 3
# A model's batch, and the layout in which an expert would split its weights.
MODELS = {
    "wide-mlp": (64, ("second.weight=tp,_", "third.weight=_,tp")),
    "gpt2": (8, GPT2_LAYER_SHARDINGS),
    "recommender": (16384, ("users.weight=tp,_", "items.weight=tp,_")),
}


def by_hand(name: str, rows: Tensors) -> dict[str, list[str]]:
    """The flags of each plan, by a short name."""
    data = ["--mesh", "dp=2", *shard_flags(*split_by_rows(rows))]
    tensor = ["--mesh", "tp=2", *shard_flags(*MODELS[name][1])]
    stages = ["--mesh", "pp=2", "--pipeline", "pp", "--microbatches"]
    return {
        "data": data,
        **{f"data, ZeRO {stage}": [*data, "--zero", str(stage)] for stage in (1, 2, 3)},
        "tensor": tensor,
        "tensor, 2 micro-batches": [*tensor, "--microbatches", "2"],
        "1f1b": [*stages, "4"],
        "zero-bubble": [*stages, "8", "--schedule", "zero-bubble"],
    }


def compare(name: str, cluster: Path) -> float:
    """Prints a line for each plan, and returns the choice's time over the best of the others."""
    folder, batch = exported(name), MODELS[name][0]
    rows = load_file(folder / "rows.safetensors")
    data = FILES / "search.safetensors"
    save_batch(rows, batch, data)
    problem = ["--cluster", str(cluster), "--dim", f"batch={batch}", "--optimizer", "adamw"]
    layouts = {"auto": ["--auto"]} | by_hand(name, rows)
    plans = {key: FILES / f"search{number}.plan" for number, key in enumerate(layouts)}
    estimates = {
        key: compile_plan(folder / "model.onnx", plans[key], *problem, *flags)
        for key, flags in layouts.items()
    }
    # The plans take turns, so that a slow spell of the machine does not fall on one alone.
    measured = dict.fromkeys(plans, math.inf)
    for _ in range(ROUNDS):
        for key, plan in plans.items():
            seconds = run_plan(plan, data, WARM_UP_STEPS + TIMED_STEPS).seconds[WARM_UP_STEPS:]
            measured[key] = min(measured[key], median(seconds))
    for key, estimate in estimates.items():
        label = f"auto: {estimate['search']['layout']}" if key == "auto" else key
        print(f"{estimate['step_seconds']:8.3f} {measured[key]:8.3f}  {name}, {label}")
    ratio = measured.pop("auto") / min(measured.values())
    print(f"{name}: the choice takes {ratio:.2f} times the best by hand.\n", flush=True)
    return ratio


def main() -> None:
    """Prints the plans of each model."""
    FILES.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        exported(name)
    cluster = FILES / "two.cluster"
    apcc("calibrate", "--ranks", 2, "-o", cluster)
    print("estimate measured  plan")
    ratios = [compare(name, cluster) for name in MODELS]
    if max(ratios) > TARGET:
        sys.exit(f"The target is at most {TARGET}.")


if __name__ == "__main__":
    try:
        main()
    except ApccError as error:
        sys.exit(str(error))
