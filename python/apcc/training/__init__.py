"""Compiles a PyTorch module, and steps it from the user's own loop."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

import torch

from apcc.errors import ExportError, InputError
from apcc.export.call import Dims
from apcc.training.batch import Batch, Given
from apcc.training.compiler import Compiler
from apcc.training.flags import Setting, flags_of
from apcc.training.plan import Machine, Plan, Step

__all__ = ["Plan", "Step", "compile"]

_Path = str | os.PathLike[str]


def compile(
    module: torch.nn.Module,
    example_inputs: Given,
    *,
    mesh: str | Mapping[str, int] | None = None,
    shard: Mapping[str, str] | Sequence[str] = (),
    auto: bool = False,
    optimizer: str | None = None,
    job: _Path | None = None,
    dims: Dims = (),
    outputs: Sequence[str] = (),
    compare: bool = True,
    weights: _Path | Sequence[_Path] = (),
    resume: _Path | None = None,
    backend: Literal["cpu", "cuda"] = "cpu",
    threads: int = 0,
    seed: int = 0,
    **settings: Setting,
) -> Plan:
    """Gives a plan that holds its own copy of the module's weights, split over its ranks.

    Args:
        module: as for `export`. Its parameters may be on the meta device.
        example_inputs: one batch of the forward's arguments, by position or by name.
        mesh: the axes, outermost first, as in `{"dp": 2, "tp": 2}` or `"dp=2,tp=2"`.
        shard: a layout for the values whose names match each glob, as in `{"*.fc.weight": "tp,_"}`.
        auto: searches for whatever the other arguments leave open, over all of `cluster`.
        optimizer: sgd, momentum, adam, adamw, or none for gradients alone. Without one, here or
            in `job`, the plan only infers.
        job: a job file, which the other arguments override.
        dims: symbolic dimensions, as for `export`. New sizes of those need no second export.
        outputs: results to give beside the loss, as for `export`.
        compare: checks one step of the export against PyTorch, if the module has weights.
        weights: safetensors files or Hugging Face folders to start from. Later ones win.
        resume: a checkpoint to go on from, saved on any mesh.
        backend: where the ranks run. With cuda, rank r takes GPU r.
        threads: for each rank. 0 shares the cores among them.
        seed: for weights that start at random, and for dropout.
        settings: any other flag of `apcc compile`, as in `lr=1e-4`, `zero=3`, `no_overlap=True` or
            `freeze=["*.wte.weight"]`.

    Raises:
        ExportError: the module cannot be captured so that it trains as it does in PyTorch.
        InputError: a setting is wrong, or the model has an operator that apcc lacks.
        RunError: nothing fits the cluster, or the plan does not fit this machine.
    """
    if backend not in {"cpu", "cuda"}:
        raise InputError(f"apcc has no '{backend}' back end; use cpu or cuda")
    if seed < 0:
        raise InputError(f"the seed is {seed}; it must be at least 0")
    outputs = [outputs] if isinstance(outputs, str) else outputs
    flags = flags_of(
        {"mesh": mesh, "shard": shard, "auto": auto, "optimizer": optimizer} | settings
    )
    example = Batch.bind(module, example_inputs)
    rest = (flags, os.fspath(job or ""), dims, outputs)
    try:
        compiler = Compiler(module, example, *rest, compare=compare)
    except (ExportError, InputError):
        # Only now, since a module that does take float64 must not lose its precision.
        if (narrowed := example.narrowed_for(module)) is None:
            raise
        compiler = Compiler(module, narrowed, *rest, compare=compare)
    files = [weights] if isinstance(weights, str | os.PathLike) else weights
    machine = Machine(backend == "cuda", threads)
    return Plan(
        compiler, machine, seed, [os.fspath(file) for file in files], os.fspath(resume or "")
    )
