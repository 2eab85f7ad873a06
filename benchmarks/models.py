"""Transformers without weights, as Program files. Build `//benchmarks:write_model` first.

Each takes `x` and `labels` of the symbolic size `batch`, and gives `loss`.
"""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

WRITE_MODEL = Path(__file__).resolve().parents[1] / "bazel-bin/benchmarks/write_model"


@dataclass(frozen=True)
class Model:
    """A GPT as Megatron-LM and MPT have it, or a Llama 3."""

    family: Literal["gpt", "llama"]
    layers: int
    width: int
    heads: int
    ffn: int
    vocabulary: int
    sequence: int
    dropout_percent: int = 0
    """Only a GPT has dropout, and may tie its head to its embedding."""
    tied: bool = True
    key_heads: int = 8
    """Only a Llama groups its keys."""

    def write(self, path: Path) -> None:
        """The name's ending chooses the format. Binary, `.pb`, is the fastest to read."""
        sizes = (self.layers, self.width, self.heads, self.ffn, self.vocabulary, self.sequence)
        own = (self.dropout_percent, int(self.tied)) if self.family == "gpt" else (self.key_heads,)
        subprocess.run([WRITE_MODEL, path, self.family, *map(str, sizes + own)], check=True)

    def megatron_shards(self) -> list[str]:
        """Megatron-LM's tensor parallelism over the axis `tp`, with the vocabulary split."""
        if self.family == "gpt":
            columns, rows = ["*.c_attn", "*.c_fc"], ["*.c_proj", "*.wte", "lm_head"]
        else:
            columns, rows = ["*_proj", "lm_head"], ["*.o_proj", "*.down_proj", "*.embed_tokens"]
        return [f"{m}.weight=_,tp" for m in columns] + [f"{m}.weight=tp,_" for m in rows]

    def modules(self) -> tuple[list[str], list[str], list[str]]:
        """The paths of what precedes the layers, of the layers, and of what follows them."""
        if self.family == "gpt":
            layers = [f"transformer.h.{i}" for i in range(self.layers)]
            return ["transformer.wte", "transformer.wpe"], layers, ["transformer.ln_f", "lm_head"]
        layers = [f"model.layers.{i}" for i in range(self.layers)]
        return ["model.embed_tokens"], layers, ["model.norm", "lm_head"]

    def matmul_flops(self) -> int:
        """Forward and backward for one sequence, with attention counted unmasked."""
        if self.family == "gpt":
            keys, mlp = self.width, 2 * self.ffn
        else:
            keys, mlp = self.width // self.heads * self.key_heads, 3 * self.ffn
        layer = 2 * self.width + 2 * keys + mlp + 2 * self.sequence
        return 6 * self.sequence * self.width * (self.layers * layer + self.vocabulary)


GPT_39B = Model("gpt", 48, 8192, heads=64, ffn=32768, vocabulary=51200, sequence=1024)
LLAMA_8B = Model("llama", 32, 4096, heads=32, ffn=14336, vocabulary=128256, sequence=8192)
LLAMA_405B = Model("llama", 126, 16384, heads=128, ffn=53248, vocabulary=128256, sequence=8192)
