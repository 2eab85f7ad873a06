"""Pipelines train as PyTorch does on one device. The batch has 5 rows, and some ignored labels."""

import pytest
from safetensors.torch import load_file

from tests.e2e import jobs
from tests.e2e.pipelines import SCHEDULES, job_flags
from tests.e2e.problem import CLIPPED, MOMENTUM, STEPS
from tools.reference.cli import apcc, compile_plan, run_plan
from tools.reference.matching import mismatches
from tools.reference.training import Run

MODELS = ("gpt2", "llama", "t5", "unet")
THREE_AXES = "pp=2,dp=2,tp=2"


@pytest.fixture
def plan(tmp_path):
    return tmp_path / "model.plan"


def assert_trains(problem, plan, *job, run=("--threads", 1)):
    compile_plan(problem.model_file, plan, *job, *CLIPPED.flags())
    weights = plan.with_name("trained.safetensors")
    trained = run_plan(plan, problem.data_file, STEPS, *run, save_weights=weights)
    assert mismatches(trained, problem.pytorch(CLIPPED), problem.model) == []


@pytest.mark.parametrize("name", MODELS)
def test_the_clipping_here_changes_the_run(exported, name):
    problem = exported(name)
    assert mismatches(problem.pytorch(CLIPPED), problem.pytorch(MOMENTUM), problem.model)


# Three micro-batches have 2, 2 and 1 rows, and four are no multiple of three stages.
@pytest.mark.parametrize("zero", [1, 3])
@pytest.mark.parametrize(("mesh", "microbatches"), [(THREE_AXES, 3), ("pp=3", 4)])
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("name", MODELS)
def test_matches_pytorch(exported, plan, name, schedule, mesh, microbatches, zero):
    job = job_flags(name, mesh, microbatches, schedule)
    assert_trains(exported(name), plan, *job, "--zero", zero)


@pytest.mark.parametrize(
    ("name", "mesh", "microbatches", "schedule", "flags"),
    [
        ("gpt2", "pp=3", 1, "zero-bubble", ()),
        ("gpt2", "pp=4", 2, "interleaved", ()),
        ("gpt2", "dp=3,pp=2", 5, "1f1b", ("--zero", 2)),
        ("gpt2", THREE_AXES, 2, "zero-bubble", ("--recompute", "full", "--zero", 3)),
        ("gpt2", THREE_AXES, 3, "interleaved", ("--no-overlap", "--attention", "unfused")),
        ("llama", THREE_AXES, 2, "1f1b", ("--sequence-parallel", "tp", "--recompute", "selective")),
        ("llama", "pp=2", 5, "zero-bubble", ("--virtual-stages", 2)),
        ("t5", "pp=2,dp=2", 2, "gpipe", ("--virtual-stages", 2, "--recompute", "full")),
        ("unet", "pp=1,dp=2", 3, "interleaved", ("--zero", 2)),
    ],
    ids=str,
)
def test_composes(exported, plan, name, mesh, microbatches, schedule, flags):
    assert_trains(exported(name), plan, *job_flags(name, mesh, microbatches, schedule), *flags)


def test_follows_a_jobs_table(exported, plan, tmp_path):
    rows = ["F2 F0 F1 B1 B0 B2", "F0 F2 B2 F1 B1 W1 B0 W0 W2"]
    job = tmp_path / "job.textproto"
    job.write_text(f"pipeline {{ axis: 'pp' table: {rows} }} microbatches {{ count: 3 }}")
    assert_trains(exported("gpt2"), plan, "--job", job, "--mesh", "pp=2")
    drawn = apcc("show", plan, "--schedule").splitlines()[1:]
    assert [" ".join(line.replace(".", "").split()[2:]) for line in drawn] == rows


@pytest.mark.usefixtures("doubles")
def test_on_cuda(exported, plan):
    job = job_flags("gpt2", THREE_AXES, 3, "zero-bubble")
    assert_trains(exported("gpt2"), plan, *job, "--zero", 3, run=("--backend", "cuda"))


# The U-Net's first module has a skip connection to its last.
@pytest.mark.parametrize(
    ("name", "mesh", "ranks", "schedule"),
    [("gpt2", THREE_AXES, 8, "interleaved"), ("unet", "pp=3", 3, "1f1b")],
)
def test_under_mpi_with_synchronous_sends(exported, plan, job, name, mesh, ranks, schedule):
    problem, weights = exported(name), plan.with_name("trained.safetensors")
    flags = (*job_flags(name, mesh, 4, schedule), "--zero", 3, *CLIPPED.flags())
    compile_plan(problem.model_file, plan, *flags)
    command = jobs.run(plan, problem.data_file, "--steps", STEPS, "--save-weights", weights)
    job.start([jobs.mpiexec(), "-n", ranks, *command, "--synchronous-sends"]).succeed()
    run = Run(losses=job.losses(), seconds=[], weights=load_file(weights))
    assert mismatches(run, problem.pytorch(CLIPPED), problem.model) == []
