"""A run that is saved, stopped in any way and resumed on any mesh is the uninterrupted one."""

import copy
import json
import os
import random
import re
import signal
import time
from contextlib import closing
from fnmatch import fnmatch

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import GPT2LMHeadModel

from tests.e2e import jobs
from tests.e2e.problem import MOMENTUM, STEPS, Problem
from tests.e2e.refusals import refuses
from tools.reference.cli import ApccError, apcc, compile_plan, run_plan
from tools.reference.gpt2 import SHARD_FLAGS
from tools.reference.matching import loss_mismatches, mismatches
from tools.reference.training import Optimizer, Run, batch_at

ADAMW = Optimizer("adamw", lr=0.01)
DP2_TP2 = ("--mesh", "dp=2,tp=2", *SHARD_FLAGS)
DP3 = ("--mesh", "dp=3,tp=1", *SHARD_FLAGS)
ENDLESS = ("--steps", 10**9)
KILLS = int(os.environ.get("APCC_TEST_KILLS", "5"))


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "runs/first"


@pytest.fixture
def plan_of(tmp_path):
    def make(problem, *job, optimizer=ADAMW):
        plan = tmp_path / f"{len(list(tmp_path.glob('*.plan')))}.plan"
        compile_plan(problem.model_file, plan, *job, *optimizer.flags())
        return plan

    return make


def index_of(folder):
    return json.loads((folder / "checkpoint.json").read_text())


def merge(folder, *flags):
    path = folder.with_name("model.safetensors")
    apcc("checkpoint", "merge", folder, "-o", path, *flags)
    return {name: tensor.clone() for name, tensor in load_file(path).items()}


def assert_is_tidy(folder):
    assert {path.name for path in folder.iterdir()} == {
        "checkpoint.json",
        index_of(folder)["folder"],
    }


def assert_goes_on(plan, problem, folder):
    """The next two steps are exactly those of a run that never stopped."""
    whole = run_plan(plan, problem.data_file, index_of(folder)["step"] + 2)
    assert run_plan(plan, problem.data_file, 2, "--resume", folder).losses == whole.losses[-2:]


@pytest.mark.parametrize("optimizer", [MOMENTUM, ADAMW], ids=lambda optimizer: optimizer.kind)
def test_three_meshes_in_turn_match_pytorch(gpt2, plan_of, saved, optimizer):
    losses, resume = [], ()
    for job, steps in ((DP2_TP2, 2), (DP3, 2), ((), STEPS - 4)):
        plan = plan_of(gpt2, *job, optimizer=optimizer)
        losses += run_plan(plan, gpt2.data_file, steps, "--save", saved, *resume).losses
        resume = ("--resume", saved)
    expected = gpt2.pytorch(optimizer)
    assert loss_mismatches(losses, expected.losses) == []
    if optimizer == MOMENTUM:
        assert mismatches(Run(losses, [], merge(saved)), expected, gpt2.model) == []
    assert_is_tidy(saved)


def test_dropout_goes_on_bit_for_bit(dropping_gpt2, plan_of, saved, tmp_path):
    plan, data = plan_of(dropping_gpt2, *DP2_TP2), dropping_gpt2.data_file
    whole = run_plan(plan, data, 5, "--seed", 7, save_weights=tmp_path / "whole")
    run_plan(plan, data, 2, "--seed", 7, "--save", saved)
    elsewhere = run_plan(plan_of(dropping_gpt2, *DP3), data, 3, "--resume", saved)
    assert loss_mismatches(elsewhere.losses, whole.losses[2:]) == []

    output = apcc(*jobs.run(plan, data, "--steps", 3, "--resume", saved, "--save", saved)[1:])
    lines = [json.loads(line) for line in output.splitlines()]
    assert [(line["step"], line["loss"]) for line in lines] == list(enumerate(whole.losses))[2:]
    torch.testing.assert_close(merge(saved), whole.weights, rtol=0, atol=0)
    counts = {
        tensor["optimizer_steps"] for tensor in index_of(saved)["tensors"] if "trained" in tensor
    }
    assert counts == {5}


