"""`apcc profile` on PyTorch's exports. Expected values come from arithmetic, or from hooks."""

import json
import math
import warnings

import pytest
import torch
from torch import nn
from torch.nn import functional

import apcc
from tests.e2e import models
from tests.e2e.refusals import refuses
from tools.reference import cli
from tools.reference.gpt2 import SHARD_FLAGS
from tools.reference.program import shard_flags
from tools.reference.training import batch_at

SGD = ("--optimizer", "sgd")
RAW = {
    "dynamo": {"optimize": False},
    "torchscript": {
        "dynamo": False,
        "do_constant_folding": False,
        "training": torch.onnx.TrainingMode.TRAINING,
    },
}
DEFAULT = {"dynamo": {}, "torchscript": {"dynamo": False}}
IMAGE_BYTES = 2 * 64 * 224 * 224 * 4


def export(folder, model, inputs, exporter, options=RAW, *, loss=False):
    path = folder / "model.onnx"
    with warnings.catch_warnings(action="ignore"):
        if exporter == "apcc":
            apcc.export(model, inputs, path, loss=loss, compare=False)
        else:
            example, names = tuple(inputs.values()), list(inputs)
            torch.onnx.export(
                model, example, path, input_names=names, verbose=False, **options[exporter]
            )
    return path


def profile(model_file, *flags):
    return json.loads(cli.apcc("profile", model_file, *flags, "--json"))


def by_name(result, key):
    return {module["name"]: module[key] for module in result["modules"]}


def leaves(trace, direction):
    return [row for row in trace["rows"] if row["leaf"] and row["pass"] == direction]


class LeNet5(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(1, 6, 5), nn.Tanh(), nn.AvgPool2d(2)),
            *(nn.Conv2d(6, 16, 5), nn.Tanh(), nn.AvgPool2d(2)),
            *(nn.Conv2d(16, 120, 5), nn.Tanh()),
        )
        self.classifier = nn.Sequential(nn.Linear(120, 84), nn.Tanh(), nn.Linear(84, 10))

    def forward(self, x):
        return self.classifier(self.features(x).flatten(1)).softmax(1)


@pytest.mark.parametrize("exporter", ["apcc", "dynamo", "torchscript"])
def test_lenet(tmp_path, exporter):
    inputs = {"x": torch.zeros(1024, 1, 32, 32)}
    result = profile(export(tmp_path, LeNet5().eval(), inputs, exporter, DEFAULT))
    assert (result["parameters"], result["macs"]) == (61_706, 426_516_480)
    assert result["flops"] == pytest.approx(866_076_672, rel=0.05)
    assert by_name(result, "macs")["features.3"] == 1024 * 16 * 10 * 10 * 6 * 5 * 5
    assert by_name(result, "parameters")["classifier"] == 121 * 84 + 85 * 10


@pytest.mark.parametrize("exporter", ["apcc", "dynamo", "torchscript"])
def test_one_linear_layer(tmp_path, exporter):
    inputs = {"input": torch.zeros(1, 10)}
    result = profile(export(tmp_path, nn.Linear(10, 10).eval(), inputs, exporter, DEFAULT))
    assert (result["parameters"], result["macs"], result["flops"]) == (110, 100, 200)


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(100, 100, bias=False)

    def forward(self, a, b, c):
        return self.fc(a), self.fc(b), self.fc(c)


@pytest.mark.parametrize("exporter", ["apcc", "dynamo", "torchscript"])
def test_a_layer_that_is_called_three_times(tmp_path, exporter):
    inputs = {name: torch.zeros(1, 100) for name in "abc"}
    result = profile(export(tmp_path, Shared().eval(), inputs, exporter, DEFAULT), "--memory-trace")
    assert (result["parameters"], result["flops"]) == (10_000, 60_000)
    assert by_name(result, "flops") == {"fc": 60_000}
    rows = result["memory_trace"][0]["rows"]
    assert [(row["name"], row["produced_bytes"]) for row in rows] == [("fc", 400)] * 3


class Attention(nn.Module):
    def forward(self, q, k, v):
        return functional.scaled_dot_product_attention(q, k, v)


@pytest.mark.parametrize("opset", [20, 23])
def test_attention_counts_the_same_fused_or_not(tmp_path, opset):
    inputs = {name: torch.zeros(2, 4, 16, 8) for name in "qkv"}
    options = {"dynamo": {"opset_version": opset}}
    model_file = export(tmp_path, Attention().eval(), inputs, "dynamo", options)
    for attention in ("fused", "unfused"):
        assert profile(model_file, "--attention", attention)["matmul_flops"] == 65_536


class SevenLeaves(nn.Sequential):
    def __init__(self):
        super().__init__(
            *(nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 2), nn.ReLU()),
        )

    def forward(self, x, y):
        return functional.mse_loss(super().forward(x), y)


def seven_leaves_inputs():
    return {"x": torch.zeros(2, 3, 224, 224), "y": torch.zeros(2, 2)}


