"""Exports a pretrained GPT-2 as model.onnx, and tokenizes text into data.safetensors."""

import argparse
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer

from tools.reference.export import export_onnx
from tools.reference.gpt2 import Gpt2Loss, pretrained_gpt2
from tools.reference.training import Tensors


def positive(text: str) -> int:
    """Parses a flag's value."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """The flags that `prepare` reads."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2's name or folder")
    parser.add_argument("--text", type=Path, help="a UTF-8 file, instead of Python's manual")
    parser.add_argument("--batch", type=positive, default=4, help="sequences in a step")
    parser.add_argument("--sequence", type=positive, default=128, help="tokens in a sequence")
    parser.add_argument("--out", type=Path, default=Path("build/gpt2"), help="where files go")
    return parser


def tokenize(text: str, model_name: str, batch: int, sequence: int) -> Tensors:
    """Cuts the text into whole batches of shuffled sequences. The model shifts the labels."""
    tokens = torch.tensor(AutoTokenizer.from_pretrained(model_name).encode(text))
    rows = len(tokens) // (batch * sequence) * batch
    if rows == 0:
        raise ValueError(f"the text has {len(tokens)} tokens, and a batch needs {batch * sequence}")
    order = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
    x = tokens[: rows * sequence].reshape(rows, sequence)[order]
    return {"x": x, "labels": x.clone()}


def load(flags: argparse.Namespace) -> tuple[Gpt2Loss, Tensors]:
    """Returns the model and the data, and writes the data. Exits on bad input."""
    try:
        text = flags.text.read_text("utf-8") if flags.text else "\n".join(topics.values())
        model = pretrained_gpt2(flags.model)
        if not 2 <= flags.sequence <= model.config.n_positions:
            raise ValueError(f"--sequence must be from 2 to {model.config.n_positions}")
        data = tokenize(text, flags.model, flags.batch, flags.sequence)
        flags.out.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)

    save_file(data, flags.out / "data.safetensors")
    print(f"Wrote {flags.out / 'data.safetensors'}: {len(data['x'])} sequences", flush=True)
    return model, data


def prepare(flags: argparse.Namespace) -> tuple[Gpt2Loss, Tensors]:
    """Writes both files and returns what they hold."""
    model, data = load(flags)
    # Two rows, since the exporter takes a dimension of size 1 to be fixed.
    example = {name: tensor[[0, 0]] for name, tensor in data.items()}
    export_onnx(model, example, flags.out / "model.onnx", dynamic_dims=["batch"])
    print(f"Wrote {flags.out / 'model.onnx'}: {model.num_parameters():,} parameters", flush=True)
    return model, data


if __name__ == "__main__":
    prepare(argument_parser(__doc__).parse_args())