def test_zero_3_on_one_mesh_goes_on_as_zero_1_on_another(gpt2, plan_of, saved, tmp_path):
    schedule = (
        "--lr-schedule",
        "cosine",
        "--warmup-steps",
        2,
        "--total-steps",
        6,
        "--clip-norm",
        1,
    )
    plan, data = plan_of(gpt2, *DP2_TP2, "--zero", 3, *schedule), gpt2.data_file
    whole = run_plan(plan, data, 5, save_weights=tmp_path / "whole")
    run_plan(plan, data, 2, "--save", saved)
    elsewhere = run_plan(plan_of(gpt2, *DP3, "--zero", 1, *schedule), data, 3, "--resume", saved)
    assert loss_mismatches(elsewhere.losses, whole.losses[2:]) == []
    same = run_plan(plan, data, 3, "--resume", saved, save_weights=tmp_path / "same")
    assert same.losses == whole.losses[2:]
    torch.testing.assert_close(same.weights, whole.weights, rtol=0, atol=0)


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.trained = torch.nn.Parameter(torch.arange(16.0).reshape(8, 2))
        self.frozen = torch.nn.Parameter(torch.randn(4, 4, generator=torch.manual_seed(0)))

    def forward(self, x):
        return ((x @ self.frozen)[:, None, :2] * self.trained).square().mean()


def test_rows_that_tp_and_then_dp_split_load_anywhere(plan_of, saved, tmp_path):
    problem = Problem.export(tmp_path, Counting(), {"x": torch.randn(18, 4)}, 6)
    common = ("--freeze", "frozen", "--shard", "x=dp,_")
    split = plan_of(problem, "--mesh", "dp=2,tp=2", "--shard", "trained=tp,_", "--zero", 3, *common)
    others = [plan_of(problem, "--mesh", mesh, "--zero", 3, *common) for mesh in ("dp=3", "dp=1")]
    for steps in (0, 2):
        first = run_plan(
            split, problem.data_file, steps, "--save", saved, save_weights=tmp_path / "a"
        )
        (stored,) = (tensor for tensor in index_of(saved)["tensors"] if tensor["name"] == "trained")
        assert len(stored["pieces"]) == 4
        if steps == 0:
            assert first.weights["trained"].flatten().tolist() == list(range(16))
        whole = run_plan(split, problem.data_file, steps + 2)
        for plan in others:
            run_plan(plan, problem.data_file, 0, "--resume", saved, save_weights=tmp_path / "b")
            assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
            resumed = run_plan(plan, problem.data_file, 2, "--resume", saved)
            assert loss_mismatches(resumed.losses, whole.losses[steps:]) == []


def test_each_parameter_counts_its_own_steps(mlp, plan_of, saved):
    model = copy.deepcopy(mlp.model)
    update, resume = ADAMW.create(model.parameters()), ()
    for step, frozen in enumerate(["hidden.*", "hidden.*", "hidden.weight", "output.bias"]):
        plan = plan_of(mlp, "--freeze", frozen)
        run_plan(plan, mlp.data_file, 1, "--save", saved, *resume)
        resume = ("--resume", saved)
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(not fnmatch(name, frozen))
        update.zero_grad()
        model(**batch_at(mlp.data, mlp.batch, step)).backward()
        update.step()
    torch.testing.assert_close(merge(saved), dict(model.state_dict()), rtol=0, atol=1e-6)
    counts = {t["name"]: t["optimizer_steps"] for t in index_of(saved)["tensors"] if "trained" in t}
    assert counts == {"hidden.weight": 1, "hidden.bias": 2, "output.weight": 4}


def test_another_precision_goes_on(mlp, plan_of, saved, job):
    frozen = ("--freeze", "hidden.weight")
    exact = plan_of(mlp, *frozen)
    losses = run_plan(exact, mlp.data_file, 2, "--save", saved).losses
    half = plan_of(mlp, *frozen, "--precision", "bf16")
    losses += run_plan(half, mlp.data_file, 2, "--resume", saved, "--save", saved).losses
    job.start(jobs.run(exact, mlp.data_file, "--steps", 2, "--resume", saved)).succeed()
    assert "holds 'hidden.weight' only as rounded to 16 bits" in job.err.read_text()
    assert losses + job.losses() == pytest.approx(
        run_plan(exact, mlp.data_file, 6).losses, rel=0.02
    )


