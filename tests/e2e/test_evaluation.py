"""`run --eval` and `--eval-data` compute what PyTorch does after `model.eval()`."""

import json
from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from apcc.export import export
from tests.e2e import jobs, models
from tests.e2e.evaluation import (
    assert_evaluates_alone,
    assert_evaluates_during_training,
    evaluated,
    logged,
    mean,
    training,
)
from tests.e2e.problem import MOMENTUM, Problem
from tests.e2e.refusals import refuses
from tools.reference import zoo
from tools.reference.cli import ApccError, apcc, compile_plan, run_plan
from tools.reference.export import export_onnx
from tools.reference.gpt2 import SHARD_FLAGS
from tools.reference.matching import loss_mismatches
from tools.reference.program import APCC, shard_flags
from tools.reference.training import batch_at
from tools.reference.zoo.architecture import perturbed

ROWS = shard_flags("x=dp,_", "labels=dp,_")
OWN_EXPORTER = partial(export, program=APCC)


@pytest.mark.parametrize("flags", [(), ("--attention", "unfused"), ("--zero", "3")], ids=str)
def test_gpt2_with_dropout(dropping_gpt2, tmp_path, flags):
    plan = tmp_path / "plan"
    job = ("--mesh", "dp=2,tp=2", *SHARD_FLAGS, *flags, *MOMENTUM.flags())
    compile_plan(dropping_gpt2.model_file, plan, *job)
    weights = assert_evaluates_during_training(dropping_gpt2, plan, tmp_path)
    assert_evaluates_alone(dropping_gpt2, plan, weights)


def test_resnet_evaluates_by_its_running_statistics(exported, tmp_path):
    problem, plan = exported("resnet"), tmp_path / "plan"
    compile_plan(problem.model_file, plan, *zoo.expert_flags("resnet"), *MOMENTUM.flags())
    weights = assert_evaluates_during_training(problem, plan, tmp_path)
    after = tmp_path / "after.safetensors"
    assert_evaluates_alone(problem, plan, weights, "--save-weights", after)
    assert after.read_bytes() == weights.read_bytes()


