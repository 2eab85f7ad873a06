"""Compares `apcc estimate` with the step times of published training runs.

Exits with status 1 if a target is missed. With --fit, it also fits the presets' constants again:
to all runs, and then without each source in turn, to predict that source.
"""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import mean

from benchmarks import fit_presets
from benchmarks.process import FILES, measure_json
from benchmarks.published import GPUS_PER_NODE, LLAMA_3_405B, Run, read_runs
from tools.reference.program import APCC

# The runs without data parallelism of this paper are those that other estimators report on.
REFERENCE_SOURCE = "arXiv 2205.05198"
REFERENCE_TARGET, OVERALL_TARGET, LLAMA_TARGET = 0.035, 0.08, 0.15
# What error the fit expects of a run. That paper states its step times and all of its settings. The
# other times are derived from throughputs.
REFERENCE_NOISE, OTHER_NOISE = 0.02, 0.05


def estimated_seconds(run: Run, folder: Path, reuse: bool) -> float:
    """Compiles the run, or with `reuse` prices the plan that is there on today's preset."""
    plan = folder / f"{run.id}.plan"
    if reuse and plan.exists():
        cluster = f"{run.gpu}:{run.nodes}x{GPUS_PER_NODE}"
        command = [APCC, "estimate", str(plan), "--cluster", cluster, "--json"]
        if run.network_gbps is not None:
            command += ["--network-gbps", f"{run.network_gbps:g}"]
    else:
        command = run.compile_command(run.write_model(folder), plan)
    return float(measure_json(command)[1]["step_seconds"])


def mean_size(errors: Iterable[float]) -> float:
    """The mean of the absolute values."""
    return mean(abs(error) for error in errors)


def compare(runs: list[Run], folder: Path, reuse: bool) -> bool:
    """Prints each run's error and the means. Returns whether all targets are met."""
    print(f"{'':32}{'estimated':>11}{'measured':>11}{'error':>9}")
    errors = {}
    for run in [*runs, LLAMA_3_405B]:
        seconds = estimated_seconds(run, folder, reuse)
        errors[run] = seconds / run.step_seconds - 1
        print(
            f"{run.id:32}{seconds:9.2f} s{run.step_seconds:9.2f} s{errors[run]:+9.1%}", flush=True
        )

    reference = [run for run in runs if run.source == REFERENCE_SOURCE and run.dp == 1]
    all_met = True
    print()
    for title, some, target in (
        (f"{len(reference)} runs of {REFERENCE_SOURCE} with dp=1", reference, REFERENCE_TARGET),
        (f"all {len(runs)} runs", runs, OVERALL_TARGET),
        ("Llama 3 405B, which no fit sees", [LLAMA_3_405B], LLAMA_TARGET),
    ):
        if not some:
            continue
        error = mean_size(errors[run] for run in some)
        all_met = all_met and error < target
        verdict = "met" if error < target else "MISSED"
        print(f"{title:40}mean error {error:5.1%}, target {target:.1%}: {verdict}")
    return all_met


def refit(runs: list[Run], folder: Path) -> None:
    """Prints the constants that each fit finds, and the errors on the runs that it did not see."""
    lines = {run: fit_presets.linearize(run, folder) for run in runs}

    def fit(some: list[Run]) -> fit_presets.Vector:
        noises = [REFERENCE_NOISE if r.source == REFERENCE_SOURCE else OTHER_NOISE for r in some]
        return fit_presets.fit([lines[run] for run in some], noises)

    sources = list(dict.fromkeys(run.source for run in runs))
    fits = {"all runs": fit(runs)}
    errors: dict[str, list[float]] = {}
    for source in sources if len(sources) > 1 else []:
        values = fit([run for run in runs if run.source != source])
        fits[f"without {source}"] = values
        errors[source] = [
            fit_presets.price(run, folder, [values])[0] / run.step_seconds - 1
            for run in runs
            if run.source == source
        ]

    print(f"\nThe prior, then the fits: {'; '.join(fits)}")
    for i, constant in enumerate(fit_presets.CONSTANTS):
        name = f"{constant.part}.{constant.field} of {', '.join(constant.gpus)}"
        print(f"{name:58}{constant.prior:8.3f}" + "".join(f"{v[i]:8.3f}" for v in fits.values()))
    print(f"\n{'the priors alone':48}mean error {mean_size(x[0] - 1 for x in lines.values()):5.1%}")
    for source, own in errors.items():
        print(f"{source + ', left out':48}mean error {mean_size(own):5.1%}, bias {mean(own):+.1%}")
    if errors:
        overall = mean_size(error for own in errors.values() for error in own)
        print(f"{'each source left out in turn':48}mean error {overall:5.1%}")


def main() -> None:
    """Reads the flags."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the CSV file that benchmarks/published.py reads")
    parser.add_argument("--folder", type=Path, default=FILES / "published")
    parser.add_argument("--reuse", action="store_true", help="keep the folder's plans")
    parser.add_argument("--fit", action="store_true")
    flags = parser.parse_args()
    if not flags.runs.is_file():
        parser.error(f"there is no file '{flags.runs}'; with make, give RUNS=FILE.csv")
    runs = read_runs(flags.runs)
    all_met = compare(runs, flags.folder, flags.reuse)
    if flags.fit:
        refit(runs, flags.folder)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
