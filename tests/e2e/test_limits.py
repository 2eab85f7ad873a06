"""Input just past each limit is refused, by name and in little memory. benchmarks/ times that."""

import pytest

from benchmarks.refusal_cases import CASES, run_capped
from tools.reference.cli import compile_plan


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_is_refused(case, tmp_path):
    result = run_capped(case.write(tmp_path))
    assert (result.returncode, case.words in result.stderr) == (2, True), result.stderr
    assert not list(tmp_path.glob("result.*"))
    # pytest keeps its folders, and some of these files are large.
    for file in tmp_path.iterdir():
        file.unlink()


def relu_of(folder, elements):
    model = folder / "model.txtpb"
    model.write_text(f"""
        inputs {{ name: "x" type: F32 shape: "{elements}" }}
        nodes {{ op: "Relu" inputs: "x" outputs: "y" }}
        outputs: "y"
    """)
    return model


def test_the_largest_tensors_compile(tmp_path):
    estimate = compile_plan(relu_of(tmp_path, 1 << 53), tmp_path / "plan")
    assert estimate["peak_memory_bytes"] == 1 << 56


def test_the_largest_mesh_compiles(tmp_path):
    job = ("--mesh", f"dp={1 << 20}", "--shard", "x=dp", "--cluster", "h100")
    estimate = compile_plan(relu_of(tmp_path, 1 << 30), tmp_path / "plan", *job)
    assert estimate["peak_memory_bytes"] == 2 * 4 * 1024
