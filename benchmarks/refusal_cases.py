"""Input just past each limit of docs/limits.md. The tests and the benchmark share these cases."""

import json
import resource
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from tools.reference.program import APCC, IS_SANITIZED

MEMORY_CAP_BYTES = 2_000_000_000
NODES = RANKS = 1 << 20
PROTO_BYTES = (1 << 31) - 1

Arguments = list[str | Path]
Writer = Callable[[Path], Arguments]


@dataclass(frozen=True)
class Case:
    """`write` fills a folder and gives apcc's arguments. The refusal must hold `words`."""

    name: str
    words: str
    write: Writer


CASES: list[Case] = []


def run_capped(arguments: Arguments) -> subprocess.CompletedProcess[str]:
    """Runs apcc with its address space capped, as `ulimit -v` does."""
    cap = resource.getrlimit(resource.RLIMIT_AS) if IS_SANITIZED else (MEMORY_CAP_BYTES,) * 2
    return subprocess.run(
        [APCC, *arguments],
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, cap),
    )


def _case(name: str, words: str, write: Writer) -> None:
    CASES.append(Case(name, words, write))


def _file(path: Path, contents: str | bytes) -> Path:
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def _sparse(path: Path, size: int, start: bytes = b"") -> Path:
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def _input(*shape: int, name: str = "x") -> str:
    return f"inputs {{ name: '{name}' type: F32 shape: {[str(size) for size in shape]} }}\n"


def _ints(name: str, *values: int, fill: int | None = None) -> str:
    shape = len(values) if fill is None else fill
    literal = f"type: I64 shape: {shape} ints: {list(values)}"
    return f"constants {{ name: '{name}' value {{ {literal} }} }}\n"


def _node(op: str, inputs: str, output: str = "y", attributes: str = "") -> str:
    names = inputs.split(",")
    return f"nodes {{ op: '{op}' inputs: {names} outputs: '{output}' {attributes} }}\n"


_TINY = _input(4) + _node("Relu", "x")


def _compile(model: Path, *flags: str | Path) -> Arguments:
    return ["compile", model, *flags, "-o", model.with_name("result.plan")]


def _program(folder: Path, text: str = _TINY, *flags: str | Path) -> Arguments:
    return _compile(_file(folder / "model.txtpb", text + "outputs: 'y'"), *flags)


def _lowering(name: str, words: str, text: str) -> None:
    _case(name, words, lambda folder: _program(folder, text))


def _flags(name: str, words: str, flags: str) -> None:
    _case(name, words, lambda folder: _program(folder, _TINY, *flags.split()))


def _job(name: str, words: str, text: str, flag: str = "--job") -> None:
    _case(name, words, lambda folder: _program(folder, _TINY, flag, _file(folder / "a.txt", text)))


def _tiny_plan(folder: Path) -> Path:
    plan = folder / "tiny.json"
    subprocess.run([APCC, *_program(folder)[:-1], plan], capture_output=True, check=True)
    return plan


def _plan(name: str, words: str, change: Callable[[Any], object]) -> None:
    def write(folder: Path) -> Arguments:
        plan = json.loads(_tiny_plan(folder).read_text())
        change(plan)
        return ["verify", _file(folder / "changed.json", json.dumps(plan))]

    _case(name, words, write)


def _tensors(name: str, words: str, write: Callable[[Path], Path]) -> None:
    _case(f"data {name}", words, lambda at: ["run", _tiny_plan(at), "--data", write(at / "data")])
    _case(f"weights {name}", words, lambda at: _run_with_weights(at, write(at / "weights")))


def _run_with_weights(folder: Path, weights: Path) -> Arguments:
    return ["run", _tiny_plan(folder), "--steps", "0", "--threads", "1", "--weights", weights]


def _header(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _field(number: int, payload: bytes) -> bytes:
    """A message as field `number` of another, in Protobuf's binary encoding."""
    encoded = bytearray()
    for value in (number << 3 | 2, len(payload)):
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded) + payload


def _nested(levels: int, *numbers: int) -> bytes:
    """Messages within each other, as the fields `numbers` in turn, the outermost first."""
    payload = b""
    for level in reversed(range(levels)):
        payload = _field(numbers[level % len(numbers)], payload)
    return payload


