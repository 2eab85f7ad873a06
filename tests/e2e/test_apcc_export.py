"""What PyTorch's exporter loses, `apcc.export` keeps or refuses with the cause."""

import copy
import json

import onnx
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

import apcc
from apcc.export import files
from tests.e2e import models
from tests.e2e.problem import MOMENTUM, STEPS, Problem
from tools.reference import cli
from tools.reference.matching import mismatches
from tools.reference.program import APCC, shard_flags
from tools.reference.training import Optimizer, batch_at, train

pytestmark = pytest.mark.filterwarnings("error::apcc.ExportWarning")

BATCH, WORDS = 6, 5


@pytest.fixture(autouse=True)
def _program(monkeypatch):
    monkeypatch.setenv("APCC", str(APCC))


class Net(nn.Module):
    """Its loss is a function of itself and the batch, so that each test can state its own."""

    def __init__(self, loss=None, **parts):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(WORDS, 4)
        self.head = nn.Linear(4, WORDS)
        # Not linspace, which can ignore `torch.device` once Transformers has patched it.
        self.register_buffer("scale", 0.5 + 0.375 * torch.arange(WORDS))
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
    monkeypatch.setattr(files, "MAX_EMBEDDED_BYTES", 0)
    model = Net(unread=nn.Linear(20, 20), twin=nn.Linear(4, WORDS, bias=False))
    model.twin.weight = model.head.weight
    model.embedding.requires_grad_(False)
    model.register_buffer("steps", torch.tensor(3))
    assert_trains_as_pytorch(tmp_path, model, optimizer=Optimizer("momentum", 0.05, 0.1))
    assert (tmp_path / "m.onnx.data").exists()
    assert load_file(tmp_path / "trained.safetensors").keys() == model.state_dict().keys()
    assert all(parameter.grad is None for parameter in model.parameters())


