"""What a module carries from one step to the next, and running it without changing that."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn, strided


def names_by_tensor(module: nn.Module) -> dict[Tensor, list[str]]:
    """Each parameter and buffer, with all its names."""
    names: dict[Tensor, list[str]] = {}
    for name, tensor in (
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    ):
        names.setdefault(tensor, []).append(name)
    return names


def state_keys(module: nn.Module) -> dict[Tensor, list[str]]:
    """Each parameter's and buffer's keys in the state dict, which hooks may rename or leave out."""
    keys: dict[Tensor, list[str]] = {tensor: [] for tensor in names_by_tensor(module)}
    weights = {_identity(tensor): tensor for tensor in keys}
    for key, value in module.state_dict(keep_vars=True).items():
        if isinstance(value, Tensor):
            weight = value if value in keys else weights.get(_identity(value))
            if weight is not None:
                keys[weight].append(key)
    return keys


def _identity(tensor: Tensor) -> Hashable:
    """Equal for a tensor and what `detach()` gives, unless it has no memory."""
    if tensor.layout != strided or not tensor.data_ptr():
        return id(tensor)
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def is_trained(tensor: Tensor) -> bool:
    """Whether an optimizer would move it."""
    return isinstance(tensor, nn.Parameter) and tensor.requires_grad


def untrained(module: nn.Module) -> dict[str, Tensor]:
    """The buffers and frozen parameters, which the forward may update, by their first names."""
    return {
        names[0]: tensor
        for tensor, names in names_by_tensor(module).items()
        if not is_trained(tensor)
    }


def weight_at(module: nn.Module, name: str) -> Tensor:
    """The tensor that the module holds now under a parameter's or buffer's name."""
    path, _, attribute = name.rpartition(".")
    tensor: Tensor = getattr(module.get_submodule(path), attribute)
    return tensor


@contextmanager
def substituted(module: nn.Module, substitutes: Mapping[Tensor, Tensor]) -> Iterator[None]:
    """Replaces weights for a while, and then undoes every assignment to the modules' attributes."""
    tables: list[dict[str, Any]] = []
    for part in module.modules():
        tables += [part._parameters, part._buffers, vars(part)]
    before = [dict(table) for table in tables]
    try:
        for table in tables:
            for name, value in table.items():
                if isinstance(value, Tensor):
                    table[name] = substitutes.get(value, value)
        yield
    finally:
        for table, contents in zip(tables, before, strict=True):
            table.clear()
            table.update(contents)


def copy_of(tensor: Tensor) -> Tensor:
    """A substitute for an untrained weight."""
    copy = tensor.detach().clone()
    return nn.Parameter(copy, requires_grad=False) if isinstance(tensor, nn.Parameter) else copy
