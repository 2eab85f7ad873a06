"""Trains a model on one device with PyTorch, the way that `apcc run` does."""

import copy
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import torch

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Optimizer:
    """One optimizer, for both apcc and PyTorch."""

    kind: Literal["sgd", "momentum", "adam", "adamw"]
    lr: float
    # None leaves each side to its own default.
    weight_decay: float | None = None
    clip_norm: float | None = None

    def flags(self) -> list[str]:
        """The flags for `apcc compile`."""
        flags = ["--optimizer", self.kind, "--lr", str(self.lr)]
        if self.weight_decay is not None:
            flags += ["--weight-decay", str(self.weight_decay)]
        if self.clip_norm is not None:
            flags += ["--clip-norm", str(self.clip_norm)]
        return flags

    def create(self, parameters: Iterable[torch.Tensor]) -> torch.optim.Optimizer:
        """PyTorch's fastest implementation."""
        group: dict[str, object] = {"params": list(parameters), "lr": self.lr}
        if self.weight_decay is not None:
            group["weight_decay"] = self.weight_decay
        match self.kind:
            case "sgd":
                return torch.optim.SGD([group])
            case "momentum":
                return torch.optim.SGD([group], momentum=0.9)
            case "adam":
                return torch.optim.Adam([group], fused=True)
            case "adamw":
                return torch.optim.AdamW([group], fused=True)


@dataclass(frozen=True)
class Run:
    """Each step's loss and duration, and the weights after the last step."""

    losses: list[float]
    seconds: list[float]
    weights: Tensors


def batch_at(data: Mapping[str, torch.Tensor], batch_size: int, step: int) -> Tensors:
    """The batch that a step takes from the data, wrapping round."""
    return {
        name: tensor.split(batch_size)[step % (len(tensor) // batch_size)]
        for name, tensor in data.items()
    }


def train(
    model: torch.nn.Module,
    data: Mapping[str, torch.Tensor],
    batch_size: int,
    optimizer: Optimizer,
    steps: int,
    *,
    autocast: torch.dtype | None = None,
) -> Run:
    """Trains a copy of `model`, which takes the tensors of `data` by name and returns its loss."""
    model = copy.deepcopy(model)
    update = optimizer.create(model.parameters())
    losses, seconds = [], []
    for step in range(steps):
        batch = batch_at(data, batch_size, step)
        start = time.perf_counter()
        update.zero_grad()
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            loss = model(**batch)
        loss.backward()
        if optimizer.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(model.parameters(), optimizer.clip_norm)
        update.step()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    return Run(losses, seconds, dict(model.state_dict()))