def test_two_meshes_under_mpiexec(mlp, plan_of, saved, job, tmp_path):
    (tmp_path / "job").write_text("""
        meshes { name: "A" axes { name: "tp" size: 2 } ranks: [0, 1] }
        meshes { name: "B" axes { name: "tp" size: 2 } ranks: [3, 2] }
        shard { pattern: "x" spec: "_,_" mesh: "A" }
        shard { pattern: "hidden.weight" spec: "tp,_" mesh: "A" }
        shard { pattern: "output.weight" spec: "tp,_" mesh: "B" }
        shard { pattern: "labels" spec: "_,_" mesh: "B" }
    """)
    split, single = plan_of(mlp, "--job", tmp_path / "job"), plan_of(mlp)
    run_plan(single, mlp.data_file, 1, "--save", saved)
    command = jobs.run(split, mlp.data_file, "--steps", 2, "--resume", saved, "--save", saved)
    losses = job.start([jobs.mpiexec(), "-n", 4, *command]).succeed().losses()
    assert len(index_of(saved)["files"]) == 4
    losses += run_plan(single, mlp.data_file, 2, "--resume", saved).losses
    assert loss_mismatches(losses, mlp.pytorch(ADAMW).losses[1:]) == []


@pytest.mark.usefixtures("doubles")
def test_gpus_and_processors_take_turns(mlp, plan_of, saved):
    plan = plan_of(mlp, "--mesh", "dp=2", "--shard", "x=dp,_", "--shard", "hidden.weight=dp,_")
    losses = run_plan(plan, mlp.data_file, 1, "--save", saved).losses
    for backend in ("cuda", "cpu"):
        flags = ("--backend", backend, "--resume", saved, "--save", saved)
        losses += run_plan(plan, mlp.data_file, 2, *flags).losses
    assert loss_mismatches(losses, mlp.pytorch(ADAMW).losses) == []


@pytest.mark.parametrize("target", ["one process", "mpiexec", "one rank", "gpus"])
def test_sigterm_saves_first(mlp, mlp_plan, saved, job, target, request):
    backend = ("--backend", "cuda" if target == "gpus" else "cpu")
    command = jobs.run(mlp_plan, mlp.data_file, *ENDLESS, *backend, "--save", saved)
    if target == "gpus":
        request.getfixturevalue("doubles")
    elif target != "one process":
        command = [jobs.mpiexec(), "-n", 3, *command]
    job.start(command).await_steps()
    os.kill(job.process_of(1) if target == "one rank" else job.started[0].pid, signal.SIGTERM)
    errors = job.finish()[1]
    steps = len(job.losses())
    assert f"interrupted by SIGTERM; '{saved}' holds the checkpoint after {steps} step" in errors
    assert index_of(saved)["step"] == steps
    resumed = run_plan(mlp_plan, mlp.data_file, 2, *backend, "--resume", saved).losses
    # By now the loss may be only rounding, which no two back ends share.
    assert resumed == run_plan(mlp_plan, mlp.data_file, steps + 2, *backend).losses[-2:]


def test_a_kill_at_any_moment_leaves_a_checkpoint(mlp, mlp_plan, saved, tmp_path):
    run_plan(mlp_plan, mlp.data_file, 1, "--save", saved)
    flags = (*ENDLESS, "--resume", saved, "--save", saved, "--save-every", 1)
    delays = random.Random(0)
    for _ in range(KILLS):
        with closing(jobs.Job(tmp_path)) as job:
            job.start(jobs.run(mlp_plan, mlp.data_file, *flags))
            # From the first step on, nearly all of the time goes into saving.
            jobs.wait_until(lambda: job.out.stat().st_size or job.started[0].poll())
            time.sleep(delays.uniform(0, 0.02))
            job.started[0].kill()
            job.fail(-signal.SIGKILL)
            last_step = json.loads(job.out.read_text().splitlines()[-1])["step"]
        assert index_of(saved)["step"] in (last_step, last_step + 1)
        assert_goes_on(mlp_plan, mlp, saved)
    run_plan(mlp_plan, mlp.data_file, 1, "--resume", saved, "--save", saved)
    assert_is_tidy(saved)


def test_a_full_disk_keeps_the_last_checkpoint(gpt2, gpt2_plan, saved, job):
    run_plan(gpt2_plan, gpt2.data_file, 1, "--save", saved)
    command = jobs.run(gpt2_plan, gpt2.data_file, "--resume", saved, "--save", saved)
    errors = job.start(["sh", "-c", 'ulimit -f 64 && exec "$@"', "sh", *command]).fail(1)
    assert re.search(r"cannot save after 2 steps: .*rank-0.safetensors': File too large", errors)
    assert index_of(saved)["step"] == 1
    assert_is_tidy(saved)
    assert_goes_on(gpt2_plan, gpt2, saved)


