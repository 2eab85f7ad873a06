"""`apcc export --to job` writes a job that compiles to the same plan."""

import json
from pathlib import Path

import pytest

from apcc import export
from tests.e2e import models
from tests.e2e.refusals import refuses
from tools.reference.cli import apcc, compile_plan
from tools.reference.gpt2 import SHARD_FLAGS
from tools.reference.program import APCC
from tools.reference.training import batch_at


def round_trip(model, folder, *flags, name="job", between=lambda: None):
    """Returns the job's text."""
    job = folder / "elsewhere" / name
    job.parent.mkdir()
    compile_plan(model, folder / "first.plan", *flags)
    apcc("export", folder / "first.plan", "--to", "job", "-o", job)
    between()
    compile_plan(model, folder / "second.plan", "--job", job)
    assert (folder / "second.plan").read_bytes() == (folder / "first.plan").read_bytes()
    return job.read_text()


def test_an_entry_takes_a_line(dynamic_gpt2, tmp_path):
    lines = round_trip(
        dynamic_gpt2.model_file,
        tmp_path,
        *("--mesh", "pp=2,dp=2,tp=2", *SHARD_FLAGS, "--dim", "seq=8", "--dim", "batch=8"),
        *("--pipeline", "pp", "--microbatches", 2, "--zero", 0, "--cluster", "a100:1x8"),
        *("--optimizer", "adamw", "--lr", "0.30000000000000004", "--precision", "bf16"),
    ).splitlines()
    assert 'shard { pattern: "x" spec: "dp,_" }' in lines
    assert "optimizer { kind: ADAMW lr: 0.30000000000000004 }" in lines
    assert len(lines) < 25


def test_several_meshes_as_json(two_mesh, tmp_path):
    job = Path(__file__).with_name("two_meshes.textproto")
    text = round_trip(two_mesh.model_file, tmp_path, "--job", job, name="job.json")
    assert [mesh["name"] for mesh in json.loads(text)["meshes"]] == ["A", "B"]


def test_the_cluster_file_may_be_gone(mlp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = Path("mine.cluster")
    cluster.write_text(
        "nodes: 1 devices_per_node: 1 device { memory_bytes: 1000000000 "
        "memory_bytes_per_second: 1e9 f32_flops_per_second: 1e9 f16_flops_per_second: 1e9 }"
    )
    flags = ("--cluster", cluster, "--memory", "1MiB")
    assert "custom_cluster" in round_trip(mlp.model_file, tmp_path, *flags, between=cluster.unlink)


def test_what_the_export_froze_is_listed_once(tmp_path):
    model, file = models.mlp(), tmp_path / "model.onnx"
    model.hidden.weight.requires_grad_(False)
    export(model, batch_at(models.mlp_data(), models.MLP_BATCH, 0), file, program=APCC)
    assert round_trip(file, tmp_path, "--optimizer", "sgd").count("hidden.weight") == 1


def test_what_the_search_found(gpt2, tmp_path):
    flags = ("--optimizer", "adamw", "--cluster", "h100:1x4", "--auto")
    assert "search" not in round_trip(gpt2.model_file, tmp_path, *flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--to", "tf"), "is not job"), (("--to", "job", "--model", "m.onnx"), "only --to onnx")],
)
def test_bad_flags_are_refused(mlp_plan, tmp_path, flags, message):
    with refuses(message):
        apcc("export", mlp_plan, *flags, "-o", tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
