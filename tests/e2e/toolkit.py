"""The doubles of NVIDIA's libraries, and the real compiler of the installed toolkit."""

import ctypes
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

DOUBLES = Path(__file__).resolve().parents[2] / "bazel-bin/tests/cuda/doubles/lib"

# As runtime/cuda/compiler.cc passes them.
_OPTIONS = ("--std=c++17", "--device-as-default-execution-space")
_INCLUDE = re.compile(r"^#include .*", re.MULTILINE)


@cache
def home() -> Path | None:
    """Found as the build finds it. None if the build had no toolkit, and so made no doubles."""
    nvcc = shutil.which("nvcc")
    default = str(Path(nvcc).resolve().parents[1]) if nvcc else "/usr/local/cuda"
    folder = os.environ.get("CUDA_HOME", default)
    return Path(folder) if folder and (DOUBLES / "libcuda.so.1").exists() else None


@cache
def _nvrtc() -> ctypes.CDLL:
    # NVRTC opens its built-ins by name, and does not look in its own folder.
    ctypes.CDLL(str(min(home().glob("lib*/libnvrtc-builtins.so.*"))))
    return ctypes.CDLL(str(min(home().glob("lib*/libnvrtc.so.*"))))


def _uncached() -> list[str]:
    """From 12.9 on, NVRTC may answer from the driver's cache, and then has no report."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    _nvrtc().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return ["--no-cache"] if (major.value, minor.value) >= (12, 9) else []


def _fetch(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(_nvrtc(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(_nvrtc(), f"nvrtcGet{what}")(program, text)
    return text.raw


def compile_text(text: str, headers: Path, architecture: int) -> str:
    """Makes machine code with the real NVRTC, and returns what `ptxas -v` says of it."""
    program = ctypes.c_void_p()
    assert not _nvrtc().nvrtcCreateProgram(
        ctypes.byref(program), text.encode(), b"kernels.cu", 0, None, None
    )
    try:
        words = [f"--gpu-architecture=sm_{architecture}", f"-I{headers}", "--ptxas-options=-v"]
        words += [*_OPTIONS, *_uncached()]
        options = (ctypes.c_char_p * len(words))(*(word.encode() for word in words))
        failed = _nvrtc().nvrtcCompileProgram(program, len(words), options)
        log = _fetch(program, "ProgramLog").decode()
        assert not failed, log
        assert _fetch(program, "CUBIN").startswith(b"\x7fELF")
        return log
    finally:
        _nvrtc().nvrtcDestroyProgram(ctypes.byref(program))


def compile_together(sources: Iterable[Path], architecture: int) -> None:
    """Kernels that include the same headers, which lie beside them, share one reading of those."""
    groups: dict[tuple[Path, str], list[str]] = defaultdict(list)
    for number, source in enumerate(sources):
        text = source.read_text()
        body = _INCLUDE.sub("", text).replace('extern "C" __global__', "__global__")
        groups[source.parent, "\n".join(_INCLUDE.findall(text))].append(
            f'namespace kernel{number} {{\n#line 1 "{source.name}"\n{body}\n}}'
        )
    for (headers, includes), bodies in groups.items():
        log = compile_text("\n".join([includes, *bodies]), headers, architecture)
        assert log.count("Compiling entry function") == len(bodies), log


def spilled_bytes(source: Path, architecture: int) -> int:
    """Compiles the kernel alone, as apcc does, since company could change what is inlined."""
    log = compile_text(source.read_text(), source.parent, architecture)
    counts = re.findall(r"(\d+) bytes spill", log)
    assert counts, log
    return sum(map(int, counts))
