"""Converts a trace to ONNX, and records in the file what each weight is and how it changes."""

import json

import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor
from torch.export import ExportGraphSignature

from apcc.errors import ExportError, list_names
from apcc.export import attention, batch_norm, modes, state
from apcc.export.call import Call
from apcc.export.tracing import Trace, quiet_exporter

_KIND = "pkg.torch.export.graph_signature.InputSpec.kind"
_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"


def to_onnx(trace: Trace, call: Call, *, weights: bool, unread: bool) -> ir.Model:
    """The raw graph: the exporter's optimizer would merge, untie and rename parameters."""
    try:
        with quiet_exporter():
            converted = torch.onnx.export(trace.program, optimize=False, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ExportError(f"PyTorch cannot convert the model to ONNX: {cause}") from error
    assert converted is not None
    assert converted.exported_program is not None

    model: ir.Model = converted.model
    graph = model.graph
    updated = _updated_weights(converted.exported_program.graph_signature, call.module)
    last_values = dict(zip(trace.state, graph.outputs[len(trace.outputs) :], strict=True))
    # Deleting a slice would leave the values marked as outputs.
    for _ in trace.state:
        graph.outputs.pop()
    graph.outputs.extend(last_values[name] for name in updated)
    _remove_unused_nodes(graph)
    attention.finish_nodes(graph)
    batch_norm.finish_operators(model)
    modes.finish_nodes(model)

    aliases, frozen = _describe_weights(graph, call, updated, weights, unread)
    updates = {name: f"{name}.next" for name in updated}
    _name_values(graph, call, [*trace.outputs, *updates.values()])
    model.metadata_props["apcc.export"] = "1"
    model.metadata_props["apcc.updates"] = json.dumps(updates)
    model.metadata_props["apcc.aliases"] = json.dumps(aliases)
    model.metadata_props["apcc.frozen"] = json.dumps({"parameters": frozen})
    for body in (graph, *(function.graph for function in model.functions.values())):
        for node in ir.traversal.RecursiveGraphIterator(body):
            # It holds this machine's paths.
            node.metadata_props.pop("pkg.torch.onnx.stack_trace", None)
    return model


def unread_parameters(model: ir.Model, call: Call) -> list[str]:
    """Those that are inputs of a file without weights, and that nothing reads."""
    inputs = model.graph.inputs[len(call.inputs) :]
    return [str(value.name) for value in inputs if not _is_used(value)]


def _updated_weights(signature: ExportGraphSignature, module: torch.nn.Module) -> list[str]:
    """The first names of those that the forward writes to. Only a decomposed program tells."""
    written = {*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()}
    updated = {
        names[0]: tensor
        for tensor, names in state.names_by_tensor(module).items()
        if written.intersection(names)
    }
    if trained := [name for name, tensor in updated.items() if state.is_trained(tensor)]:
        raise ExportError(
            f"the forward updates {list_names(trained)}, which the optimizer updates too; "
            "use a buffer, or requires_grad=False"
        )
    return list(updated)


def _is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def _remove_unused_nodes(graph: ir.Graph) -> None:
    for node in reversed(graph):
        if not any(map(_is_used, node.outputs)):
            graph.remove(node, safe=True)


def _describe_weights(
    graph: ir.Graph, call: Call, updated: list[str], weights: bool, unread: bool
) -> tuple[dict[str, list[str]], list[str]]:
    """Leaves one value for each weight.

    Returns:
        The other names of those that have several, and the float parameters that became buffers.
    """
    saved, keys = call.module.state_dict().keys(), state.state_keys(call.module)
    aliases = {}
    frozen = []
    trains = False
    for tensor, names in state.names_by_tensor(call.module).items():
        found = [graph.initializers.pop(name) for name in names if name in graph.initializers]
        read = [value for value in found if _is_used(value)]
        has_values = weights or not isinstance(tensor, torch.nn.Parameter)
        # Unread weights stay, so that saved weights are a whole checkpoint.
        is_saved = keys[tensor] or not saved.isdisjoint(names)
        if not (read or names[0] in updated or (is_saved and (has_values or unread))):
            continue
        value = read[0] if read else _initializer(names[0], tensor)
        for other in read[1:]:
            ir.convenience.replace_all_uses_with(other, value)
        if read and state.is_trained(tensor):
            trains = True
        else:
            # PyTorch leaves an unread parameter alone too, even under weight decay.
            value.name = names[0]
            _freeze(graph, value, names)
            if isinstance(tensor, torch.nn.Parameter) and tensor.is_floating_point():
                frozen.append(names[0])
        if len(names) > 1:
            aliases[str(value.name)] = [name for name in names if name != value.name]
        if has_values:
            graph.register_initializer(value)
        else:
            value.const_value = None
            graph.inputs.append(value)
    if call.results.loss and not trains:
        raise ExportError("the loss reads no parameter that requires a gradient")
    return aliases, frozen


def _initializer(name: str, tensor: torch.Tensor) -> ir.Value:
    contents = TorchTensor(tensor.detach(), name=name)
    return ir.Value(
        name=name, shape=contents.shape, type=ir.TensorType(contents.dtype), const_value=contents
    )


def _freeze(graph: ir.Graph, value: ir.Value, names: list[str]) -> None:
    value.metadata_props[_KIND] = "BUFFER"
    signature = graph.metadata_props[_SIGNATURE]
    for name in names:
        signature = signature.replace(f": PARAMETER target='{name}'", f": BUFFER target='{name}'")
    graph.metadata_props[_SIGNATURE] = signature


def _name_values(graph: ir.Graph, call: Call, outputs: list[str]) -> None:
    weights = {name for names in state.names_by_tensor(call.module).values() for name in names}
    if clashes := sorted({*outputs} & {*call.inputs, *weights}):
        raise ExportError(
            f"rename the output {list_names(clashes)}: an input or weight has that name"
        )
    # An argument may be called `t` or `index`, as PyTorch calls the results of those operators.
    reserved = {*outputs, *call.inputs, *weights}
    for node in graph:
        for result in node.outputs:
            if result.name in reserved:
                result.name = f"{result.name}.result"
    for value, name in zip(graph.outputs, outputs, strict=True):
        value.name = name
    for value, (name, tensor) in zip(graph.inputs, call.inputs.items(), strict=False):
        value.name = name
        value.shape = ir.Shape(
            [call.dims[name].get(axis, size) for axis, size in enumerate(tensor.shape)]
        )
