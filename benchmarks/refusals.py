"""Times the refusal of input just past each limit, with memory capped at 2 GB."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.refusal_cases import CASES, run_capped

TARGET_SECONDS = 2
BAD_INPUT = 2


def main() -> None:
    """Prints a line for each case, and fails if any is slow or is not refused."""
    misses = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            arguments = case.write(Path(folder))
            start = time.perf_counter()
            result = run_capped(arguments)
            seconds = time.perf_counter() - start
        is_refused = result.returncode == BAD_INPUT and case.words in result.stderr
        fault = "" if is_refused else f"  status {result.returncode}: {result.stderr.strip()}"
        print(f"{case.name:28}{seconds:6.2f} s{fault}", flush=True)
        if fault or seconds >= TARGET_SECONDS:
            misses.append(case.name)
    print(f"\nThe target is a refusal within {TARGET_SECONDS} s in each of {len(CASES)} cases.")
    if misses:
        sys.exit(f"These miss it: {', '.join(misses)}.")


if __name__ == "__main__":
    main()
