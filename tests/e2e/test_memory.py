"""The memory breakdown, its advice and the list of collectives, as scripts and people get them."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tools.reference.cli import run_apcc

WIDTH = 256
LAYERS = 6
LAYER_BYTES = 4 * WIDTH * WIDTH
JOB = ("model.onnx", "--optimizer", "adam", "--mesh", "dp=4", "--shard", "x=dp,_", "-o", "plan")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["x"] + [f"y{i}" for i in range(LAYERS)]
    weights = [f"layers.{i}.weight" for i in range(LAYERS)]
    nodes = [
        helper.make_node("MatMul", [names[i], w], [names[i + 1]]) for i, w in enumerate(weights)
    ]
    graph = helper.make_graph(
        [*nodes, helper.make_node("ReduceMean", [names[-1]], ["loss"], keepdims=0)],
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [4, WIDTH])],
        [helper.make_tensor_value_info("loss", TensorProto.FLOAT, [])],
        [numpy_helper.from_array(np.eye(WIDTH, dtype=np.float32), name) for name in weights],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), "model.onnx")


def test_the_parts_add_up_to_the_peak():
    estimate = json.loads(run_apcc("compile", *JOB, "--json").stdout)
    memory = estimate["memory"]
    assert sum(memory["bytes"].values()) == estimate["peak_memory_bytes"]
    assert memory["bytes"]["parameters"] == memory["bytes"]["gradients"] == LAYERS * LAYER_BYTES
    live = {row["name"]: row["bytes"] for row in memory["live"]}
    assert live["layers.{0..5}.weight:gradient"] == LAYERS * LAYER_BYTES
    assert (memory["excess_bytes"], memory["advice"]) == (0, [])
    assert "live at the peak" in run_apcc("estimate", "plan").stdout


def test_the_advised_flags_make_the_plan_fit():
    limit = 3 * LAYERS * LAYER_BYTES
    result = run_apcc("compile", *JOB, "--memory", limit, "--json")
    estimate = json.loads(result.stdout)
    assert estimate["memory"]["excess_bytes"] == estimate["peak_memory_bytes"] - limit
    advice = estimate["memory"]["advice"]
    assert advice[0]["fits"]
    assert f"{advice[0]['flags']} would help most" in result.stderr
    for entry in advice:
        again = run_apcc("compile", *JOB, "--memory", limit, "--json", *entry["flags"].split())
        assert json.loads(again.stdout)["fits"] == entry["fits"], entry


def test_communication_names_each_value():
    run_apcc("compile", *JOB, "--zero", 3)
    estimate = json.loads(run_apcc("estimate", "plan", "--communication", "--json").stdout)
    listed = estimate["communication"]["collectives"]
    scattered = [row for row in listed if row["kind"] == "reduce_scatter"]
    assert [(row["name"], row["bytes"], row["axes"], row["group_size"]) for row in scattered] == [
        (f"layers.{i}.weight:gradient", LAYER_BYTES, ["dp"], 4) for i in reversed(range(LAYERS))
    ]
    calls = sum(row["count"] for row in estimate["collectives"])
    assert sum(row["count"] for row in estimate["communication"]["histogram"]) == calls
    assert "layers.{0..5}.weight:gradient" in run_apcc("estimate", "plan", "--communication").stdout
