"""Times a GPT-2 training step in apcc and in PyTorch eager, on one rank.

A core's speed drifts, so the two take turns and are compared within each round. Every round trains
from the same weights on the same data, and the losses must agree.
"""

import argparse
import hashlib
import platform
import sys
import tempfile
from pathlib import Path
from statistics import median

import torch
import transformers
from safetensors.torch import save_file

from tools.reference.cli import ApccError, compile_plan, run_plan
from tools.reference.export import export_onnx
from tools.reference.gpt2 import random_gpt2
from tools.reference.matching import loss_mismatches
from tools.reference.training import Optimizer, Tensors, batch_at, train

CONFIG = {"n_layer": 6, "n_embd": 768, "n_head": 12, "vocab_size": 50257}
BATCH, SEQUENCE = 4, 128
OPTIMIZER = Optimizer("adamw", lr=1e-4)
WARM_UP_STEPS, TIMED_STEPS = 2, 5
FILES = Path(__file__).resolve().parents[1] / "build/bench"


def cpu_model() -> str:
    """The processor's name."""
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def cached_export(model: torch.nn.Module, example: Tensors) -> Path:
    """Exports the model, unless a run with the same settings and libraries already has."""
    settings = repr((CONFIG, BATCH, SEQUENCE, torch.__version__, transformers.__version__))
    folder = FILES / f"gpt2-{hashlib.sha256(settings.encode()).hexdigest()[:12]}"
    if not folder.exists():
        print(f"Exporting to {folder}", flush=True)
        with tempfile.TemporaryDirectory(dir=FILES) as unfinished:
            export_onnx(model, example, Path(unfinished, "model.onnx"))
            Path(unfinished).rename(folder)
    return folder / "model.onnx"


def main() -> None:
    """Prints a line for each round, then the medians."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    flags = parser.parse_args()
    if min(flags.rounds, flags.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    torch.set_num_threads(flags.threads)

    steps = WARM_UP_STEPS + TIMED_STEPS
    model = random_gpt2(**CONFIG)
    x = torch.randint(CONFIG["vocab_size"], (steps * BATCH, SEQUENCE))
    data = {"x": x, "labels": x.clone()}
    plan, data_file = FILES / "gpt2.plan", FILES / "data.safetensors"
    FILES.mkdir(parents=True, exist_ok=True)
    save_file(data, data_file)
    compile_plan(cached_export(model, batch_at(data, BATCH, 0)), plan, *OPTIMIZER.flags())

    print(
        f"GPT-2, {CONFIG['n_layer']} layers x {CONFIG['n_embd']}, batch {BATCH} x {SEQUENCE}, "
        f"f32, AdamW, PyTorch {torch.__version__}\n{cpu_model()}, {flags.threads} threads\n"
        f"Each round: the median of {TIMED_STEPS} steps, after {WARM_UP_STEPS} to warm up\n\n"
        f"{'round':>6}  {'apcc':>9}  {'PyTorch':>9}  PyTorch / apcc"
    )
    rounds = []
    for number in range(1, flags.rounds + 1):
        ours = run_plan(plan, data_file, steps, "--threads", flags.threads)
        theirs = train(model, data, BATCH, OPTIMIZER, steps)
        if problems := loss_mismatches(ours.losses, theirs.losses):
            sys.exit("\n".join(problems))
        our_step, their_step = (median(run.seconds[WARM_UP_STEPS:]) for run in (ours, theirs))
        rounds.append((our_step, their_step, their_step / our_step))
        print("{:6}  {:7.3f} s  {:7.3f} s  {:.2f}".format(number, *rounds[-1]), flush=True)

    our_steps, their_steps, ratios = zip(*rounds, strict=True)
    print(
        f"median  {median(our_steps):7.3f} s  {median(their_steps):7.3f} s  {median(ratios):.2f}"
        f" (from {min(ratios):.2f} to {max(ratios):.2f}; above 1, apcc is faster)\n\n"
        "The losses agree at every step."
    )


if __name__ == "__main__":
    try:
        main()
    except ApccError as error:
        sys.exit(str(error))
