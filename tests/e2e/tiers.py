"""Says which cases of a sweep `make test-quick` keeps."""

from collections.abc import Container, Iterable

import pytest


def slow_except(cases: Iterable[object], quick: Container[object]) -> list[object]:
    """The cases of a `parametrize` of one argument."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]
