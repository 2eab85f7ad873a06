"""Initial weights and dropout depend on the seed, and not on the mesh."""

import pytest
import torch

from tests.e2e import models
from tests.e2e.problem import MOMENTUM, STEPS, Problem
from tools.reference.cli import compile_plan, run_plan
from tools.reference.export import export_onnx
from tools.reference.gpt2 import SHARD_FLAGS, Gpt2Loss
from tools.reference.matching import loss_mismatches, mismatches
from tools.reference.program import shard_flags
from tools.reference.training import batch_at

LAYOUTS = [
    ("--mesh", "dp=2,tp=3", *SHARD_FLAGS),
    ("--mesh", "dp=2,tp=3", *SHARD_FLAGS, "--sequence-parallel", "tp"),
    ("--mesh", "a=3,b=2", *shard_flags("x=b,a", "*.c_*.weight=a,b", "*.wte.weight=b,a")),
]


def train(model_file, data_file, folder, *job, steps=STEPS, seed=7):
    plan, weights = folder / "model.plan", folder / "trained.safetensors"
    compile_plan(model_file, plan, *job, *MOMENTUM.flags())
    run = run_plan(plan, data_file, steps, "--seed", seed, save_weights=weights)
    # The next run writes the same file.
    weights.unlink()
    return run


@pytest.fixture(scope="module")
def weightless(gpt2, tmp_path_factory):
    path = tmp_path_factory.mktemp("weightless") / "model.onnx"
    with torch.device("meta"):
        model = Gpt2Loss(gpt2.model.config).eval()
    batch = batch_at(gpt2.data, gpt2.batch, 0)
    export_onnx(model, {name: tensor.to("meta") for name, tensor in batch.items()}, path)
    return path


def test_a_weightless_model_starts_the_same_on_every_mesh(gpt2, weightless, tmp_path):
    def start(*job, seed=7):
        return train(weightless, gpt2.data_file, tmp_path, *job, steps=0, seed=seed).weights

    expected = start()
    for layout in LAYOUTS:
        torch.testing.assert_close(start(*layout), expected, rtol=0, atol=0)
    reseeded = start(seed=8)
    for name, weight in expected.items():
        if name.endswith(".bias"):
            assert (weight == 0).all(), name
        elif ".ln_" in name:
            assert (weight == 1).all(), name
        else:
            assert not weight.equal(reseeded[name]), name


def test_a_weightless_model_trains_as_pytorch_does_from_that_start(gpt2, weightless, tmp_path):
    model = models.gpt2()
    start = train(weightless, gpt2.data_file, tmp_path, steps=0).weights
    assert not model.load_state_dict(start, strict=False).unexpected_keys
    run = train(weightless, gpt2.data_file, tmp_path, *LAYOUTS[0])
    expected = Problem(model, gpt2.data, gpt2.batch, weightless, gpt2.data_file).pytorch()
    assert mismatches(run, expected, model) == []
    # The same batch again.
    assert run.losses[models.BATCHES] < run.losses[0]


def test_dropout_is_the_same_on_every_mesh_fused_or_not(gpt2, dropping_gpt2, tmp_path):
    files = (dropping_gpt2.model_file, dropping_gpt2.data_file, tmp_path)

    expected = train(*files)
    assert loss_mismatches(expected.losses, gpt2.pytorch().losses)
    assert loss_mismatches(expected.losses, train(*files, seed=8).losses)
    unfused = (*LAYOUTS[0], "--attention", "unfused")
    recomputed = ((*LAYOUTS[1], "--recompute", "full"), (*unfused, "--recompute", "selective"))
    for layout in (*LAYOUTS, unfused, *recomputed):
        assert mismatches(train(*files, *layout), expected, gpt2.model) == [], layout