def test_buffers_and_frozen_weights_are_updated(tmp_path):
    def averaged(net, x, labels):
        logits = net.head(net.embedding(x)) * net.scale.clone()
        with torch.no_grad():
            net.scale.lerp_(logits.sigmoid().mean(0), 0.1)
            net.teacher.weight.mul_(0.9).add_(net.head.weight, alpha=0.1)
        net.assigned = 0.9 * net.assigned + 0.1 * logits.detach().square().mean(0)
        net.peak.data.mul_(0.5).add_(logits.data.max())
        net.steps += 1
        logits = logits * net.assigned * net.peak / net.steps + net.teacher(net.embedding(x))
        return functional.cross_entropy(logits, labels)

    model = Net(averaged, teacher=nn.Linear(4, WORDS).requires_grad_(False))
    model.register_buffer("assigned", torch.ones(WORDS))
    model.register_buffer("peak", torch.ones(()))
    model.register_buffer("steps", torch.tensor(0))
    before = copy.deepcopy(model.state_dict())
    assert_trains_as_pytorch(tmp_path, model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert load_file(tmp_path / "trained.safetensors")["steps"] == STEPS

    file = onnx.load(tmp_path / "m.onnx")
    updates = json.loads({entry.key: entry.value for entry in file.metadata_props}["apcc.updates"])
    assert updates.keys() == {"scale", "teacher.weight", "assigned", "peak", "steps"}
    assert [output.name for output in file.graph.output] == ["loss", *updates.values()]


def test_norms_keep_running_statistics(tmp_path):
    def normalized(net, x, labels):
        logits = net.logits(x)
        rows = torch.stack([logits, logits.tanh(), logits.square()], 2)
        logits = net.cumulative(net.plain(logits).tanh()) + net.untracked(logits)
        logits = net.twice(net.twice(logits).tanh()) + net.instance(rows)[..., 0]
        return functional.cross_entropy(logits, labels)

    model = Net(
        normalized,
        plain=nn.BatchNorm1d(WORDS, momentum=0.3),
        cumulative=nn.BatchNorm1d(WORDS, momentum=None),
        untracked=nn.BatchNorm1d(WORDS, track_running_stats=False),
        twice=nn.BatchNorm1d(WORDS, affine=False),
        instance=nn.InstanceNorm1d(WORDS, eps=0.1, track_running_stats=True),
    )
    first = {name: tensor[:3] for name, tensor in data().items()}
    assert_trains_as_pytorch(tmp_path, model, "--dim", f"rows={BATCH}", batch=first, dims=["rows"])
    trained = load_file(tmp_path / "trained.safetensors")
    assert trained["plain.num_batches_tracked"] == STEPS
    assert trained["twice.num_batches_tracked"] == 2 * STEPS
    nodes = onnx.load(tmp_path / "m.onnx").graph.node
    assert [node.op_type for node in nodes if "plain.running_var" in node.input] == [
        "BatchNormalization"
    ]


def test_embedding_bags_are_spelled_out(tmp_path):
    def bags(net, x, labels):
        table = torch.stack([x, labels, x * labels % WORDS], 1)
        # The second bag and the last are empty.
        flat, offsets = table.flatten(), torch.tensor([0, 2, 2, 7, 8, 3 * BATCH])
        pooled = net.mean(table) + net.max(table) + net.mean(flat, offsets)
        return functional.cross_entropy(pooled + net.sum(flat, offsets, flat / 3), labels)

    modes = {
        mode: nn.EmbeddingBag(WORDS, WORDS, mode=mode, padding_idx=1) for mode in ("mean", "max")
    }
    assert_trains_as_pytorch(
        tmp_path, Net(bags, sum=nn.EmbeddingBag(WORDS, WORDS, mode="sum"), **modes)
    )


class Dropping(Net):
    """Returns the factors by which it dropped values, and can be given them to use again."""

    def forward(self, x, labels, factors=None):
        rows, identity = self.embedding(x), torch.eye(BATCH)
        if factors is None:
            # With these values, attention's result is its weights.
            weights = functional.scaled_dot_product_attention(rows, rows, identity, dropout_p=0.25)
            factors = {
                "attention": (weights > 0) / 0.75,
                "elements": functional.dropout(torch.ones(BATCH, WORDS), 0.5),
                "channels": functional.dropout1d(torch.ones(BATCH, WORDS), 0.2),
                "noise": torch.randn_like(rows),
            }
        else:
            weights = (rows @ rows.T / 2).softmax(-1) * factors["attention"]
        logits = self.head(weights @ rows + factors["noise"])
        logits = logits * factors["elements"] + logits * factors["channels"]
        return factors | {"loss": functional.cross_entropy(logits, labels)}


def test_dropout_is_active_and_trains_as_pytorch_does_with_the_same_draws(tmp_path):
    model, names = Dropping(), ["attention", "elements", "channels", "noise"]
    file, plan, batches, outputs = (tmp_path / name for name in ("m.onnx", "plan", "data", "out"))
    assert apcc.export(model, example(), file, outputs=names).compared
    save_file(data(), batches)
    sharding = ["--mesh", "dp=2", *shard_flags("x=dp", "labels=dp")]
    cli.compile_plan(file, plan, *sharding, "--keep-output", "*", *MOMENTUM.flags())
    draws = []
    for steps in range(1, STEPS + 1):
        run = cli.run_plan(plan, batches, steps, "--outputs", outputs, save_weights=tmp_path / "w")
        draws.append(copy.deepcopy(load_file(outputs)))

    drawn = {name: torch.stack([step[name] for step in draws]) for name in names}
    for name, rate in [("attention", 0.25), ("elements", 0.5), ("channels", 0.2)]:
        assert drawn[name].unique().tolist() == pytest.approx([0, 1 / (1 - rate)]), name
        assert (drawn[name] == 0).float().mean() == pytest.approx(rate, abs=0.15), name
    assert drawn["channels"].eq(drawn["channels"][..., :1]).all()
    assert not drawn["noise"][0].equal(drawn["noise"][1])

    model.register_forward_pre_hook(
        lambda _, args, kwargs: (args, kwargs | {"factors": draws.pop(0)}), with_kwargs=True
    )
    model.register_forward_hook(lambda _, __, output: output["loss"])
    assert not mismatches(run, train(model, data(), BATCH, MOMENTUM, STEPS), model)


def test_every_kind_of_noise_is_compared(tmp_path):
    def noisy(net, x, labels):
        h = functional.dropout(net.embedding(x).reshape(2, 3, 4) * 2, 0.2, inplace=True)
        h = h + net.attention(h, h, h)[0]
        # The first query sees no key.
        hidden = torch.full((3, 3), -torch.inf).triu()
        h = h + functional.scaled_dot_product_attention(h, h, h, hidden, dropout_p=0.3)
        h = net.layer(h) * h.new_empty(2, 1, 1).bernoulli_(0.8) + functional.gumbel_softmax(h)
        h = functional.alpha_dropout(h, 0.1, True) * torch.empty_like(h).uniform_(0.5, 2)
        h = h + torch.normal(0.0, h.abs()) + torch.randint(3, (2, 1, 1)) * torch.rand_like(h)
        return functional.cross_entropy(net.head(h.flatten(0, 1)), labels)

    attention = nn.MultiheadAttention(4, 2, dropout=0.2, batch_first=True)
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model, batch = Net(noisy, attention=attention, layer=layer), example()
    generator = torch.get_rng_state()
    assert apcc.export(model, batch, tmp_path / "m.onnx").compared
    assert torch.get_rng_state().equal(generator)


def test_a_model_without_a_loss_is_exported_for_inference(tmp_path):
    model = Net(lambda net, x, labels: (net.logits(x), net.logits(x).argmax(1) == labels)).eval()
    file, plan, batch, outputs = (tmp_path / name for name in ("m.onnx", "plan", "data", "out"))
    assert apcc.export(model, example(), file, loss=False, outputs=["logits", "hits"]).compared
    save_file(example(), batch)
    cli.compile_plan(file, plan, "--mesh", "dp=2", *shard_flags("x=dp"))
    cli.apcc("run", plan, "--data", batch, "--outputs", outputs)
    logits, hits = model(**example())
    torch.testing.assert_close(load_file(outputs), {"logits": logits, "hits": hits})


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def reversed_gradient(net, x, labels):
    return functional.cross_entropy(net.head(Reversed.apply(net.embedding(x))), labels)


def clamps_a_parameter(net, x, labels):
    with torch.no_grad():
        net.head.weight.clamp_(-0.1, 0.1)
    return functional.cross_entropy(net.logits(x), labels)


def assigns_data(net, x, _):
    net.scale.data = net.scale * 2


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (reversed_gradient, r"gradients for 'embedding.weight' are not.*Function Reversed"),
        (clamps_a_parameter, "updates 'head.weight', which the optimizer"),
        (assigns_data, r"assigns to a tensor's \.data"),
        (torch.inference_mode()(detached), "inference_mode"),
        (lambda net, x, _: net.logits(x)[torch.randperm(BATCH)][0, 0], "randperm.*random numbers"),
        (lambda net, x, _: net.logits(x).mean() if x.sum() > 0 else 0, "branches on a tensor"),
        (lambda net, x, _: net.logits(x), "returns no loss"),
    ],
)
def test_what_cannot_be_kept_is_refused(tmp_path, loss, cause):
    model = Net(loss)
    before = copy.deepcopy(model.state_dict())
    assert_refused(tmp_path, model, cause)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_custom_gradients_are_named_without_a_comparison(tmp_path):
    def hooked(net, x, labels):
        loss = reversed_gradient(net, x, labels)
        loss.register_hook(torch.neg)
        loss.grad_fn.register_prehook(reversed)
        return loss

    with apcc.parameters_on_meta():
        model = Net(hooked)
    model.head.bias.register_hook(torch.sign)
    model.head.register_full_backward_hook(print)
    with pytest.warns(apcc.ExportWarning) as caught:
        apcc.export(model, example(), tmp_path / "m.onnx", compare=False)
    for name in (
        "Reversed",
        "neg in the forward",
        "sign on 'head.bias'",
        "print on 'head'",
        "reversed on",
    ):
        assert name in str(caught[0].message)


