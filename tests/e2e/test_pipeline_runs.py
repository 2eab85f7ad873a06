"""Checkpoints, inference, evaluation and 16 bits span the stages; the flags and `show` say so."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.e2e.evaluation import assert_evaluates_alone, assert_evaluates_during_training
from tests.e2e.pipelines import job_flags
from tests.e2e.problem import CLIPPED, MOMENTUM
from tests.e2e.refusals import refuses
from tools.reference.cli import apcc, compile_plan, run_plan
from tools.reference.matching import loss_mismatches, mismatches
from tools.reference.training import Optimizer, Run, batch_at, train

ADAMW = Optimizer("adamw", lr=3e-4, clip_norm=1)
TWO_STAGES = ("--mesh", "pp=2", "--pipeline", "pp")


@pytest.fixture
def plan(tmp_path):
    return tmp_path / "model.plan"


@pytest.mark.parametrize("optimizer", [CLIPPED, ADAMW], ids=lambda optimizer: optimizer.kind)
@pytest.mark.parametrize(
    "later", [("--mesh", "pp=3", "--pipeline", "pp", "--microbatches", 5), ()], ids=["pp3", "none"]
)
def test_a_checkpoint_of_two_stages_resumes_elsewhere(exported, plan, tmp_path, later, optimizer):
    problem, saved = exported("gpt2"), tmp_path / "saved"
    first = job_flags("gpt2", "pp=2,dp=2", 2, "interleaved")
    compile_plan(problem.model_file, plan, *first, "--zero", 1, *optimizer.flags())
    losses = run_plan(plan, problem.data_file, 2, "--save", saved).losses
    compile_plan(problem.model_file, plan, *later, *optimizer.flags())
    rest = run_plan(plan, problem.data_file, 3, "--resume", saved, save_weights=tmp_path / "w")
    run, expected = Run(losses + rest.losses, [], rest.weights), problem.pytorch(optimizer)
    assert loss_mismatches(run.losses, expected.losses) == []
    if optimizer == CLIPPED:
        assert mismatches(run, expected, problem.model) == []


@pytest.mark.parametrize("microbatches", [1, 4, 6])
def test_inference_joins_the_microbatches_rows(predicting, plan, tmp_path, microbatches):
    compile_plan(predicting.model_file, plan, *TWO_STAGES, "--microbatches", microbatches)
    apcc("run", plan, "--data", predicting.data_file, "--outputs", tmp_path / "outputs")
    outputs = sorted(load_file(tmp_path / "outputs").values(), key=torch.numel)
    expected = predicting.model(**batch_at(predicting.data, predicting.batch, 0))
    torch.testing.assert_close(outputs, list(expected))


@pytest.mark.parametrize(
    ("name", "schedule"),
    [("t5", "gpipe"), ("unet", "1f1b"), ("gpt2", "interleaved"), ("gpt2", "zero-bubble")],
)
def test_inference_and_evaluation(exported, plan, tmp_path, name, schedule):
    problem, job = exported(name), (*job_flags(name, "pp=2,dp=2", 3, schedule), "--zero", 3)
    compile_plan(problem.model_file, plan, *job)
    losses = run_plan(plan, problem.data_file, 1).losses
    assert loss_mismatches(losses, problem.pytorch(CLIPPED).losses[:1]) == []

    compile_plan(problem.model_file, plan, *job, *MOMENTUM.flags())
    weights = assert_evaluates_during_training(problem, plan, tmp_path)
    assert_evaluates_alone(problem, plan, weights)


@pytest.mark.parametrize(("name", "schedule"), [("gpt2", "zero-bubble"), ("llama", "interleaved")])
def test_bf16_with_recomputation_follows_autocast(exported, plan, name, schedule):
    p, job = exported(name), job_flags(name, "pp=2,dp=2,tp=2", 2, schedule)
    savings = ("--precision", "bf16", "--recompute", "full", "--zero", 3)
    compile_plan(p.model_file, plan, *job, *savings, *ADAMW.flags())
    expected = train(p.model, p.data, p.batch, ADAMW, 6, autocast=torch.bfloat16).losses
    assert run_plan(plan, p.data_file, 6).losses == pytest.approx(expected, rel=2e-3)


def test_f16_skips_steps_in_all_stages_until_the_scale_fits(exported, plan, tmp_path):
    p, job = exported("llama"), job_flags("llama", "pp=3", 4)
    compile_plan(
        p.model_file, plan, *job, "--precision", "f16", "--loss-scale", 2**23, *ADAMW.flags()
    )
    # Every step takes the same batch, so a skipped one repeats the loss.
    data = {name: tensor[: p.batch] for name, tensor in p.data.items()}
    save_file(data, tmp_path / "batch")
    output = apcc("run", plan, "--data", tmp_path / "batch", "--steps", 14, "--json")
    lines = [json.loads(line) for line in output.splitlines()]
    taken = [line["loss"] for line in lines if not line["skipped"]]
    assert lines[0]["skipped"]
    assert len(taken) > 4
    assert taken[0] == lines[0]["loss"]
    assert taken == pytest.approx(train(p.model, data, p.batch, ADAMW, len(taken)).losses, rel=2e-3)


def test_show_draws_the_schedule(mlp, plan):
    compile_plan(mlp.model_file, plan, *TWO_STAGES, "--microbatches", 3, *MOMENTUM.flags())
    drawing = apcc("show", plan, "--schedule")
    assert drawing.splitlines()[1:] == [
        "  stage 0  F0 F1 .  B0 F2 B1 .  B2",
        "  stage 1  .  F0 B0 F1 B1 F2 B2",
    ]
    assert apcc("show", plan).endswith(drawing)


@pytest.mark.parametrize(
    "flags",
    [
        ("--schedule", "zero-bubble"),
        ("--schedule", "interleaved", "--microbatches", 4),
        ("--virtual-stages", 3, "--microbatches", 2),
        ("--mesh", "pp=1", "--pipeline", "pp", "--virtual-stages", 2, "--microbatches", 2),
    ],
    ids=str,
)
def test_a_schedule_with_nothing_to_pipeline_is_harmless(mlp, tmp_path, flags):
    assert mlp.assert_matches_pytorch(tmp_path, *flags)["bubble_fraction"] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--schedule", "1f2b"), "is not gpipe, 1f1b, interleaved or zero-bubble"),
        (("--microbatches", 0), "is not a whole number from 1"),
        (("--microbatch-dim", "x=rows"), "'x=rows' is not GLOB=N"),
        (("--stage", "hidden"), "'hidden' is not GLOB=N"),
        ((*TWO_STAGES, "--stage", "hidden=2"), "stages 0 to 1"),
    ],
    ids=str,
)
def test_a_bad_flag_is_named(mlp, plan, flags, message):
    with refuses(message):
        compile_plan(mlp.model_file, plan, *flags)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["F0 F1 B0 B1", "F0 B0 F1"], "row 1: 'B1' is missing"),
        (["F0 B0 F1 B1", "F0 F1 B0 B1"], "row 0 stops at 'B0', which needs 'B0' of row 1"),
    ],
)
def test_a_bad_table_is_refused_unless_a_flag_replaces_it(mlp, plan, tmp_path, rows, message):
    job = tmp_path / "job.textproto"
    job.write_text(f"pipeline {{ table: {rows} }}")
    flags = ("--job", job, *TWO_STAGES, "--microbatches", 2, *MOMENTUM.flags())
    with refuses(message):
        compile_plan(mlp.model_file, plan, *flags)
    assert not plan.exists()
    compile_plan(mlp.model_file, plan, *flags, "--schedule", "gpipe")