def _onnx(folder: Path, nodes: list[onnx.NodeProto], *functions: onnx.FunctionProto) -> Arguments:
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    model = helper.make_model(
        helper.make_graph(nodes, "graph", [x], [y]),
        opset_imports=[helper.make_opsetid("", 20)],
        functions=list(functions),
    )
    return _compile(_file(folder / "model.onnx", model.SerializeToString()))


def _calls(folder: Path, depth: int, fan: int, leaf: onnx.NodeProto, **given: Any) -> Arguments:
    """Each function calls the next `fan` times, and hands on the attributes that are `given`."""

    def call(level: int) -> onnx.NodeProto:
        node = helper.make_node(f"F{level}", ["x"], ["y"], domain="own") if level < depth else leaf
        for name in given:
            node.attribute.add(name=name, ref_attr_name=name, type=onnx.AttributeProto.STRING)
        return node

    functions = [
        helper.make_function("own", f"F{level}", ["x"], ["y"], [call(level + 1)] * fan, [])
        for level in range(depth)
    ]
    first = helper.make_node("F0", ["x"], ["y"], domain="own", **given)
    return _onnx(folder, [first], *functions)


def _external_constant(folder: Path) -> Arguments:
    size = (1 << 29) + 1
    tensor = onnx.TensorProto(
        data_type=onnx.TensorProto.UINT8, dims=[size], data_location=onnx.TensorProto.EXTERNAL
    )
    tensor.external_data.add(key="location", value=_sparse(folder / "constant.data", size).name)
    return _onnx(folder, [helper.make_node("Constant", [], ["y"], value=tensor)])


def _annotated_chain(folder: Path, length: int, *, stages: bool) -> Arguments:
    """Each node is on a device of its own: as a stage, or else by a sharding spec."""
    names = ["x", *(f"v{i}" for i in range(1, length)), "y"]
    nodes = [helper.make_node("Relu", [names[i]], [names[i + 1]]) for i in range(length)]
    for i, node in enumerate(nodes):
        configuration = node.device_configurations.add(configuration_id="devices")
        if stages:
            configuration.pipeline_stage = i
        else:
            configuration.sharding_spec.add(tensor_name=names[i], device=[i])
    arguments = _onnx(folder, nodes)
    model = onnx.load(arguments[1])
    model.configuration.add(name="devices", num_devices=length)
    onnx.save(model, arguments[1])
    return arguments


def _add_file_cases() -> None:
    words = f"limit of {PROTO_BYTES} bytes"
    _case("model size", words, lambda at: _compile(_sparse(at / "a.onnx", PROTO_BYTES + 1)))
    _case("plan size", words, lambda at: ["verify", _sparse(at / "a.plan", PROTO_BYTES + 1)])
    _case(
        "checkpoint index size",
        words,
        lambda at: _merge(_sparse(at / "checkpoint.json", PROTO_BYTES + 1)),
    )
    for flag in ("--job", "--cluster"):

        def write(folder: Path, flag: str = flag) -> Arguments:
            return _program(folder, _TINY, flag, _sparse(folder / "a.txt", (32 << 20) + 1))

        _case(f"{flag[2:]} size", f"limit of {32 << 20} bytes", write)
    _flags("endless job", f"limit of {32 << 20} bytes", "--job /dev/zero")
    length = 100_000_001
    _tensors(
        "header size",
        f"limit of {length - 1} bytes",
        lambda path: _sparse(path, 8 + length, struct.pack("<Q", length) + b"{"),
    )
    entry = {"dtype": "F32", "shape": [0] * 65, "data_offsets": [0, 0]}
    header = _header(json.dumps({"x": entry}))
    _tensors("dimensions", "limit of 64 dimensions", lambda path: _file(path, header))
    _case(
        "weights index size",
        f"limit of {64 << 20} bytes",
        lambda at: _run_with_weights(at, _sparse(at / "a.index.json", (64 << 20) + 1)),
    )


def _merge(index: Path) -> Arguments:
    return ["checkpoint", "merge", index.parent, "-o", index.with_name("result.safetensors")]


