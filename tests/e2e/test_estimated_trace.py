"""`apcc estimate --trace`, alone and beside `apcc run --trace`."""

import json

import pytest

from tests.e2e.refusals import refuses
from tools.reference.cli import apcc, compile_plan
from tools.reference.program import shard_flags


def slices(trace):
    return [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]


def test_it_has_the_slices_of_a_measured_trace(gpt2, gpt2_plan, tmp_path):
    estimated, measured = tmp_path / "estimated.json", tmp_path / "measured.json"
    step = json.loads(apcc("estimate", gpt2_plan, "--trace", estimated, "--json"))["step_seconds"]
    apcc("run", gpt2_plan, "--data", gpt2.data_file, "--steps", 2, "--trace", measured)

    def without_times(trace):
        return [{**event, "ts": 0, "dur": 0} for event in slices(trace)]

    assert without_times(estimated) == without_times(measured)
    assert {event["pid"] for event in slices(estimated)} == {0, 1, 2, 3}
    end = max(event["ts"] + event["dur"] for event in slices(estimated))
    assert end == pytest.approx(step * 1e6, abs=1e-2)


def test_a_large_plan_shows_a_rank_of_each_kind_or_those_asked_for(mlp, tmp_path):
    plan, trace = tmp_path / "mlp.plan", tmp_path / "trace.json"
    rows = shard_flags("x=dp,_", "labels=dp,_")
    compile_plan(mlp.model_file, plan, "--mesh", "dp=1024", *rows, "--cluster", "h100")
    apcc("estimate", plan, "--trace", trace)
    shown = len({event["pid"] for event in slices(trace)})
    assert shown <= 16
    (omission,) = json.loads(trace.read_text())["otherData"]["omissions"]
    assert f"shows {shown} of 1024 ranks" in omission

    apcc("estimate", plan, "--trace", trace, "--trace-ranks", "1023,8-10,9")
    assert {event["pid"] for event in slices(trace)} == {8, 9, 10, 1023}


@pytest.mark.parametrize(
    ("ranks", "message"), [("3", "only 3 ranks"), ("2-1", "not a rank"), ("-1", "not a rank")]
)
def test_bad_ranks_are_refused(mlp_plan, tmp_path, ranks, message):
    with refuses(message):
        apcc("estimate", mlp_plan, "--trace", tmp_path / "trace.json", f"--trace-ranks={ranks}")
    assert list(tmp_path.iterdir()) == []
