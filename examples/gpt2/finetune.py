"""Fine-tunes a pretrained GPT-2 on 4 ranks with apcc, and fails unless PyTorch agrees."""

import sys
from pathlib import Path

import torch

from examples.gpt2.prepare import argument_parser, positive, prepare
from tools.reference.cli import ApccError, apcc, run_plan
from tools.reference.gpt2 import SHARD_FLAGS, Gpt2Loss
from tools.reference.matching import loss_mismatches
from tools.reference.training import Optimizer, Run, Tensors, batch_at, train

OPTIMIZER = Optimizer("adamw", lr=5e-5)


def precise_loss(logits: torch.Tensor, labels: torch.Tensor, **_: object) -> torch.Tensor:
    """The model's own loss, with its softmax in float64.

    In float32, PyTorch's sum over 50,257 classes drops the smallest terms. Adam magnifies that, and
    ten steps take PyTorch up to 1e-4 away from its own float64 result.
    """
    return torch.nn.functional.cross_entropy(
        logits[:, :-1].flatten(0, 1).double(), labels[:, 1:].flatten()
    )


def print_losses(ours: Run, theirs: Run) -> None:
    """A row for each step."""
    print(f"\n{'step':>4}  {'apcc':>9}  {'PyTorch':>9}  relative difference")
    for step, (loss, expected) in enumerate(zip(ours.losses, theirs.losses, strict=False)):
        print(f"{step:4}  {loss:9.6f}  {expected:9.6f}  {abs(loss / expected - 1):.1e}")


def checkpoint_problems(folder: Path, pytorch_model: Gpt2Loss, batch: Tensors) -> list[str]:
    """Loads the folder with transformers, which must find the model that PyTorch trained."""
    loaded, report = Gpt2Loss.from_pretrained(folder, output_loading_info=True)
    with torch.no_grad():
        losses = loss_mismatches([loaded(**batch).item()], [pytorch_model(**batch).item()])
    return [
        *(f"{folder} lacks {key}" for key in sorted(report["missing_keys"])),
        *(f"{folder}, loaded again, {problem}" for problem in losses),
    ]


def main() -> None:
    """Exports, compiles, trains and compares."""
    parser = argument_parser(__doc__)
    parser.add_argument("--steps", type=positive, default=10, help="AdamW steps")
    flags = parser.parse_args()
    model, data = prepare(flags)
    plan, tuned = flags.out / "model.plan", flags.out / "tuned"

    job = ["--dim", f"batch={flags.batch}", "--mesh", "dp=2,tp=2", *SHARD_FLAGS, *OPTIMIZER.flags()]
    print(apcc("compile", flags.out / "model.onnx", *job, "-o", plan))
    print("Training with apcc", flush=True)
    model.config.save_pretrained(tuned)
    weights = tuned / "model.safetensors"
    ours = run_plan(plan, flags.out / "data.safetensors", flags.steps, "--save-weights", weights)
    print("Training with PyTorch", flush=True)
    model.loss_function = precise_loss
    theirs = train(model, data, flags.batch, OPTIMIZER, flags.steps)
    print_losses(ours, theirs)

    model.load_state_dict(theirs.weights)
    problems = loss_mismatches(ours.losses, theirs.losses)
    problems += checkpoint_problems(tuned, model, batch_at(data, flags.batch, 0))
    if problems:
        sys.exit("\n".join(problems))
    print(f"\nThe losses match, and transformers loads {tuned} with no key missing.")


if __name__ == "__main__":
    try:
        main()
    except ApccError as error:
        sys.exit(str(error))
