"""What the tests of `apcc export` share: plans, and the elements that a layout gives a rank."""

import json
import math
import re
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tools.reference.cli import Argument, apcc, compile_plan
from tools.reference.program import shard_flags

# Each would end a string, a comment or a docstring, or be mistaken for something else.
HOSTILE_NAMES = (
    "a\"\"\"'''\nraise SystemExit(7)\n#",
    "back\\slash\\",
    "\\ud83d\\ude00 {0} %s\r\t\x1b[31m",
    "# END TABLES\n",
    "\N{GRINNING FACE}\N{RIGHT-TO-LEFT OVERRIDE}\N{LINE SEPARATOR}é",
)

# For a chain of [12, 12] weights on dp=2,tp=4.
AWKWARD_SPECS = {
    "in_order": "dp+tp(2@2),_",
    "reversed": "_,tp(2@1)+dp",
    "inner_factor": "3*4{tp},dp",
    "two_factors": "2{tp(2@1)}*3*2{dp},tp(2@2)",
    "uneven": "_,dp+tp(2@2)+tp(2@1)",
    "uneven_heads": "3{dp}*4,_",
    "whole": "_,_",
}


def chain(path: Path, weights=("w0", "w1"), width=12) -> onnx.ModelProto:
    """Multiplies x by each weight in turn. Inner values are h0, h1..., with no declared shapes."""
    random = np.random.default_rng(0)
    values = ["x", *(f"h{i}" for i in range(len(weights) - 1)), "y"]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [8, width]) for name in "xy")
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", [values[i], name], [values[i + 1]], name=f"n{i}")
            for i, name in enumerate(weights)
        ],
        "chain",
        [x],
        [y],
        [numpy_helper.from_array(random.random((width, width), "f4"), name) for name in weights],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    onnx.save(model, path)
    return model


def awkward_plan(folder: Path, **changes: str) -> Path:
    specs = AWKWARD_SPECS | changes
    chain(folder / "awkward.onnx", tuple(specs))
    flags = shard_flags("x=dp,_", *(f"{name}={spec}" for name, spec in specs.items()))
    compile_plan(folder / "awkward.onnx", folder / "awkward.plan", "--mesh", "dp=2,tp=4", *flags)
    return folder / "awkward.plan"


def hostile_plan(folder: Path) -> Path:
    """Its weights are split unevenly, so that omissions name them too."""
    chain(folder / "hostile.onnx", HOSTILE_NAMES)
    mesh = {"name": HOSTILE_NAMES[0], "axes": [{"name": "tp", "size": 2}]}
    shards = [{"pattern": name, "spec": "_,3{tp}*4"} for name in HOSTILE_NAMES]
    job = folder / "hostile.json"
    job.write_text(json.dumps({"meshes": [mesh], "shard": shards}, ensure_ascii=False))
    compile_plan(folder / "hostile.onnx", folder / "hostile.plan", "--job", job)
    return folder / "hostile.plan"


def search_tightly(model: Path, plan: Path, axes: dict[str, int], *flags: Argument) -> dict:
    """Without ZeRO or stages, only split weights fit. Returns the plan's estimate."""
    whole = compile_plan(model, plan, *flags)["model_state_bytes"]
    mesh = ",".join(f"{name}={size}" for name, size in {"pp": 1, **axes}.items())
    given = ("--mesh", mesh, "--pipeline", "pp", "--zero", 0, "--memory", whole - 1)
    return compile_plan(model, plan, *flags, *given, "--auto")


def layouts_of(plan: Path) -> dict[str, str]:
    """Of every named value of the forward pass, as in "[12{dp}, 8] on stage1"."""
    values = json.loads(apcc("show", plan, "--why", "*", "--json"))["values"]
    return {value["name"]: value["layout"] for value in values}


def shard_of(layout: str, axes: dict[str, int], position: int) -> np.ndarray:
    """The row-major numbers of the elements that the rank at `position` of the mesh holds."""
    place = dict(zip(axes, np.unravel_index(position, list(axes.values())), strict=True))
    shape, held = [], []
    for dimension in layout[1 : layout.index("]")].split(", "):
        sizes, chunks = [], []
        for size, splits in re.findall(r"(\d+)(?:\{(.*?)\})?", dimension):
            chunk = np.arange(int(size))
            for axis, parts, stride in re.findall(r"(\w+)(?:\((\d+)@(\d+)\))?", splits):
                count = int(parts or axes[axis])
                index, length = place[axis] // int(stride or 1) % count, -(-len(chunk) // count)
                chunk = chunk[index * length : (index + 1) * length]
            sizes.append(int(size))
            chunks.append(chunk)
        shape.append(math.prod(sizes))
        held.append(np.arange(shape[-1]).reshape(sizes)[np.ix_(*chunks)].ravel())
    return np.arange(math.prod(shape)).reshape(shape)[np.ix_(*held)]
