"""Times the compilation of a 1T GPT in 64 stages, for 3,072 devices and for ten times as many."""

import shlex
import sys
from pathlib import Path

from benchmarks.compile_flags import rounds_and_job
from benchmarks.models import Model
from benchmarks.process import FILES, Cost, measure_json
from tools.reference.program import APCC, GPT2_LAYER_SHARDINGS, shard_flags

TARGET_SECONDS, TARGET_BYTES, TARGET_RATIO = 20, 20e6, 1.1
STAGES, MICROBATCHES = 64, 512
WIDTHS = (6, 60)
MODEL = Model("gpt", 128, 25600, heads=160, ffn=102400, vocabulary=51200, sequence=2048)
MODEL_PATH = FILES / "trillion.textproto"

# Megatron's layout, with the vocabulary split too.
JOB = (
    *("--pipeline", "pp", "--microbatches", str(MICROBATCHES)),
    *("--optimizer", "adamw", "--precision", "bf16"),
    *shard_flags("x=dp,_", "labels=dp,_", "*wte.weight=tp,_"),
    *shard_flags(*GPT2_LAYER_SHARDINGS),
)


def plan_path(dp: int) -> Path:
    """Where the plan for that many replicas goes."""
    return FILES / f"trillion-dp{dp}.plan"


def command(dp: int, more_job: list[str]) -> list[str]:
    """Each replica takes one row of a micro-batch, and a node holds one stage of it."""
    sizes = ("--mesh", f"pp={STAGES},dp={dp},tp=8", "--dim", f"batch={MICROBATCHES * dp}")
    job = (*sizes, "--cluster", f"h100:{STAGES * dp}x8", *JOB, *more_job)
    return [APCC, "compile", str(MODEL_PATH), *job, "-o", str(plan_path(dp)), "--json"]


def main() -> None:
    """Prints a line for each round, and the results beside the targets."""
    rounds, more_job = rounds_and_job(__doc__)
    FILES.mkdir(parents=True, exist_ok=True)
    MODEL.write(MODEL_PATH)
    print(f"{shlex.join(command(WIDTHS[0], more_job))}\n")
    print(f"round{'dp':>5}{'CPU':>10}{'wall':>10}{'resident':>11}{'step':>10}{'bubble':>8}")
    costs: dict[int, list[Cost]] = {dp: [] for dp in WIDTHS}
    for number in range(1, rounds + 1):
        for dp in WIDTHS:
            cost, estimate = measure_json(command(dp, more_job))
            costs[dp].append(cost)
            print(
                f"{number:5}{dp:5}{cost.cpu_seconds:8.2f} s{cost.wall_seconds:8.2f} s"
                f"{cost.resident_bytes / 1e9:8.2f} GB{estimate['step_seconds']:8.2f} s"
                f"{estimate['bubble_fraction']:8.1%}",
                flush=True,
            )

    # Other work on the machine only ever adds time.
    seconds = [min(cost.wall_seconds for cost in costs[dp]) for dp in WIDTHS]
    sizes = [plan_path(dp).stat().st_size for dp in WIDTHS]
    print(f"\n{'':8}{'best time':>10}{'plan':>11}")
    for dp, time, size in zip(WIDTHS, seconds, sizes, strict=True):
        print(f"dp={dp:<5}{time:8.2f} s{size / 1e6:8.2f} MB")
    ratios = (seconds[1] / seconds[0], sizes[1] / sizes[0])
    print(f"{'ratio':8}{ratios[0]:8.3f}{ratios[1]:10.3f}")
    print(
        f"\nThe targets are {TARGET_SECONDS} s, {TARGET_BYTES / 1e6:.0f} MB "
        f"and ratios of at most {TARGET_RATIO}."
    )
    if seconds[0] >= TARGET_SECONDS or sizes[0] >= TARGET_BYTES or max(ratios) > TARGET_RATIO:
        sys.exit("That misses a target.")


if __name__ == "__main__":
    main()
