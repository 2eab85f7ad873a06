"""apcc from Python."""

from importlib import import_module
from typing import TYPE_CHECKING

from apcc.errors import Error, ExportError, ExportWarning, InputError, PlanWarning, RunError
from apcc.export import Export, export
from apcc.export.weightless import parameters_on_meta

if TYPE_CHECKING:
    from apcc.training import Plan, Step, compile

__all__ = [
    "Error",
    "Export",
    "ExportError",
    "ExportWarning",
    "InputError",
    "Plan",
    "PlanWarning",
    "RunError",
    "Step",
    "compile",
    "export",
    "parameters_on_meta",
]


def __getattr__(name: str) -> object:
    """Loads the compiler only on first use, so that `export` works from the sources alone."""
    if name not in {"Plan", "Step", "compile"}:
        raise AttributeError(f"module 'apcc' has no attribute '{name}'")
    return getattr(import_module("apcc.training"), name)
