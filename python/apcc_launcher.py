"""The wheel's `apcc` command. It is outside the package, whose import loads PyTorch."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Becomes the program that the wheel carries."""
    program = Path(__file__).with_name("apcc") / "bin/apcc"
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])
