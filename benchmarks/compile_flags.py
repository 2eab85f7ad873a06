"""The command line of the benchmarks that time a compilation."""

import argparse


def rounds_and_job(description: str | None) -> tuple[int, list[str]]:
    """The number of rounds, and the flags that are left for `apcc compile`."""
    parser = argparse.ArgumentParser(
        description=description, epilog="Other flags go to apcc compile."
    )
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    flags, job = parser.parse_known_args()
    if flags.rounds < 1:
        parser.error("--rounds must be at least 1")
    return flags.rounds, job