def test_a_loss_that_is_not_finite_keeps_the_last_checkpoint(mlp, mlp_plan, saved, job, tmp_path):
    data = {name: tensor.clone() for name, tensor in mlp.data.items()}
    data["x"][2 * mlp.batch] = float("nan")
    save_file(data, tmp_path / "data")
    command = jobs.run(mlp_plan, tmp_path / "data", "--steps", 4, "--save", saved)
    errors = job.start([jobs.mpiexec(), "-n", 3, *command, "--save-every", 1]).fail()
    assert f"keeps the last checkpoint in '{saved}'" in errors
    assert index_of(saved)["step"] == 2
    assert_goes_on(mlp_plan, mlp, saved)


def test_a_damaged_shard_is_named(gpt2, gpt2_plan, saved, job):
    run_plan(gpt2_plan, gpt2.data_file, 1, "--save", saved)
    (shard,) = saved.glob("*/rank-2.safetensors")
    contents = shard.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    shard.write_bytes(contents[:start] + bytes(len(contents) - start))
    command = jobs.run(gpt2_plan, gpt2.data_file, "--resume", saved)
    assert f"'{shard}' is damaged" in job.start([jobs.mpiexec(), "-n", 4, *command]).fail()
    assert job.losses() == []
    with pytest.raises(ApccError, match=r"rank-2\.safetensors' is damaged"):
        merge(saved)
    assert not saved.with_name("model.safetensors").exists()


def test_transformers_loads_the_merged_file(gpt2, gpt2_plan, saved, tmp_path):
    run = run_plan(gpt2_plan, gpt2.data_file, 2, "--save", saved, save_weights=tmp_path / "weights")
    assert merge(saved, "--trainable-only").keys() == gpt2.model.state_dict().keys()
    merge(saved)
    gpt2.model.config.save_pretrained(saved.parent)
    model, report = GPT2LMHeadModel.from_pretrained(saved.parent, output_loading_info=True)
    assert not any(report.values()), report
    torch.testing.assert_close(dict(model.state_dict()), run.weights, rtol=0, atol=0)


def test_other_settings_are_named(mlp, mlp_plan, plan_of, saved, job):
    run_plan(mlp_plan, mlp.data_file, 3, "--save", saved)
    adam = plan_of(mlp)
    job.start(jobs.run(adam, mlp.data_file, "--steps", 3, "--resume", saved, "--seed", 5)).succeed()
    assert "saved with --optimizer momentum, but the plan has adamw" in job.err.read_text()
    assert "saved with --seed 0, but this run has 5" in job.err.read_text()
    # Adam starts at its step 1, and the data has just wrapped round.
    merge(saved)
    fresh = run_plan(adam, mlp.data_file, 3, "--weights", saved.with_name("model.safetensors"))
    assert job.losses() == fresh.losses


def test_shuffled_data_goes_on_in_its_order(mlp, mlp_plan, saved, job):
    whole = run_plan(mlp_plan, mlp.data_file, 7, "--shuffle", "--seed", 3)
    run_plan(mlp_plan, mlp.data_file, 2, "--shuffle", "--seed", 3, "--save", saved)
    resumed = run_plan(mlp_plan, mlp.data_file, 5, "--shuffle", "--resume", saved)
    assert resumed.losses == whole.losses[2:]
    job.start(jobs.run(mlp_plan, mlp.data_file, "--resume", saved)).succeed()
    assert "was saved with --shuffle" in job.err.read_text()


def test_another_batch_size_goes_on_after_the_same_row(dynamic_gpt2, plan_of, saved):
    def plan(batch):
        return plan_of(dynamic_gpt2, "--dim", f"batch={batch}", "--dim", "seq=14")

    run_plan(plan(12), dynamic_gpt2.data_file, 1, "--save", saved)
    run_plan(plan(4), dynamic_gpt2.data_file, 1, "--resume", saved, "--save", saved)
    assert [index_of(saved)[key] for key in ("step", "next_batch", "batch_size")] == [2, 4, 4]


def test_bad_input_is_refused_before_any_step(gpt2, gpt2_plan, mlp, mlp_plan, saved, tmp_path):
    run_plan(gpt2_plan, gpt2.data_file, 0, "--save", saved)
    for flags, message in [
        (("--resume", saved), "another model: it lacks '(hidden|output)"),
        (("--resume", tmp_path), "holds no checkpoint"),
        (("--save-every", 2), "needs --save"),
        (("--save", mlp_plan), "Not a directory"),
    ]:
        with refuses(message):
            run_plan(mlp_plan, mlp.data_file, 1, *flags)
