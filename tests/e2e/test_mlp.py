"""Optimizers, weights and outputs, on a model whose gradients are all far from zero."""

from dataclasses import replace
from itertools import combinations

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.e2e import models
from tests.e2e.problem import MOMENTUM, STEPS
from tools.reference.cli import apcc, compile_plan, run_plan
from tools.reference.matching import mismatches
from tools.reference.program import shard_flags
from tools.reference.training import Optimizer, batch_at

# nn.Linear keeps its weight as [out, in].
JOB = (
    *("--mesh", "dp=2,tp=3"),
    *shard_flags("x=dp,_", "labels=dp,_", "hidden.weight=tp,_", "output.weight=_,tp"),
)
OPTIMIZERS = [
    Optimizer(kind, lr=0.05, weight_decay=weight_decay)
    for kind in ("sgd", "momentum", "adam", "adamw")
    for weight_decay in (None, 0.3)
]


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda one: f"{one.kind}-{one.weight_decay}")
def test_optimizer(mlp, tmp_path, optimizer):
    mlp.assert_matches_pytorch(tmp_path, *JOB, optimizer=optimizer)


def test_the_optimizers_can_be_told_apart(mlp):
    for one, other in combinations(OPTIMIZERS, 2):
        assert mismatches(mlp.pytorch(one), mlp.pytorch(other), mlp.model), (one, other)


def test_inline_weights(mlp, tmp_path):
    assert not mlp.model_file.with_suffix(".onnx.data").exists()
    mlp.assert_matches_pytorch(tmp_path)


def test_weights_flag_replaces_the_models_own(mlp, tmp_path):
    other = replace(mlp, model=models.mlp(seed=2))
    plan, start, end = (tmp_path / name for name in ("plan", "a.safetensors", "b.safetensors"))
    save_file(other.model.state_dict(), start)
    compile_plan(mlp.model_file, plan, *JOB, *MOMENTUM.flags())
    run = run_plan(plan, mlp.data_file, STEPS, "--weights", start, save_weights=end)
    assert mismatches(run, other.pytorch(), other.model) == []


def test_inference_writes_the_last_steps_whole_outputs(predicting, tmp_path):
    plan, outputs = tmp_path / "model.plan", tmp_path / "outputs.safetensors"
    compile_plan(predicting.model_file, plan, *JOB)
    apcc("run", plan, "--data", predicting.data_file, "--steps", 2, "--outputs", outputs)

    loss, predictions = predicting.model(**batch_at(predicting.data, predicting.batch, step=1))
    torch.testing.assert_close(load_file(outputs), {"loss": loss, "predictions": predictions})
