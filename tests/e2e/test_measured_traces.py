"""`run --trace` shows what `estimate --trace` does, at the times when it really ran."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest

from tests.e2e import jobs
from tests.e2e.refusals import refuses
from tools.reference.cli import apcc, compile_plan, run_plan


def slices_by_stream(path):
    streams = defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        if event["ph"] == "X" and event["cat"] != "call":
            streams[event["pid"], event["tid"]].append(event)
    return streams


def check_against_estimate(plan, trace):
    """Returns the measured slices."""
    estimated = trace.with_name("estimated.json")
    apcc("estimate", plan, "--trace", estimated)
    measured = slices_by_stream(trace)

    def names(streams):
        return {key: [(s["name"], s["args"]) for s in slices] for key, slices in streams.items()}

    assert names(measured) == names(slices_by_stream(estimated))
    assert json.loads(trace.read_text())["otherData"]["source"] == "measured"
    for slices in measured.values():
        assert all(s["ts"] >= 0 and s["dur"] >= 0 for s in slices)
        assert sum(s["dur"] for s in slices) > 0
        assert all(round(a["ts"] + a["dur"], 3) <= b["ts"] for a, b in pairwise(slices))
    return measured


def test_in_one_process(gpt2, gpt2_plan, tmp_path):
    trace = tmp_path / "trace.json"
    run = run_plan(gpt2_plan, gpt2.data_file, 3, "--trace", trace)
    measured = check_against_estimate(gpt2_plan, trace)
    assert {rank for rank, _ in measured} == {0, 1, 2, 3}
    assert max(s[-1]["ts"] + s[-1]["dur"] for s in measured.values()) <= run.seconds[-1] * 1e6
    assert run.losses == run_plan(gpt2_plan, gpt2.data_file, 3).losses


def test_a_pipeline_under_mpiexec_that_also_evaluates(gpt2, job, tmp_path):
    plan, trace = tmp_path / "model.plan", tmp_path / "trace.json"
    pipeline = ("--mesh", "pp=2", "--pipeline", "pp", "--microbatches", 3)
    compile_plan(gpt2.model_file, plan, "--optimizer", "sgd", *pipeline)
    flags = ("--steps", 2, "--trace", trace, "--eval-data", gpt2.data_file, "--eval-every", 1)
    job.start([jobs.mpiexec(), "-n", 2, *jobs.run(plan, gpt2.data_file, *flags)]).succeed()
    check_against_estimate(plan, trace)


@pytest.mark.usefixtures("doubles")
def test_on_gpus(mlp, mlp_plan, tmp_path):
    trace = tmp_path / "trace.json"
    run = run_plan(mlp_plan, mlp.data_file, 3, "--backend", "cuda", "--trace", trace)
    check_against_estimate(mlp_plan, trace)
    assert run.losses == pytest.approx(run_plan(mlp_plan, mlp.data_file, 3).losses, rel=1e-5)


def test_what_cannot_be_traced_is_refused_before_any_step(mlp, mlp_plan, tmp_path):
    for steps, path, cause in [
        (0, tmp_path / "trace.json", "at least one step"),
        (1, tmp_path / "missing/trace.json", "missing"),
        (1, mlp_plan, mlp_plan.name),
    ]:
        with refuses(cause):
            run_plan(mlp_plan, mlp.data_file, steps, "--trace", path)
