"""Whole models on the CUDA back end, over the doubles. Nothing here has a GPU's word for it."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import pytest

from tests.e2e import toolkit
from tests.e2e.models import TWO_MESH_JOB
from tests.e2e.problem import MOMENTUM
from tests.e2e.tiers import slow_except
from tools.reference import zoo
from tools.reference.cli import apcc

pytestmark = pytest.mark.usefixtures("doubles")

ARCHITECTURES = (80, 90, 100)
ADAMW = ("--optimizer", "adamw", "--lr", "1e-3")


@pytest.fixture
def kernels(monkeypatch, tmp_path):
    """The folder to which the doubles write each kernel that they are given."""
    monkeypatch.setenv("APCC_DOUBLES_RECORD", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


@pytest.fixture(scope="module")
def real_nvrtc():
    """From a folder of kernels to their PTX files. Models share some, and those compile once."""
    compiled = {}

    def compile_one(source, architecture):
        if (source.name, architecture) not in compiled:
            ptx = source.with_suffix(f".{architecture}.ptx")
            ptx.write_bytes(toolkit.compile_kernel(source, architecture))
            compiled[source.name, architecture] = ptx
        return compiled[source.name, architecture], architecture

    def compile_all(folder):
        sources = sorted(folder.glob("*.cu"))
        assert len(sources) > 5
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda job: compile_one(*job), product(sources, ARCHITECTURES)))

    return compile_all


def spilled_bytes(ptx, architecture):
    report = toolkit.ptxas_report(ptx, architecture)
    counts = re.findall(r"(\d+) bytes spill", report)
    assert counts, report
    return sum(map(int, counts))


def two_by_two(name):
    built = zoo.build(name)
    shardings = tuple(spec.replace("rows", "tp") for spec in built.shardings)
    return replace(built, mesh="dp=2,tp=2", shardings=shardings).expert_flags()


def assert_matches_oracle(problem, *job):
    apcc("check", problem.model_file, "--data", problem.data_file, *job, "--backend", "cuda")


@pytest.mark.parametrize("name", ["gpt2", "llama", "resnet"])
def test_matches_the_oracle_on_two_by_two(exported, name):
    assert_matches_oracle(exported(name), *two_by_two(name), *MOMENTUM.flags())


@pytest.mark.slow
def test_two_meshes_match_the_oracle_and_pytorch(two_mesh, tmp_path, kernels, real_nvrtc):
    two_mesh.assert_matches_pytorch(tmp_path, *TWO_MESH_JOB, backend="cuda")
    real_nvrtc(kernels)
    assert_matches_oracle(two_mesh, *TWO_MESH_JOB, *ADAMW)


@pytest.mark.parametrize("name", slow_except(zoo.MODELS, ["lenet"]))
def test_matches_pytorch_and_nvrtc_takes_every_kernel(
    exported, tmp_path, kernels, real_nvrtc, name
):
    exported(name).assert_matches_pytorch(tmp_path, backend="cuda")
    real_nvrtc(kernels)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_four_processes_match_pytorch_and_no_kernel_spills(
    exported, tmp_path, kernels, real_nvrtc, name
):
    exported(name).assert_matches_pytorch(tmp_path, *two_by_two(name), backend="cuda")
    compiled = real_nvrtc(kernels)
    with ThreadPoolExecutor() as pool:
        spills = list(pool.map(lambda each: spilled_bytes(*each), compiled))
    assert [ptx.name for (ptx, _), spilled in zip(compiled, spills, strict=True) if spilled] == []


def test_a_spill_is_seen(tmp_path):
    source = tmp_path / "crowded.cu"
    source.write_text("""
        extern "C" __global__ void __launch_bounds__(1024) crowded(volatile float* x) {
          float kept[200];
          #pragma unroll
          for (int i = 0; i < 200; ++i) kept[i] = x[i];
          #pragma unroll
          for (int i = 0; i < 200; ++i) x[i] = kept[199 - i];
        }""")
    ptx = source.with_suffix(".ptx")
    ptx.write_bytes(toolkit.compile_kernel(source, 90))
    assert spilled_bytes(ptx, 90) > 0
