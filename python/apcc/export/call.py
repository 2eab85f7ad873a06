"""One call of a module: its named arguments, its symbolic dimensions and its results."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_leaves

from apcc.errors import ExportError, list_names
from apcc.export.results import Results

Example = torch.Tensor | Sequence[object] | Mapping[str, object]
Dims = Sequence[str | None] | Mapping[str, Sequence[str | None]]


@dataclass(frozen=True)
class Call:
    """`inputs` are the tensor arguments, `settings` the rest, and `dims` are by input and axis."""

    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    settings: dict[str, object]
    dims: dict[str, dict[int, str]]
    results: Results

    @classmethod
    def bind(
        cls, module: torch.nn.Module, example: Example, dims: Dims, results: Results
    ) -> "Call":
        """Names the example's values after the forward's arguments."""
        inputs, settings = {}, {}
        for name, value in named_arguments(module, example).items():
            if isinstance(value, torch.Tensor):
                inputs[name] = _own_copy(value)
            elif any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(value)):
                raise ExportError(f"'{name}' holds tensors; make each an argument of its own")
            else:
                settings[name] = value
        if clashes := sorted(inputs.keys() & {*results.wanted(), *module.state_dict()}):
            raise ExportError(
                f"rename the argument {list_names(clashes)}: a weight or an output has that name"
            )
        return cls(module, inputs, settings, named_axes(inputs, dims), results)

    def sizes(self) -> dict[str, int]:
        """The example's size for each symbolic dimension."""
        return {
            dim: self.inputs[name].shape[axis]
            for name, axes in self.dims.items()
            for axis, dim in axes.items()
        }

    def run(self) -> dict[str, torch.Tensor]:
        """Runs the module, and returns the file's outputs."""
        inputs = {name: tensor.clone() for name, tensor in self.inputs.items()}
        return self.results.pick(self.module(**inputs, **self.settings))


def named_arguments(module: torch.nn.Module, example: Example) -> dict[str, object]:
    """The example's values, under the names of the forward's arguments."""
    signature = inspect.signature(module.forward)
    try:
        if isinstance(example, Mapping):
            bound = signature.bind(**example)
        else:
            bound = signature.bind(*([example] if isinstance(example, torch.Tensor) else example))
    except TypeError as error:
        raise ExportError(f"the example does not fit the model's forward: {error}") from error

    arguments: dict[str, object] = {}
    for name, value in bound.arguments.items():
        match signature.parameters[name].kind:
            case inspect.Parameter.VAR_KEYWORD:
                arguments |= value
            case inspect.Parameter.VAR_POSITIONAL | inspect.Parameter.POSITIONAL_ONLY:
                raise ExportError(f"inputs need names, but forward takes '{name}' only by position")
            case _:
                arguments[name] = value
    # Hugging Face models would otherwise fill a cache for generation.
    if "use_cache" in signature.parameters and hasattr(module, "config"):
        arguments.setdefault("use_cache", False)
    return arguments


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    """Given one tensor twice, the tracer would read only one of the two inputs."""
    if tensor.is_meta:
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def named_axes(inputs: Mapping[str, torch.Tensor], dims: Dims) -> dict[str, dict[int, str]]:
    """For each input, the names of its symbolic dimensions by axis."""
    if isinstance(dims, Mapping):
        by_input = dims
    else:
        by_input = {
            name: dims if isinstance(dims, str) else dims[: tensor.ndim]
            for name, tensor in inputs.items()
        }
    axes: dict[str, dict[int, str]] = {name: {} for name in inputs}
    sizes: dict[str, int] = {}
    for name, names in by_input.items():
        if name not in inputs:
            raise ExportError(f"dims names '{name}', but the inputs are {list_names(list(inputs))}")
        if isinstance(names, str) or len(names) > inputs[name].ndim:
            raise ExportError(f"dims for '{name}' must list at most {inputs[name].ndim} names")
        for axis, (dim, size) in enumerate(zip(names, inputs[name].shape, strict=False)):
            if dim is None:
                continue
            if size < 2:
                raise ExportError(
                    f"'{dim}' is {size} in the example's '{name}', which PyTorch takes to be "
                    "fixed; make it at least 2"
                )
            if sizes.setdefault(dim, size) != size:
                raise ExportError(
                    f"'{dim}' is both {sizes[dim]} and, in '{name}', {size}; give dims by input"
                )
            axes[name][axis] = dim
    return axes
