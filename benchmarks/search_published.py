"""Searches the problem of each published run, and compares the result with the run's own layout.

Both are priced by apcc's estimator, so a gain is an estimate. Three more searches are timed.
"""

import argparse
import fnmatch
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.models import GPT_39B, LLAMA_8B, LLAMA_405B
from benchmarks.process import FILES, measure_json
from benchmarks.published import Run, read_runs
from tools.reference.program import APCC

FOLDER = FILES / "search"
# The model, the cluster, the batch, the precision, and the target in seconds.
TIMED = {
    "llama3-8B": (LLAMA_8B, "h100:8x8", 128, "bf16", 10),
    "gpt-39B": (GPT_39B, "a100:8x8", 1024, "f16", 15),
    "llama3-405B": (LLAMA_405B, "h100:2048x8", 2048, "bf16", 60),
}


def search(model: Path, flags: list[str]) -> tuple[str, dict[str, Any]]:
    """Returns what the search took, as text, and its estimate."""
    plan = model.with_suffix(".found.plan")
    cost, found = measure_json(
        [APCC, "compile", str(model), *flags, "--auto", "-o", str(plan), "--json"]
    )
    return f"{cost.wall_seconds:6.1f} s{cost.resident_bytes / 1e9:5.2f} GB", found


def compare(run: Run) -> float:
    """Prints a line, and returns the gain."""
    model = run.write_model(FOLDER)
    _, published = measure_json(run.compile_command(model, model.with_suffix(".plan")))
    took, found = search(model, run.problem_flags())
    gain: float = published["step_seconds"] / found["step_seconds"]
    print(
        f"{run.id:32}{took}{published['step_seconds']:9.2f} s{found['step_seconds']:8.2f} s"
        f"{gain:7.3f}  {found['search']['layout']}",
        flush=True,
    )
    return gain


def main() -> None:
    """Prints a line for each search, and the mean gain."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the CSV file")
    parser.add_argument("--only", default="*", metavar="GLOB", help="the ids to search")
    flags = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)

    print(f"{'':32}{'searching':>16}{'published':>11}{'found':>10}{'gain':>7}")
    gains = [compare(run) for run in read_runs(flags.runs) if fnmatch.fnmatch(run.id, flags.only)]
    if gains:
        print(
            f"The geometric mean gain is {geometric_mean(gains):.3f}, the least {min(gains):.3f}."
        )
    for name in fnmatch.filter(TIMED, flags.only):
        sizes, cluster, batch, precision, target = TIMED[name]
        model = FOLDER / f"{name}.pb"
        sizes.write(model)
        problem = ["--cluster", cluster, "--dim", f"batch={batch}", "--precision", precision]
        took, found = search(model, [*problem, "--optimizer", "adamw"])
        print(
            f"{name + ' on ' + cluster:32}{took}{f'(of {target} s)':>11}"
            f"{found['step_seconds']:8.2f} s{found['mfu']:7.1%}  {found['search']['layout']}",
            flush=True,
        )


if __name__ == "__main__":
    main()
