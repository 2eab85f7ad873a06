"""Clipping, schedules, groups and loss scaling are PyTorch's, and so is what each step logs."""

import copy
import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.e2e import jobs
from tests.e2e.refusals import refuses
from tools.reference.cli import ApccError, apcc, compile_plan
from tools.reference.gpt2 import SHARD_FLAGS
from tools.reference.matching import loss_mismatches, weight_mismatches
from tools.reference.program import shard_flags
from tools.reference.training import batch_at

STEPS, WARMUP, TOTAL = 8, 2, 8
MLP_JOB = ("--mesh", "dp=2,tp=2", *shard_flags("x=dp,_", "hidden.weight=tp,_"))
SCHEDULES = {
    "constant": ("constant_with_warmup", (), {}),
    "linear": ("linear", ("--total-steps", TOTAL), {}),
    "cosine": (
        "cosine_with_min_lr",
        ("--total-steps", TOTAL, "--final-lr-ratio", "0.1"),
        {"min_lr_rate": 0.1},
    ),
}


def schedule_flags(decay):
    return ("--lr-schedule", decay, "--warmup-steps", WARMUP, *SCHEDULES[decay][1])


def log_of(plan, data, steps, *flags):
    output = apcc("run", plan, "--data", data, "--steps", steps, "--json", *flags)
    return [json.loads(line) for line in output.splitlines()]


def column(log, key):
    return [line[key] for line in log]


def pytorch(problem, kind, lr, decay, clip_norm=float("inf")):
    """Biases have twice the rate, and no weight decay. Gives the log and the weights."""
    model = copy.deepcopy(problem.model)
    named = list(model.named_parameters())
    groups = [
        {"params": [p for name, p in named if not name.endswith("bias")], "weight_decay": 0.1},
        {"params": [p for name, p in named if name.endswith("bias")], "lr": 2 * lr},
    ]
    if kind == "momentum":
        update = torch.optim.SGD(groups, lr=lr, momentum=0.9)
    else:
        update = torch.optim.AdamW(groups, lr=lr, weight_decay=0)
    name, _, options = SCHEDULES[decay]
    schedule = transformers.get_scheduler(name, update, WARMUP, TOTAL, options)
    log = []
    for step in range(STEPS):
        update.zero_grad()
        loss = model(**batch_at(problem.data, problem.batch, step))
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
        log.append({"loss": loss.item(), "grad_norm": norm.item(), "lr": schedule.get_last_lr()[0]})
        update.step()
        schedule.step()
    return log, dict(model.state_dict())


def optimizer_flags(kind, lr, decay):
    groups = ("--lr-for", f"*bias={2 * lr}", "--weight-decay-for", "*bias=0")
    flags = ("--optimizer", kind, "--lr", str(lr), "--weight-decay", "0.1")
    return (*flags, *groups, *schedule_flags(decay))


def assert_logs_match(log, expected):
    assert loss_mismatches(column(log, "loss"), column(expected, "loss")) == []
    assert column(log, "grad_norm") == pytest.approx(column(expected, "grad_norm"), rel=1e-4)
    assert column(log, "lr") == pytest.approx(column(expected, "lr"), rel=1e-12)


@pytest.fixture
def plan(tmp_path):
    return tmp_path / "plan"


@pytest.mark.parametrize("decay", SCHEDULES)
@pytest.mark.parametrize("kind", ["momentum", "adamw"])
def test_schedules_and_groups(mlp, plan, tmp_path, kind, decay):
    compile_plan(mlp.model_file, plan, *MLP_JOB, *optimizer_flags(kind, 0.05, decay))
    log = log_of(plan, mlp.data_file, STEPS, "--save-weights", tmp_path / "weights")
    expected, weights = pytorch(mlp, kind, 0.05, decay)
    assert_logs_match(log, expected)
    assert weight_mismatches(load_file(tmp_path / "weights"), weights, mlp.model) == []
    for line in log:
        assert list(line) == ["step", "loss", "seconds", "samples_per_second", "grad_norm", "lr"]
        assert line["samples_per_second"] == pytest.approx(mlp.batch / line["seconds"])


def test_gpt2_is_clipped(gpt2, plan, tmp_path):
    flags = (*optimizer_flags("momentum", 0.05, "linear"), "--clip-norm", "0.5")
    compile_plan(gpt2.model_file, plan, "--mesh", "dp=2,tp=2", *SHARD_FLAGS, *flags)
    log = log_of(plan, gpt2.data_file, STEPS, "--save-weights", tmp_path / "weights")
    expected, weights = pytorch(gpt2, "momentum", 0.05, "linear", clip_norm=0.5)
    assert min(column(expected, "grad_norm")) > 0.5
    assert_logs_match(log, expected)
    assert weight_mismatches(load_file(tmp_path / "weights"), weights, gpt2.model) == []


def test_a_run_replaces_the_numbers_and_a_resumed_schedule_goes_on(mlp, plan, tmp_path):
    others = ("--warmup-steps", 5, "--total-steps", 50, "--final-lr-ratio", "0.5")
    flags = optimizer_flags("adamw", 0.3, "cosine")[: -len(others)]
    compile_plan(mlp.model_file, plan, *MLP_JOB, *flags, *others)
    flags = ("--lr", "0.05", *schedule_flags("cosine")[2:], "--save", tmp_path / "saved")
    log = log_of(plan, mlp.data_file, 3, *flags)
    log += log_of(plan, mlp.data_file, STEPS - 3, *flags, "--resume", tmp_path / "saved")
    assert_logs_match(log, pytorch(mlp, "adamw", 0.05, "cosine")[0])
    later = log_of(plan, mlp.data_file, 3, *flags, "--resume", tmp_path / "saved")
    assert column(later, "lr") == pytest.approx([0.005] * 3)


