"""One call of a module: its named arguments, its symbolic dimensions and its loss."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch.export import Dim, ExportedProgram
from torch.utils._pytree import tree_leaves

from apcc.errors import ExportError, list_names

Example = torch.Tensor | Sequence[object] | Mapping[str, object]
Dims = Sequence[str | None] | Mapping[str, Sequence[str | None]]


@contextmanager
def quiet_exporter() -> Iterator[list[warnings.WarningMessage]]:
    """Collects PyTorch's warnings instead of showing them: most are about its own internals."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield caught
    finally:
        logger.setLevel(level)


@dataclass(frozen=True)
class Call:
    """`inputs` are the tensor arguments, `settings` the rest, and `dims` are by input and axis."""

    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    settings: dict[str, object]
    dims: dict[str, dict[int, str]]

    @classmethod
    def bind(cls, module: torch.nn.Module, example: Example, dims: Dims) -> "Call":
        """Names the example's values after the forward's arguments."""
        inputs, settings = {}, {}
        for name, value in _arguments(module, example).items():
            if isinstance(value, torch.Tensor):
                inputs[name] = _own_copy(value)
            elif any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(value)):
                raise ExportError(f"'{name}' holds tensors; make each an argument of its own")
            else:
                settings[name] = value
        if clashes := sorted(inputs.keys() & {"loss", *module.state_dict()}):
            raise ExportError(
                f"rename the argument {list_names(clashes)}: a weight or the loss has that name"
            )
        return cls(module, inputs, settings, _named_axes(inputs, dims))

    def sizes(self) -> dict[str, int]:
        """The example's size for each symbolic dimension."""
        return {
            dim: self.inputs[name].shape[axis]
            for name, axes in self.dims.items()
            for axis, dim in axes.items()
        }

    def loss(self) -> torch.Tensor:
        """Runs the module."""
        inputs = {name: tensor.clone() for name, tensor in self.inputs.items()}
        return _find_loss(self.module(**inputs, **self.settings))

    def trace(self) -> tuple[ExportedProgram, list[str]]:
        """The graph from the inputs, in their order, to the loss, and the tracer's warnings."""
        shapes = {name: dict.fromkeys(axes, Dim.DYNAMIC) for name, axes in self.dims.items()}
        try:
            with (
                # A hook, since a wrapper would put a prefix on every name.
                self.module.register_forward_hook(lambda _, __, output: _find_loss(output)),
                torch.enable_grad(),
                quiet_exporter() as caught,
            ):
                traced = torch.export.export(
                    self.module,
                    (),
                    {**self.inputs, **self.settings},
                    dynamic_shapes=shapes | dict.fromkeys(self.settings) if self.sizes() else None,
                    strict=False,
                )
        except ExportError:
            raise
        except Exception as error:
            raise ExportError(f"torch.export cannot trace the model: {error}") from error
        return traced, [str(warning.message) for warning in caught]


def _arguments(module: torch.nn.Module, example: Example) -> dict[str, object]:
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


def _named_axes(inputs: Mapping[str, torch.Tensor], dims: Dims) -> dict[str, dict[int, str]]:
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


def _find_loss(output: object) -> torch.Tensor:
    if isinstance(output, Mapping):
        output = output.get("loss")
    elif hasattr(output, "loss"):
        output = output.loss
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, torch.Tensor) or output.ndim != 0 or not output.is_floating_point():
        raise ExportError(
            "the model returns no loss: a float scalar, alone, first in a tuple, or named `loss`. "
            "A Hugging Face model needs `labels` in the example"
        )
    return output
