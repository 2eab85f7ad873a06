"""What a program costs. Do not import PyTorch here: a child's peak memory counts its parent's."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
FILES = ROOT / "build/bench"


class Cost(NamedTuple):
    """What one run took."""

    cpu_seconds: float
    wall_seconds: float
    resident_bytes: int


def measure(command: Sequence[str | Path]) -> tuple[Cost, str]:
    """Gives the cost and the standard output. A failure ends the benchmark."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{errors.read()}{command[0]} exited with status {process.returncode}")
        cost = Cost(usage.ru_utime + usage.ru_stime, wall_seconds, 1024 * usage.ru_maxrss)
        return cost, output.read()


def measure_json(command: Sequence[str | Path]) -> tuple[Cost, dict[str, Any]]:
    """As `measure`, for a command that prints one JSON object."""
    cost, printed = measure(command)
    return cost, json.loads(printed)


def export_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Makes the folder if it is missing. It appears only once `fill` has finished."""
    if not folder.exists():
        print(f"Exporting to {folder}", flush=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as unfinished:
            fill(Path(unfinished))
            Path(unfinished).rename(folder)
    return folder


def cached_export(script: str, name: str) -> Path:
    """The folder that `script NAME FOLDER` fills. It lasts until that or PyTorch changes."""
    settings = repr(((ROOT / script).read_text(), version("torch"), version("transformers")))
    return export_once(
        FILES / f"{name}-{hashlib.sha256(settings.encode()).hexdigest()[:12]}",
        lambda folder: subprocess.run([sys.executable, ROOT / script, name, folder], check=True),
    )
