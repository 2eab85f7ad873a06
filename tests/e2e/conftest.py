"""Loads the fixtures where tests run, and orders the files so that all workers end together."""

import pytest

# These mostly wait, so they go first, while the tests of the packages can use the core.
_WAITING = ("test_launch_faults",)
# The long ones, of which the first exports the zoo. The short ones that follow fill the gaps.
_LONG = (
    "test_architectures",
    "test_cuda",
    "test_search",
    "test_attention",
    "test_apcc_export_command",
    "test_pipeline_parity",
    "test_zero_parity",
    "test_apcc_export",
    "test_precision",
    "test_checkpoints",
    "test_exports",
    "test_evaluation",
    "test_gpt2",
    "test_launch",
    "test_parallelism",
)


def pytest_configure(config: pytest.Config) -> None:
    """Only the controller distributes. It imports no model, since the workers wait for it."""
    if config.getoption("dist") == "no":
        config.pluginmanager.import_plugin("tests.e2e.fixtures")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    places = {name: place for place, name in enumerate((*_WAITING, *_LONG))}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))
