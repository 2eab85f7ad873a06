"""Installs apcc, or packs it. See `make install` and `make package`."""

import argparse
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from tools.package import trees
from tools.package.bundle import ROOT


def pack(folder: Path) -> None:
    """Writes a tarball of an installation, and a wheel."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    name = f"apcc-{version}-linux-x86_64"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        trees.write_installation(Path(scratch, name))
        archive = Path(scratch, f"{name}.tar.gz")
        with tarfile.open(archive, "w:gz", compresslevel=3) as tar:
            tar.add(Path(scratch, name), name)
        command = [
            sys.executable,
            "-m",
            "hatchling",
            "build",
            "--target",
            "wheel",
            "--directory",
            scratch,
        ]
        subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        for file in (archive, *Path(scratch).glob("*.whl")):
            print(f"Wrote {file.replace(folder / file.name)}")


def main() -> None:
    """Does the action on the folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["install", "pack", "programs"])
    parser.add_argument("folder")
    parser.add_argument("programs", nargs="*", type=Path)
    flags = parser.parse_args()
    if not flags.folder:
        parser.error("say where to install, as in: make install PREFIX=/opt/apcc")
    folder = Path(flags.folder).expanduser().absolute()
    try:
        if flags.action == "install":
            trees.write_installation(folder)
            print(f"Installed {folder}/bin/apcc")
        elif flags.action == "pack":
            pack(folder)
        else:
            trees.write_programs(folder, flags.programs)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
