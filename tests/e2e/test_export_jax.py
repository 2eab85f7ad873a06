"""`apcc export --to jax` puts the plan's shards on JAX's fake devices."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.e2e.exported_layouts import (
    HOSTILE_NAMES,
    awkward_plan,
    chain,
    hostile_plan,
    layouts_of,
    search_tightly,
    shard_of,
)
from tools.reference.cli import apcc, compile_plan
from tools.reference.gpt2 import SHARD_FLAGS

ENV = Path(__file__).resolve().parents[2] / "tools/env.sh"


@pytest.fixture(scope="module")
def placed(gpt2, tmp_path_factory):
    """For each plan, what jax_shards.py says of its export. JAX starts only once."""
    folder = tmp_path_factory.mktemp("jax")
    plans = {name: folder / f"{name}.plan" for name in ("searched", "stages")}
    chain(folder / "chain.onnx", ("w0", "w1", "w2", "w3"), width=128)
    mesh = search_tightly(folder / "chain.onnx", plans["searched"], {"a": 2, "b": 2})["mesh"]
    compile_plan(
        gpt2.model_file,
        plans["stages"],
        *("--mesh", "dp=2,pp=2,tp=2", *SHARD_FLAGS, "--pipeline", "pp", "--microbatches", 3),
        *("--optimizer", "adam", "--zero", 3),
    )
    plans |= {"awkward": awkward_plan(folder), "hostile": hostile_plan(folder)}
    files = [plan.with_suffix(".py") for plan in plans.values()]
    for plan, file in zip(plans.values(), files, strict=True):
        apcc("export", plan, "--to", "jax", "-o", file)

    python = subprocess.check_output([ENV, "jax"], text=True).strip() + "/bin/python"
    output = subprocess.check_output(
        [python, "-I", Path(__file__).with_name("jax_shards.py"), *files]
    )
    results = dict(zip(plans, json.loads(output), strict=True))
    for name, plan in plans.items():
        results[name]["plan"] = plan
    results["searched"]["mesh"] = mesh
    return results


def expected(layout, axes, ranks):
    return {str(rank): shard_of(layout, axes, i).ravel().tolist() for i, rank in enumerate(ranks)}


def test_a_searched_layout(placed):
    result = placed["searched"]
    layouts = layouts_of(result["plan"])
    assert sorted(row["name"] for row in result["rows"]) == ["w0", "w1", "w2", "w3", "x"]
    for row in result["rows"]:
        assert row["held"] == expected(layouts[row["name"]], result["mesh"], range(4))
    assert sum(len(row["held"]["0"]) for row in result["rows"]) < 4 * 128 * 128
    assert result["omissions"] == []


def test_orders_parts_factors_and_uneven_shards(placed):
    result = placed["awkward"]
    layouts, rows = layouts_of(result["plan"]), {row["name"]: row for row in result["rows"]}
    shards = {name: expected(layouts[name], {"dp": 2, "tp": 4}, range(8)) for name in rows}
    for name in ("x", "in_order", "reversed", "whole"):
        assert rows[name]["held"] == shards[name]
    for name in ("inner_factor", "two_factors"):
        assert rows[name]["held"] != rows[name]["held_exactly"] == shards[name]
    for name in ("uneven", "uneven_heads"):
        assert "JAX cannot express" in rows[name]["held_exactly"]
    assert sorted(line.rpartition(": ")[2] for line in result["omissions"]) == [
        "'inner_factor', 'two_factors'",
        "'uneven', 'uneven_heads'",
    ]


def test_stages_microbatches_and_zero(placed):
    result = placed["stages"]
    layouts, axes = layouts_of(result["plan"]), {"dp": 2, "tp": 2}
    ranks = {"stage0": [0, 1, 4, 5], "stage1": [2, 3, 6, 7]}
    assert {row["mesh"] for row in result["rows"]} == set(ranks)
    for row in result["rows"]:
        on = ranks[row["mesh"]]
        if row["name"] in ("x", "labels"):
            assert row["held"] == expected("[4{dp}, 14]", axes, on)
            continue
        assert layouts[row["name"]].endswith(f" on {row['mesh']}")
        assert row["held_exactly"] == expected(layouts[row["name"]], axes, on)
        if row["name"].endswith("c_proj.weight"):
            stored = f"[{row['shape'][0]}{{tp+dp}}, 48]"
            assert row["held_by_zero"] == expected(stored, axes, on)
    assert len(result["pipeline"]["cuts"]) == 1
    assert any("JAX has no pipelines" in line for line in result["omissions"])


def test_names_stay_text(placed):
    assert sorted(row["name"] for row in placed["hostile"]["rows"]) == sorted(("x", *HOSTILE_NAMES))
    assert {row["mesh"] for row in placed["hostile"]["rows"]} == {HOSTILE_NAMES[0]}
