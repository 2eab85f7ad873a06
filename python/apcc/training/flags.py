"""Keyword arguments as the flags of `apcc compile`."""

import os
from collections.abc import Mapping, Sequence

Scalar = str | int | float | os.PathLike[str]
Setting = Scalar | Sequence[Scalar] | Mapping[str, Scalar] | None
Flags = list[tuple[str, str]]

# Its values are words, where other flags with a bool are switches.
_TAKES_BOOL = "--reshard-after-forward"


def flags_of(settings: Mapping[str, Setting]) -> Flags:
    """A list or a mapping repeats its flag, and None or False leaves it out."""
    flags: Flags = []
    for name, setting in settings.items():
        flag = "--" + name.replace("_", "-")
        flags += [(flag, value) for value in _values(flag, setting)]
    return flags


def _values(flag: str, setting: Setting) -> list[str]:
    if isinstance(setting, bool):
        return [str(setting).lower()] if flag == _TAKES_BOOL else [""] * setting
    if isinstance(setting, Mapping):
        pairs = [f"{key}={value}" for key, value in setting.items()]
        return [",".join(pairs)] if flag == "--mesh" and pairs else pairs
    if isinstance(setting, Sequence) and not isinstance(setting, str):
        return [str(value) for value in setting]
    return [] if setting is None else [str(setting)]