def test_numbers_that_do_not_suit_the_plan_are_refused(mlp, mlp_plan, plan):
    compile_plan(mlp.model_file, plan, *optimizer_flags("adamw", 0.1, "linear"))
    for which, flags, message in [
        (mlp_plan, ("--total-steps", 5), "--total-steps needs a plan that was compiled with"),
        (mlp_plan, ("--lr=-1",), "--lr is -1"),
        (plan, ("--warmup-steps", TOTAL), "it must be larger"),
    ]:
        with refuses(message):
            log_of(which, mlp.data_file, 1, *flags)


@pytest.mark.parametrize("launcher", ["mpiexec", "gpus"])
def test_ranks_in_processes_of_their_own_add_up_the_norm(mlp, plan, job, launcher, request):
    split = ("--mesh", "tp=2", "--shard", "hidden.weight=tp,_")
    compile_plan(mlp.model_file, plan, *split, *optimizer_flags("adamw", 0.05, "cosine"))
    outputs = plan.with_name("outputs")
    command = jobs.run(plan, mlp.data_file, "--steps", STEPS, "--outputs", outputs)
    if launcher == "gpus":
        request.getfixturevalue("doubles")
        job.start([*command, "--backend", "cuda"]).succeed()
    else:
        job.start([jobs.mpiexec(), "-n", 2, *command]).succeed()
    log = [json.loads(line) for line in job.out.read_text().splitlines()]
    assert_logs_match(log, pytorch(mlp, "adamw", 0.05, "cosine")[0])
    assert len(load_file(outputs)) == 1


F16 = ("--precision", "f16", "--optimizer", "momentum", "--lr", "0.05", "--clip-norm", "1")


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_loss_scaling_is_grad_scalers_and_goes_on_after_a_resume(
    mlp, plan, tmp_path, backend, request
):
    if backend == "cuda":
        request.getfixturevalue("doubles")
    steps, first_scale = 12, 1024
    # The second of every three batches overflows by far, wherever the two sides round.
    data, data_file = copy.deepcopy(mlp.data), tmp_path / "data"
    data["labels"][mlp.batch] = 2e4
    save_file(data, data_file)
    scaling = ("--loss-scale", first_scale, "--loss-scale-interval", 2)
    compile_plan(mlp.model_file, plan, *(MLP_JOB if backend == "cpu" else ()), *F16, *scaling)
    on = ("--backend", backend)
    log = log_of(plan, data_file, steps, *on, "--save-weights", tmp_path / "weights")

    model = copy.deepcopy(mlp.model)
    update = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    scaler = torch.amp.GradScaler("cpu", init_scale=first_scale, growth_interval=2)
    for line in log:
        update.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = model(**batch_at(data, mlp.batch, line["step"]))
        assert (line["loss"], line["loss_scale"]) == (
            pytest.approx(loss.item(), rel=2e-3),
            scaler.get_scale(),
        )
        scaler.scale(loss).backward()
        scaler.unscale_(update)
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        assert line["skipped"] == (not norm.isfinite())
        assert line["grad_norm"] == (None if line["skipped"] else pytest.approx(norm, rel=2e-3))
        scaler.step(update)
        scaler.update()
    assert column(log, "skipped") == [False, True, False] * 4
    assert weight_mismatches(load_file(tmp_path / "weights"), model.state_dict(), mlp.model) == []

    log_of(plan, data_file, 6, *on, "--save", tmp_path / "saved")
    resumed = log_of(plan, data_file, steps - 6, *on, "--resume", tmp_path / "saved")
    for key in ("loss", "loss_scale", "skipped"):
        assert column(resumed, key) == column(log[6:], key)


def test_check_takes_a_skipped_step_again(mlp):
    output = apcc("check", mlp.model_file, *MLP_JOB, *F16, "--loss-scale", 2**22, "--json")
    assert json.loads(output)["ok"]


def test_f16_survives_a_bad_batch_but_not_a_loss_that_never_recovers(mlp, plan, job, tmp_path):
    compile_plan(mlp.model_file, plan, "--mesh", "dp=2", "--shard", "x=dp,_", *F16)
    data = copy.deepcopy(mlp.data)
    data["x"][mlp.batch] = float("nan")
    save_file(data, tmp_path / "data")
    saving = ("--save", tmp_path / "saved", "--save-every", 1)
    log = log_of(plan, tmp_path / "data", 3, *saving)
    assert [line["loss"] is None for line in log] == [False, True, False]
    assert log[1]["skipped"]

    data["x"][:] = float("nan")
    save_file(data, tmp_path / "data")
    command = jobs.run(plan, tmp_path / "data", "--steps", 50, *saving, "--resume", saving[1])
    errors = job.start([jobs.mpiexec(), "-n", 2, *command]).fail()
    assert "the last of 10 such in a row, so the run ends and keeps the last checkpoint" in errors
    assert json.loads((tmp_path / "saved/checkpoint.json").read_text())["step"] == 3
    with pytest.raises(ApccError, match="the last of 2 such in a row"):
        log_of(plan, tmp_path / "data", 2)
