"""Sets PyTorch up in the processes that run tests. xdist's controller only hands them out."""

import gc
import os

import pytest

# Imports and exports make millions of objects, and the collector would keep going through them.
gc.set_threshold(100_000)

# PyTorch would fault its large tensors in by small pages.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("dist") == "no":
        config.pluginmanager.import_plugin("tests.quick_pytorch")
