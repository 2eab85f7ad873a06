"""The tiny models of the compatibility files, each as a Program and as the same in PyTorch."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from tools.reference.training import Tensors

# A message as in JSON.
Message = dict[str, Any]

BATCH = 4
_ROWS = 3 * BATCH


def _weight(*shape: int) -> nn.Parameter:
    # Sixty-fourths are exact in f32, and short in text.
    return nn.Parameter(torch.randint(-48, 49, shape) / 64)


def _node(op: str, inputs: str, output: str, **attributes: int | list[int]) -> Message:
    node: Message = {"op": op, "inputs": inputs.split(), "outputs": output.split()}
    if attributes:
        node["attributes"] = [
            {"name": name, "ints": value if isinstance(value, list) else [value]}
            for name, value in attributes.items()
        ]
    return node


class Model(nn.Module):
    """Its `forward` takes the tensors of `data` by name, and gives the loss."""

    data: Tensors

    def nodes(self) -> list[Message]:
        """They compute `y`, whose mean squared distance from the input `target` is the loss."""
        raise NotImplementedError

    def constants(self) -> dict[str, list[int]]:
        """The lists of integers that the nodes read."""
        return {}

    def program(self) -> Message:
        """With its weights spelled out."""
        return {
            "format_version": 1,
            "name": type(self).__name__.lower(),
            "inputs": [
                {
                    "name": name,
                    "type": "F32" if rows.is_floating_point() else "I64",
                    "shape": ["batch", *map(str, rows.shape[1:])],
                }
                for name, rows in self.data.items()
            ],
            "parameters": [
                {
                    **(form := {"type": "F32", "shape": list(weight.shape)}),
                    "name": name,
                    "source": {"values": {**form, "floats": weight.flatten().tolist()}},
                }
                for name, weight in self.named_parameters()
            ],
            "constants": [
                {"name": name, "value": {"type": "I64", "shape": [len(ints)], "ints": ints}}
                for name, ints in self.constants().items()
            ],
            "nodes": [
                *self.nodes(),
                _node("Sub", "y target", "error"),
                _node("Mul", "error error", "squares"),
                _node("ReduceMean", "squares", "loss", keepdims=0),
            ],
            "outputs": ["loss"],
        }


class Table(Model):
    """A table that is just too long for its fingerprint to cover all of it."""

    def __init__(self) -> None:
        super().__init__()
        self.w = _weight(520, 2)
        self.data = {"ids": torch.randint(520, (_ROWS,)), "target": torch.randn(_ROWS, 2)}

    def forward(self, ids: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """The loss."""
        return functional.mse_loss(self.w[ids], target)

    def nodes(self) -> list[Message]:
        """As `forward`."""
        return [_node("Gather", "w ids", "y")]


class Mlp(Model):
    """Two layers, for two stages."""

    def __init__(self) -> None:
        super().__init__()
        self.w1, self.w2 = _weight(3, 4), _weight(4, 2)
        self.data = {"x": torch.randn(_ROWS, 3), "target": torch.randn(_ROWS, 2)}

    def forward(self, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """The loss."""
        return functional.mse_loss((x @ self.w1).tanh() @ self.w2, target)

    def nodes(self) -> list[Message]:
        """As `forward`."""
        return [
            _node("MatMul", "x w1", "product"),
            _node("Tanh", "product", "hidden"),
            _node("MatMul", "hidden w2", "y"),
        ]


class Medley(Model):
    """A lookup, a convolution, attention, a running sum and a choice of experts."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.filter, self.experts = _weight(5, 2), _weight(3, 3, 1), _weight(2, 2, 2)
        self.data = {"ids": torch.randint(5, (_ROWS, 3)), "target": torch.randn(_ROWS, 3, 1, 2)}

    def forward(self, ids: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """The loss."""
        mixed = functional.conv1d(self.table[ids], self.filter)
        sums = ((mixed @ mixed.mT).softmax(-1) @ mixed).cumsum(1)
        chosen = self.experts[sums.topk(1).indices.squeeze(-1)]
        return functional.mse_loss(sums.unsqueeze(2) @ chosen, target)

    def constants(self) -> dict[str, list[int]]:
        """For axes and counts."""
        return {"one": [1], "two": [2]}

    def nodes(self) -> list[Message]:
        """As `forward`."""
        return [
            _node("Gather", "table ids", "rows"),
            _node("Conv", "rows filter", "mixed"),
            _node("Transpose", "mixed", "keys", perm=[0, 2, 1]),
            _node("MatMul", "mixed keys", "scores"),
            _node("Softmax", "scores", "shares"),
            _node("MatMul", "shares mixed", "attended"),
            _node("CumSum", "attended one", "sums"),
            _node("TopK", "sums one", "best places"),
            _node("Squeeze", "places two", "choices"),
            _node("Gather", "experts choices", "chosen"),
            _node("Unsqueeze", "sums two", "vectors"),
            _node("MatMul", "vectors chosen", "y"),
        ]