def _add_nesting_cases() -> None:
    words = "limit of 100"
    as_json = '{"a":' * 101 + "1" + "}" * 101
    as_text = "evaluation {" * 101 + "}" * 101
    _job("job nesting", words, as_json)
    _job("cluster nesting", words, as_text, "--cluster")
    _lowering("Program nesting", words, as_text)
    _case("text plan nesting", words, lambda at: ["verify", _file(at / "a.plan", as_text)])
    _case("plan nesting", words, lambda at: ["verify", _file(at / "a.plan", _nested(101, 16))])
    # A graph's node's attribute's graph.
    graphs = _field(7, _nested(100, 1, 5, 6))
    _case("ONNX nesting", words, lambda at: _compile(_file(at / "a.onnx", graphs)))
    _case("checkpoint nesting", words, lambda at: _merge(_file(at / "checkpoint.json", as_json)))
    _tensors("nesting", words, lambda path: _file(path, _header(as_json)))
    _case(
        "weights index nesting",
        words,
        lambda at: _run_with_weights(at, _file(at / "a.index.json", as_json)),
    )


def _add_node_cases() -> None:
    words, count = f"limit of {NODES}", NODES + 1
    relu = helper.make_node("Relu", ["x"], ["y"])
    encodings: dict[str, Callable[[], str | bytes]] = {
        "ONNX": lambda: _field(7, _field(1, relu.SerializeToString()) * count),
        "binary": lambda: _field(7, _field(2, b"Relu") + _field(3, b"x") + _field(4, b"y")) * count,
        "text": lambda: _node("Relu", "x") * count,
        "JSON": lambda: (
            '{"nodes": [' + ", ".join(['{"op": "Relu", "inputs": ["x"]}'] * count) + "]}"
        ),
    }
    for name, encode in encodings.items():

        def write(folder: Path, encode: Callable[[], str | bytes] = encode) -> Arguments:
            return _compile(_file(folder / "model", encode()))

        _case(f"{name} nodes", words, write)
    _case("inlined nodes", words + " nodes", lambda at: _calls(at, 20, 2, relu))
    _case("call depth", "limit of 64", lambda at: _calls(at, 65, 1, relu))
    words, mebibyte = f"limit of {1 << 30} bytes", "a" * (1 << 20)
    heavy = helper.make_node("Relu", ["x"], ["y"], doc_string=mebibyte)
    _case("inlined bytes", words, lambda at: _calls(at, 10, 2, heavy))
    _case(
        "inlined attributes",
        words,
        lambda at: _calls(at, 10, 2, helper.make_node("Relu", ["x"], ["y"]), text=mebibyte),
    )
    _case("external constants", f"limit of {1 << 29} bytes", _external_constant)


