"""Runs the fuzzers, one on each core. See `make fuzz` in docs/development.md."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz import seeds

_WORK = Path("build/fuzz")
# The mutations that a short run tries, after the seeds.
_SHORT_RUNS = {
    "onnx": 3000,
    "plan": 3000,
    "job": 1000,
    "program": 2000,
    "checkpoint": 3000,
    "cluster": 5000,
    "tensors": 20000,
    "text": 20000,
}
_LIMITS = ["-max_len=16384", "-timeout=30", "-rss_limit_mb=3000", "-malloc_limit_mb=1000"]


def _fuzz(name: str, programs: Path, seconds: int | None, seed: int) -> bool:
    start, log = _WORK / "seeds" / name, _WORK / f"{name}.log"
    # Loaders sync what they write, which is free in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as output:
        # A short run starts afresh, so that it is the same each time.
        corpus = _WORK / "corpus" / name if seconds else Path(scratch, "corpus")
        corpus.mkdir(parents=True, exist_ok=True)
        runs = len(list(start.iterdir())) + _SHORT_RUNS[name]
        length = f"-max_total_time={seconds}" if seconds else f"-runs={runs}"
        command = [programs / f"{name}_fuzzer", corpus, start, length, f"-seed={seed}", *_LIMITS]
        command += ["-reload=0", f"-artifact_prefix={_WORK}/{name}-"]
        environment = os.environ | {"TMPDIR": scratch}
        status = subprocess.run(command, stderr=output, env=environment, check=False).returncode
    text = log.read_text(errors="replace")
    if status == 0:
        edges = "".join(f", over {count} edges" for count in re.findall(r"DONE +cov: (\d+)", text))
        print(f"{name}: no finding. {text.splitlines()[-1]}{edges}", flush=True)
    else:
        print(f"{name}: FAILED. The end of {log}:", *text.splitlines()[-80:], sep="\n", flush=True)
    return status == 0


def main() -> None:
    """Exits with 1 if any fuzzer finds something."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of the built fuzzers")
    parser.add_argument("--seconds", type=int, help="for each; default: a short, fixed run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=_SHORT_RUNS, default=list(_SHORT_RUNS))
    options = parser.parse_args()

    shutil.rmtree(_WORK / "seeds", ignore_errors=True)
    for name in _SHORT_RUNS:
        (_WORK / "seeds" / name).mkdir(parents=True)
    seeds.write(_WORK / "seeds")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(
            pool.map(
                lambda name: _fuzz(name, options.programs, options.seconds, options.seed),
                options.only,
            )
        )
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
