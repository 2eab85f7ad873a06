"""The models whose steps are timed. `workloads.py NAME FOLDER` exports one, with its data."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM, ResNetConfig, ResNetForImageClassification

import apcc
from tools.reference.gpt2 import random_gpt2
from tools.reference.huggingface import returning
from tools.reference.training import Tensors, batch_at

BATCHES = 7

Workload = tuple[torch.nn.Module, Tensors, int]
"""A model that gives its loss, its data, and the size of a batch."""


def _text(vocabulary: int, batch: int, name: str) -> Tensors:
    tokens = torch.randint(vocabulary, (BATCHES * batch, 128))
    return {name: tokens, "labels": tokens.clone()}


def _gpt2() -> Workload:
    model = random_gpt2(n_layer=6, n_embd=768, n_head=12, vocab_size=50257)
    return model, _text(50257, 4, "x"), 4


def _llama() -> Workload:
    config = LlamaConfig(
        vocab_size=32000,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=8,
        num_attention_heads=8,
        num_key_value_heads=4,
    )
    model = returning("loss", LlamaForCausalLM, "input_ids", "labels", use_cache=False)(config)
    return model, _text(32000, 4, "input_ids"), 4


def _resnet18() -> Workload:
    config = ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    model = returning("loss", ResNetForImageClassification, "pixel_values", "labels")(config)
    rows = BATCHES * 8
    data = {"pixel_values": torch.randn(rows, 3, 224, 224), "labels": torch.randint(1000, (rows,))}
    return model, data, 8


def build(name: str) -> Workload:
    """The same on every call."""
    torch.manual_seed(0)
    model, data, batch = {"gpt2": _gpt2, "llama": _llama, "resnet18": _resnet18}[name]()
    return model.train(), data, batch


def _export(name: str, folder: Path) -> None:
    model, data, batch = build(name)
    save_file(data, folder / "data.safetensors")
    apcc.export(model, batch_at(data, batch, 0), folder / "model.onnx", compare=False)


if __name__ == "__main__":
    _export(sys.argv[1], Path(sys.argv[2]))
