"""What an installation and a wheel hold, and where."""

import re
import shutil
import subprocess
from pathlib import Path

from tools.package.bundle import ROOT, Bundle, environment, output_of

_PROTOBUF = r"lib(protobuf|onnx|utf8_)"
_CXX_RUNTIME = r"libstdc\+\+|libgcc_s"
_PROGRAM = "tools/apcc:shared/apcc"
_EXTENSIONS = ("_native.abi3.so", "_native.cpython-311-x86_64-linux-gnu.so")


def write_installation(prefix: Path) -> None:
    """Programs, libraries, headers, the CMake package, protos and shell completions."""
    lib = prefix / "lib"
    files = _built(
        {
            _PROGRAM: prefix / "bin/apcc",
            "tools/apcc-opt:apcc-opt": prefix / "bin/apcc-opt",
            "api:libapcc.so": lib / "libapcc.so",
            "api:libapcc_runtime.so": lib / "libapcc_runtime.so",
        }
    )
    # All of Abseil, since a consumer gets all its headers.
    files |= {
        path: lib / "apcc" / path.name
        for path in (environment("build") / "lib").glob("libabsl_*.so.*")
        if not re.search("test|mock|matchers", path.name)
    }
    # A consumer whose own C++ runtime is newer must not find ours.
    Bundle(
        files,
        lambda name: lib / ("apcc/cxx" if re.match(_CXX_RUNTIME, name) else "apcc"),
        private=_PROTOBUF,
        renamed=_PROTOBUF,
    ).write()

    for source, target in {
        ROOT / "include/apcc": "include/apcc",
        environment("build") / "include/absl": "include/absl",
        environment("package") / "include/dlpack": "include/dlpack",
        ROOT / "tools/package/cmake": "lib/cmake/apcc",
        ROOT / "proto": "share/apcc/proto",
    }.items():
        shutil.copytree(
            source,
            prefix / target,
            ignore=shutil.ignore_patterns("BUILD.bazel"),
            dirs_exist_ok=True,
        )
    cxx_runtime = (environment("build") / "lib/libstdc++.so.6").resolve()
    (lib / "cmake/apcc/libstdc++.version").write_text(cxx_runtime.name.partition(".so.")[2] + "\n")
    for shell, target in {
        "bash": "bash-completion/completions/apcc",
        "fish": "fish/vendor_completions.d/apcc.fish",
    }.items():
        script = prefix / "share" / target
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(output_of(prefix / "bin/apcc", "--completion", shell))


def write_wheel_files(package: Path) -> None:
    """The binaries of the Python package. They share no library with what else Python loads."""
    targets = {_PROGRAM: package / "bin/apcc", "api:libapcc.so": package / "lib/libapcc.so"}
    targets |= {f"python/native:{name}": package / name for name in _EXTENSIONS}
    private = rf"{_PROTOBUF}|libstdc\+\+|libgomp"
    Bundle(_built(targets), lambda _: package / "lib", private=private, renamed="lib").write()


def write_programs(prefix: Path, programs: list[Path]) -> None:
    """Programs that are built already, in bin and lib."""
    Bundle(
        {path: prefix / "bin" / path.name for path in programs}, lambda _: prefix / "lib"
    ).write()


def _built(targets: dict[str, Path]) -> dict[Path, Path]:
    subprocess.run(
        [ROOT / "tools/bazel.sh", "build", *(f"//{name}" for name in targets)], cwd=ROOT, check=True
    )
    return {ROOT / "bazel-bin" / name.replace(":", "/"): path for name, path in targets.items()}
