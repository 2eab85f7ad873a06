"""Converts a traced module to ONNX, and records what each weight is in the exporter's metadata."""

from collections import defaultdict

import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor
from torch.export import ExportedProgram

from apcc.errors import ExportError
from apcc.export import audit
from apcc.export.call import Call, quiet_exporter

_KIND = "pkg.torch.export.graph_signature.InputSpec.kind"
_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"


def to_onnx(traced: ExportedProgram, call: Call, *, weights: bool) -> ir.Model:
    """The raw graph: the exporter's optimizer would merge, untie and rename parameters."""
    try:
        with quiet_exporter():
            converted = torch.onnx.export(traced, optimize=False, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ExportError(f"PyTorch cannot convert the model to ONNX: {cause}") from error
    assert converted is not None
    assert converted.exported_program is not None
    audit.refuse_updates(converted.exported_program)

    model: ir.Model = converted.model
    graph = model.graph
    placeholders = converted.exported_program.graph_signature.inputs_to_parameters
    _describe_weights(graph, call.module, {name: at for at, name in placeholders.items()}, weights)
    _name_values(graph, call)
    for body in (graph, *(function.graph for function in model.functions.values())):
        for node in ir.traversal.RecursiveGraphIterator(body):
            # It holds this machine's paths.
            node.metadata_props.pop("pkg.torch.onnx.stack_trace", None)
    return model


def _describe_weights(
    graph: ir.Graph, module: torch.nn.Module, placeholders: dict[str, str], weights: bool
) -> None:
    aliases = defaultdict(list)
    for name, parameter in module.named_parameters(remove_duplicate=False):
        aliases[parameter].append(name)

    trains = False
    for parameter, names in aliases.items():
        # Tracing reads a tied parameter under just one of its names.
        found = [graph.initializers.pop(name) for name in names if name in graph.initializers]
        value = next((value for value in found if value.uses() or value.is_graph_output()), None)
        if value is not None and parameter.requires_grad:
            trains = True
            _record_ties(graph, value, names, placeholders[str(value.name)])
        elif value is not None or weights:
            # PyTorch leaves an unread parameter alone too, even under weight decay.
            value = value or _initializer(names[0], parameter)
            value.name = names[0]
            _freeze(graph, value, names)
        else:
            continue
        if weights:
            graph.register_initializer(value)
        else:
            value.const_value = None
            graph.inputs.append(value)
    if not trains:
        raise ExportError("the loss reads no parameter that requires a gradient")

    # So that saved weights are a whole checkpoint.
    saved = module.state_dict().keys()
    for name, buffer in module.named_buffers(remove_duplicate=False):
        if name in saved and name not in graph.initializers:
            graph.register_initializer(_initializer(name, buffer))


def _initializer(name: str, tensor: torch.Tensor) -> ir.Value:
    contents = TorchTensor(tensor.detach(), name=name)
    return ir.Value(
        name=name,
        shape=contents.shape,
        type=ir.TensorType(contents.dtype),
        const_value=contents,
        metadata_props={_KIND: "BUFFER"},
    )


def _freeze(graph: ir.Graph, value: ir.Value, names: list[str]) -> None:
    value.metadata_props[_KIND] = "BUFFER"
    for name in names:
        graph.metadata_props[_SIGNATURE] = graph.metadata_props[_SIGNATURE].replace(
            f": PARAMETER target='{name}'", f": BUFFER target='{name}'"
        )


def _record_ties(graph: ir.Graph, value: ir.Value, names: list[str], placeholder: str) -> None:
    """Has each module that holds the parameter read it, which is how the importer finds a tie."""
    for name in names:
        if name == value.name:
            continue
        call = f"call_function[target=torch.ops.aten.alias.default](args = (%{placeholder},))"
        tie = ir.node("Identity", [value], name=f"tie_{name}")
        tie.outputs[0].name = f"tie_{name}"
        tie.metadata_props["pkg.torch.onnx.fx_node"] = call
        tie.metadata_props["pkg.torch.onnx.name_scopes"] = repr([name.rpartition(".")[0], "alias"])
        graph.append(tie)


def _name_values(graph: ir.Graph, call: Call) -> None:
    # An argument may be called `t` or `index`, as PyTorch calls the results of those operators.
    reserved = {"loss", *call.inputs, *call.module.state_dict()}
    for node in graph:
        for result in node.outputs:
            if result.name in reserved:
                result.name = f"{result.name}.result"
    graph.outputs[0].name = "loss"
    for value, (name, tensor) in zip(graph.inputs, call.inputs.items(), strict=False):
        value.name = name
        value.shape = ir.Shape(
            [call.dims[name].get(axis, size) for axis, size in enumerate(tensor.shape)]
        )
