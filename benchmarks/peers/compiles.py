"""The whole of `apcc compile` beside XLA's two partitioning passes, and how it grows."""

import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks.models import Model
from benchmarks.peers.ratios import Ratio
from benchmarks.process import FILES, ROOT, Cost, cached_export, measure
from tools.reference.program import APCC, GPT2_LAYER_SHARDINGS, shard_flags

GPT3 = Model("gpt", 96, 12288, heads=96, ffn=49152, vocabulary=51200, sequence=2048)
XLA_PASSES = ("shardy-xla", "spmd-partitioning")
_PASS_START = re.compile(r"(\d\d):(\d\d):([\d.]+) .* HLO pass (\S+)")


def _xla_seconds() -> float:
    """XLA logs when each pass starts. What follows those two is not waited for."""
    jax = subprocess.check_output([ROOT / "tools/env.sh", "jax"], text=True).strip()
    logging = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "hlo_pass_pipeline=1"}
    command = [f"{jax}/bin/python", "-I", f"{ROOT}/benchmarks/peers/xla_gpt.py"]
    seconds: dict[str, float] = {}
    running, since, log = "", 0.0, ""
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | logging
    ) as xla:
        for line in xla.stderr or ():
            log += line
            if not (found := _PASS_START.search(line)):
                continue
            now = 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3])
            if running in XLA_PASSES:
                seconds[running] = (now - since) % 86400
            if len(seconds) == len(XLA_PASSES):
                xla.kill()
                return sum(seconds.values())
            running, since = found[4], now
    sys.exit(f"{log[-4000:]}XLA did not log both of {XLA_PASSES}.")


def _compile(model: Path, dp: int, *flags: str) -> Cost:
    job = ["--mesh", f"dp={dp},tp=8", "--cluster", f"h100:{dp}x8", "--optimizer", "adamw"]
    job += shard_flags("x=dp,_", "labels=dp,_", "*wte.weight=tp,_", *GPT2_LAYER_SHARDINGS)
    return measure([APCC, "compile", model, *job, *flags, "-o", FILES / "gpt3.plan"])[0]


def beside_xla(rounds: int) -> list[Ratio]:
    """From Hugging Face's model as PyTorch's exporter writes it."""
    model = cached_export("benchmarks/weightless.py", "gpt3") / "model.onnx"
    ours, theirs = [], []
    for _ in range(rounds):
        theirs.append(_xla_seconds())
        ours.append(_compile(model, 8).wall_seconds)
        print(f"gpt3: apcc {ours[-1]:.3f} s, XLA {theirs[-1]:.3f} s", flush=True)
    return [Ratio("gpt3: compiling, XLA's passes / apcc", theirs, ours, "s", 3)]


def growth(rounds: int) -> list[Ratio]:
    """From Programs, since PyTorch would take too long to export 960 layers."""
    FILES.mkdir(parents=True, exist_ok=True)
    usual, deep = FILES / "gpt3.pb", FILES / "gpt3-deep.pb"
    GPT3.write(usual)
    replace(GPT3, layers=10 * GPT3.layers).write(deep)
    costs = defaultdict(list)
    for _ in range(rounds):
        for name, model, dp in (
            ("usual", usual, 8),
            ("10x layers", deep, 8),
            ("100x ranks", usual, 800),
        ):
            costs[name].append(_compile(model, dp, "--dim", f"batch={dp}"))
    seconds = {name: [cost.wall_seconds for cost in done] for name, done in costs.items()}
    memory = {name: [cost.resident_bytes / 1e9 for cost in done] for name, done in costs.items()}
    return [
        Ratio(f"gpt3: {what}, {name} / usual", figures[name], figures["usual"], unit, at_most=most)
        for name, most in (("10x layers", 12), ("100x ranks", 1.2))
        for what, figures, unit in (("compiling", seconds, "s"), ("memory", memory, "GB"))
    ]
