"""The options for other executors change no result."""

import copy

import pytest
import torch
from safetensors.torch import load_file

from tools.reference import zoo
from tools.reference.cli import apcc, compile_plan
from tools.reference.training import batch_at

PLAIN = ("--no-fusion", "--decompose", "attention", "--decompose", "routed_matmul")


@pytest.mark.parametrize("name", ["llama", "mixtral", "resnet"])
def test_without_fusion_or_composites(exported, tmp_path, name):
    exported(name).assert_matches_pytorch(tmp_path, *zoo.expert_flags(name), *PLAIN)


def test_no_optimizer_gives_gradients_and_keeps_the_weights(mlp, tmp_path):
    plan, outputs, weights = (tmp_path / name for name in ("plan", "outputs", "weights"))
    job = ("--mesh", "dp=4", "--shard", "x=dp,_", "--zero", 3, "--optimizer", "none")
    compile_plan(mlp.model_file, plan, *job)
    files = ("--data", mlp.data_file, "--outputs", outputs, "--save-weights", weights)
    apcc("run", plan, "--steps", 2, *files)

    model = copy.deepcopy(mlp.model)
    model(**batch_at(mlp.data, mlp.batch, 1)).backward()
    for name, parameter in model.named_parameters():
        torch.testing.assert_close(load_file(outputs)[f"{name}:gradient"], parameter.grad)
        assert load_file(weights)[name].equal(parameter)
