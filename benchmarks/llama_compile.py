"""Times the compilation of Llama 3 8B, at sequence 8,192, for training on 64 devices."""

import shlex
import sys
from statistics import median
from typing import Any

from benchmarks.compile_flags import rounds_and_job
from benchmarks.process import FILES, cached_export, measure_json
from tools.reference.program import APCC, shard_flags

TARGET_SECONDS, TARGET_BYTES = 10, 2e9

# Megatron's layout, with the vocabulary split too. nn.Linear keeps its weight as [out, in].
JOB = (
    *("--mesh", "dp=8,tp=8", "--cluster", "h100:8x8", "--optimizer", "adamw"),
    *shard_flags("input_ids=dp,_", "labels=dp,_", "*.embed_tokens.weight=tp,_"),
    *shard_flags("*_proj.weight=tp,_", "*.o_proj.weight=_,tp", "*.down_proj.weight=_,tp"),
    *shard_flags("lm_head.weight=tp,_"),
)


def print_plan(estimate: dict[str, Any]) -> None:
    """The busiest rank's memory and collectives."""
    print(
        f"\nThe plan needs {estimate['peak_memory_bytes'] / 2**30:.1f} GiB on a device, of which "
        f"{estimate['model_state_bytes'] / 2**30:.1f} GiB is model state.\n\n"
        f"{'collective':16}{'axes':8}{'count':>6}{'received':>16}"
    )
    for entry in estimate["collectives"]:
        axes, mebibytes = ",".join(entry["axes"]), entry["bytes_received"] / 2**20
        print(f"{entry['kind']:16}{axes:8}{entry['count']:6}{mebibytes:12,.1f} MiB")


def main() -> None:
    """Prints a line for each round, the plan's figures, and the result beside the targets."""
    rounds, more_job = rounds_and_job(__doc__)
    plan = FILES / "llama.plan"
    model = cached_export("benchmarks/weightless.py", "llama") / "model.onnx"
    command = [APCC, "compile", str(model), *JOB, *more_job, "-o", str(plan), "--json"]
    print(f"{shlex.join(command)}\n\nround{'CPU':>10}{'wall':>10}{'resident':>11}", flush=True)
    costs = []
    for number in range(1, rounds + 1):
        cost, estimate = measure_json(command)
        costs.append(cost)
        seconds = f"{cost.cpu_seconds:8.2f} s{cost.wall_seconds:8.2f} s"
        print(f"{number:5}{seconds}{cost.resident_bytes / 1e9:8.2f} GB", flush=True)
    print_plan(estimate)

    wall = median(cost.wall_seconds for cost in costs)
    resident = max(cost.resident_bytes for cost in costs)
    print(
        f"\nCompiling takes {wall:.2f} s (the median) and {resident / 1e9:.2f} GB (the most). "
        f"The targets are {TARGET_SECONDS} s and {TARGET_BYTES / 1e9:.0f} GB."
    )
    if wall >= TARGET_SECONDS or resident >= TARGET_BYTES:
        sys.exit("That misses a target.")


if __name__ == "__main__":
    main()
