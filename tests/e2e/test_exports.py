"""A file whose training problem is not the user's is put right, or refused."""

import copy
import math
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from tests.e2e import models
from tests.e2e.problem import MOMENTUM, STEPS, Problem
from tests.e2e.refusals import refuses
from tools.reference import zoo
from tools.reference.cli import ApccError, compile_plan, run_plan, warnings_of
from tools.reference.training import batch_at
from tools.reference.zoo.architecture import BATCH, ROWS, perturbed

VOCABULARY = 11
TORCHSCRIPT = {"dynamo": False}
RAW_TORCHSCRIPT = TORCHSCRIPT | {
    "do_constant_folding": False,
    "training": torch.onnx.TrainingMode.TRAINING,
}


def export(folder, model, data, *, example=None, **options):
    """Calls torch.onnx.export as a user would: with its defaults, which optimize."""
    problem = Problem.at(folder, model, data, BATCH)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            copy.deepcopy(model),
            example or tuple(batch_at(data, BATCH, 0).values()),
            problem.model_file,
            input_names=list(data),
            verbose=False,
            **options,
        )
    save_file(data, problem.data_file)
    return problem


def compile_training(problem, *job):
    plan = problem.model_file.with_suffix(".plan")
    compile_plan(problem.model_file, plan, *MOMENTUM.flags(), *job)
    return plan


def assert_refused(problem, cause):
    with refuses(cause):
        compile_training(problem)
    # Its forward pass is still the model's.
    compile_plan(problem.model_file, problem.model_file.with_suffix(".plan"))


def seeded(kind, *arguments, **keywords):
    torch.manual_seed(0)
    return perturbed(kind(*arguments, **keywords))


def vectors():
    torch.manual_seed(1)
    return {"x": torch.randn(ROWS, 7), "labels": torch.randn(ROWS, 3)}


def tokens():
    torch.manual_seed(1)
    return {name: torch.randint(VOCABULARY, (ROWS, 4)) for name in ("x", "labels")}


def images():
    torch.manual_seed(1)
    return {"x": torch.randn(ROWS, 2, 3, 3) + 1}


class DetachedMlp(models.Mlp):
    def forward(self, x, labels):
        prediction = self.predict(x)
        return (prediction * prediction.detach() * labels).mean()


class ConfidentMlp(models.Mlp):
    def forward(self, x, labels):
        targets = (labels > 0).float()
        return functional.binary_cross_entropy_with_logits(self.predict(x) - 120, targets)


class AveragingMlp(models.Mlp):
    def __init__(self):
        super().__init__()
        self.register_buffer("average", torch.zeros(7))

    def forward(self, x, labels):
        self.average.lerp_(x.mean(0), 0.1)
        return super().forward(x, labels)


class Bigram(nn.Module):
    def __init__(self, padding_idx=None, *, tied=False, **loss_options):
        super().__init__()
        self.table = nn.Embedding(VOCABULARY, 6, padding_idx)
        self.head = nn.Linear(6, VOCABULARY)
        if tied:
            self.head.weight = self.table.weight
        self.loss = nn.CrossEntropyLoss(**loss_options)

    def forward(self, x, labels):
        logits = self.head(self.table(x))
        return self.loss(logits.reshape(x.shape[0] * 4, VOCABULARY), labels.flatten())


class DroppedAttention(nn.Module):
    """Averages four ones. The loss is how far dropout moves that from 1, squared."""

    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(1))

    def forward(self, x):
        mixed = functional.scaled_dot_product_attention(x, x, x, dropout_p=0.25)
        return (mixed + self.offset - 1).square().mean()


class Normed(nn.Module):
    """Calls its batch norm twice."""

    def __init__(self, **options):
        super().__init__()
        self.conv = nn.Conv2d(2, 2, 1, bias=False)
        self.norm = nn.BatchNorm2d(2, momentum=0.3, **options)

    def forward(self, x):
        return (self.norm(self.conv(x)).tanh() * self.norm(x)).mean()