class Regularized(nn.Module):
    """Stochastic depth in two spellings, and norms that run twice or track no statistics."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.output = nn.Linear(7, 7), nn.Linear(7, 7), nn.Linear(7, 3)
        self.norm = nn.BatchNorm1d(7)
        self.untracked = nn.BatchNorm1d(7, track_running_stats=False)

    def forward(self, x, labels):
        branch = self.norm(self.first(x)).tanh()
        if self.training:
            branch = branch * branch.new_empty(len(x), 1).bernoulli_(0.8).div_(0.8)
        x = self.untracked(x + branch)
        branch = self.norm(self.second(x)).tanh()
        if self.training:
            branch = branch.div(0.9) * (0.9 + torch.rand(len(x), 1)).floor()
        return nn.functional.mse_loss(self.output(x + branch), labels)


class RareLayers(nn.Module):
    """Only apcc.export keeps these."""

    def __init__(self):
        super().__init__()
        self.still, self.output = nn.BatchNorm1d(7), nn.Linear(12, 3)
        self.layers = nn.Sequential(
            nn.Linear(7, 12),
            nn.BatchNorm1d(12, momentum=None),
            nn.AlphaDropout(0.2),
            nn.Unflatten(1, (3, 4)),
            nn.InstanceNorm1d(3, affine=True, track_running_stats=True),
            nn.Dropout1d(0.3),
            nn.Flatten(),
        )

    def forward(self, x, labels):
        with torch.no_grad():
            x = self.still(x)
        return nn.functional.mse_loss(self.output(self.layers(x)), labels)


def compiled(kind, folder, exporter=OWN_EXPORTER):
    """A small model in training mode, and its plan for two ranks."""
    torch.manual_seed(0)
    model, data, batch = perturbed(kind()).train(), models.mlp_data(), models.MLP_BATCH
    problem = Problem.at(folder, model, data, batch)
    exporter(model, batch_at(data, batch, 0), problem.model_file)
    save_file(data, problem.data_file)
    compile_plan(problem.model_file, folder / "plan", "--mesh", "dp=2", *ROWS, *MOMENTUM.flags())
    return problem, folder / "plan"


@pytest.fixture(scope="module")
def regularized(tmp_path_factory):
    return compiled(Regularized, tmp_path_factory.mktemp("regularized"))


def test_rare_layers(tmp_path):
    assert_evaluates_during_training(*compiled(RareLayers, tmp_path), tmp_path)


def test_the_older_exporter(tmp_path):
    older = partial(export_onnx, dynamo=False)
    assert_evaluates_during_training(*compiled(Regularized, tmp_path, older), tmp_path)


def test_over_the_cuda_doubles(regularized, tmp_path, doubles):
    weights = assert_evaluates_during_training(*regularized, tmp_path, "--backend", "cuda")
    assert_evaluates_alone(*regularized, weights, "--backend", "cuda")


def test_under_mpiexec(regularized, tmp_path, job):
    def launch(*arguments):
        job.out.write_text("")
        command = [APCC, *arguments]
        return job.start(jobs.under_mpiexec(command, command)).succeed().out.read_text()

    assert_evaluates_during_training(*regularized, tmp_path, launch=launch)


def test_a_checkpoint_is_evaluated_where_its_data_stands(regularized, tmp_path):
    (problem, plan), weights = regularized, tmp_path / "weights.safetensors"
    first_two = ("--eval-data", problem.data_file, "--eval-steps", 2)
    output = apcc(*training(problem, plan, weights, "--save", tmp_path / "saved", *first_two))
    expected = [float(loss) for loss in evaluated(problem, weights)]
    assert logged(output, "eval_loss") == {3: pytest.approx(mean(expected[:2]), rel=1e-4)}
    run = run_plan(plan, problem.data_file, 2, "--eval", "--resume", tmp_path / "saved")
    assert loss_mismatches(run.losses, expected[1:]) == []


def test_eval_gives_the_outputs_that_training_leaves_out(predicting, tmp_path):
    plan, outputs = tmp_path / "plan", tmp_path / "outputs.safetensors"
    job = ("--mesh", "dp=4", *ROWS, "--zero", 3, "--freeze", "hidden.weight", *MOMENTUM.flags())
    compile_plan(predicting.model_file, plan, *job)
    run_plan(plan, predicting.data_file, 2, "--eval", "--outputs", outputs)
    loss, predictions = evaluated(predicting)[1]
    torch.testing.assert_close(load_file(outputs), {"loss": loss, "predictions": predictions})


def test_show_and_estimate_take_eval(gpt2_plan):
    assert "backward" in apcc("show", gpt2_plan)
    assert "backward" not in apcc("show", gpt2_plan, "--eval")
    step, alone = (json.loads(apcc("estimate", gpt2_plan, "--json", *f)) for f in ((), ("--eval",)))
    assert alone["peak_memory_bytes"] < step["peak_memory_bytes"] / 2


def test_a_bad_id_is_found_in_the_evaluation_data_after_training_is_saved(
    gpt2, gpt2_plan, tmp_path
):
    data, weights = tmp_path / "held_out.safetensors", tmp_path / "weights.safetensors"
    bad = {name: tensor.clone() for name, tensor in gpt2.data.items()}
    bad["x"][20, 3] = 777
    save_file(bad, data)
    with pytest.raises(ApccError, match=r"evaluation before step 4: .*'x' in row 20 of .*held_out"):
        apcc(*training(gpt2, gpt2_plan, weights, "--eval-data", data))
    assert weights.exists()


def test_misuse_is_refused(mlp, mlp_plan, tmp_path):
    bare, inference, data = tmp_path / "bare", tmp_path / "inference", mlp.data_file
    compile_plan(mlp.model_file, bare, *MOMENTUM.flags(), "--no-evaluation")
    compile_plan(mlp.model_file, inference)
    assert run_plan(inference, data, 1, "--eval").losses == run_plan(inference, data, 1).losses
    for plan, flags, message in [
        (bare, ["--eval"], "without --no-evaluation"),
        (bare, ["--eval-data", data], "without --no-evaluation"),
        (inference, ["--eval-data", data], "the plan does not train"),
        (mlp_plan, ["--eval-every", 2], "--eval-every needs --eval-data"),
        (mlp_plan, ["--eval", "--eval-data", data], "for a run that trains"),
        (mlp_plan, ["--eval", "--save", tmp_path / "saved"], "nothing to save"),
        (mlp_plan, ["--eval", "--lr", 1], "--eval updates no weights"),
    ]:
        with refuses(message):
            run_plan(plan, data, 1, *flags)
