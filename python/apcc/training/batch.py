"""The arguments of one step, as NumPy arrays or torch tensors."""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import torch

from apcc.errors import ExportError, InputError, list_names
from apcc.export.call import named_arguments

Array = torch.Tensor | npt.NDArray[np.generic]
Given = Array | Sequence[object] | Mapping[str, object]


@dataclass(frozen=True)
class Batch:
    """`tensors` and `settings` go by the names of the forward's arguments."""

    tensors: dict[str, torch.Tensor]
    settings: dict[str, object]
    is_numpy: bool

    @classmethod
    def bind(cls, module: torch.nn.Module, given: Given, like: "Batch | None" = None) -> "Batch":
        """Floats take the type that they have in `like`."""
        try:
            arguments = named_arguments(module, [given] if isinstance(given, np.ndarray) else given)
        except ExportError as error:
            raise InputError(str(error)) from None
        tensors: dict[str, torch.Tensor] = {}
        for name, value in arguments.items():
            if isinstance(value, torch.Tensor | np.ndarray | np.generic):
                tensors[name] = as_tensor(value)
            if like and name in tensors and name in like.tensors:
                wanted = like.tensors[name].dtype
                if tensors[name].is_floating_point() and wanted.is_floating_point:
                    tensors[name] = tensors[name].to(wanted)
        settings = {name: value for name, value in arguments.items() if name not in tensors}
        return cls(tensors, settings, any(isinstance(v, np.ndarray) for v in arguments.values()))

    def signature(self) -> Hashable:
        """Equal for batches that one plan takes."""
        shapes = ((name, tensor.dtype, tensor.shape) for name, tensor in self.tensors.items())
        return frozenset(shapes), repr(sorted(self.settings.items()))

    def on_cpu(self) -> dict[str, object]:
        """All arguments, as an example to export with."""
        tensors = {name: t if t.is_meta else t.cpu() for name, t in self.tensors.items()}
        return {**tensors, **self.settings}

    def narrowed_for(self, module: torch.nn.Module) -> "Batch | None":
        """With NumPy's default floats in the type of the module's own. None if that is the same."""
        types = (each.dtype for each in module.parameters() if each.is_floating_point())
        wanted = next(types, torch.float64)
        wide = {name: t for name, t in self.tensors.items() if t.dtype == torch.float64}
        if not (self.is_numpy and wide) or wanted == torch.float64:
            return None
        return replace(
            self, tensors=self.tensors | {name: t.to(wanted) for name, t in wide.items()}
        )

    def result(self, tensor: torch.Tensor) -> Array:
        """In the kind of array that the batch came in. NumPy has no bfloat16."""
        if not self.is_numpy:
            return tensor
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def as_tensor(array: Array | np.generic) -> torch.Tensor:
    """Shares the array's memory where it can."""
    if not isinstance(array, torch.Tensor):
        return torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return array.detach().contiguous() if array.is_cuda else array.detach()


def by_name(
    module: torch.nn.Module, inputs: tuple[object, ...], named_inputs: dict[str, object]
) -> Mapping[str, object]:
    """The arguments of a call, where one mapping, tuple or list stands for its entries."""
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        return {**inputs[0], **named_inputs}
    if len(inputs) == 1 and isinstance(inputs[0], tuple | list):
        inputs = tuple(inputs[0])
    names = list(inspect.signature(module.forward).parameters)
    if len(inputs) > len(names):
        raise InputError(f"the forward takes {len(names)} arguments, not {len(inputs)}")
    if twice := [name for name in names[: len(inputs)] if name in named_inputs]:
        raise InputError(f"{list_names(twice)} is given by position and by name")
    return dict(zip(names, inputs, strict=False)) | named_inputs
