"""Between a plan's weights and its module's state dict, whose keys need not be their names."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from apcc import _native
from apcc.errors import InputError, PlanWarning, list_names
from apcc.export import state
from apcc.training.batch import Array, as_tensor


@dataclass(frozen=True)
class _Weight:
    name: str
    keys: list[str]
    trained: bool


class Weights:
    """Reads and writes those of any plan of one module."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        # By key, what was loaded into weights that the plan holds in fewer bits.
        self._unrounded: dict[str, torch.Tensor] = {}

    def read(self, plan: _native.Plan, session: _native.Session) -> dict[str, torch.Tensor]:
        """A state dict. Entries that are no weights of the plan are the module's."""
        own = self._module.state_dict()
        weights: dict[str, torch.Tensor] = {}
        rounded = []
        for weight in self._keyed(plan):
            key, held = weight.keys[0], session.read(weight.name)
            if held.itemsize < own[key].itemsize:
                if (whole := _rounding_to(held, self._unrounded.get(key), own[key])) is None:
                    rounded.append(key)
                else:
                    held = whole
            weights |= dict.fromkeys(weight.keys, held.to(own[key].dtype))
        if rounded:
            warnings.warn(
                f"the plan holds the untrained {list_names(rounded)} only in 16 bits, and the "
                "module has other values, so they come back rounded",
                PlanWarning,
                stacklevel=3,
            )
        return {key: weights.get(key, value) for key, value in own.items()}

    def write(
        self,
        plan: _native.Plan,
        session: _native.Session,
        weights: Mapping[str, Array],
        *,
        strict: bool,
    ) -> None:
        """Checks all of a state dict before it changes anything."""
        own, keyed = self._module.state_dict(), self._keyed(plan)
        given = {
            key: as_tensor(values)
            for key, values in weights.items()
            if isinstance(own.get(key), torch.Tensor)
        }
        if strict and (unknown := sorted(weights.keys() - own.keys())):
            raise InputError(f"the model has no weight {list_names(unknown)}")
        if strict and (missing := [each.keys[0] for each in keyed if not given.keys() & each.keys]):
            raise InputError(f"the weights lack {list_names(missing)}")
        if misfits := [key for key, t in given.items() if t.shape != own[key].shape or t.is_meta]:
            raise InputError(
                f"the weights have another shape, or no values, for {list_names(misfits)}"
            )
        for weight in keyed:
            for key in [key for key in weight.keys if key in given][:1]:
                session.write(weight.name, given[key].to(own[key].dtype))
                if not weight.trained and session.read(weight.name).itemsize < own[key].itemsize:
                    self._unrounded[weight.keys[0]] = given[key]

    def shared(self, one: _native.Plan, other: _native.Plan) -> list[str]:
        """A name for each of the module's weights that both plans hold."""
        own = {name for names in state.names_by_tensor(self._module).values() for name in names}
        held = {name for names in _weights_of(one) for name in names}
        both = own & held
        return [names[0] for names in _weights_of(other) if names[0] in both]

    def _keyed(self, plan: _native.Plan) -> list[_Weight]:
        keys = state.state_keys(self._module)
        by_name: dict[str, list[str]] = {}
        for tensor, names in state.names_by_tensor(self._module).items():
            by_name |= dict.fromkeys(names, keys[tensor])
        weights = [
            _Weight(names[0], [*{key: 0 for n in names for key in by_name.get(n, ())}], trained)
            for names, trained in _weights_of(plan).items()
        ]
        # Such an entry may have been computed from a weight that has no key.
        known = {key for each in keys.values() for key in each}
        has_derived = any(
            isinstance(value, torch.Tensor) and key not in known and "_extra_state" not in key
            for key, value in self._module.state_dict().items()
        )
        if lost := [
            each.name for each in weights if not each.keys and (each.trained or has_derived)
        ]:
            raise InputError(
                f"the module's state_dict() leaves out {list_names(lost)}, or holds only tensors "
                "that are computed from them; remove the hook or the override that does so, or "
                "use save_checkpoint"
            )
        return [each for each in weights if each.keys]


def _weights_of(plan: _native.Plan) -> dict[tuple[str, ...], bool]:
    """By each one's names, whether it is trained."""
    return {(each.name, *each.aliases): each.trained for each in plan.tensors if each.is_weight}


def _rounding_to(held: torch.Tensor, *originals: torch.Tensor | None) -> torch.Tensor | None:
    for original in originals:
        if original is not None and not original.is_meta and original.to(held).equal(held):
            return original.to("cpu", copy=True)
    return None
