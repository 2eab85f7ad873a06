"""A moved installation serves a C++ project that has only the system's compiler and CMake."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SYSTEM = {"PATH": "/usr/local/bin:/usr/bin:/bin"}

needs_cmake = pytest.mark.skipif(
    not all(shutil.which(tool, path=SYSTEM["PATH"]) for tool in ("cmake", "g++")),
    reason="the system has no cmake or g++",
)


def run(*command, env=SYSTEM):
    result = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(project, tree, folder):
    source = shutil.copytree(project, folder / "source")
    run("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={tree}")
    run("cmake", "--build", folder, "--parallel", 2)


def test_programs_need_no_environment(tree):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run(tree / "bin/apcc", "--version", env={}).startswith(f"apcc {version}\n")
    assert f'"{version}"' in (tree / "lib/cmake/apcc/apccConfigVersion.cmake").read_text()
    assert "apcc-fuse" in run(tree / "bin/apcc-opt", "--help", env={})
    loaded = run("ldd", *(tree / "bin").iterdir(), *(tree / "lib").glob("*.so"))
    outside = {name for name, path in re.findall(r"(\S+) => (.*)", loaded) if str(tree) not in path}
    assert outside <= {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"}


def test_only_the_api_is_visible(tree):
    for library in (tree / "lib").rglob("*.so*"):
        names = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
        if library.parent.name == "lib":
            assert names
            assert [name for name in names if not re.match("_ZNK?4apcc3api", name)] == []
        assert [name for name in names if re.match("_Z.*(6google|4onnx|4llvm|4mlir)", name)] == []
    assert not re.search("onnx|highs", run("ldd", tree / "lib/libapcc_runtime.so"))


@needs_cmake
def test_the_embedding_example_trains(tree, tmp_path):
    build(ROOT / "examples/embed", tree, tmp_path)
    output = run(tmp_path / "embed", env={})
    assert "[8, 64{tp}]" in output
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < 0.05 * losses[0]


@needs_cmake
@pytest.mark.skipif(
    not Path("/usr/include/google/protobuf/struct.pb.h").exists(),
    reason="the system has no Protobuf",
)
def test_the_systems_protobuf_works_beside_both_libraries(tree, tmp_path):
    build(Path(__file__).with_name("consumer"), tree, tmp_path)
    plan = tmp_path / "double.plan"
    assert run(tmp_path / "compile", plan, env={}) == 'string_value: "compiled"\n'
    assert run(tmp_path / "step", plan, env={}) == "number_value: 42\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("apcc comp", "compile"),
        ("apcc run --save-w", "--save-weights"),
        ("apcc export --to j", "job jax"),
    ],
)
def test_bash_completes(tree, line, expected):
    script = tree / "share/bash-completion/completions/apcc"
    complete = f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}; _apcc; echo ${{COMPREPLY[*]}}"
    assert run("bash", "-c", f'source "$0"; {complete}', script).strip() == expected
