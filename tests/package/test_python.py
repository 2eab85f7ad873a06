"""`apcc.compile` trains as PyTorch does, from the user's own loop."""

import _thread
import copy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.utils.data import DataLoader, TensorDataset

import apcc
from apcc import _native
from apcc.training import compiler
from tests.e2e import models
from tests.package.parity import ADAM, MOMENTUM, ROWS, assert_matches, mlp_batches, pytorch_run


def test_gpt2_on_four_ranks_with_a_loaders_short_last_batch():
    model, data = models.gpt2(), models.gpt2_data(batch=5)
    batches = [*DataLoader(TensorDataset(data["x"], data["labels"]), batch_size=6)] * 2
    shard = ROWS | {"*.c_attn.weight": "_,tp", "*.c_fc.weight": "_,tp", "*.c_proj.weight": "tp,_"}
    plan = apcc.compile(
        model,
        batches[0],
        mesh={"dp": 2, "tp": 2},
        shard=shard,
        optimizer="momentum",
        lr=MOMENTUM.lr,
        zero=1,
    )
    assert "{tp" in plan.layouts["transformer.h.0.attn.c_attn.weight"]
    losses = [plan.step(batch).loss for batch in batches]
    assert_matches(plan, losses, pytorch_run(model, batches, MOMENTUM), model)
    assert plan.steps == len(batches)
    copy.deepcopy(model).load_state_dict(plan.state_dict())


def test_new_sizes_keep_adams_state_and_the_learning_rate(monkeypatch):
    model, batches = models.mlp(), mlp_batches(6, 2, 9, 6, 4, 9)
    rates = [0.01, 0.02, 0.02, 0.02, 0.005, 0.005]
    plan = apcc.compile(
        model, batches[0], mesh="dp=2", shard=ROWS, optimizer="adam", lr=0.01, dims=["batch"]
    )
    monkeypatch.setattr(compiler, "export", None)
    losses = []
    for step, batch in enumerate(batches):
        if step and rates[step] != rates[step - 1]:
            plan.set_lr(rates[step])
        losses.append(plan.step(*batch).loss)
    assert_matches(plan, losses, pytorch_run(model, batches, ADAM, rates), model)


class Noisy(models.Mlp):
    def predict(self, x):
        return super().predict(x) + float(self.training)


def test_a_later_export_finds_the_module_as_the_first_did():
    model, batches = models.mlp(Noisy).train(), mlp_batches(6, 3)
    expected, start = pytorch_run(model, batches, MOMENTUM), copy.deepcopy(model)
    plan = apcc.compile(model, batches[0], optimizer="momentum", lr=MOMENTUM.lr)
    model.eval().requires_grad_(False)
    assert_matches(plan, [plan.step(batch).loss for batch in batches], expected, start)
    assert not model.training


def test_numpy_in_and_out_with_a_job_file(tmp_path):
    job = tmp_path / "job"
    job.write_text("optimizer { kind: SGD }")
    model, [(x, labels)] = models.mlp(models.MlpWithPredictions), mlp_batches(6)
    plan = apcc.compile(
        model, (x.numpy(), labels.numpy()), job=job, outputs=["y"], mesh="dp=4", shard=ROWS
    )
    arrays = {"x": np.asfortranarray(x.double().numpy()), "labels": labels.numpy()}
    loss, predictions = model(x, labels)
    for step in (plan.evaluate(**arrays), plan.step(arrays)):
        assert step.loss == pytest.approx(loss.item(), rel=1e-5)
        assert isinstance(step.outputs["y"], np.ndarray)
        np.testing.assert_allclose(step.outputs["y"], predictions.detach(), atol=1e-5)


def test_a_float64_example_is_converted_only_if_numpy_made_it():
    model, [(x, labels)] = models.mlp(), mlp_batches(6)
    arrays = x.double().numpy(), labels.double().numpy()
    plan = apcc.compile(model, arrays, optimizer="sgd")
    assert plan.step(arrays).loss == pytest.approx(model(x, labels).item(), rel=1e-5)
    with pytest.raises(apcc.Error, match="f64") as refusal:
        apcc.compile(model, (x.double(), labels), optimizer="sgd", compare=False)
    assert ".onnx" not in str(refusal.value)


