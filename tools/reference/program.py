"""Where apcc is and how to spell its flags, for scripts that must not import PyTorch too."""

import os
from pathlib import Path

_BUILT = Path(__file__).resolve().parents[2] / "bazel-bin/tools/apcc/apcc"
# The program that the APCC variable names, or else the one that Bazel built.
APCC = os.environ.get("APCC", str(_BUILT))
# A sanitizer adds much memory, and reserves terabytes of addresses.
IS_SANITIZED = "APCC_SANITIZED" in os.environ


def shard_flags(*annotations: str) -> list[str]:
    """One `--shard` for each 'GLOB=SPEC'."""
    return [word for annotation in annotations for word in ("--shard", annotation)]
