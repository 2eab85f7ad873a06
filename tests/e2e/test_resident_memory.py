"""A run takes the memory that its plan says, as the kernel sees it from outside."""

import mmap
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from tests.e2e import jobs
from tools.reference.cli import compile_plan, run_plan
from tools.reference.export import export_onnx
from tools.reference.program import IS_SANITIZED

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer takes memory of its own")

# As docs/clusters.md states it.
OVERHEAD_BYTES = 64 << 20


class Wide(nn.Module):
    """Its weights are more than twice the overhead, so a second copy shows."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(9)))

    def forward(self, x):
        return self.layers(x).square().mean()


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 16, 1), nn.Conv2d(16, 16, 1)

    def forward(self, x):
        return nn.functional.max_pool2d(self.second(self.first(x).relu()), 2).square().mean()


def export(folder, model, x):
    export_onnx(model, {"x": x[:2]}, folder / "model.onnx", dynamic_dims=["batch"], dynamo=False)
    save_file({"x": x}, folder / "data.safetensors")
    return folder


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("wide"), Wide().eval()
    save_file(model.state_dict(), folder / "weights.safetensors")
    return export(folder, model, torch.randn(4, 2048))


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """The data is twice the overhead."""
    folder = tmp_path_factory.mktemp("images")
    return export(folder, Convolutions().eval(), torch.rand(2048, 1, 128, 128))


def check(job, folder, batch, compile_flags=(), run_flags=(), ranks=1, steps=2):
    plan = folder / "model.plan"
    estimate = compile_plan(folder / "model.onnx", plan, "--dim", f"batch={batch}", *compile_flags)
    planned = estimate["peak_memory_bytes"]
    command = jobs.run(plan, folder / "data.safetensors", "--steps", 1 << 30, *run_flags)
    process = job.start([*command, "--threads", 1]).started[0]

    def has_stepped():
        assert process.poll() is None, job.err.read_text()
        return job.out.read_text().count("\n") >= steps

    jobs.wait_until(has_stepped)
    maps = Path(f"/proc/{process.pid}/maps").read_text()
    status = Path(f"/proc/{process.pid}/status").read_text()

    anonymous = re.findall(r"^(\w+)-(\w+) rw-p \S+ \S+ 0 *$", maps, re.MULTILINE)
    sizes = [int(end, 16) - int(start, 16) for start, end in anonymous]
    assert sizes.count(planned + -planned % mmap.PAGESIZE) == ranks
    resident = int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024
    assert 0.9 * ranks * planned <= resident <= 1.1 * ranks * planned + OVERHEAD_BYTES


def test_weights_from_the_model(job, wide):
    check(job, wide, 4)


def test_weights_from_a_file_rounded_to_16_bits(job, wide):
    check(job, wide, 4, ("--precision", "bf16"), ("--weights", wide / "weights.safetensors"))


def test_weights_from_a_checkpoint(job, wide, tmp_path):
    plan = tmp_path / "saving.plan"
    compile_plan(wide / "model.onnx", plan, "--dim", "batch=4", "--optimizer", "sgd")
    run_plan(plan, wide / "data.safetensors", 1, "--save", tmp_path / "saved")
    check(job, wide, 4, (), ("--resume", tmp_path / "saved"))


def test_training_on_two_ranks(job, wide):
    flags = ("--optimizer", "adam", "--mesh", "dp=2", "--shard", "x=dp,_", "--zero", 3)
    check(job, wide, 4, flags, ranks=2)


def test_convolutions_in_16_bits(job, images):
    check(job, images, 96, ("--optimizer", "sgd", "--precision", "bf16"))


def test_an_epoch_of_data(job, images):
    check(job, images, 16, steps=128)
