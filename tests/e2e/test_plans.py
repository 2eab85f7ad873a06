"""Plans are small and reproducible, and the JSON about them has the keys that scripts rely on."""

import json

import pytest

from tests.e2e.problem import MOMENTUM
from tools.reference.cli import apcc, compile_plan
from tools.reference.gpt2 import SHARD_FLAGS

JOB = ("--mesh", "dp=2,tp=2", *SHARD_FLAGS, *MOMENTUM.flags())


def test_recompiling_gives_the_same_bytes(dynamic_gpt2, tmp_path):
    plans = [tmp_path / f"{number}.plan" for number in range(3)]
    for plan in plans:
        compile_plan(dynamic_gpt2.model_file, plan, *JOB, "--dim", "batch=12", "--dim", "seq=14")
    assert len({plan.read_bytes() for plan in plans}) == 1


def test_size_does_not_grow_with_the_ranks(dynamic_gpt2, tmp_path):
    def plan_bytes(dp):
        plan = tmp_path / f"{dp}.plan"
        job = ("--mesh", f"dp={dp},tp=2", "--dim", f"batch={4 * dp}", "--dim", "seq=14")
        compile_plan(dynamic_gpt2.model_file, plan, *job, *SHARD_FLAGS, *MOMENTUM.flags())
        return plan.stat().st_size

    assert plan_bytes(512) == pytest.approx(plan_bytes(2), rel=0.02)


def test_compile_json(gpt2, tmp_path):
    estimate = compile_plan(gpt2.model_file, tmp_path / "model.plan", *JOB)
    assert estimate["mesh"] == {"dp": 2, "tp": 2}
    assert estimate["fits"] is True
    assert estimate["step_seconds"] > 0
    assert 0 < estimate["model_state_bytes"] <= estimate["peak_memory_bytes"]
    assert 0 < estimate["mfu"] <= 1
    assert estimate["bubble_fraction"] == 0
    assert {tuple(entry["axes"]) for entry in estimate["collectives"]} == {("dp",), ("tp",)}
    for entry in estimate["collectives"]:
        assert entry["kind"] == "all_reduce"
        assert entry["count"] > 0
        assert entry["bytes_received"] > 0


def test_model_state_is_weights_gradients_and_moments(gpt2, tmp_path):
    estimate = compile_plan(gpt2.model_file, tmp_path / "model.plan", "--optimizer", "adam")
    assert estimate["model_state_bytes"] == pytest.approx(
        16 * gpt2.model.num_parameters(), rel=0.01
    )


def test_estimate_agrees_with_compile(gpt2, tmp_path):
    plan = tmp_path / "model.plan"
    compiled = compile_plan(gpt2.model_file, plan, *JOB, "--cluster", "h100:1x4")
    estimated = json.loads(apcc("estimate", plan, "--json"))
    for key in (
        *("step_seconds", "peak_memory_bytes", "mesh", "fits"),
        *("model_state_bytes", "mfu", "bubble_fraction", "collectives"),
    ):
        assert estimated[key] == compiled[key], key


def test_a_plan_that_does_not_fit_is_still_written(gpt2, tmp_path):
    plan = tmp_path / "model.plan"
    assert compile_plan(gpt2.model_file, plan, *JOB, "--memory", 1000)["fits"] is False
    apcc("verify", plan)


def test_run_json(gpt2, gpt2_plan):
    output = apcc("run", gpt2_plan, "--data", gpt2.data_file, "--steps", 3, "--json")
    lines = [json.loads(line) for line in output.splitlines()]
    assert [line["step"] for line in lines] == [0, 1, 2]
    assert all(line["loss"] > 0 and line["seconds"] > 0 for line in lines)


def test_show_names_the_models_parameters(gpt2_plan):
    assert "transformer.h.1.mlp.c_fc.weight" in apcc("show", gpt2_plan, "--rank", 3)
