"""What f16 cannot hold or undo ends a run, and 16-bit settings that do nothing say so."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from tests.e2e.problem import Problem
from tests.e2e.refusals import FAILED, refuses
from tools.reference.cli import compile_plan, run_plan, warnings_of

F16 = ("--optimizer", "sgd", "--precision", "f16", "--loss-scale", 8)


def test_a_weight_beyond_f16_is_named(mlp, mlp_plan, tmp_path):
    plan, given, saved = tmp_path / "plan", tmp_path / "given", tmp_path / "saved"
    weight = torch.zeros(10, 7)
    weight[9, 6] = -70000
    save_file({"hidden.weight": weight}, given)
    run_plan(mlp_plan, mlp.data_file, 0, "--weights", given, "--save", saved)
    job = (*F16, "--freeze", "hidden.*", "--mesh", "dp=2", "--shard", "x=dp,_", "--zero", 3)
    for init, flags in [
        ((), ("--weights", given)),
        ((), ("--resume", saved)),
        (("--init", "hidden.weight=-70000"), ()),
    ]:
        compile_plan(mlp.model_file, plan, *job, *init)
        with refuses(r"'hidden\.weight' holds -70000, which is"):
            run_plan(plan, mlp.data_file, 1, *flags)

    # The first rounds to the largest f16, and the second was infinite already.
    weight[9, 5:] = torch.tensor([65519, -torch.inf])
    save_file({"hidden.weight": weight}, given)
    held = run_plan(plan, mlp.data_file, 0, "--weights", given, save_weights=tmp_path / "held")
    assert held.weights["hidden.weight"].equal(weight.half())


class Normed(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 4)
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        return self.norm(self.linear(x)).tanh().mean()


def test_a_bad_batch_leaves_no_bad_statistics_in_a_checkpoint(tmp_path):
    torch.manual_seed(0)
    x = torch.randn(12, 3)
    x[5] = torch.nan
    problem = Problem.export(tmp_path, Normed(), {"x": x}, 4, dynamo=False)
    plan, saved = tmp_path / "plan", tmp_path / "saved"
    compile_plan(problem.model_file, plan, *F16)
    with refuses(r"step 1: .* its update of 'norm\.running_", FAILED):
        run_plan(plan, problem.data_file, 3, "--save", saved, "--save-every", 1)
    assert json.loads((saved / "checkpoint.json").read_text())["step"] == 1
    (shard,) = saved.glob("*/*.safetensors")
    assert load_file(shard)["norm.running_mean"].isfinite().all()


@pytest.mark.parametrize(("precision", "noted"), [("f32", True), ("bf16", False)])
def test_a_gradient_precision_that_does_nothing_is_noted(mlp, tmp_path, precision, noted):
    job = ["--optimizer", "sgd", "--precision", precision, "--gradient-precision", "bf16"]
    notes = warnings_of("compile", mlp.model_file, *job, "-o", tmp_path / "plan")
    assert notes.count("--gradient-precision bf16 changes nothing") == noted
