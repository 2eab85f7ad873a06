"""What the package raises and warns of."""

from collections.abc import Sequence


class Error(Exception):
    """Any failure of apcc's."""


class InputError(Error, ValueError):
    """A model, a setting or a tensor that apcc refuses. Nothing has changed."""


class RunError(Error, RuntimeError):
    """A compilation or a step that failed, as for lack of memory or a label out of range."""


class PlanWarning(UserWarning):
    """The plan runs, but may not be what was meant."""


class ExportError(Error):
    """The model cannot be written as a file that trains as it does in PyTorch."""


class ExportWarning(UserWarning):
    """The file was written, but may not be what was meant, or was not checked."""


def list_names(names: Sequence[str]) -> str:
    """The first few names, quoted, for a message."""
    shown = 6
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(f"'{name}'" for name in names[:shown]) + rest
