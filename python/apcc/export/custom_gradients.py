"""Finds the Python code that a model runs in its backward pass, which no file can hold."""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as every_module
from torch.nn.modules._functions import BackwardHookFunction
from torch.utils.checkpoint import CheckpointFunction

# Stands for a node that goes into the file as it is, such as `modes.by_mode` writes.
_ONNX_NODE = "GeneratedBackwardFor_onnx_symbolic_"


def describe_hook(hook: object, place: str) -> str:
    """A gradient hook's name and place, for a message."""
    function = getattr(hook, "hook", hook)
    return f"the gradient hook {getattr(function, '__name__', type(function).__name__)} {place}"


def registered_hooks(module: nn.Module) -> list[str]:
    """Describes the gradient hooks on the module's parts and parameters."""
    tables: list[tuple[Any, str]] = [
        (every_module._global_backward_hooks, "on every module"),
        (every_module._global_backward_pre_hooks, "on every module"),
    ]
    for path, part in module.named_modules():
        place = f"on '{path}'" if path else "on the model"
        tables += [(part._backward_hooks, place), (part._backward_pre_hooks, place)]
    for name, parameter in module.named_parameters():
        hooks = (parameter._backward_hooks, parameter._post_accumulate_grad_hooks)
        tables += [(table, f"on '{name}'") for table in hooks]
    return [describe_hook(hook, at) for table, at in tables for hook in (table or {}).values()]


def behind(result: Tensor) -> list[str]:
    """Describes the custom Functions, and the hooks on a grad_fn, that its gradient meets."""
    found = []
    pending, seen = [result.grad_fn], set()
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        pending += [earlier for earlier, _ in node.next_functions]
        function = getattr(node, "_forward_cls", None)
        # It carries the module hooks that `registered_hooks` names.
        if function is BackwardHookFunction:
            continue
        if function is CheckpointFunction:
            found.append("the backward of a checkpoint, unless it has use_reentrant=False")
        elif function is not None and not function.__name__.startswith(_ONNX_NODE):
            found.append(f"the backward of the autograd.Function {function.__name__}")
        for register in (node.register_hook, node.register_prehook):
            # Only a new hook's handle leads to the node's others.
            with register(print) as handle:
                hooks = handle.hooks_dict_ref()
            found += [describe_hook(hook, f"on {node.name()}") for hook in (hooks or {}).values()]
    return found
