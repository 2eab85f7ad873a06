"""Reads a rank's instructions from what `apcc show` prints."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from tools.reference.cli import apcc

GRADIENT_STREAM = 2


@dataclass(frozen=True)
class Instruction:
    stream: int
    operation: str
    # Of the largest view that it writes.
    elements: int
    # A collective's. A send_recv has none.
    axes: tuple[str, ...]
    text: str
    # The elements of each result.
    sizes: list[int]


def instructions(plan: Path) -> list[Instruction]:
    """Those of rank 0 in a step, without start-up."""
    step = apcc("show", plan, "--rank", 0).partition("  forward:\n")[2]
    found = []
    for match in re.finditer(r"^ +s(\d+) (\S+) +(.*)$", step, re.M):
        stream, operation, text = match.groups()
        shapes = re.findall(r": \w+\[([\d,]*)\]", text.partition(" <- ")[0])
        sizes = [math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes]
        over = re.search(r"; (?:\w+ )?over (\S+),", text)
        axes = tuple(re.findall(r"[a-z]+", over[1])) if over else ()
        found.append(Instruction(int(stream), operation, max(sizes, default=0), axes, text, sizes))
    return found


def collectives(plan: Path, axis: str) -> list[Instruction]:
    """Those that cross `axis` or a part of it, other than the buckets of weights' gradients."""
    return [one for one in instructions(plan) if axis in one.axes and one.stream != GRADIENT_STREAM]
