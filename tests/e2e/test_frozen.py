"""Frozen parameters under ZeRO 3: within a layer, across layers, and in layers that are reused."""

import copy
import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import apcc
from tests.e2e.listing import instructions
from tests.e2e.problem import MOMENTUM, Problem
from tools.reference import cli
from tools.reference.matching import loss_mismatches, mismatches
from tools.reference.program import APCC, shard_flags
from tools.reference.training import Optimizer, Run, batch_at, train
from tools.reference.zoo.architecture import perturbed

BATCH, BATCHES, WIDTH, MLPS = 8, 3, 32, 3
ADAM = Optimizer("adam", lr=1e-2)

each_resharding = pytest.mark.parametrize("reshard", ["true", "false", "2"])


def zero_3(reshard):
    rows = shard_flags("x=dp,_", "labels=dp,_")
    return ("--mesh", "dp=4", *rows, "--zero", 3, "--reshard-after-forward", reshard)


def rows_of(width):
    return {name: torch.randn(BATCHES * BATCH, width) for name in ("x", "labels")}


def with_frozen(model, is_frozen):
    model = copy.deepcopy(model)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(not is_frozen(name))
    return model


def through_apcc_export(folder, model, data):
    problem = Problem.at(folder, model, data, BATCH)
    example = batch_at(data, BATCH, 0)
    assert apcc.export(model, example, problem.model_file, program=APCC).compared
    save_file(data, problem.data_file)
    return problem


class Stack(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x, labels):
        for layer in self.layers:
            x = layer(x).tanh()
        return nn.functional.mse_loss(x, labels)


@pytest.fixture(scope="module")
def mlps(tmp_path_factory):
    """The file freezes nothing. PyTorch's model trains only its biases."""
    torch.manual_seed(0)
    model = Stack(
        nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        for _ in range(MLPS)
    )
    folder = tmp_path_factory.mktemp("mlps")
    problem = Problem.export(folder, perturbed(model), rows_of(WIDTH), BATCH)
    return replace(problem, model=with_frozen(model, lambda name: name.endswith("weight")))


@each_resharding
@pytest.mark.parametrize("recompute", ["none", "full"])
def test_only_biases_are_trained(mlps, tmp_path, reshard, recompute):
    plan, steps = tmp_path / "model.plan", 10
    job = (*zero_3(reshard), "--recompute", recompute, "--train-only", "*.bias", *ADAM.flags())
    cli.compile_plan(mlps.model_file, plan, *job)
    run = cli.run_plan(plan, mlps.data_file, steps, save_weights=tmp_path / "trained.safetensors")
    assert mismatches(run, train(mlps.model, mlps.data, BATCH, ADAM, steps), mlps.model) == []

    step = instructions(plan)
    scatters = [i for i, one in enumerate(step) if one.operation == "reduce_scatter"]
    assert len(scatters) == MLPS
    for index in scatters:
        sent = re.findall(r": f32\[([\d,]*)\]", step[index].text.partition(" <- ")[2])
        assert sorted(map(int, sent)) == [WIDTH, 4 * WIDTH]
    # Each is issued before the products of the next MLP's backward pass.
    products = [i for i, one in enumerate(step) if one.operation == "matmul"]
    for earlier, later in pairwise(scatters):
        assert any(earlier < product < later for product in products)
    backward = cli.apcc("show", plan, "--rank", 0).partition("  backward:\n")[2]
    assert backward.partition("  update:\n")[0].count(" reduce_scatter ") == MLPS


@pytest.fixture(scope="module")
def six_layers(tmp_path_factory):
    torch.manual_seed(0)
    model = perturbed(Stack(nn.Linear(WIDTH, WIDTH) for _ in range(6)))
    return Problem.export(tmp_path_factory.mktemp("six_layers"), model, rows_of(WIDTH), BATCH)


def step_in_pytorch(model, update, batch):
    update.zero_grad()
    loss = model(**batch)
    loss.backward()
    update.step()
    return loss.item()


