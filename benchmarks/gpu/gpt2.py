"""The GPT-2 whose step is timed: apcc runs its export, and PyTorch runs it as it is.

This folder's Python needs only `torch`, since it runs on the machine with the GPU.
"""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional


class Sizes(NamedTuple):
    """Of the model and its batch."""

    layers: int
    heads: int
    width: int
    vocabulary: int
    batch: int
    sequence: int


class Precision(NamedTuple):
    """The same arithmetic, as flags of `apcc compile` and as the type of `torch.autocast`."""

    flags: tuple[str, ...]
    autocast: torch.dtype | None


SIZES = {"full": Sizes(12, 12, 768, 50257, 8, 1024), "quick": Sizes(1, 2, 32, 101, 2, 16)}
# Each is timed on both sides. f32 is without TF32.
PRECISIONS = {
    "f32": Precision((), None),
    "bf16": Precision(("--precision", "bf16"), torch.bfloat16),
}
LEARNING_RATE = 1e-4
WEIGHT_STDDEV = 0.02


class _Block(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.heads = sizes.heads
        self.attention_norm = nn.LayerNorm(sizes.width)
        self.qkv = nn.Linear(sizes.width, 3 * sizes.width)
        self.mix = nn.Linear(sizes.width, sizes.width)
        self.mlp_norm = nn.LayerNorm(sizes.width)
        self.up = nn.Linear(sizes.width, 4 * sizes.width)
        self.down = nn.Linear(4 * sizes.width, sizes.width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        )
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        update: torch.Tensor = self.down(
            functional.gelu(self.up(self.mlp_norm(x)), approximate="tanh")
        )
        return x + update


class Gpt2(nn.Module):
    """Without dropout. The head is the token embedding."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.tokens = nn.Embedding(sizes.vocabulary, sizes.width)
        self.positions = nn.Embedding(sizes.sequence, sizes.width)
        self.blocks = nn.Sequential(*(_Block(sizes) for _ in range(sizes.layers)))
        self.final_norm = nn.LayerNorm(sizes.width)
        for parameter in self.parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=WEIGHT_STDDEV)

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """The mean loss."""
        hidden = self.final_norm(self.blocks(self.tokens(x) + self.positions.weight))
        logits = functional.linear(hidden, self.tokens.weight)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def random_batch(sizes: Sizes) -> dict[str, torch.Tensor]:
    """The arguments of `Gpt2`, on the default device."""
    shape = (sizes.batch, sizes.sequence)
    return {name: torch.randint(sizes.vocabulary, shape) for name in ("x", "labels")}
