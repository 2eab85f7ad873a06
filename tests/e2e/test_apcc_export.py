"""What PyTorch's exporter loses, `apcc.export` keeps or refuses with the cause."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

import apcc
from apcc.export.__main__ import main
from tests.e2e import models
from tests.e2e.problem import MOMENTUM, STEPS, Problem, shard_flags
from tools.reference import cli
from tools.reference.matching import mismatches
from tools.reference.training import Optimizer, batch_at, train

pytestmark = pytest.mark.filterwarnings("error::apcc.ExportWarning")

BATCH, WORDS = 6, 5
BUILT = Path(__file__).parents[2] / "bazel-bin/tools/apcc/apcc"


@pytest.fixture(autouse=True)
def _program(monkeypatch):
    monkeypatch.setenv("APCC", os.environ.get("APCC", str(BUILT)))


class Net(nn.Module):
    """Its loss is a function of itself and the batch, so that each test can state its own."""

    def __init__(self, loss=None, **parts):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(WORDS, 4)
        self.head = nn.Linear(4, WORDS)
        self.register_buffer("scale", torch.linspace(0.5, 2, WORDS))
        for name, part in parts.items():
            setattr(self, name, part)
        self.loss = loss or (lambda net, x, y: functional.cross_entropy(net.logits(x), y))
        models.perturbed(self).train()

    def logits(self, x):
        return self.head(self.embedding(x).tanh()) * self.scale

    def forward(self, x, labels):
        return self.loss(self, x, labels)


def data():
    torch.manual_seed(1)
    return {name: torch.randint(WORDS, (models.BATCHES * BATCH,)) for name in ("x", "labels")}


def example():
    return batch_at(data(), BATCH, 0)


def assert_trains_as_pytorch(folder, model, *job, batch=None, optimizer=MOMENTUM, **options):
    problem = Problem(model, data(), BATCH, folder / "m.onnx", folder / "data.safetensors")
    assert apcc.export(model, batch or example(), problem.model_file, **options).compared
    save_file(problem.data, problem.data_file)
    sharding = ["--mesh", "dp=2", *shard_flags("x=dp", "labels=dp")]
    problem.assert_matches_pytorch(folder, *sharding, *job, optimizer=optimizer)


def assert_refused(folder, model, cause, batch=None, **options):
    with pytest.raises(apcc.ExportError, match=cause):
        apcc.export(model, batch or example(), folder / "m.onnx", **options)
    assert not list(folder.iterdir())


def detached(net, x, labels):
    logits = net.logits(x)
    return functional.cross_entropy(logits * logits.detach(), labels)


def smoothed(net, x, labels):
    logits = net.logits(x)
    options = {"label_smoothing": 0.3, "ignore_index": 2}
    return (
        functional.cross_entropy(logits, labels, **options)
        + functional.cross_entropy(logits, labels, net.scale, **options)
        + functional.cross_entropy(logits, labels, reduction="sum", **options) / BATCH
        + functional.cross_entropy(logits, net.embedding(labels)[:, :1].sigmoid() * net.scale / 9)
    )


def binary(net, x, labels):
    # Sigmoid rounds to 0 and 1 at the ends, and the middle logit starts at exactly 0.
    logits = net.logits(x) * torch.tensor([1.0, 1, 0, 1, 1]) + torch.linspace(-120, 120, WORDS)
    logits = logits + net.head.bias - net.head.bias.detach()
    target = (labels[:, None] > torch.arange(WORDS)).float()
    return (
        functional.binary_cross_entropy_with_logits(logits, target)
        + functional.binary_cross_entropy_with_logits(
            logits, target, net.scale, pos_weight=net.scale
        )
        - functional.logsigmoid(logits).mean()
    )


def with_teacher(net, x, labels):
    logits = net.logits(x)
    with torch.no_grad():
        # `float` returns the logits themselves, which keep their gradient.
        teacher = logits.float().softmax(-1)
        teacher += logits
        with torch.enable_grad():
            trained = logits.tanh()
    return functional.cross_entropy(logits * teacher + trained, labels)


@pytest.mark.parametrize("loss", [detached, smoothed, binary, with_teacher])
def test_the_loss_is_kept(tmp_path, loss):
    assert_trains_as_pytorch(tmp_path, Net(loss))


def test_the_padding_row_stays_and_one_tensor_can_be_two_inputs(tmp_path):
    model = Net(embedding=nn.Embedding(WORDS, 4, padding_idx=1))
    tokens = torch.arange(3)
    assert_trains_as_pytorch(
        tmp_path, model, "--dim", f"rows={BATCH}", batch=(tokens, tokens), dims=["rows"]
    )


def test_frozen_and_unread_weights_are_saved_unchanged_and_ties_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["apcc.export"], "MAX_EMBEDDED_BYTES", 0)
    model = Net(unread=nn.Linear(20, 20), twin=nn.Linear(4, WORDS, bias=False))
    model.twin.weight = model.head.weight
    model.embedding.requires_grad_(False)
    model.register_buffer("steps", torch.tensor(3))
    assert_trains_as_pytorch(tmp_path, model, optimizer=Optimizer("momentum", 0.05, 0.1))
    assert (tmp_path / "m.onnx.data").exists()
    assert load_file(tmp_path / "trained.safetensors").keys() == model.state_dict().keys()
    assert all(parameter.grad is None for parameter in model.parameters())


def dropped(net, x, _):
    return net.dropout(net.logits(x)).square().mean()


def attention_dropped(net, x, _):
    rows = net.embedding(x)[None, None]
    return functional.scaled_dot_product_attention(rows, rows, rows, dropout_p=0.1).mean()


def averaged_in_place(net, x, _):
    with torch.no_grad():
        net.scale.lerp_(net.logits(x).mean(0), 0.1)
    return net.logits(x).mean()


def averaged_by_assignment(net, x, _):
    net.scale = 0.9 * net.scale + 0.1 * net.logits(x).mean(0).detach()
    return net.logits(x).mean()


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (dropped, "in 'dropout', dropout is active"),
        (attention_dropped, "dropout is active"),
        (averaged_in_place, "updates 'scale'"),
        (averaged_by_assignment, "updates 'scale'"),
        (lambda net, x, _: net.norm(net.logits(x)).mean(), "in 'norm', the buffer update"),
        (
            lambda net, x, _: net.head(Reversed.apply(net.embedding(x))).square().mean(),
            r"gradients for 'embedding.weight' are not.*autograd\.Function",
        ),
        (lambda net, x, _: net.logits(x), "returns no loss"),
    ],
)
def test_what_cannot_be_kept_is_refused(tmp_path, loss, cause):
    model = Net(loss, dropout=nn.Dropout(0.1), norm=nn.BatchNorm1d(WORDS))
    before = copy.deepcopy(model.state_dict())
    assert_refused(tmp_path, model, cause)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("batch", "dims", "cause"),
    [
        ({"ids": torch.arange(3)}, (), "does not fit"),
        ((torch.arange(1), torch.arange(1)), ["rows"], "at least 2"),
        ((torch.arange(2), torch.arange(3)), ["rows"], "both 2 and"),
        (None, {"y": ["rows"]}, "dims names 'y'"),
    ],
)
def test_a_bad_example_is_refused(tmp_path, batch, dims, cause):
    assert_refused(tmp_path, Net(), cause, batch, dims=dims)


def test_eval_mode_is_warned_of_where_it_hides_dropout(tmp_path):
    with pytest.warns(apcc.ExportWarning, match="eval mode.*'dropout'"):
        assert_trains_as_pytorch(tmp_path, Net(dropped, dropout=nn.Dropout(0.1)).eval())


def test_state_outside_a_buffer_is_warned_of(tmp_path):
    def averaged(net, x, _):
        net.average = 0.9 * net.average + net.logits(x).mean().detach()
        return net.logits(x).mean() * net.average

    with pytest.warns(apcc.ExportWarning, match="assigns self.average"):
        apcc.export(Net(averaged, average=torch.ones(())), example(), tmp_path / "m.onnx")


def test_a_missing_program_is_said(tmp_path):
    with pytest.warns(apcc.ExportWarning, match="was not made.*no apcc program"):
        result = apcc.export(Net().eval(), example(), tmp_path / "m.onnx", program=tmp_path / "no")
    assert not result.compared
    assert list(tmp_path.iterdir()) == [result.path]


def test_a_weightless_file_keeps_its_buffers(tmp_path):
    with torch.device("meta"):
        hollow = Net()
    assert_refused(tmp_path, hollow, "'scale' have no values.*parameters_on_meta")

    with apcc.parameters_on_meta():
        hollow = Net()
    model = Net()
    for net in (hollow, model):
        net.head.bias.requires_grad_(False)
    apcc.export(hollow, example(), tmp_path / "m.onnx", compare=False)
    assert all(parameter.is_meta for parameter in hollow.parameters())
    assert [tensor.name for tensor in onnx.load(tmp_path / "m.onnx").graph.initializer] == ["scale"]

    plan, start, batches = tmp_path / "m.plan", tmp_path / "start", tmp_path / "data"
    save_file(dict(model.named_parameters()), start)
    save_file(data(), batches)
    cli.compile_plan(tmp_path / "m.onnx", plan, "--mesh", "dp=2", *MOMENTUM.flags())
    run = cli.run_plan(plan, batches, STEPS, "--weights", start, save_weights=tmp_path / "end")
    assert not mismatches(run, train(model, data(), BATCH, MOMENTUM, STEPS), model)


def test_the_command_exports_a_gpt2_that_transformers_loads_again(tmp_path):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        n_layer=1, n_head=2, n_embd=8, n_positions=16, vocab_size=models.GPT2_VOCABULARY
    )
    model = models.perturbed(transformers.GPT2LMHeadModel(config))
    folder, file, plan = tmp_path / "gpt2", tmp_path / "m.onnx", tmp_path / "m.plan"
    model.save_pretrained(folder)
    command = [sys.executable, "-m", "apcc.export", folder, "-o", file]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert "match PyTorch's" in result.stdout
    assert "warning: eval mode" in result.stderr
    onnx.checker.check_model(file)
    for path in (tmp_path, Path(torch.__file__).parents[1], Path(apcc.__file__).parent):
        assert bytes(path) not in file.read_bytes()

    tokens = models.gpt2_data()
    batches = {"input_ids": tokens["x"], "labels": tokens["labels"]}
    save_file(batches, tmp_path / "data")
    dims = ["--dim", f"batch={models.GPT2_BATCH}", "--dim", f"sequence={models.GPT2_SEQUENCE}"]
    sharding = ["--mesh", "dp=2", *shard_flags("input_ids=dp,_", "labels=dp,_")]
    cli.compile_plan(file, plan, *dims, *sharding, *MOMENTUM.flags())
    run = cli.run_plan(plan, tmp_path / "data", STEPS, save_weights=folder / "model.safetensors")
    model.register_forward_hook(lambda _, __, output: output.loss)
    assert not mismatches(run, train(model, batches, models.GPT2_BATCH, MOMENTUM, STEPS), model)

    loaded, report = type(model).from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    torch.testing.assert_close(loaded.state_dict(), run.weights, rtol=0, atol=0)


def test_the_command_needs_only_a_configuration_without_weights(tmp_path, capsys):
    transformers.LlamaConfig(
        num_hidden_layers=1, hidden_size=8, intermediate_size=8, num_attention_heads=2
    ).save_pretrained(tmp_path)
    file = tmp_path / "m.onnx"
    arguments = [str(tmp_path), "-o", str(file), "--no-weights"]
    assert main(arguments) == 2
    assert "--class" in capsys.readouterr().err

    assert main([*arguments, "--class", "LlamaForCausalLM"]) == 0
    assert "was not made" in capsys.readouterr().err
    values = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(file).graph.initializer}
    # 10000 ** (-i / 2), for heads of width 4.
    assert values["model.rotary_emb.inv_freq"].tolist() == pytest.approx([1, 0.01])
    assert "lm_head.weight" not in values
    dims = ["--dim", "batch=2", "--dim", "sequence=4"]
    cli.compile_plan(file, tmp_path / "m.plan", *dims, *MOMENTUM.flags())
