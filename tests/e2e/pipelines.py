"""What the tests of pipelines share: the zoo's models on a mesh with stages."""

from tools.reference import zoo

SCHEDULES = ("gpipe", "1f1b", "interleaved", "zero-bubble")


def job_flags(name: str, mesh: str, microbatches: int, schedule: str = "1f1b") -> tuple[str, ...]:
    """An expert's layout, as far as the mesh has its axes. The U-Net's rows go over tp."""
    flags = zoo.expert_flags(name, mesh) if "dp" in mesh else ("--mesh", mesh)
    return (*flags, "--pipeline", "pp", "--microbatches", str(microbatches), "--schedule", schedule)