@each_resharding
def test_every_other_layer_is_frozen_and_then_none(six_layers, tmp_path, reshard):
    frozen = [f"layers.{index}." for index in (0, 2, 4)]
    model = with_frozen(six_layers.model, lambda name: name.startswith(tuple(frozen)))
    batches = [batch_at(six_layers.data, BATCH, step) for step in range(BATCHES)]
    # Adam skips what has no gradient, so the frozen layers begin later, at their own step 1.
    update = ADAM.create(model.parameters())
    losses = [step_in_pytorch(model, update, batches[0])]
    evaluated = model(**batches[0]).item()
    model.requires_grad_(True)
    losses += [step_in_pytorch(model, update, batch) for batch in batches[1:]]

    half, whole, saved = tmp_path / "half.plan", tmp_path / "whole.plan", tmp_path / "saved"
    job = (*zero_3(reshard), *ADAM.flags())
    freeze = [f"--freeze={prefix}*" for prefix in frozen]
    cli.compile_plan(six_layers.model_file, half, *job, *freeze)
    cli.compile_plan(six_layers.model_file, whole, *job)
    held_out = tmp_path / "held_out.safetensors"
    save_file(batches[0], held_out)

    first = cli.run_plan(half, six_layers.data_file, 1, "--save", saved)
    evaluation = cli.apcc("run", half, "--eval", "--data", held_out, "--resume", saved, "--json")
    assert loss_mismatches([json.loads(evaluation.splitlines()[0])["loss"]], [evaluated]) == []
    weights = tmp_path / "trained.safetensors"
    rest = cli.run_plan(whole, six_layers.data_file, 2, "--resume", saved, save_weights=weights)
    run = Run(first.losses + rest.losses, [], rest.weights)
    assert mismatches(run, Run(losses, [], model.state_dict()), six_layers.model) == []


class Reused(nn.Module):
    def __init__(self):
        super().__init__()
        self.trained = nn.Linear(5, 5, bias=False)
        self.frozen = nn.Linear(5, 5, bias=False).requires_grad_(False)

    def forward(self, x, labels):
        for _ in range(3):
            x = self.frozen(self.trained(x).tanh()).tanh() + x
            with torch.no_grad():
                aside = self.frozen(self.trained(x))
            x = x + aside
        return nn.functional.mse_loss(x, labels)


@pytest.fixture(scope="module")
def reused(tmp_path_factory):
    torch.manual_seed(0)
    return through_apcc_export(tmp_path_factory.mktemp("reused"), Reused(), rows_of(5))


@each_resharding
@pytest.mark.parametrize("recompute", ["none", "full"])
def test_layers_are_reused_with_and_without_gradients(reused, tmp_path, reshard, recompute):
    # Weight decay would move the frozen layer even if its gradient were zero.
    optimizer = replace(MOMENTUM, weight_decay=0.1)
    job = (*zero_3(reshard), "--recompute", recompute)
    reused.assert_matches_pytorch(tmp_path, *job, optimizer=optimizer)
    step = instructions(tmp_path / "model.plan")
    assert sum(one.operation == "reduce_scatter" for one in step) == 1


def test_what_an_export_froze_is_still_a_parameter(reused, tmp_path):
    plan, saved, adapter = tmp_path / "plan.json", tmp_path / "saved", tmp_path / "a.safetensors"
    cli.compile_plan(reused.model_file, plan, *zero_3("true"), *MOMENTUM.flags())
    tensors = {tensor["name"]: tensor for tensor in json.loads(plan.read_text())["tensors"]}
    assert tensors["frozen.weight"]["role"] == "PARAMETER"
    table = cli.apcc("compile", reused.model_file, *MOMENTUM.flags(), "-o", tmp_path / "one.plan")
    assert re.findall(r"^frozen +(\S+)", table, re.M) == ["frozen.weight"]
    cli.run_plan(plan, reused.data_file, 1, "--save", saved)
    cli.apcc("checkpoint", "merge", saved, "--trainable-only", "-o", adapter)
    assert load_file(adapter).keys() == {"trained.weight"}

    with pytest.raises(cli.ApccError, match="requires_grad=False"):
        cli.compile_plan(reused.model_file, plan, *MOMENTUM.flags(), "--train-only", "frozen.*")
