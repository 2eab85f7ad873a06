"""Checks that a plan evaluates as PyTorch does after `model.eval()`."""

import copy
import json

import torch
from safetensors.torch import load_file

from tests.e2e import models
from tools.reference.cli import apcc, run_plan
from tools.reference.matching import loss_mismatches
from tools.reference.training import batch_at


def evaluated(problem, weights=None):
    """PyTorch's result for each batch."""
    model = copy.deepcopy(problem.model).eval()
    if weights:
        assert not model.load_state_dict(load_file(weights), strict=False).unexpected_keys
    with torch.no_grad():
        return [model(**batch_at(problem.data, problem.batch, i)) for i in range(models.BATCHES)]


def mean(losses):
    return float(sum(losses) / len(losses))


def training(problem, plan, weights, *flags):
    data = ("--data", problem.data_file)
    return ("run", plan, *data, "--steps", 4, "--save-weights", weights, "--json", *flags)


def logged(output, key):
    lines = [json.loads(line) for line in output.splitlines()]
    return {line["step"]: line[key] for line in lines if key in line}


def assert_evaluates_during_training(problem, plan, folder, *flags, launch=apcc):
    """Evaluation gives PyTorch's mean loss, and training is the same with and without it."""
    plain, weights = folder / "plain.safetensors", folder / "weights.safetensors"
    expected = logged(launch(*training(problem, plan, plain, *flags)), "loss")
    evaluation = ("--eval-data", problem.data_file, "--eval-every", 2)
    output = launch(*training(problem, plan, weights, *flags, *evaluation))
    assert logged(output, "loss") == expected
    assert weights.read_bytes() == plain.read_bytes()
    losses = logged(output, "eval_loss")
    assert list(losses) == [1, 3]
    assert losses[1] != losses[3]
    assert loss_mismatches([losses[3]], [mean(evaluated(problem, weights))]) == []
    return weights


def assert_evaluates_alone(problem, plan, weights, *flags):
    run = run_plan(plan, problem.data_file, models.BATCHES, "--eval", "--weights", weights, *flags)
    assert loss_mismatches(run.losses, [float(loss) for loss in evaluated(problem, weights)]) == []
