"""A module as it was compiled, which later exports must find unchanged."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn


class Snapshot:
    """Its attributes, hooks, submodules and frozen parameters, and the state of autocast.

    It reaches into an attribute's own list or dictionary, and no deeper.
    """

    def __init__(self, module: nn.Module) -> None:
        self._attributes = {part: _copied(vars(part)) for part in module.modules()}
        self._trained = {each: each.requires_grad for each in module.parameters()}
        self._autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
        self.is_training = any(part.training for part in module.modules())

    @contextmanager
    def restored(self, *, evaluating: bool = False) -> Iterator[None]:
        """Eval mode is set without `eval()`, since an override of that may write to weights."""
        with ExitStack() as stack:
            for part, attributes in self._attributes.items():
                stack.callback(_replace_attributes, part, dict(vars(part)))
                _replace_attributes(part, _copied(attributes))
                part.training = part.training and not evaluating
            for parameter, is_trained in self._trained.items():
                stack.callback(parameter.requires_grad_, parameter.requires_grad)
                parameter.requires_grad_(is_trained)
            stack.enter_context(torch.autocast("cpu", *self._autocast))
            yield

    def own_switches(self) -> list[str]:
        """The classes that override `train` or `eval`, but for those of the known libraries."""
        return sorted(
            {
                type(part).__name__
                for part in self._attributes
                for method in (type(part).train, type(part).eval)
                if not method.__module__.startswith(("torch.", "transformers."))
            }
        )


def _copied(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value.copy() if type(value) in (dict, OrderedDict, list, set) else value
        for name, value in attributes.items()
    }


def _replace_attributes(part: nn.Module, attributes: dict[str, Any]) -> None:
    vars(part).clear()
    vars(part).update(attributes)
