"""What the tests of `apcc.compile` compare a plan with."""

import copy

import torch

import apcc
from tools.reference.matching import mismatches
from tools.reference.training import Optimizer, Run

MOMENTUM = Optimizer("momentum", lr=0.05)
ADAM = Optimizer("adam", lr=0.01)
ROWS = {"x": "dp,_", "labels": "dp,_"}


def pytorch_run(model, batches, optimizer, rates=None):
    model = copy.deepcopy(model)
    update, losses = optimizer.create(model.parameters()), []
    for step, batch in enumerate(batches):
        update.param_groups[0]["lr"] = rates[step] if rates else optimizer.lr
        update.zero_grad()
        loss = model(**batch) if isinstance(batch, dict) else model(*batch)
        loss.backward()
        update.step()
        losses.append(loss.item())
    return Run(losses, [], model.state_dict())


def assert_matches(plan, losses, expected, start):
    assert mismatches(Run(losses, [], plan.state_dict()), expected, start) == []


def mlp_batches(*sizes):
    torch.manual_seed(2)
    return [(torch.randn(size, 7), torch.randn(size, 3)) for size in sizes]


def momentum_plan(model, example, **settings):
    job = {"optimizer": "momentum", "lr": MOMENTUM.lr, "compare": False}
    return apcc.compile(model, example, **job | settings)


def assert_trains_alike(plan, model, batches):
    losses = [plan.step(batch).loss for batch in batches]
    assert_matches(plan, losses, pytorch_run(model, batches, MOMENTUM), model)
