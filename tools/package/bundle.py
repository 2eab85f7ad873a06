"""Copies programs and libraries with all that they load from our environments."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# What a private library merely instantiates, and others may bring too.
_SHARED_TEMPLATE = re.compile(r"(?!.*(google|onnx))_Z.*")


def output_of(*command: str | Path) -> str:
    """Runs a tool, which must succeed. The caller's library path could mislead it."""
    variables = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, env=variables
    ).stdout


@cache
def environment(name: str) -> Path:
    """The folder of an environment of third_party/env."""
    return Path(output_of(ROOT / "tools/env.sh", name).strip())


@dataclass(frozen=True)
class Bundle:
    """Every copy finds the others by relative paths, and needs only glibc from its host.

    Attributes:
        files: where each of our own programs and libraries goes.
        folder_of: where a library of those environments goes, by its name.
        private: matches the libraries whose symbols get a prefix, so that a process can hold
            another version of them too.
        renamed: matches those whose names get one, which the private ones need.
    """

    files: Mapping[Path, Path]
    folder_of: Callable[[str], Path]
    private: str = "$^"
    renamed: str = "$^"

    def write(self) -> None:
        """Each file is renamed into place, so a running program keeps its old one."""
        libraries = self._needed_libraries()
        names = {name: self._new_name(name) for name in libraries}
        copies = {path: self.folder_of(name) / names[name] for name, path in libraries.items()}
        copies |= self.files
        folders = sorted({path.parent for path in copies.values() if path.name.startswith("lib")})
        private = [path for name, path in libraries.items() if re.match(self.private, name)]
        with (
            tempfile.NamedTemporaryFile("w") as symbols,
            ThreadPoolExecutor(os.cpu_count()) as pool,
        ):
            hidden = {symbol for library in private for symbol in _own_symbols(library)}
            symbols.writelines(f"{symbol} apcc_{symbol}\n" for symbol in sorted(hidden))
            symbols.flush()
            renaming = Path(symbols.name) if hidden else None
            list(pool.map(lambda path: _copy(path, copies[path], folders, names, renaming), copies))

    def _needed_libraries(self) -> dict[str, Path]:
        listed = re.findall(r"\t(\S+) => (.*) \(0x", output_of("ldd", *self.files))
        own = {(environment(name) / "lib").resolve() for name in ("build", "package")}
        given = {path.resolve() for path in self.files}
        return {
            name: Path(path).resolve()
            for name, path in listed
            if Path(path).resolve().parent in own and Path(path).resolve() not in given
        }

    def _new_name(self, name: str) -> str:
        return name.replace("lib", "libapcc_", 1) if re.match(self.renamed, name) else name


def _own_symbols(library: Path) -> list[str]:
    listed = output_of(environment("build") / "bin/llvm-nm", "--dynamic", "--defined-only", library)
    # A is the name of a version.
    names = [
        line.split()[2].partition("@")[0] for line in listed.splitlines() if line.split()[1] != "A"
    ]
    names = [
        name for name in names if name not in {"_init", "_fini", "_end", "_edata", "__bss_start"}
    ]
    if library.name.startswith("libstdc++"):
        return names
    return [name for name in names if not _SHARED_TEMPLATE.fullmatch(name)]


def _copy(
    source: Path, target: Path, folders: list[Path], names: Mapping[str, str], symbols: Path | None
) -> None:
    patchelf = environment("package") / "bin/patchelf"
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(target.name + ".new")
    output_of(environment("build") / "bin/llvm-strip", "--strip-unneeded", "-o", unfinished, source)
    unfinished.chmod(0o755)
    needed = output_of(patchelf, "--print-needed", unfinished).split()
    edits = [
        word
        for old in needed
        if names.get(old, old) != old
        for word in ("--replace-needed", old, names[old])
    ]
    if edits:
        output_of(patchelf, *edits, unfinished)
    if target.name.startswith("lib"):
        output_of(patchelf, "--set-soname", target.name, unfinished)
    if symbols is not None:
        output_of(patchelf, "--rename-dynamic-symbols", symbols, unfinished)
    # Unlike RUNPATH, RPATH outranks LD_LIBRARY_PATH, which may hold another Abseil or libstdc++.
    rpath = ":".join(f"$ORIGIN/{os.path.relpath(folder, target.parent)}" for folder in folders)
    output_of(patchelf, "--force-rpath", "--set-rpath", rpath, unfinished)
    unfinished.replace(target)