def test_inference_of_a_searched_plan():
    model, x = models.mlp().hidden, torch.randn(7, 64).T
    plan = apcc.compile(model, x, auto=True, cluster="cpu:1x2")
    torch.testing.assert_close(plan.step(x).outputs["output"], model(x).detach())
    assert plan.estimate("h100:1x2")["fits"]
    assert "meshes" in plan.job


@pytest.mark.parametrize("source", ["file", "state_dict"])
def test_a_meta_module_takes_weights_later(source, tmp_path):
    model, batches = models.mlp(), mlp_batches(6, 6)
    with torch.device("meta"):
        empty, example = models.Mlp(), (torch.empty(6, 7), torch.empty(6, 3))
    job = {"mesh": "dp=3", "shard": ROWS, "zero": 3, "optimizer": "momentum", "lr": MOMENTUM.lr}
    if source == "file":
        save_file(model.state_dict(), tmp_path / "weights.safetensors")
        plan = apcc.compile(empty, example, weights=tmp_path / "weights.safetensors", **job)
    else:
        with pytest.warns(apcc.PlanWarning):
            plan = apcc.compile(empty, example, **job)
        plan.load_state_dict(model.state_dict())
    assert_matches(
        plan,
        [plan.step(batch).loss for batch in batches],
        pytorch_run(model, batches, MOMENTUM),
        model,
    )


def test_a_checkpoint_resumes_on_another_mesh_at_the_rate_that_was_set(tmp_path):
    model, batches = models.mlp(), mlp_batches(6, 6, 6, 5)
    job = {"shard": ROWS, "optimizer": "adam", "lr": 0.5, "compare": False}
    first = apcc.compile(model, batches[0], mesh="dp=2", seed=5, **job)
    first.set_lr(ADAM.lr)
    losses = [first.step(batch).loss for batch in batches[:2]]
    first.save_checkpoint(tmp_path / "run")
    second = apcc.compile(model, batches[0], mesh="dp=3", zero=3, resume=tmp_path / "run", **job)
    losses += [second.step(batch).loss for batch in batches[2:]]
    assert_matches(second, losses, pytorch_run(model, batches, ADAM), model)


def test_mistakes_are_named_and_lose_nothing():
    model, batches = models.mlp(), mlp_batches(6, 6)
    with pytest.raises(apcc.InputError, match="--zero"):
        apcc.compile(model, batches[0], optimizer="sgd", zerro=1, compare=False)
    plan = apcc.compile(model, batches[0], optimizer="momentum", lr=MOMENTUM.lr, compare=False)
    losses = [plan.step(batches[0]).loss]
    with pytest.raises(apcc.InputError, match="labels"):
        plan.step(batches[1][0])
    with pytest.raises(apcc.ExportError):
        plan.step(torch.zeros(6, 8), batches[1][1])
    with pytest.raises(apcc.InputError, match=r"output\.bias"):
        plan.load_state_dict(model.state_dict() | {"output.bias": torch.zeros(4)})
    losses.append(plan.step(batches[1]).loss)
    assert_matches(plan, losses, pytorch_run(model, batches, MOMENTUM), model)


@pytest.fixture
def ctrl_c():
    """A shell's background job starts with the signal ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_from_another_thread_stops_a_compilation(tmp_path):
    # The compiler waits for the job's text, and the thread that writes it needs the GIL.
    apcc.export(models.mlp(), mlp_batches(6)[0], tmp_path / "model.onnx", compare=False)
    job = tmp_path / "job"
    subprocess.run(["mkfifo", job], check=True)

    def interrupt():
        with job.open("w") as pipe:
            _thread.interrupt_main()
            pipe.write("search {} cluster: 'h100:512x8' optimizer { kind: ADAM }")

    thread = threading.Thread(target=interrupt)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        _native.compile(str(tmp_path / "model.onnx"), str(job), [])
    thread.join()


def test_the_wheel_carries_the_command():
    site = Path(apcc.__file__).parents[1]
    command = [sys.executable, site / "bin/apcc", "--version"]
    assert subprocess.check_output(command, env={"PYTHONPATH": str(site)}).startswith(b"apcc ")
