"""How apcc ends when it cannot do what it is asked."""

import pytest

from tools.reference.cli import ApccError

FAILED, BAD_INPUT = 1, 2


def refuses(message: str, status: int = BAD_INPUT) -> pytest.RaisesExc[ApccError]:
    """A context in which a command must exit with `status`, and a match for `message`."""
    return pytest.RaisesExc(ApccError, match=message, check=lambda error: error.status == status)