class Filtered(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv = nn.Conv2d(2, 2, 1)
        self.function = function

    def forward(self, x):
        return self.function(self.conv(x)).square().mean()


def antialiased(x):
    return functional.interpolate(x, size=(2, 2), mode="bilinear", antialias=True)


def divided_by_three(x):
    return functional.avg_pool2d(x, 2, divisor_override=3)


def averaged_by_scatter(x):
    return torch.zeros_like(x).scatter_reduce(1, torch.zeros_like(x).long(), x, "mean")


@pytest.mark.parametrize("function", [divided_by_three, averaged_by_scatter])
def test_a_call_that_is_exported_with_another_result_is_refused(tmp_path, function):
    problem = export(tmp_path, seeded(Filtered, function), images(), optimize=False)
    with pytest.raises(ApccError, match="which PyTorch exports wrongly"):
        compile_plan(problem.model_file, tmp_path / "plan")


@pytest.mark.parametrize(
    ("model", "data"),
    [
        pytest.param(seeded(Filtered, antialiased), images(), id="antialias"),
        pytest.param(seeded(DetachedMlp), vectors(), id="detach"),
        pytest.param(seeded(ConfidentMlp), vectors(), id="log sigmoid"),
        pytest.param(seeded(Bigram, padding_idx=-2), tokens(), id="padding_idx"),
        pytest.param(seeded(Bigram, label_smoothing=0.1), tokens(), id="label smoothing"),
        pytest.param(
            seeded(
                Bigram, label_smoothing=0.3, ignore_index=2, weight=torch.linspace(1, 2, VOCABULARY)
            ),
            tokens(),
            id="label smoothing with class weights",
        ),
    ],
)
def test_what_left_a_trace_is_restored(tmp_path, model, data):
    problem = export(tmp_path, model, data, optimize=False)
    by_examples = "x=dp" + ",_" * (data["x"].dim() - 1)
    problem.assert_matches_pytorch(tmp_path, "--mesh", "dp=3", "--shard", by_examples)


@pytest.mark.parametrize(
    "options",
    [{"optimize": False}, {"optimize": False, "opset_version": 23}, TORCHSCRIPT],
    ids=["opset 20", "opset 23", "TorchScript"],
)
def test_attention_dropout_is_active_and_unbiased(tmp_path, options):
    data = {"x": torch.ones(BATCH, 400, 4, 1)}
    problem = export(tmp_path, DroppedAttention(), data, **options)
    plan = tmp_path / "model.plan"
    # At this rate the offset cannot learn to hide a bias.
    compile_plan(problem.model_file, plan, "--optimizer", "sgd", "--lr", "1e-9")
    losses = run_plan(plan, problem.data_file, STEPS).losses
    assert len(set(losses)) == STEPS
    # The variance of Binomial(4, 0.75) / 3. Unscaled, the loss would be 0.109.
    assert np.mean(losses) == pytest.approx(1 / 12, rel=0.04)


def test_a_lost_buffer_update_is_refused_unless_allowed(tmp_path):
    problem = export(tmp_path, seeded(AveragingMlp), vectors(), optimize=False)
    assert_refused(problem, r"'average'.*--allow-lost-updates")
    run = run_plan(compile_training(problem, "--allow-lost-updates"), problem.data_file, STEPS)
    assert run.losses == pytest.approx(problem.pytorch().losses, rel=1e-4)


@pytest.mark.parametrize("shapes", [None, ({0: "batch"},) * 2], ids=["unread", "only measured"])
def test_one_tensor_passed_for_two_inputs_is_refused_unless_allowed(tmp_path, shapes):
    example = (tokens()["x"][:BATCH],) * 2
    problem = export(
        tmp_path, seeded(Bigram), tokens(), example=example, optimize=False, dynamic_shapes=shapes
    )
    dims = ["--dim", f"batch={BATCH}"] if shapes else []
    with pytest.raises(ApccError, match=r"'x' is unused.*'labels'.*--allow-unused-inputs"):
        compile_training(problem, *dims)
    compile_training(problem, *dims, "--allow-unused-inputs")


@pytest.mark.parametrize("opset", [13, 20])
def test_running_statistics_move_as_in_pytorch(tmp_path, opset):
    model = seeded(Normed).train()
    problem = export(tmp_path, model, images(), opset_version=opset, **RAW_TORCHSCRIPT)
    # The exporter's own run of the model moves the statistics that it writes.
    onnx_model = onnx.load(problem.model_file)
    written = {each.name: numpy_helper.to_array(each) for each in onnx_model.graph.initializer}
    model.load_state_dict({name: torch.tensor(each) for name, each in written.items()}, False)
    problem.assert_matches_pytorch(tmp_path, "--mesh", "dp=3", "--shard", "x=dp,_,_,_")


@pytest.mark.parametrize(
    ("model", "data", "options", "cause"),
    [
        pytest.param(seeded(DetachedMlp), vectors(), {}, r"detach\(\)", id="detach"),
        pytest.param(seeded(Bigram, tied=True), tokens(), {}, r"'head\.weight'", id="untied"),
        pytest.param(seeded(Bigram), tokens(), {}, r"'head\.weight'", id="renamed"),
        pytest.param(Normed().eval(), images(), {}, r"'conv\.weight', 'norm\.weight'", id="merged"),
        pytest.param(
            seeded(nn.Sequential, nn.Conv2d(2, 1, 3), nn.BatchNorm2d(1, affine=False)),
            images(),
            {},
            "batch norms '1'",
            id="folded",
        ),
        pytest.param(seeded(Normed), images(), TORCHSCRIPT, "onnx::Conv", id="TorchScript"),
        pytest.param(
            DroppedAttention(), {"x": torch.ones(BATCH, 1, 4, 1)}, {}, "dropout", id="dropout"
        ),
    ],
)
def test_an_optimized_export_that_lost_something_is_refused(tmp_path, model, data, options, cause):
    assert_refused(export(tmp_path, model, data, **options), cause + ".*optimize=False")


def test_an_optimized_export_that_lost_nothing_trains(tmp_path):
    export(tmp_path, seeded(models.Mlp), vectors()).assert_matches_pytorch(tmp_path)


def test_modules_exported_as_functions_are_inlined(tmp_path):
    options = TORCHSCRIPT | {"export_modules_as_functions": True, "do_constant_folding": False}
    problem = export(tmp_path, seeded(models.Mlp), vectors(), **options)
    assert onnx.load(problem.model_file).functions
    problem.assert_matches_pytorch(tmp_path)


def test_training_says_once_what_the_file_cannot_show(mlp, tmp_path):
    def notes(*job):
        return warnings_of("compile", mlp.model_file, "-o", tmp_path / "m.plan", *job)

    assert notes(*MOMENTUM.flags()).count("--stop-gradient") == 1
    assert "--stop-gradient" not in notes()


@pytest.mark.parametrize("name", ["gpt2", "llama", "resnet"])
def test_a_weightless_model_starts_near_chance_and_learns(tmp_path, name):
    architecture = zoo.build(name)
    model, data = architecture.model, batch_at(architecture.data, BATCH, 0)
    options = RAW_TORCHSCRIPT if name == "resnet" else {"optimize": False}
    problem = export(
        tmp_path, model, data, export_params=False, keep_initializers_as_inputs=True, **options
    )
    plan = compile_training(problem, *(["--parameters", "*.*"] if name == "resnet" else []))

    flags = []
    if buffers := dict(model.named_buffers()):
        with pytest.raises(ApccError, match=r"inv_freq|running_mean"):
            run_plan(plan, problem.data_file, 1)
        flags = ["--weights", tmp_path / "buffers.safetensors"]
        save_file({name: tensor.clone() for name, tensor in buffers.items()}, flags[1])
    losses = run_plan(plan, problem.data_file, 30, *flags).losses
    chance = math.log(getattr(model.config, "vocab_size", model.config.num_labels))
    assert losses[0] == pytest.approx(chance, abs=0.4)
    assert losses[-1] < 0.7 * chance


def test_an_exponent_is_not_trained(tmp_path):
    graph = helper.make_graph(
        [
            helper.make_node("Sub", ["w", "x"], ["difference"]),
            helper.make_node("Pow", ["difference", "two"], ["loss"]),
        ],
        "square",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [])],
        [helper.make_tensor_value_info("loss", onnx.TensorProto.FLOAT, [])],
        [numpy_helper.from_array(np.float32(v), name) for name, v in {"w": 0, "two": 2}.items()],
    )
    onnx.save(helper.make_model(graph), tmp_path / "m.onnx")
    save_file({"x": torch.tensor(4.0)}, tmp_path / "data.safetensors")
    compile_plan(tmp_path / "m.onnx", tmp_path / "m.plan", "--optimizer", "sgd", "--lr", "0.25")
    # Each step halves the distance to 4.
    assert run_plan(tmp_path / "m.plan", tmp_path / "data.safetensors", 3).losses == [16, 4, 1]
