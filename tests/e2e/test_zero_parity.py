"""GPT-2 and Llama train as in PyTorch at every ZeRO stage, with clipping and recomputation."""

import pytest
from safetensors.torch import load_file

from tests.e2e import jobs
from tests.e2e.problem import CLIPPED, MOMENTUM, STEPS
from tools.reference import zoo
from tools.reference.cli import compile_plan, run_plan
from tools.reference.matching import mismatches
from tools.reference.training import Run

EVERYTHING = ("--zero", 3, "--recompute", "full", *CLIPPED.flags())


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_the_clipping_here_changes_the_run(exported, name):
    problem = exported(name)
    assert mismatches(problem.pytorch(CLIPPED), problem.pytorch(MOMENTUM), problem.model)


# The batch has 5 rows, so dp=4 leaves a rank without any. Few weights divide by 5.
@pytest.mark.parametrize("recompute", ["none", "full"])
@pytest.mark.parametrize("optimizer", [MOMENTUM, CLIPPED], ids=["unclipped", "clipped"])
@pytest.mark.parametrize("stage", range(4))
@pytest.mark.parametrize("mesh", ["dp=4", "dp=5", "dp=2,tp=2"])
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_matches_pytorch(exported, tmp_path, name, mesh, stage, optimizer, recompute):
    problem, plan = exported(name), tmp_path / "model.plan"
    job = (
        *zoo.expert_flags(name, mesh),
        *optimizer.flags(),
        "--zero",
        stage,
        "--recompute",
        recompute,
    )
    estimate = compile_plan(problem.model_file, plan, *job)
    over_dp = {entry["kind"] for entry in estimate["collectives"] if "dp" in entry["axes"]}
    assert ("all_gather" in over_dp) == (stage > 0)

    weights = tmp_path / "trained.safetensors"
    run = run_plan(plan, problem.data_file, STEPS, "--threads", 1, save_weights=weights)
    assert mismatches(run, problem.pytorch(optimizer), problem.model) == []


@pytest.mark.usefixtures("doubles")
def test_everything_at_once_on_cuda(exported, tmp_path):
    problem, plan = exported("llama"), tmp_path / "model.plan"
    job = (*zoo.expert_flags("llama", "dp=2,tp=2"), *EVERYTHING, "--communicators", 2)
    compile_plan(problem.model_file, plan, *job)
    weights = tmp_path / "trained.safetensors"
    run = run_plan(plan, problem.data_file, STEPS, "--backend", "cuda", save_weights=weights)
    assert mismatches(run, problem.pytorch(CLIPPED), problem.model) == []


def test_everything_at_once_under_mpiexec(exported, tmp_path, job):
    problem, plan = exported("gpt2"), tmp_path / "model.plan"
    flags = (*zoo.expert_flags("gpt2", "dp=4"), *EVERYTHING, "--reshard-after-forward", 2)
    compile_plan(problem.model_file, plan, *flags, "--communicators", 3)
    weights = tmp_path / "trained.safetensors"
    command = jobs.run(plan, problem.data_file, "--steps", STEPS, "--save-weights", weights)
    job.start([jobs.mpiexec(), "-n", 4, *command, "--synchronous-sends"]).succeed()
    run = Run(losses=job.losses(), seconds=[], weights=load_file(weights))
    assert mismatches(run, problem.pytorch(CLIPPED), problem.model) == []
