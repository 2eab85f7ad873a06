"""`evaluate` gives what the module does in eval mode, and leaves the state as it was."""

import copy

import pytest
import torch
from torch import nn

import apcc
from tests.e2e import models
from tests.package.parity import mlp_batches, momentum_plan


def layers():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(7, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 3))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = layers()

    def forward(self, x, labels):
        return nn.functional.cross_entropy(self.layers(x), labels)


class Regularized(models.Mlp):
    def forward(self, x, labels):
        penalty = self.hidden.weight.square().sum() if self.training else 0
        return super().forward(x, labels) + penalty


def in_eval_mode(model, plan):
    model = copy.deepcopy(model).eval()
    model.load_state_dict(plan.state_dict())
    return model


def assert_evaluates(plan, model, batch):
    expected = in_eval_mode(model, plan)(*batch).item()
    assert plan.evaluate(batch).loss == pytest.approx(expected, rel=1e-5)


def test_dropout_norms_one_row_and_bad_labels():
    model = Classifier()
    batch, row = ((x, scores.argmax(1)) for x, scores in mlp_batches(6, 1))
    plan = momentum_plan(model, batch, mesh="dp=2", shard={"x": "dp,_"})
    plan.step(batch)
    assert_evaluates(plan, model, batch)
    # That needed no second copy of the weights.
    assert plan._spare is None
    assert_evaluates(plan, model, row)

    before = plan.state_dict()
    for x, labels in (batch, row):
        with pytest.raises(apcc.RunError, match="index 7"):
            plan.evaluate(x, torch.full_like(labels, 7))
    torch.testing.assert_close(plan.state_dict(), before, rtol=0, atol=0)
    plan.step(batch)
    assert_evaluates(plan, model, row)

    with pytest.raises(apcc.RunError, match="index 7"):
        plan.step(batch[0], torch.full_like(batch[1], 7))
    with pytest.raises(apcc.RunError, match="an earlier step failed"):
        plan.state_dict()


def test_a_branch_on_the_mode():
    model, [batch] = models.mlp(Regularized).train(), mlp_batches(6)
    plan = momentum_plan(model, batch)
    for _ in range(2):
        assert_evaluates(plan, model, batch)
        plan.step(batch)
    assert model.training


def test_an_inference_plan_of_a_module_in_training_mode():
    model, [(x, _)] = layers(), mlp_batches(6)
    plan = apcc.compile(model, x, compare=False)
    plan.step(x)
    before, expected = plan.state_dict(), in_eval_mode(model, plan)(x).detach()
    torch.testing.assert_close(plan.evaluate(x).outputs["output"], expected)
    torch.testing.assert_close(plan.state_dict(), before, rtol=0, atol=0)


def test_what_eval_mode_would_keep_is_warned_of():
    class Sampling(models.Mlp):
        def predict(self, x):
            return super().predict(nn.functional.dropout(x, 0.5, training=True))

        def train(self, mode=True):
            return super().train(mode)

    [batch] = mlp_batches(6)
    plan = momentum_plan(Sampling(), batch)
    with (
        pytest.warns(apcc.PlanWarning, match="keeps on in eval mode"),
        pytest.warns(apcc.PlanWarning, match="or eval.. of 'Sampling'"),
    ):
        plan.evaluate(batch)
