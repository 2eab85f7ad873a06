"""`make test-package` runs these, with dist/ written and the wheel on the path."""

import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    [archive] = (ROOT / "dist").glob("apcc-*.tar.gz")
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    [unpacked] = folder.iterdir()
    return unpacked.rename(folder / "moved tree")
