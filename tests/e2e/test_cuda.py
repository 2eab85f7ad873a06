"""Whole models on the CUDA back end, over the doubles. Nothing here has a GPU's word for it."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
FEW_PAGE_FAULTS = (
    "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x1000000000:glibc.malloc.hugetlb=1"
)
TWO_BY_TWO = "dp=2,tp=2"
ADAMW = ("--optimizer", "adamw", "--lr", "1e-3")


@pytest.fixture
def kernels(monkeypatch, tmp_path):
    """The folder to which the doubles write each kernel that they are given."""
    monkeypatch.setenv("APCC_DOUBLES_RECORD", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


@pytest.fixture(scope="module")
def accepted():
    """The names of the kernels that the real NVRTC has compiled. Models share some."""
    return set()


@pytest.fixture(scope="module")
def spill_free():
    """The names of those that it has compiled alone, and without a spill."""
    return set()


def sources_in(folder):
    sources = sorted(folder.glob("*.cu"))
    assert len(sources) > 5
    return sources


def assert_nvrtc_takes(folder, accepted):
    sources = [source for source in sources_in(folder) if source.name not in accepted]
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(toolkit.compile_together, sources), ARCHITECTURES))
    accepted.update(source.name for source in sources)


def assert_matches_oracle(problem, *job):
    apcc("check", problem.model_file, "--data", problem.data_file, *job, "--backend", "cuda")


@pytest.mark.parametrize("name", ["gpt2", "llama", "resnet"])
def test_matches_the_oracle_on_two_by_two(exported, name):
    assert_matches_oracle(exported(name), *zoo.expert_flags(name, TWO_BY_TWO), *MOMENTUM.flags())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_four_processes_match_pytorch_and_no_kernel_spills(
    exported, tmp_path, kernels, accepted, spill_free, name
):
    exported(name).assert_matches_pytorch(
        tmp_path, *zoo.expert_flags(name, TWO_BY_TWO), backend="cuda"
    )
    sources = [source for source in sources_in(kernels) if source.name not in spill_free]
    jobs = list(product(sources, ARCHITECTURES))
    with ThreadPoolExecutor() as pool:
        spills = list(pool.map(lambda job: toolkit.spilled_bytes(*job), jobs))
    assert [job for job, spilled in zip(jobs, spills, strict=True) if spilled] == []
    spill_free.update(source.name for source in sources)
    accepted.update(spill_free)


@pytest.mark.slow
def test_two_meshes_match_the_oracle_and_pytorch(
    two_mesh, tmp_path, kernels, accepted, monkeypatch
):
    # The oracle's tensors are huge, and glibc would take fresh pages from the system for each.
    monkeypatch.setenv("GLIBC_TUNABLES", FEW_PAGE_FAULTS)
    two_mesh.assert_matches_pytorch(tmp_path, *TWO_MESH_JOB, backend="cuda")
    assert_nvrtc_takes(kernels, accepted)
    assert_matches_oracle(two_mesh, *TWO_MESH_JOB, *ADAMW)


@pytest.mark.parametrize("name", slow_except(zoo.MODELS, ["lenet"]))
def test_matches_pytorch_and_nvrtc_takes_every_kernel(exported, tmp_path, kernels, accepted, name):
    exported(name).assert_matches_pytorch(tmp_path, backend="cuda")
    assert_nvrtc_takes(kernels, accepted)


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
    assert toolkit.spilled_bytes(source, 90) > 0


def test_a_broken_kernel_is_named_among_others(tmp_path):
    for name, value in (("fine.cu", "1"), ("broken.cu", "undeclared")):
        (tmp_path / name).write_text(f'extern "C" __global__ void fill(int* x) {{ *x = {value}; }}')
    with pytest.raises(AssertionError, match=r"broken\.cu\(1\).*undeclared"):
        toolkit.compile_together(sorted(tmp_path.glob("*.cu")), 90)
