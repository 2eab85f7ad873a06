"""Trains a LoRA adapter for a pretrained GPT-2 on 4 ranks, and fails unless PyTorch agrees."""

import copy
import sys
from pathlib import Path

import peft
import torch
from safetensors.torch import load_file

import apcc
from examples.gpt2.finetune import precise_loss, print_losses
from examples.gpt2.prepare import argument_parser, load, positive
from tools.reference import cli
from tools.reference.gpt2 import Gpt2Loss
from tools.reference.matching import loss_mismatches
from tools.reference.program import APCC, shard_flags
from tools.reference.training import Optimizer, batch_at, train

OPTIMIZER = Optimizer("adamw", lr=1e-3)
# ZeRO 3 splits the frozen weights too, which are nearly all of the memory.
LAYOUT = ("--mesh", "dp=4", *shard_flags("x=dp,_", "labels=dp,_"), "--zero", "3")


def with_lora(base: Gpt2Loss, rank: int) -> peft.PeftModel:
    """A copy of `base` with a new adapter on each attention's input projection."""
    torch.manual_seed(0)
    config = peft.LoraConfig(r=rank, target_modules=["c_attn"], fan_in_fan_out=True)
    return peft.get_peft_model(copy.deepcopy(base), config).eval()


def convert_adapter(merged: Path, model: peft.PeftModel, folder: Path) -> list[str]:
    """Writes the folder that peft loads, whose keys lack the adapter's name. Returns problems."""
    adapter = load_file(merged)
    trained = {name for name, weight in model.named_parameters() if weight.requires_grad}
    model.load_state_dict(adapter, strict=False)
    model.save_pretrained(folder)
    return [f"{merged} and the adapter differ in {name}" for name in trained ^ adapter.keys()]


def main() -> None:
    """Exports, compiles, trains and compares."""
    parser = argument_parser(__doc__)
    parser.add_argument("--steps", type=positive, default=10, help="AdamW steps")
    parser.add_argument("--rank", type=positive, default=8, help="the adapter's rank")
    parser.set_defaults(out=Path("build/lora"))
    flags = parser.parse_args()
    base, data = load(flags)
    model, example = with_lora(base, flags.rank), batch_at(data, flags.batch, 0)
    onnx, plan, saved = flags.out / "model.onnx", flags.out / "model.plan", flags.out / "checkpoint"
    merged, folder = flags.out / "adapter.safetensors", flags.out / "adapter"
    print(f"Exporting {onnx}", flush=True)
    apcc.export(model, example, onnx, program=APCC)

    job = [*LAYOUT, "--train-only", "*lora*", *OPTIMIZER.flags()]
    print(cli.apcc("compile", onnx, *job, "-o", plan))
    print("Training with apcc", flush=True)
    ours = cli.run_plan(plan, flags.out / "data.safetensors", flags.steps, "--save", saved)
    cli.apcc("checkpoint", "merge", saved, "--trainable-only", "-o", merged)
    print("Training with PyTorch", flush=True)
    base.loss_function = precise_loss
    reference = with_lora(base, flags.rank)
    theirs = train(reference, data, flags.batch, OPTIMIZER, flags.steps)
    print_losses(ours, theirs)

    problems = loss_mismatches(ours.losses, theirs.losses)
    problems += convert_adapter(merged, model, folder)
    reference.load_state_dict(theirs.weights)
    loaded = peft.PeftModel.from_pretrained(base, folder)
    with torch.no_grad():
        losses = loss_mismatches([loaded(**example).item()], [reference(**example).item()])
    problems += [f"{folder}, loaded again, {problem}" for problem in losses]
    if problems:
        sys.exit("\n".join(problems))
    print(f"\nThe losses match, and peft loads {folder} as the adapter that PyTorch trained.")


if __name__ == "__main__":
    try:
        main()
    except (cli.ApccError, apcc.ExportError) as error:
        sys.exit(str(error))
