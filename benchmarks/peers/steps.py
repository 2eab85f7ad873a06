"""Training steps of apcc and of PyTorch, in turns. Their losses must agree."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from benchmarks.peers.ratios import Ratio
from benchmarks.process import cached_export, measure
from tools.reference.program import APCC, shard_flags

WARM_UP_STEPS, TIMED_STEPS = 2, 5
LOSS_TOLERANCE = 1e-4
LR = "1e-5"
MEMORY_TARGET = 0.8


@dataclass(frozen=True)
class Case:
    """apcc is compared with the faster, and with the smaller, of PyTorch's `modes`."""

    workload: str
    modes: tuple[str, ...]
    target: float
    ranks: int = 1
    flags: tuple[str, ...] = ()


_TWO_RANKS = ("--mesh", "dp=2", *shard_flags("x=dp,_", "labels=dp,_"))
CASES = {
    "gpt2": Case("gpt2", ("eager", "compile"), 1.2),
    "gpt2-dp": Case("gpt2", ("ddp",), 1.35, 2, _TWO_RANKS),
    "gpt2-zero3": Case("gpt2", ("fsdp2",), 2, 2, (*_TWO_RANKS, "--zero", "3")),
    "llama": Case("llama", ("eager", "compile"), 1),
    "resnet18": Case("resnet18", ("eager", "compile"), 1),
}


class Round(NamedTuple):
    """Its memory is that of all ranks together."""

    losses: list[float]
    seconds: float
    gigabytes: float


@contextmanager
def _torch_ranks(case: Case, mode: str, threads: int) -> Iterator[list[subprocess.Popen[str]]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        command = [sys.executable, "-m", "benchmarks.peers.torch_steps", case.workload, mode]
        command += ["--ranks", str(case.ranks), "--threads", str(threads), "--lr", LR]
        command += ["--store", f"{folder}/store"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": str(threads)}
        yield [
            stack.enter_context(
                subprocess.Popen(
                    [*command, "--rank", str(rank)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    env=environment,
                )
            )
            for rank in range(case.ranks)
        ]


def _torch_round(ranks: list[subprocess.Popen[str]]) -> Round:
    for rank in ranks:
        print(WARM_UP_STEPS + TIMED_STEPS, file=rank.stdin, flush=True)
    lines = [rank.stdout.readline() for rank in ranks if rank.stdout]
    if not all(lines):
        sys.exit("PyTorch failed.")
    results = [json.loads(line) for line in lines]
    return Round(
        [mean(step) for step in zip(*(result["losses"] for result in results), strict=True)],
        median(results[0]["seconds"][WARM_UP_STEPS:]),
        sum(result["resident"] for result in results) / 1e9,
    )


def _apcc_round(plan: Path, threads: int) -> Round:
    flags = ["--steps", str(WARM_UP_STEPS + TIMED_STEPS), "--threads", str(threads), "--json"]
    cost, printed = measure(
        [APCC, "run", plan, "--data", plan.with_name("data.safetensors"), *flags]
    )
    steps = [json.loads(line) for line in printed.splitlines()]
    seconds = median(step["seconds"] for step in steps[WARM_UP_STEPS:])
    return Round([step["loss"] for step in steps], seconds, cost.resident_bytes / 1e9)


def _check_losses(ours: Round, theirs: Round, mode: str) -> None:
    for our, their in zip(ours.losses, theirs.losses, strict=True):
        if not abs(our - their) <= LOSS_TOLERANCE * abs(their):
            sys.exit(f"The losses differ: apcc {ours.losses}, {mode} {theirs.losses}")


def compare(name: str, rounds: int, threads: int) -> list[Ratio]:
    """Speed and memory. The ranks share `threads`."""
    case = CASES[name]
    threads = max(threads // case.ranks, 1)
    folder = cached_export("benchmarks/peers/workloads.py", case.workload)
    plan = folder / f"{name}.plan"
    job = [*case.flags, "--optimizer", "adamw", "--lr", LR]
    measure([APCC, "compile", folder / "model.onnx", *job, "-o", plan])

    ours: list[Round] = []
    theirs: dict[str, list[Round]] = {mode: [] for mode in case.modes}
    with ExitStack() as stack:
        peers = {}
        for _ in range(rounds):
            for mode in case.modes:
                # One at a time, so that no round runs beside another's start-up.
                if mode not in peers:
                    peers[mode] = stack.enter_context(_torch_ranks(case, mode, threads))
                theirs[mode].append(_torch_round(peers[mode]))
            ours.append(_apcc_round(plan, threads))
            for mode in case.modes:
                _check_losses(ours[-1], theirs[mode][0], mode)
            times = ", ".join(f"{mode} {done[-1].seconds:.3f} s" for mode, done in theirs.items())
            print(f"{name}: apcc {ours[-1].seconds:.3f} s, {times}", flush=True)

    faster = min(theirs, key=lambda mode: median(r.seconds for r in theirs[mode]))
    smaller = min(theirs, key=lambda mode: theirs[mode][-1].gigabytes)
    seconds = ([r.seconds for r in side] for side in (theirs[faster], ours))
    memory = ([r.gigabytes for r in side] for side in (ours, theirs[smaller]))
    return [
        Ratio(f"{name}: step, {faster} / apcc", next(seconds), next(seconds), "s", case.target),
        Ratio(
            f"{name}: memory, apcc / {smaller}",
            next(memory),
            next(memory),
            "GB",
            at_most=MEMORY_TARGET,
        ),
    ]
