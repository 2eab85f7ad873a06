"""Input just past each limit is refused, by name and in little memory. benchmarks/ times that."""

import pytest

from benchmarks.refusal_cases import CASES, run_capped
from tools.reference.cli import apcc, compile_plan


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


def test_constants_that_are_dear_to_fold_are_left_to_the_step(tmp_path):
    """These products all differ, so folding them would take 34 billion operations."""
    text = """
        inputs { name: "x" type: F32 }
        constants { name: "m0" value { type: F32 shape: [256, 256] floats: 0.0039 } }
        nodes { op: "Add" inputs: ["m1000", "x"] outputs: "y" } outputs: "y"
    """
    products = "".join(
        f'nodes {{ op: "MatMul" inputs: ["m{i}", "m0"] outputs: "m{i + 1}" }}' for i in range(1000)
    )
    model, plan = tmp_path / "model.txtpb", tmp_path / "model.plan"
    model.write_text(products + text)
    compile_plan(model, plan)
    assert apcc("show", plan).count(" matmul ") > 990
