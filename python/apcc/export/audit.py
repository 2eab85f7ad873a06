"""Finds what a model does in training that its file cannot do."""

import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from apcc.errors import ExportError, list_names


def _calls(traced: ExportedProgram) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each operator call's name, its arguments by name, and the module that makes it."""
    for region in traced.graph_module.modules():
        if not isinstance(region, fx.GraphModule):
            continue
        for node in region.graph.nodes:
            if not isinstance(node.target, torch._ops.OpOverload):
                continue
            schema = node.target._schema
            names = (argument.name for argument in schema.arguments)
            arguments = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
            scopes = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
            yield schema.name, arguments, scopes[-1] if scopes else "forward"


def _drops(name: str, arguments: dict[str, Any]) -> bool:
    """Whether the call is a dropout, active or not, whose rate is not 0."""
    return bool(arguments.get("p") if "dropout" in name else arguments.get("dropout_p"))


def refuse_lost_calls(traced: ExportedProgram) -> None:
    """Raises `ExportError` for the calls that no rewrite restores."""
    places: dict[str, dict[str, None]] = {}
    for name, arguments, module in _calls(traced):
        if _drops(name, arguments) and arguments.get("train") is not False:
            problem = "dropout is active, which apcc lacks; set its rate to 0, or use eval mode"
        elif arguments.get("running_mean") is not None and (
            arguments.get("training") or arguments.get("use_input_stats")
        ):
            problem = "the buffer update of the running statistics would be lost; use eval mode"
        elif arguments.get("scale_grad_by_freq"):
            problem = "scale_grad_by_freq would be lost; turn it off"
        else:
            continue
        places.setdefault(problem, {})[module] = None
    if places:
        raise ExportError(
            "\n".join(f"in {list_names(list(at))}, {problem}" for problem, at in places.items())
        )


def refuse_updates(functional: ExportedProgram) -> None:
    """Raises `ExportError` if the forward writes to a weight. Only decomposed programs tell."""
    signature = functional.graph_signature
    updated = [*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()]
    if updated:
        raise ExportError(
            f"the forward updates {list_names(updated)}, and a file cannot hold a buffer update; "
            "export a model that leaves them alone"
        )


def assigned_attributes(tracer_warnings: list[str]) -> list[str]:
    """A warning, if the forward stores a tensor that is no buffer: it may be state, or a cache."""
    pattern = re.compile(r"The tensor attributes? (.*) (?:was|were) assigned during export")
    return [
        f"the forward assigns {found[1]}; if the next step reads that, the file trains differently"
        for text in tracer_warnings
        if (found := pattern.match(text))
    ]


def hidden_dropout(module: torch.nn.Module, traced: ExportedProgram) -> list[str]:
    """A warning, if the model would have dropout in training mode."""
    places = [at for name, arguments, at in _calls(traced) if _drops(name, arguments)]
    # Code such as `rate if self.training else 0` leaves no call to find.
    for path, part in module.named_modules():
        rates = [value for name, value in vars(part).items() if "drop" in name]
        if isinstance(part, torch.nn.modules.dropout._DropoutNd):
            rates.append(part.p)
        if not part.training and any(isinstance(rate, float) and rate > 0 for rate in rates):
            places.append(path or "forward")
    if not places:
        return []
    return [
        f"eval mode turns off the dropout in {list_names(list(dict.fromkeys(places)))}, "
        "so the file trains without it"
    ]