@pytest.mark.parametrize("exporter", ["apcc", "torchscript"])
def test_the_trace_of_seven_leaves(tmp_path, exporter):
    model_file = export(tmp_path, SevenLeaves(), seven_leaves_inputs(), exporter, loss=True)
    halves = ("--mesh", "dp=2", *shard_flags("x=dp,_,_,_", "y=dp,_"))
    for ranks, layout in ((1, ()), (2, halves)):
        (trace,) = profile(model_file, *SGD, *layout, "--memory-trace")["memory_trace"]
        assert "".join(row["name"] for row in trace["rows"] if row["leaf"]) == "01234566543210"
        forward = leaves(trace, "forward")
        assert [row["parameter_bytes"] for row in forward] == [6912, 512, 0, 0, 0, 520, 0]
        produced = [IMAGE_BYTES] * 3 + [512, 512, 16, 16]
        assert [row["produced_bytes"] * ranks for row in forward] == produced
        assert [row["name"] for row in trace["top_producers"][:3]] == ["0", "1", "2"]
        assert forward[0]["allocated_bytes"] >= IMAGE_BYTES // ranks
        # Batch norm and ReLU are one kernel, so only one of their results is ever stored.
        assert (
            forward[1]["allocated_bytes"] + forward[2]["allocated_bytes"]
            < 1.01 * IMAGE_BYTES / ranks
        )
        assert forward[6]["allocated_bytes"] == 0


def test_a_folded_batch_norm_is_named(tmp_path):
    model_file = export(tmp_path, SevenLeaves().eval(), seven_leaves_inputs(), "dynamo", DEFAULT)
    assert "folded away the batch norms '1'" in cli.warnings_of("profile", model_file)


class ThreeLayers(nn.Sequential):
    def __init__(self):
        super().__init__(*(nn.Linear(10, 10) for _ in range(3)))

    def forward(self, x):
        return super().forward(x).square().mean()


def test_zero_3_gathers_again_only_what_it_released_and_needs(tmp_path):
    model_file = export(tmp_path, ThreeLayers(), {"x": torch.zeros(4, 10)}, "apcc", loss=True)
    job = (*SGD, "--mesh", "dp=2", *shard_flags("x=dp,_"), "--zero", 3, "--memory-trace")
    # No gradient needs a bias or the first weight. The last weight is still there.
    for release, again in (("true", [0, 400, 0]), ("false", [0, 0, 0])):
        (trace,) = profile(model_file, *job, "--reshard-after-forward", release)["memory_trace"]
        assert [row["gathered_bytes"] for row in leaves(trace, "forward")] == [440] * 3
        assert [row["parameter_bytes"] for row in leaves(trace, "forward")] == [220] * 3
        assert [row["gathered_bytes"] for row in leaves(trace, "backward")] == again
        assert trace["between_leaves_bytes"] == 4, "each rank has the whole loss"
        assert all(row["gathered_live_bytes"] >= row["gathered_bytes"] for row in trace["rows"])


def test_gpt2_activations_and_parameters(gpt2):
    result = profile(gpt2.model_file, *SGD, "--memory-trace")
    tokens, width = models.GPT2_BATCH * models.GPT2_SEQUENCE, 48
    # ln_1, c_attn, c_proj and its dropout; ln_2, c_fc, act, c_proj and its dropout.
    layer = (1 + 3 + 1 + 1 + 1 + 4 + 4 + 1 + 1) * width
    # wte, drop and ln_f, and the head. wpe gives one sequence.
    per_token = models.GPT2_LAYERS * layer + 3 * width + models.GPT2_VOCABULARY
    by_hand = 4 * (tokens * per_token + models.GPT2_SEQUENCE * width)
    (trace,) = result["memory_trace"]
    assert trace["activation_bytes"] == by_hand

    called = []
    hooks = [
        module.register_forward_hook(
            lambda _, __, out, name=name: called.append((name, out.nbytes))
        )
        for name, module in gpt2.model.named_modules()
        if not list(module.children())
    ]
    gpt2.model(**batch_at(gpt2.data, models.GPT2_BATCH, 0))
    for hook in hooks:
        hook.remove()
    assert [(row["name"], row["produced_bytes"]) for row in leaves(trace, "forward")] == called
    # The embedding and the head are tied.
    counts = by_name(result, "parameters") | {"": result["parameters"]}
    for name, count in counts.items():
        assert count == sum(each.numel() for each in gpt2.model.get_submodule(name).parameters())


@pytest.mark.parametrize("name", ["t5", "resnet"])
def test_one_rank_produces_all_of_the_activations(exported, name):
    result = profile(exported(name).model_file, *SGD, "--memory-trace")
    (trace,) = result["memory_trace"]
    assert trace["activation_bytes"] + trace["between_leaves_bytes"] == result["activation_bytes"]


def test_measuring(gpt2):
    job = (*SGD, "--mesh", "dp=2,tp=2", *SHARD_FLAGS, "--measure", "--steps", 1, "--threads", 1)
    for data in ((), ("--data", gpt2.data_file)):
        result = profile(gpt2.model_file, *job, *data)
        assert 0 < result["measured_seconds"] <= result["measured_step_seconds"]
        for module in result["modules"]:
            if module["macs"] > 0:
                assert module["measured"]["forward"] > 0
                assert module["measured"]["backward"] > 0
                assert math.isfinite(module["measured_flops_per_second"])


def test_text(gpt2):
    text = cli.apcc("profile", gpt2.model_file, "--mesh", "dp=2,tp=2", *SHARD_FLAGS, "--depth", 1)
    lines = [line.split() for line in text.splitlines()]
    assert lines[:3] == [
        ["world", "size", "4"],
        ["model-parallel", "size", "2"],
        ["data-parallel", "size", "2", "(dp)"],
    ]
    assert "lm_head: Linear" in text
    assert "wte" not in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--ignore", "lm_haed"), "did you mean 'lm_head'"),
        (("--steps", 2), "--steps needs --measure"),
        (("--rank", 0), "--rank needs --memory-trace"),
        (("--memory-trace", "--rank", 1), "ranks are 0 to 0"),
        (("--top", 0), "--top"),
    ],
)
def test_bad_flags(gpt2, flags, message):
    with refuses(message):
        profile(gpt2.model_file, *flags)
