"""What the package raises and warns of."""

from collections.abc import Sequence


class ExportError(Exception):
    """The model cannot be written as a file that trains as it does in PyTorch."""


class ExportWarning(UserWarning):
    """The file was written, but may not be what was meant, or was not checked."""


def list_names(names: Sequence[str]) -> str:
    """The first few names, quoted, for a message."""
    shown = 6
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(f"'{name}'" for name in names[:shown]) + rest
