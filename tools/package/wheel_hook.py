"""Has Hatchling build apcc's binaries, and put them into the wheel."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinariesHook(BuildHookInterface):  # type: ignore[misc]
    """pyproject.toml names this file."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Runs before the wheel is written."""
        if version == "editable":
            raise RuntimeError("apcc cannot be installed as editable; leave -e out")
        sys.path.insert(0, self.root)
        from tools.package.trees import write_wheel_files

        self._scratch = tempfile.TemporaryDirectory()
        package = Path(self._scratch.name)
        write_wheel_files(package)
        build_data["force_include"] |= {
            str(path): f"apcc/{path.name}" for path in package.iterdir()
        }
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-linux_x86_64"
