"""A plan gives and takes all weights, under the keys of its module's state dict."""

import pytest
import torch
from safetensors.torch import save_file
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import apcc
from tests.e2e import models
from tests.package.parity import assert_trains_alike, mlp_batches, momentum_plan


class WithPooler(models.Mlp):
    def __init__(self):
        super().__init__()
        self.pooler = torch.nn.Linear(2, 2)


def test_keys_that_are_not_the_parameters_names():
    model, other, batches = models.mlp(), models.mlp(seed=1), mlp_batches(6, 6)
    model.hidden = checkpoint_wrapper(model.hidden)
    plan = momentum_plan(model, batches[0])
    plan.load_state_dict(other.state_dict())
    assert_trains_alike(plan, other, batches)

    def transpose(_module, weights, prefix, _metadata):
        weights[prefix + "weight"] = weights[prefix + "weight"].T

    model.output.register_state_dict_post_hook(transpose)
    with pytest.raises(apcc.InputError, match=r"leaves out 'output\.weight'"):
        plan.state_dict()
    with pytest.raises(apcc.InputError, match=r"leaves out 'output\.weight'"):
        plan.load_state_dict(model.state_dict())


def test_a_meta_module_keeps_the_weights_that_nothing_reads(tmp_path):
    model, batches = models.mlp(WithPooler), mlp_batches(6, 6)
    with apcc.parameters_on_meta():
        empty = WithPooler()
    save_file(models.mlp().state_dict(), tmp_path / "read.safetensors")
    with pytest.warns(apcc.PlanWarning, match="pooler"):
        plan = momentum_plan(empty, batches[0], weights=tmp_path / "read.safetensors")
    plan.load_state_dict(model.state_dict())
    assert_trains_alike(plan, model, batches)
    assert torch.equal(plan.state_dict()["pooler.weight"], model.pooler.weight)


def test_frozen_weights_come_back_unrounded():
    model, [batch] = models.mlp(), mlp_batches(6)
    model.hidden.requires_grad_(False)
    plan = momentum_plan(model, batch, precision="bf16")
    plan.step(batch)
    assert torch.equal(plan.state_dict()["hidden.weight"], model.hidden.weight)

    other = models.mlp(seed=1).state_dict()
    plan.load_state_dict(other)
    assert torch.equal(plan.state_dict()["hidden.weight"], other["hidden.weight"])
    rounded = other["hidden.weight"].bfloat16().float()
    other["hidden.weight"].zero_()
    with pytest.warns(apcc.PlanWarning, match=r"'hidden\.weight'.*rounded"):
        assert torch.equal(plan.state_dict()["hidden.weight"], rounded)
