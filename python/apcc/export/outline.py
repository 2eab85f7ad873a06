"""Tells whether two traces of a module compute the same function of its weights."""

import hashlib
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from apcc.export import audit

aten = torch.ops.aten

_DROPOUTS = {
    aten.dropout.default,
    aten.dropout_.default,
    aten.feature_dropout.default,
    aten.feature_dropout_.default,
    aten.alpha_dropout.default,
    aten.feature_alpha_dropout.default,
}
_NORMS = {aten.batch_norm.default, aten.instance_norm.default}


@dataclass(frozen=True)
class Outline:
    """Digests of a trace's calls: as they are, and without what a plan's evaluation turns off.

    `is_training` tells whether any of that is on.
    """

    exact: str
    evaluated: str
    is_training: bool

    @classmethod
    def of(cls, program: ExportedProgram) -> "Outline":
        """Of a program that nothing has rewritten yet."""
        sources = {}
        for spec in program.graph_signature.input_specs:
            is_constant = spec.kind == InputKind.CONSTANT_TENSOR
            source = _contents(program.constants[str(spec.target)]) if is_constant else spec.target
            sources[spec.arg.name] = source or spec.arg.name
        exact, evaluated = _Listing(evaluates=False), _Listing(evaluates=True)
        exact.add(program.graph_module, sources)
        evaluated.add(program.graph_module, sources)
        return cls(exact.digest.hexdigest(), evaluated.digest.hexdigest(), evaluated.is_training)


def _contents(constant: Any) -> str:
    values = constant.detach().cpu().to_dense().resolve_conj().flatten()
    dense = values.clone(memory_format=torch.contiguous_format)
    return hashlib.sha256(dense.view(torch.uint8).numpy().tobytes()).hexdigest()


def _arguments(node: fx.Node) -> dict[str, Any]:
    if not isinstance(node.target, torch._ops.OpOverload):
        return {"args": node.args, **node.kwargs}
    defaults = {each.name: each.default_value for each in node.target._schema.arguments}
    return defaults | audit.arguments_of(node)


class _Listing:
    """Lists calls in order, since some write in place, and numbers their results."""

    def __init__(self, *, evaluates: bool) -> None:
        self.digest = hashlib.sha256()
        self.is_training = False
        self._evaluates = evaluates

    def add(self, region: fx.GraphModule, sources: dict[str, str]) -> None:
        names: dict[fx.Node, str] = {}
        count = 0
        for node in region.graph.nodes:
            arguments = fx.node.map_arg(_arguments(node), names.__getitem__)
            assert isinstance(arguments, dict)
            arguments = dict(arguments)
            if self._evaluates and self._turn_off(node.target, arguments):
                names[node] = names[node.args[0]]
                continue
            value, count = node.meta.get("val"), count + 1
            kind = (value.dtype, value.shape) if isinstance(value, Tensor) else None
            names[node] = f"%{count}"
            if node.op == "placeholder":
                names[node] = sources.get(node.name, names[node])
                self.digest.update(f"{names[node]}: {kind}\n".encode())
            elif node.op == "get_attr":
                if isinstance(inner := getattr(region, node.target), fx.GraphModule):
                    self.add(inner, {})
            else:
                self.digest.update(f"{node.target}{arguments}: {kind}\n".encode())

    def _turn_off(self, operator: object, arguments: dict[str, Any]) -> bool:
        """Removes training's arguments, and tells whether the call then gives its first operand."""
        if operator in _DROPOUTS:
            self.is_training |= bool(arguments["train"] and arguments["p"])
            return True
        if operator is aten.scaled_dot_product_attention.default:
            self.is_training |= bool(arguments.pop("dropout_p"))
        elif operator in _NORMS and arguments["running_mean"] is not None:
            switch = "training" if "training" in arguments else "use_input_stats"
            self.is_training |= arguments.pop(switch)
        return operator is aten.add_.Tensor and arguments["self"].endswith("num_batches_tracked")
