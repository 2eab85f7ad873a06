"""The sizes of symbolic dimensions at which a trace computes what its module does."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram

from apcc.export.call import Call


@dataclass(frozen=True)
class ValidSizes:
    """All are SymPy's: what each dimension has become in the trace, and what was assumed."""

    dims: list[tuple[str, Any]]
    ranges: dict[Any, Any]
    guards: list[Any]

    @classmethod
    def of(cls, program: ExportedProgram, call: Call) -> "ValidSizes":
        """Converting the program may assume more, so call this afterwards."""
        nodes = program.graph.find_nodes(op="placeholder")
        # The arguments come after the weights, and the tensors first among them.
        first = len(nodes) - len(program.graph_signature.user_inputs)
        dims, environment = [], None
        for name, node in zip(call.inputs, nodes[first:], strict=False):
            for axis, dim in call.dims[name].items():
                size = node.meta["val"].shape[axis]
                if isinstance(size, torch.SymInt):
                    environment, size = size.node.shape_env, size.node.expr
                dims.append((dim, size))
        if environment is None:
            return cls(dims, {}, [])
        guards = [environment.replace(guard.expr) for guard in environment.guards]
        return cls(dims, dict(environment.var_to_range), guards)

    def admit(self, sizes: Mapping[str, int]) -> bool:
        """False where in doubt. PyTorch takes every symbolic size to be above 1."""
        values = {size: sizes[dim] for dim, size in self.dims if getattr(size, "is_Symbol", False)}
        for symbol, value in values.items():
            if not max(2, self.ranges[symbol].lower) <= value <= self.ranges[symbol].upper:
                return False
        for dim, size in self.dims:
            if (size if isinstance(size, int) else size.subs(values)) != sizes[dim]:
                return False
        outcomes = (guard.subs(values) for guard in self.guards)
        return all(not outcome.free_symbols and bool(outcome) for outcome in outcomes)
