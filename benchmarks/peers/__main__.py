"""Times apcc beside XLA and PyTorch. A core's speed drifts, so they take turns, round by round."""

import argparse
import platform
import re
import sys
from pathlib import Path

from benchmarks.peers import compiles, steps

_COMPILES = {"xla": compiles.beside_xla, "growth": compiles.growth}


def _processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def main() -> None:
    """Prints each round, and then the ratios. Exits with 1 if one misses its target."""
    names = [*_COMPILES, *steps.CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    flags = parser.parse_args()
    if min(flags.rounds, flags.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")

    ratios = []
    for name in flags.only:
        if name in _COMPILES:
            found = _COMPILES[name](flags.rounds)
        else:
            found = steps.compare(name, flags.rounds, flags.threads)
        print(*found, sep="\n", flush=True)
        ratios += found
    heading = f"{_processor()}, {flags.threads} threads. Medians of {flags.rounds} rounds:"
    print("", heading, *ratios, sep="\n")
    sys.exit(not all(ratio.holds() for ratio in ratios))


if __name__ == "__main__":
    main()