def _add_tensor_cases() -> None:
    most = 1 << 54  # Elements of f32.
    words, relu = f"limit is {1 << 56} bytes", _node("Relu", "x")
    _lowering("tensor size", words, _input(most + 1) + relu)
    _lowering("size overflow", words, _input(1 << 32, 1 << 32) + relu)
    _lowering("Expand size", words, _input(1) + _ints("s", most + 1) + _node("Expand", "x,s"))
    _lowering("Tile overflow", words, _input(4) + _ints("s", 1 << 62) + _node("Tile", "x,s"))
    _lowering("tensors together", words, _input(most) + _input(1, name="z") + relu)
    chain = "".join(_node("Sin", f"v{i}" if i else "x", f"v{i + 1}") for i in range(32))
    _lowering(
        "values together",
        f"limit is {1 << 59} bytes",
        _input(most // 4) + chain + _node("Sin", "v32"),
    )
    seeded = "parameters { name: 'w' type: F32 source { seed: true } }"
    _lowering("seed's type", "only an i64", _TINY + seeded)
    converted = "parameters { name: 'w' type: F32 source { fill: 1 model_type: F16 } }"
    _lowering("source's type", "only a plan may have", _TINY + converted)
    _lowering("tensor dimensions", "limit is 16", _input(*[1] * 17) + relu)


def _add_growth_cases() -> None:
    parts = 1 << 16
    split = _node("SplitToSequence", "x", "s")
    _lowering("Split parts", f"limit of {parts} parts", _input(parts + 1) + split)
    _lowering(
        "list length",
        f"limit of {parts} values",
        _input(1) + _ints("s", 1, fill=parts + 1) + _node("Reshape", "x,s"),
    )
    # Each gives a slice for each part, so the fifth passes its own allowance and the others'.
    splits = [_node("SplitToSequence", f"{name},one", f"s{i}") for i, name in enumerate("xxxxz")]
    sources = _input(parts) + _input(5 * 64 + 1, name="z")
    one = "constants { name: 'one' value { type: I64 ints: 1 } }"
    _lowering("ops", f"limit of {1 << 18} ops", sources + one + "".join(splits))
    erasures = [_node("SequenceErase", "s", f"s{i}") for i in range(64)]
    _lowering("sequences", f"limit of {1 << 22} tensors", _input(parts) + split + "".join(erasures))

    words = f"limit of {1 << 24} operations"
    # The constant is made and then read, so each element counts twice.
    largest = _node("ReduceMax", "ones", "s")
    for name, elements, uses in (("constant work", 1 << 23, 1), ("repeated work", 1 << 19, 16)):
        reshapes = [_node("Reshape", "x,s", f"y{i}") for i in range(uses)]
        ones = _ints("ones", 1, fill=elements)
        _lowering(name, words, _input(1) + ones + largest + "".join(reshapes))
    most = 1 << 24
    for name, words, sizes in (
        ("Resize table", f"more than {most} indices", (1, most + 1, 1)),
        ("Resize tables", f"limit of {2 * most} indices", (most, most, 2)),
    ):
        _lowering(name, words, _input(1, 1, 1) + _ints("s", *sizes) + _node("Resize", "x,,,s"))


def _meshes(count: int, size: int) -> list[dict[str, Any]]:
    return [{"name": f"m{i}", "axes": [{"name": "a", "size": size}]} for i in range(count)]


def _add_rank_cases() -> None:
    _flags("ranks", f"limit of {RANKS} ranks", f"--mesh dp={RANKS + 1}")
    _flags("ranks overflow", f"limit of {RANKS} ranks", f"--mesh a={1 << 32},b={1 << 32}")
    _flags("axes", "limit of 64 axes", "--mesh " + ",".join(f"a{i}=1" for i in range(65)))
    _case("annotated meshes", "limit of 4096", lambda at: _annotated_chain(at, 20000, stages=False))
    _flags("devices", f"limit of {RANKS}", f"--cluster h100:{RANKS // 8 + 1}x8")
    for name, words, meshes in (
        ("mesh size", f"limit of {RANKS} ranks", _meshes(1, RANKS + 1)),
        ("meshes", "limit of 4096", _meshes(4097, 1)),
        ("ranks of all meshes", f"limit of {16 * RANKS}", _meshes(17, 16 * RANKS // 17 + 1)),
    ):

        def change(plan: Any, meshes: object = meshes) -> None:
            plan["meshes"] = meshes

        _job(f"job {name}", words, json.dumps({"meshes": meshes}))
        _plan(f"plan {name}", words, change)


def _add_schedule_cases() -> None:
    _flags("micro-batches", "from 1 to 65536", "--microbatches 65537")
    _flags("virtual stages", "from 1 to 1024", "--virtual-stages 1025")
    _flags("stages", "limit of 4096", "--pipeline pp --mesh pp=4097")
    _case("annotated stages", "limit of 4096", lambda at: _annotated_chain(at, 20000, stages=True))
    _flags(
        "ranks of all stages",
        f"limit of {16 * RANKS}",
        f"--pipeline pp --mesh pp=2,dp={RANKS // 2} --virtual-stages 17",
    )
    _flags("schedule", f"limit of {1 << 20}", "--pipeline pp --mesh pp=17 --microbatches 61681")

    def lengthen(plan: Any) -> None:
        stage = plan["stages"][0]
        stage["sections"][0]["instructions"] = [{"wait": {"event": -1}}] * 8192
        stage["schedule"] = [{}] * 8193

    _plan("plan instructions", f"limit of {1 << 26} instructions", lengthen)
    _plan("plan streams", "limit is 64", lambda plan: plan["stages"][0].update(streams=65))
    _plan(
        "plan arena",
        f"limit is {1 << 58}",
        lambda plan: plan["stages"][0].update(arena_bytes=(1 << 58) + 1),
    )


_add_file_cases()
_add_nesting_cases()
_add_node_cases()
_add_tensor_cases()
_add_growth_cases()
_add_rank_cases()
_add_schedule_cases()
