"""What the command line explains, how it starts a model without weights, and inference plans."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file, save_file

from tests.e2e.refusals import BAD_INPUT
from tools.reference.cli import run_apcc

F32, I64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
TENSOR_PARALLEL = ("--mesh", "dp=2,tp=3", "--shard", "x=dp,_", "--shard", "up.weight=_,tp")
PARAMETERS = ("--parameters", "*.weight", "--parameters", "*.bias")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), output.split(), f"to_{output}", **attributes)


def save_model(nodes, inputs, outputs, values=None):
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, *spec) for name, spec in inputs.items()],
        [helper.make_tensor_value_info(name, *spec) for name, spec in outputs.items()],
        [numpy_helper.from_array(value, name) for name, value in (values or {}).items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), "model.onnx")
    return "model.onnx"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


@pytest.fixture
def mlp():
    """Has no weights. Twelve activations lie between its two layers."""
    nodes = [
        node("MatMul", "x up.weight", "up"),
        node("Add", "up up.bias", "h0"),
        *(node("Tanh", f"h{i}", f"h{i + 1}") for i in range(12)),
        node("MatMul", "h12 down.weight", "down"),
        node("Add", "down down.bias", "y"),
        node("Mul", "y y", "squares"),
        node("ReduceMean", "squares", "loss", keepdims=0),
    ]
    shapes = {"x": [4, 5], "up.weight": [5, 7], "up.bias": [7]}
    shapes |= {"down.weight": [7, 3], "down.bias": [3]}
    save_file({"x": normal(4, 5)}, "data")
    inputs = {name: (F32, shape) for name, shape in shapes.items()}
    return save_model(nodes, inputs, {"loss": (F32, []), "y": (F32, [4, 3])})


def why(name):
    return json.loads(run_apcc("show", "plan", "--why", name, "--json").stdout)["values"]


def test_why_traces_each_axis_to_its_annotation(mlp):
    run_apcc("compile", mlp, *PARAMETERS, *TENSOR_PARALLEL, "-o", "plan")
    [value] = why("h1")
    assert value["layout"] == "[4{dp}, 7{tp}]"
    dp, tp = value["axes"]
    assert (dp["axis"], dp["annotation"]) == ("dp", "--shard 'x=dp,_'")
    assert (tp["axis"], tp["annotation"]) == ("tp", "--shard 'up.weight=_,tp'")
    assert [link["name"] for link in dp["chain"]] == ["h0", "up", "x"]
    assert [link["through"] for link in tp["chain"]] == ["to_h1", "to_h0", "to_up"]
    [annotated] = why("x")[0]["axes"]
    assert (annotated["annotation"], annotated["chain"]) == ("--shard 'x=dp,_'", [])


def test_why_shortens_a_long_chain(mlp):
    run_apcc("compile", mlp, *PARAMETERS, *TENSOR_PARALLEL, "-o", "plan")
    # The chain is h12 to h0, up and up.weight.
    [axis] = why("down.weight")[0]["axes"]
    assert len(axis["chain"]) + axis["omitted"] == 15
    text = run_apcc("show", "plan", "--why", "down.weight").stdout
    for part in ("split over tp by --shard 'up.weight=_,tp'", "... 7 more", "from up.weight"):
        assert part in text


def test_why_explains_whole_values_and_unknown_names(mlp):
    run_apcc("compile", mlp, *PARAMETERS, *TENSOR_PARALLEL, "--shard", "y=_,_", "-o", "plan")
    assert "as annotated by --shard 'y=_,_'" in run_apcc("show", "plan", "--why", "y").stdout
    assert "no annotation reaches it" in run_apcc("show", "plan", "--why", "down.bias").stdout
    assert {value["name"] for value in why("*.bias")} == {"up.bias", "down.bias"}
    error = run_apcc("show", "plan", "--why", "up.wieght", status=BAD_INPUT).stderr
    assert "did you mean 'up.weight'" in error
    assert "fused into attention" in error


def test_compile_lists_the_costliest_reshards(mlp):
    flags = (*PARAMETERS, "--mesh", "dp=2", "--shard", "h3=dp,_", "--shard", "h4=_,_", "-o", "plan")
    reshards = json.loads(run_apcc("compile", mlp, *flags, "--json").stdout)["reshards"]
    [gather] = [reshard for reshard in reshards if reshard["kind"] == "all_gather"]
    # The other rank's two rows of seven floats.
    assert (gather["axes"], gather["bytes_received"]) == (["dp"], 2 * 7 * 4)
    assert gather["name"] in ("h3", "h4", "to_h3", "to_h4")
    assert gather["name"] in run_apcc("compile", mlp, *flags).stdout.split("costliest reshards")[1]


def starting_weights(model, *flags, seed=1):
    run_apcc("compile", model, *PARAMETERS, *flags, "-o", "plan")
    result = run_apcc("run", "plan", "--steps", 0, "--seed", seed, "--save-weights", "start")
    assert result.stderr.count(f"--seed {seed}") == 1
    return load_file("start")


def test_initial_weights_are_the_same_on_every_mesh(mlp):
    def bits(*flags, seed=1):
        weights = starting_weights(mlp, *flags, seed=seed)
        return {name: value.tobytes() for name, value in weights.items()}

    alone = bits()
    assert bits(*TENSOR_PARALLEL, "--optimizer", "adam") == alone
    assert bits("--mesh", "a=2,b=4", "--shard", "*.weight=a,b") == alone
    assert bits("--mesh", "a=2,b=3", "--shard", "*.weight=b+a,_") == alone
    assert bits(seed=2)["up.weight"] != alone["up.weight"]


def test_init_overrides_the_defaults(mlp):
    flags = ("--init", "*.weight=uniform(2,3)", "--init", "down.weight=normal(-9, 0.1)")
    weights = starting_weights(mlp, *flags, "--init", "up.bias=0.5")
    assert 2 <= weights["up.weight"].min() < weights["up.weight"].max() <= 3
    assert 0 < np.abs(weights["down.weight"] + 9).max() < 0.6
    assert set(weights["up.bias"]) == {0.5}
    assert set(weights["down.bias"]) == {0}


def test_a_weights_file_must_hold_what_the_model_lacks(mlp):
    weights = starting_weights(mlp)
    del weights["down.weight"]
    save_file(weights, "some")
    result = run_apcc("run", "plan", "--data", "data", "--weights", "some", status=BAD_INPUT)
    assert "lacks 'down.weight'" in result.stderr


def test_a_training_plan_gives_what_is_asked_for(mlp):
    training = (*PARAMETERS, *TENSOR_PARALLEL, "--optimizer", "sgd", "-o", "plan")
    run_apcc("compile", mlp, *training)
    assert "--keep-output" in run_apcc("run", "plan", "--data", "data", "--outputs", "out").stderr
    assert set(load_file("out")) == {"loss"}

    run_apcc("compile", mlp, *training, "--keep-output", "y", "--output-gradients")
    assert (
        "--keep-output" not in run_apcc("run", "plan", "--data", "data", "--outputs", "out").stderr
    )
    outputs = load_file("out")
    expected = 2 * outputs["y"].sum(axis=0) / outputs["y"].size
    np.testing.assert_allclose(outputs["down.bias:gradient"], expected, rtol=1e-5, atol=1e-7)


@pytest.fixture
def counter(tmp_path):
    """Trains `w` through dropout, and adds `x` to the buffer `total`, which has no values."""
    (tmp_path / "counter").write_text("""
        inputs { name: "x" type: F32 shape: "30" }
        parameters { name: "w" type: F32 shape: 30 source { fill: 1 } }
        parameters { name: "total" type: F32 shape: 30 buffer: true next: "sum" }
        constants { name: "ratio" value { type: F32 floats: 0.5 } }
        constants { name: "training" value { type: BOOL ints: 1 } }
        nodes { op: "Add" inputs: ["total", "x"] outputs: "sum" }
        nodes { op: "Mul" inputs: ["w", "x"] outputs: "scaled" }
        nodes { op: "Dropout" inputs: ["scaled", "ratio", "training"] outputs: "kept" }
        nodes {
          op: "ReduceSum" inputs: "kept" outputs: "loss" attributes { name: "keepdims" ints: 0 }
        }
        outputs: "loss"
    """)
    save_file({"x": np.arange(30, dtype=np.float32)}, "data")
    return ("counter", "--mesh", "a=4", "--shard", "x=a", "--optimizer", "sgd", "--lr", 0.1)


def test_buffers_need_values_and_are_saved_as_updated(counter):
    run_apcc("compile", *counter, "-o", "plan")
    error = run_apcc("run", "plan", "--data", "data", status=BAD_INPUT).stderr
    assert "'total'" in error
    assert "--weights" in error

    save_file({"total": np.ones(30, dtype=np.float32)}, "start")
    run_apcc("run", "plan", "--data", "data", "--steps", 3, "--weights=start", "--save-weights=end")
    weights = load_file("end")
    assert set(weights) == {"w", "total"}
    np.testing.assert_array_equal(weights["total"], 1 + 3 * np.arange(30))


def test_check_draws_the_same_dropout_masks_from_any_seed(counter):
    def losses(seed):
        flags = ("--init", "total=0", "--data", "data", "--seed", seed, "--json")
        report = json.loads(run_apcc("check", *counter, *flags).stdout)
        assert (report["ok"], report["warnings"]) == (True, [])
        return [step["oracle_loss"] for step in report["steps"]]

    assert losses(0) != losses(2**60 + 1)


def test_check_explains_a_tie():
    nodes = [node("Add", "x offsets", "scores"), node("ArgMax", "scores", "best")]
    values = {"offsets": np.array([0, 1e-9], dtype=np.float32)}
    model = save_model(nodes, {"x": (F32, [2])}, {"best": (I64, [1])}, values)
    save_file({"x": np.full(2, 0.7, dtype=np.float32)}, "data")
    result = run_apcc("check", model, "--data", "data", "--json", status=1)
    difference = json.loads(result.stdout)["difference"]
    assert [difference[key] for key in ("name", "plan", "oracle")] == ["best", 0, 1]
    assert difference["rounding"]
    assert "near tie" in result.stderr


def test_inference_writes_every_kind_of_output():
    nodes = [
        node("Gather", "table ids", "rows"),
        node("Greater", "rows limit", "above"),
        node("ReduceSum", "ids", "sum", keepdims=0),
        node("Not", "flag", "opposite"),
        node("Identity", "ids", "same"),
    ]
    table = normal(6, 5)
    inputs = {"ids": (I64, [4]), "limit": (F32, []), "flag": (BOOL, [])}
    outputs = {"rows": (F32, [4, 5]), "above": (BOOL, [4, 5]), "sum": (I64, [])}
    outputs |= {"opposite": (BOOL, []), "same": (I64, [4])}
    model = save_model(nodes, inputs, outputs, {"table": table})
    # Four ids over three ranks leave the last with none.
    shards = ("--shard", "ids=a", "--shard", "above=a,b")
    run_apcc("compile", model, "--mesh", "a=3,b=2", *shards, "-o", "plan")
    ids = np.array([0, 0, 0, 0, 5, 1, 3, 1], dtype=np.int32)
    save_file({"ids": ids, "limit": np.array(0.2, np.float32), "flag": np.array(False)}, "data")

    result = run_apcc("run", "plan", "--data", "data", "--steps", 2, "--outputs", "out", "--json")
    assert [set(json.loads(line)) for line in result.stdout.splitlines()] == [
        {"step", "seconds"}
    ] * 2
    last = ids[4:].astype(np.int64)
    expected = {"rows": table[last], "above": table[last] > 0.2, "sum": np.array(10)}
    expected |= {"opposite": np.array(True), "same": last}
    written = load_file("out")
    assert set(written) == set(expected)
    for name, value in expected.items():
        np.testing.assert_array_equal(written[name], value, strict=True)
