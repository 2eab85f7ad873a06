"""What the tests of pipelines share: the zoo's models on a mesh with stages."""

from dataclasses import replace
from functools import cache

from tests.e2e.problem import MOMENTUM
from tools.reference import zoo

SCHEDULES = ("gpipe", "1f1b", "interleaved", "zero-bubble")
CLIPPED = replace(MOMENTUM, clip_norm=0.25)


@cache
def job_flags(name: str, mesh: str, microbatches: int, schedule: str = "1f1b") -> tuple[str, ...]:
    """An expert's layout, as far as the mesh has its axes. The U-Net's rows go over tp."""
    flags = ["--mesh", mesh]
    if "dp" in mesh:
        built = zoo.build(name)
        shardings = tuple(text.replace("rows", "tp") for text in built.shardings if "tp" in mesh)
        flags = replace(built, mesh=mesh, shardings=shardings).expert_flags()
    return (*flags, "--pipeline", "pp", "--microbatches", str(microbatches), "--schedule", schedule)
