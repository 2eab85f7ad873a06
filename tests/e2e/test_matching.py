"""The test of matching PyTorch must fail wrong training, and pass different rounding."""

import copy
import math
from dataclasses import replace

import pytest

from tests.e2e import models
from tests.e2e.problem import MOMENTUM, STEPS
from tools.reference.matching import loss_mismatches, mismatches, weight_mismatches
from tools.reference.training import train


def train_gpt2(model):
    return train(model, models.gpt2_data(), models.GPT2_BATCH, MOMENTUM, STEPS)


@pytest.fixture(scope="module")
def start():
    return models.gpt2()


@pytest.fixture(scope="module")
def expected(start):
    return train_gpt2(start)


def test_float64_matches_float32(start, expected):
    assert mismatches(train_gpt2(copy.deepcopy(start).double()), expected, start) == []


def test_any_one_halved_gradient_is_caught(start, expected):
    for name, _ in start.named_parameters():

        def halve_gradient(model, _, name=name):
            if not hasattr(model, "halving"):
                model.halving = model.get_parameter(name).register_hook(lambda grad: grad / 2)

        # A module's hooks are copied with it, and a parameter's are not.
        wrong = copy.deepcopy(start)
        wrong.register_forward_pre_hook(halve_gradient)
        problems = mismatches(train_gpt2(wrong), expected, start)
        assert any(problem.startswith(name) for problem in problems), name


@pytest.mark.parametrize("losses", [[2.0, 1.0002], [2.0, math.nan], [2.0]])
def test_wrong_losses_are_caught(losses):
    assert len(loss_mismatches(losses, [2.0, 1.0])) == 1


def test_a_tied_weight_needs_one_of_its_names(start, expected):
    weights = dict(expected.weights)
    del weights["lm_head.weight"]
    assert weight_mismatches(weights, expected.weights, start) == []
    del weights["transformer.wte.weight"]
    assert weight_mismatches(weights, expected.weights, start) == [
        "transformer.wte.weight: missing"
    ]


def test_a_nan_weight_is_caught(start, expected):
    name = "transformer.ln_f.bias"
    run = replace(expected, weights=expected.weights | {name: expected.weights[name] * math.nan})
    assert len(mismatches(run, expected, start)) == 1
