"""The exports that several files use. Exporting is slow, so each happens once in a run."""

import fcntl
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import nn

from tests.e2e import models, toolkit
from tests.e2e.browser import FIND_CHROMIUM, Browser
from tests.e2e.jobs import Job
from tests.e2e.problem import MOMENTUM, Problem
from tools.reference import zoo
from tools.reference.cli import compile_plan
from tools.reference.gpt2 import SHARD_FLAGS
from tools.reference.program import shard_flags
from tools.reference.training import Tensors
from tools.reference.zoo.architecture import BATCH


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory: pytest.TempPathFactory, worker_id: str) -> Path:
    """One for all the workers of a run."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session")
def export_once(shared_folder: Path) -> Callable[..., Problem]:
    """As `Problem.export`, with a name for the folder. The first worker that asks writes it."""

    def export(name: str, model: nn.Module, data: Tensors, batch: int, **options: Any) -> Problem:
        folder = shared_folder / "exports" / name
        folder.mkdir(parents=True, exist_ok=True)
        buffers = folder / "buffers.pt"
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not buffers.exists():
                Problem.export(folder, model, data, batch, **options)
                torch.save(dict(model.named_buffers()), buffers)
        # The older exporter moves running statistics, and the file has the moved ones.
        model.load_state_dict(torch.load(buffers), strict=False)
        return Problem.at(folder, model, data, batch)

    return export


@pytest.fixture(scope="session")
def gpt2(export_once: Callable[..., Problem]) -> Problem:
    return export_once("gpt2", models.gpt2(), models.gpt2_data(), models.GPT2_BATCH)


@pytest.fixture(scope="session")
def dynamic_gpt2(export_once: Callable[..., Problem]) -> Problem:
    model, data, dims = models.gpt2(), models.gpt2_data(), ["batch", "seq"]
    return export_once("dynamic_gpt2", model, data, models.GPT2_BATCH, dynamic_dims=dims)


@pytest.fixture(scope="session")
def dropping_gpt2(export_once: Callable[..., Problem]) -> Problem:
    model, data = models.dropping_gpt2(), models.gpt2_data()
    return export_once("dropping_gpt2", model, data, models.GPT2_BATCH)


@pytest.fixture(scope="session")
def gpt2_plan(gpt2: Problem, tmp_path_factory: pytest.TempPathFactory) -> Path:
    plan = tmp_path_factory.mktemp("gpt2_plan") / "gpt2.plan"
    compile_plan(gpt2.model_file, plan, "--mesh", "dp=2,tp=2", *SHARD_FLAGS, *MOMENTUM.flags())
    return plan


@pytest.fixture(scope="session")
def mlp(export_once: Callable[..., Problem]) -> Problem:
    model, data = models.mlp(), models.mlp_data()
    return export_once("mlp", model, data, models.MLP_BATCH, external_weights=False)


@pytest.fixture(scope="session")
def predicting(export_once: Callable[..., Problem]) -> Problem:
    model, data = models.mlp(models.MlpWithPredictions), models.mlp_data()
    return export_once("predicting", model, data, models.MLP_BATCH, outputs=("loss", "predictions"))


@pytest.fixture(scope="session")
def mlp_plan(mlp: Problem, tmp_path_factory: pytest.TempPathFactory) -> Path:
    plan = tmp_path_factory.mktemp("mlp_plan") / "mlp.plan"
    rows = shard_flags("x=dp,_", "labels=dp,_")
    compile_plan(mlp.model_file, plan, "--mesh", "dp=3", *rows, *MOMENTUM.flags())
    return plan


@pytest.fixture(scope="session")
def two_mesh(export_once: Callable[..., Problem]) -> Problem:
    return export_once("two_mesh", models.two_mesh(), models.two_mesh_data(), models.TWO_MESH_BATCH)


@pytest.fixture(scope="session")
def exported(export_once: Callable[..., Problem]) -> Callable[[str], Problem]:
    """From the name of a model in the zoo to its files."""

    @cache
    def export(name: str) -> Problem:
        built = zoo.build(name)
        return export_once(f"zoo_{name}", built.model, built.data, BATCH, **built.export_options)

    return export


@pytest.fixture(scope="session")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    found = subprocess.run([FIND_CHROMIUM], capture_output=True, text=True, check=False)
    if found.returncode != 0:
        pytest.skip(found.stderr)
    with closing(Browser(found.stdout.strip(), tmp_path_factory.mktemp("chromium"))) as started:
        yield started


@pytest.fixture
def doubles(
    monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory, shared_folder: Path
) -> None:
    """Programs that the test starts find the doubles in place of NVIDIA's libraries."""
    if toolkit.home() is None:
        pytest.skip("built without the CUDA toolkit")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(toolkit.DOUBLES))
    monkeypatch.setenv("APCC_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("APCC_DOUBLES_CACHE", str(shared_folder / "host_kernels"))


@pytest.fixture
def job(tmp_path: Path) -> Iterator[Job]:
    """Ends whatever the test has started and left."""
    with closing(Job(tmp_path)) as started:
        yield started
