"""`apcc calibrate` writes a cluster that prices plans. Its accuracy is a benchmark's matter."""

import json

import pytest

from tests.e2e import jobs
from tests.e2e.refusals import refuses
from tools.reference.cli import apcc, compile_plan
from tools.reference.program import APCC, shard_flags

BRIEFLY = ("--seconds", "0.01")


def estimate(problem, cluster, ranks):
    flags = ("--mesh", f"dp={ranks}", *shard_flags("x=dp,_"), "--optimizer", "sgd")
    plan = cluster.with_suffix(".plan")
    return compile_plan(problem.model_file, plan, *flags, "--cluster", cluster)


def loads_of(cluster):
    return [
        (int(load["ranks"]), int(load["threads"])) for load in cluster["device"]["cpu"]["loads"]
    ]


def test_one_file_prices_any_number_of_ranks(mlp, tmp_path):
    cluster = tmp_path / "here.cluster"
    assert "with --threads 1" in apcc(
        "calibrate", "-o", cluster, "--threads", 1, "--ranks", 2, *BRIEFLY
    )
    text = cluster.read_text()
    assert text.startswith("# Measured by `apcc calibrate`: 1 host with 2 ranks")
    assert text.count("loads {") == 2
    for ranks in (1, 2, 3):
        assert 0 < estimate(mlp, cluster, ranks)["step_seconds"] < 1

    # The measured costs are what prices the kernels.
    before = estimate(mlp, cluster, 1)["step_seconds"]
    cluster.write_text(text.replace('of: "kernel"\n', 'of: "kernel" seconds: 1 #'))
    seconds = estimate(mlp, cluster, 1)["step_seconds"]
    assert seconds >= 5
    assert seconds == pytest.approx(round(seconds), abs=before)


def test_under_mpiexec(mlp, job, tmp_path):
    path = tmp_path / "here.json"
    command = [APCC, "calibrate", "-o", path, "--threads", 1, *BRIEFLY]
    job.start([jobs.mpiexec(), "-n", 2, *command]).succeed()
    assert job.out.read_text().count("Wrote") == 1
    assert loads_of(json.loads(path.read_text())) == [(2, 1)]
    assert estimate(mlp, path, 2)["step_seconds"] > 0


@pytest.mark.usefixtures("doubles")
def test_on_gpus(mlp, job, tmp_path):
    path = tmp_path / "here.json"
    command = [APCC, "calibrate", "-o", path, "--backend", "cuda", *BRIEFLY]
    assert (
        "only on small kernels"
        in job.start(command, APCC_DOUBLES_DEVICES=2).succeed().err.read_text()
    )
    cluster = json.loads(path.read_text())
    assert "cpu" not in cluster["device"]
    assert "network" not in cluster
    assert estimate(mlp, path, 2)["step_seconds"] > 0


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("missing/here.cluster", (), "missing"),
        ("here.cluster", ("--seconds", 0), "--seconds"),
        ("here.cluster", ("--ranks", 0), "--ranks"),
        ("here.cluster", ("--backend", "tpu"), "tpu"),
    ],
)
def test_bad_flags_are_refused(tmp_path, name, flags, cause):
    with refuses(cause):
        apcc("calibrate", "-o", tmp_path / name, *flags)
    assert not list(tmp_path.iterdir())
