"""Training in 16 bits follows PyTorch's autocast, keeps f32 masters, and stores half as much."""

import copy
from functools import cache

import pytest
import torch
from safetensors.torch import load_file, save_file

import apcc
from benchmarks.gpu import gpt2
from tests.e2e.problem import MOMENTUM
from tools.reference import cli, zoo
from tools.reference.export import export_onnx
from tools.reference.program import APCC
from tools.reference.training import Optimizer, batch_at, train

# At 1e-3 these models turn chaotic within 100 steps, and autocast itself strays 6% from f32.
ADAMW = Optimizer("adamw", lr=3e-4)
STEPS = 100
BF16 = ("--precision", "bf16")


@pytest.fixture(scope="module")
def autocast_losses(exported):
    @cache
    def losses(name):
        p = exported(name)
        return train(p.model, p.data, p.batch, ADAMW, STEPS, autocast=torch.bfloat16).losses

    return losses


def trained(problem, folder, steps, *job, run=()):
    plan = folder / "model.plan"
    cli.compile_plan(problem.model_file, plan, *job)
    return cli.run_plan(plan, problem.data_file, steps, *run, save_weights=folder / "w.safetensors")


@pytest.mark.parametrize("split", [False, True], ids=["one_rank", "tp_and_zero3"])
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_100_steps_stay_within_2_percent_of_autocast(
    exported, autocast_losses, tmp_path, name, split
):
    layout = [*zoo.expert_flags(name), "--zero", 3] if split else []
    run = trained(exported(name), tmp_path, STEPS, *BF16, *ADAMW.flags(), *layout)
    assert run.losses == pytest.approx(autocast_losses(name), rel=0.02)
    assert run.losses[-1] < 0.7 * run.losses[0]


def test_f16_with_loss_scaling_follows_f32(exported, tmp_path):
    p = exported("llama")
    job = ["--precision", "f16", "--loss-scale", 1024, *ADAMW.flags(), *zoo.expert_flags("llama")]
    expected = train(p.model, p.data, p.batch, ADAMW, 30).losses
    assert trained(p, tmp_path, 30, *job).losses == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("name", ["llama_left_padded", "resnet"])
def test_check_passes(exported, name):
    p = exported(name)
    job = [*BF16, *MOMENTUM.flags(), *zoo.expert_flags(name)]
    cli.apcc("check", p.model_file, "--data", p.data_file, "--steps", 1, *job)


@pytest.mark.usefixtures("doubles")
def test_the_cuda_back_end_follows_autocast(exported, autocast_losses, tmp_path):
    job = [*BF16, *ADAMW.flags()]
    run = trained(exported("gpt2"), tmp_path, 4, *job, run=("--backend", "cuda"))
    assert run.losses == pytest.approx(autocast_losses("gpt2")[:4], rel=2e-3)


def test_frozen_weights_have_no_master_and_resume_unfrozen(exported, tmp_path):
    p, saved = exported("llama"), tmp_path / "saved"
    frozen = "model.layers.0.mlp.up_proj.weight"
    job = [*BF16, *MOMENTUM.flags()]
    first = trained(p, tmp_path, 1, *job, "--freeze", frozen, run=("--save", saved)).weights
    assert torch.equal(first[frozen], p.model.get_parameter(frozen).bfloat16())
    assert {name for name, w in first.items() if w.dtype != torch.float32} == {frozen}
    resumed = trained(p, tmp_path, 0, *job, run=("--resume", saved)).weights
    torch.testing.assert_close(resumed, {n: w.float() for n, w in first.items()}, rtol=0, atol=0)


def test_a_llama_exported_in_bf16_trains_f32_masters(exported, tmp_path):
    p, plan, file = exported("llama"), tmp_path / "model.plan", tmp_path / "model.onnx"
    half = copy.deepcopy(p.model)
    for parameter in half.parameters():
        parameter.data = parameter.data.bfloat16()
    assert apcc.export(half, batch_at(p.data, p.batch, 0), file, program=APCC).compared

    cli.compile_plan(file, plan, *ADAMW.flags(), *zoo.expert_flags("llama"))
    run = cli.run_plan(plan, p.data_file, 30, save_weights=tmp_path / "w.safetensors")
    expected = train(half.float(), p.data, p.batch, ADAMW, 30, autocast=torch.bfloat16)
    assert run.losses == pytest.approx(expected.losses, rel=0.02)
    master = run.weights["lm_head.weight"]
    assert master.dtype == torch.float32
    assert not torch.equal(master, master.bfloat16().float())

    # The masters load back into the model's own type.
    data, loss = tmp_path / "batch.safetensors", tmp_path / "loss.safetensors"
    save_file(batch_at(p.data, p.batch, 30), data)
    cli.compile_plan(file, plan)
    cli.apcc(
        "run", plan, "--data", data, "--weights", tmp_path / "w.safetensors", "--outputs", loss
    )
    assert load_file(loss)["loss"].item() == pytest.approx(run.losses[-3], rel=0.03)


def test_a_layer_keeps_at_most_34_bytes_for_each_element(tmp_path):
    """And the logits are held once, with their gradient in their place."""
    width, batch, sequence = 32, 64, 128

    def activation_bytes(layers, vocabulary):
        sizes = gpt2.Sizes(layers, 2, width, vocabulary, batch, sequence)
        export_onnx(gpt2.Gpt2(sizes), gpt2.random_batch(sizes), tmp_path / "m.onnx")
        job = [*BF16, *MOMENTUM.flags()]
        estimate = cli.compile_plan(tmp_path / "m.onnx", tmp_path / "m.plan", *job)
        return estimate["peak_memory_bytes"] - estimate["model_state_bytes"]

    tokens = batch * sequence
    small = activation_bytes(1, 4096)
    assert activation_bytes(2, 4096) - small <= 34 * tokens * width
    assert small <= 1.2 * 2 * tokens * 4096
