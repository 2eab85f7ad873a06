"""Recomputation changes no result, on any architecture."""

import pytest

from tests.e2e.listing import collectives
from tests.e2e.problem import MOMENTUM
from tools.reference import zoo
from tools.reference.cli import apcc, compile_plan

FULL = ("--recompute", "full")


@pytest.mark.parametrize("name", ["resnet", "t5", "unet", "mixtral"])
def test_full_matches_pytorch_and_the_oracle_in_less_memory(exported, tmp_path, name):
    problem, job = exported(name), zoo.expert_flags(name)
    plain = compile_plan(problem.model_file, tmp_path / "plain.plan", *job, *MOMENTUM.flags())
    full = problem.assert_matches_pytorch(tmp_path, *job, *FULL)
    assert full["peak_memory_bytes"] < plain["peak_memory_bytes"]
    apcc("check", problem.model_file, *job, *FULL, *MOMENTUM.flags(), "--data", problem.data_file)


@pytest.mark.parametrize("name", ["t5", "llama"])
def test_selective_matches_pytorch_in_less_memory(exported, tmp_path, name):
    problem, job = exported(name), (*zoo.expert_flags(name), "--attention", "unfused")
    plain = compile_plan(problem.model_file, tmp_path / "plain.plan", *job, *MOMENTUM.flags())
    selective = problem.assert_matches_pytorch(tmp_path, *job, "--recompute", "selective")
    assert selective["peak_memory_bytes"] < plain["peak_memory_bytes"]


def test_batch_norm_reduces_its_statistics_once(exported, tmp_path):
    def reductions(*flags):
        plan, job = tmp_path / "model.plan", zoo.expert_flags("resnet")
        compile_plan(exported("resnet").model_file, plan, *job, *flags, *MOMENTUM.flags())
        return len(collectives(plan, "dp"))

    assert reductions(*FULL) == reductions() > 0
