"""Where apcc is and how to spell its flags, for scripts that must not import PyTorch too."""

import os
from pathlib import Path

_BUILT = Path(__file__).resolve().parents[2] / "bazel-bin/tools/apcc/apcc"
# The program that the APCC variable names, or else the one that Bazel built.
APCC = os.environ.get("APCC", str(_BUILT))
# A sanitizer adds much memory, and reserves terabytes of addresses.
IS_SANITIZED = "APCC_SANITIZED" in os.environ
# Megatron's split of a GPT-2's layers over the axis tp.
GPT2_LAYER_SHARDINGS = ("*.c_attn.weight=_,tp", "*.c_fc.weight=_,tp", "*.c_proj.weight=tp,_")


def shard_flags(*annotations: str) -> list[str]:
    """One `--shard` for each 'GLOB=SPEC'."""
    return [word for annotation in annotations for word in ("--shard", annotation)]
