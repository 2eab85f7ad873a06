"""The plan for a batch of a new shape computes what the module did when it was compiled."""

import copy
from types import SimpleNamespace

import pytest
import torch

import apcc
from tests.e2e import models
from tests.package.parity import (
    MOMENTUM,
    assert_matches,
    assert_trains_alike,
    mlp_batches,
    momentum_plan,
    pytorch_run,
)


class Branching(models.Mlp):
    def predict(self, x):
        rows = x.shape[0]
        x = x * 3 if rows > 8 else x
        x = x - x.mean(0) if rows > 1 else x
        return super().predict(x + 1 if rows % 3 == 2 else x)


def test_sizes_that_take_another_branch_are_exported_again():
    model, batches = models.mlp(Branching), mlp_batches(6, 4, 9, 5, 1)
    model.unread = torch.nn.Linear(2, 2)
    plan = momentum_plan(model, batches[0], dims=["batch"])
    assert_trains_alike(plan, model, batches)


def test_an_export_tells_its_sizes(tmp_path):
    model, [example] = models.mlp(Branching), mlp_batches(6)
    sizes = apcc.export(model, example, tmp_path / "m.onnx", dims=["batch"], compare=False).sizes
    assert [size for size in range(11) if sizes.admit({"batch": size})] == [3, 4, 6, 7]


class Tempered(models.Mlp):
    def __init__(self):
        super().__init__()
        self.scale, self.shifts, self.config = 1.0, [0.5], SimpleNamespace(gain=2.0)

    def predict(self, x):
        return super().predict(x * self.scale + self.shifts[0]) * self.config.gain


def test_a_change_to_the_module_is_undone_or_refused():
    model, batches = models.mlp(Tempered), mlp_batches(6, 3, 6)
    start = copy.deepcopy(model)
    plan = momentum_plan(model, batches[0])
    losses = [plan.step(batches[0]).loss]
    model.scale, model.shifts[0], model.config.gain = 5.0, 2.0, 3.0
    model.hidden.register_forward_hook(lambda _module, _inputs, output: -output)
    with pytest.raises(apcc.ExportError, match="no longer computes what it did"):
        plan.step(batches[1])

    model.config.gain = 2.0
    with torch.autocast("cpu"):
        losses += [plan.step(batch).loss for batch in batches[1:]]
    assert_matches(plan, losses, pytorch_run(start, batches, MOMENTUM), start)
    assert (model.scale, model.shifts, len(model.hidden._forward_hooks)) == (5.0, [2.0], 1)
