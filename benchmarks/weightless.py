"""Exports a large model without weights: `weightless.py llama|gpt3 FOLDER`."""

import sys
from pathlib import Path

import torch
from transformers import GPT2Config, LlamaConfig, LlamaForCausalLM

from tools.reference.export import export_onnx
from tools.reference.gpt2 import Gpt2Loss
from tools.reference.huggingface import returning

BATCH = 8


def llama() -> tuple[torch.nn.Module, tuple[str, ...], int]:
    """Llama 3 8B, its inputs, and its sequence."""
    config = LlamaConfig(
        vocab_size=128256,
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=32,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        rms_norm_eps=1e-5,
        rope_parameters={"rope_type": "default", "rope_theta": 500000.0},
    )
    inputs = ("input_ids", "labels")
    return returning("loss", LlamaForCausalLM, *inputs, use_cache=False)(config), inputs, 8192


def gpt3() -> tuple[torch.nn.Module, tuple[str, ...], int]:
    """GPT-3 175B, likewise."""
    config = GPT2Config(n_layer=96, n_embd=12288, n_head=96, n_positions=2048, vocab_size=51200)
    return Gpt2Loss(config), ("x", "labels"), 2048


if __name__ == "__main__":
    # On the meta device, tensors have shapes and no memory.
    with torch.device("meta"):
        model, names, sequence = {"llama": llama, "gpt3": gpt3}[sys.argv[1]]()
        example = {name: torch.zeros(BATCH, sequence, dtype=torch.long) for name in names}
    export_onnx(model.eval(), example, Path(sys.argv[2], "model.onnx"), external_weights=False)