def test_a_slightly_wrong_gradient_is_not_taken_for_rounding(tmp_path):
    model = Net()
    model.head.weight.register_hook(lambda gradient: 1.03 * gradient)
    before = copy.deepcopy(model.state_dict())
    assert_refused(tmp_path, model, "gradients for 'head.weight' are not.*hook <lambda>")
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_hook_that_the_example_does_not_show_is_warned_of(tmp_path):
    model = Net()
    model.head.weight.register_hook(lambda gradient: gradient.clamp(-100, 100))
    with pytest.warns(apcc.ExportWarning, match="hook <lambda> on 'head.weight'.*other data"):
        assert apcc.export(model, example(), tmp_path / "m.onnx").compared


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


def test_an_output_that_is_not_returned_is_refused(tmp_path):
    assert_refused(tmp_path, Net(), "no tensor for the output 'logits'", outputs=["logits"])


def test_eval_mode_is_warned_of(tmp_path):
    def loss(net, x, labels):
        return functional.cross_entropy(net.dropout(net.norm(net.logits(x))), labels)

    model = Net(loss, dropout=nn.Dropout(0.1), norm=nn.BatchNorm1d(WORDS)).eval()
    with pytest.warns(apcc.ExportWarning) as caught:
        assert_trains_as_pytorch(tmp_path, model)
    dropout, norm = (str(warning.message) for warning in caught)
    assert "eval mode turns off the dropout in 'dropout'" in dropout
    assert "eval mode freezes the running statistics in 'norm'" in norm


def test_state_outside_a_buffer_is_warned_of(tmp_path):
    def averaged(net, x, labels):
        net.average = 0.9 * net.average + net.logits(x).mean().detach()
        net.steps += 1
        return functional.cross_entropy(net.logits(x), labels) * net.average / net.steps

    model = Net(averaged, average=torch.ones(()), steps=0)
    with pytest.warns(apcc.ExportWarning) as caught:
        apcc.export(model, example(), tmp_path / "m.onnx")
    assert {str(warning.message).partition(";")[0] for warning in caught} == {
        "the forward assigns self.average",
        "the forward assigns self.steps",
    }
    assert (model.average, model.steps) == (1, 0)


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
