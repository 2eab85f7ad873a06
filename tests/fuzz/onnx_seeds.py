"""Seeds for the ONNX fuzzer: ONNX's own operator cases, and models as exporters write them."""

from collections import Counter
from pathlib import Path

import onnx
import torch
from onnx import external_data_helper, helper, numpy_helper, parser

import apcc
from tools.reference import cli
from tools.reference.export import export_onnx
from tools.reference.program import APCC

_CASES = Path(onnx.__file__).parent / "backend/test/data/node"
_CASES_PER_OPERATOR = 3
_LARGEST_BYTES = 2048

_WITH_FUNCTIONS = """
<ir_version: 10, opset_import: ["" : 20, "own" : 1]>
model (float[batch, 4] x) => (float[batch, 4] y) { y = own.Twice <slope = 0.5> (x) }
<domain: "own", opset_import: ["" : 20, "own" : 1]>
Twice <slope> (a) => (c) {
    b = own.Once <slope: float = @slope> (a)
    c = own.Once <slope = 2.0> (b)
}
<domain: "own", opset_import: ["" : 20]>
Once <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }
"""


class _Small(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = torch.nn.Embedding(6, 4, padding_idx=0)
        self.norm = torch.nn.BatchNorm1d(4)
        self.head = torch.nn.Linear(4, 6)
        self.head.weight = self.table.weight

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.head(self.norm(self.table(ids))), ids)


def _bind_settings(model: onnx.ModelProto, folder: Path) -> None:
    """Shapes, axes and scales must be constants. As lists of numbers, they can be mutated."""
    for index, given in reversed(list(enumerate(model.graph.input))):
        if not given.type.HasField("tensor_type"):
            continue
        tensor = onnx.load_tensor(folder / f"test_data_set_0/input_{index}.pb")
        values = numpy_helper.to_array(tensor)
        is_setting = values.dtype.kind == "i" or (values.dtype.kind == "f" and values.ndim < 2)
        if is_setting and values.size <= 8 and (index > 0 or values.dtype.kind == "i"):
            constant = helper.make_tensor(given.name, tensor.data_type, values.shape, values)
            model.graph.node.insert(
                0, helper.make_node("Constant", [], [given.name], value=constant)
            )
            del model.graph.input[index]


def _write_operator_cases(folder: Path) -> None:
    taken: Counter[str] = Counter()
    for case in sorted(_CASES.iterdir(), key=lambda path: (len(path.name), path.name)):
        model = onnx.load(case / "model.onnx")
        operator = model.graph.node[0].op_type
        if len(model.graph.node) > 1 or model.ByteSize() > _LARGEST_BYTES:
            continue
        taken[operator] += 1
        if taken[operator] <= _CASES_PER_OPERATOR:
            _bind_settings(model, case)
            onnx.save(model, folder / f"{case.name}.onnx")


def _shrink(path: Path) -> onnx.ModelProto:
    """Without the stack traces, which are most of an export."""
    model = onnx.load(path)
    for node in model.graph.node:
        for entry in node.metadata_props:
            if entry.key.endswith("stack_trace"):
                entry.value = ""
    onnx.save(model, path)
    return model


def write(folder: Path, scratch: Path) -> None:
    """Each seed is a file in `folder`."""
    _write_operator_cases(folder)
    onnx.save(parser.parse_model(_WITH_FUNCTIONS), folder / "functions.onnx")

    torch.manual_seed(0)
    example = {"ids": torch.arange(4)}
    export_onnx(_Small().eval(), example, folder / "plain.onnx", external_weights=False)
    _shrink(folder / "plain.onnx")
    apcc.export(_Small(), example, folder / "own.onnx", compare=False, program=APCC)
    model = _shrink(folder / "own.onnx")

    layout = ["--mesh", "dp=2,tp=2", "--shard", "ids=dp", "--shard", "table.weight=tp,_"]
    cli.compile_plan(folder / "own.onnx", scratch / "own.plan", *layout)
    cli.apcc("export", scratch / "own.plan", "--to", "onnx", "-o", scratch / "annotated.onnx")
    onnx.save(onnx.load(scratch / "annotated.onnx"), folder / "annotated.onnx")

    # The fuzzer puts that file beside its input.
    for tensor in model.graph.initializer:
        external_data_helper.set_external_data(tensor, "weights.data", 8, len(tensor.raw_data))
        tensor.ClearField("raw_data")
    (folder / "external.onnx").write_bytes(model.SerializeToString())
