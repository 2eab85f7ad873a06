"""The files that each release wrote still open, and give the losses that PyTorch computed.

tools/write_compatibility_files.py wrote them. If a test here fails, mend apcc, not the files.
"""

import json
from pathlib import Path

import pytest

from tools.reference.cli import apcc, compile_plan, run_plan
from tools.reference.matching import loss_mismatches

RELEASES = sorted((Path(__file__).parents[1] / "compatibility").iterdir())
CASES = [
    (folder, case)
    for folder in RELEASES
    for case in json.loads((folder / "cases.json").read_text())
]


def each(kind):
    """Runs a test for each file of that kind, with its case and its place in the case's list."""
    return pytest.mark.parametrize(
        ("folder", "case", "index"),
        [
            pytest.param(folder, case, index, id=f"{folder.name}/{name}")
            for folder, case in CASES
            for index, name in enumerate(case.get(kind, []))
        ],
    )


def assert_trains_and_resumes(plan, folder, case):
    data, losses, saved = folder / case["data"], case["losses"], case["saved_steps"]
    assert not loss_mismatches(run_plan(plan, data, len(losses)).losses, losses)
    resumed = run_plan(plan, data, len(losses) - saved, "--resume", folder / case["checkpoint"])
    assert not loss_mismatches(resumed.losses, losses[saved:])


@each("plans")
def test_a_plan_opens_trains_and_resumes(folder, case, index):
    plan = folder / case["plans"][index]
    apcc("verify", plan)
    assert "loss" in apcc("show", plan)
    assert json.loads(apcc("estimate", plan, "--json"))["step_seconds"] > 0
    assert_trains_and_resumes(plan, folder, case)


@each("programs")
def test_a_program_compiles_with_its_job_and_cluster(folder, case, index, tmp_path):
    program, job, cluster = (folder / case[key][index] for key in ("programs", "jobs", "clusters"))
    estimate = compile_plan(program, tmp_path / "plan", "--job", job, "--cluster", cluster)
    assert "send_recv" in {collective["kind"] for collective in estimate["collectives"]}
    assert_trains_and_resumes(tmp_path / "plan", folder, case)


@each("plans")
def test_a_checkpoint_merges_into_the_weights_of_its_step(folder, case, index, tmp_path):
    weights, saved = tmp_path / "weights", case["saved_steps"]
    apcc("checkpoint", "merge", folder / case["checkpoint"], "-o", weights)
    plan, data = folder / case["plans"][index], folder / case["data"]
    # At a rate of 0, the weights are still those when the batch of that step comes.
    run = run_plan(plan, data, saved + 1, "--weights", weights, "--lr", 0)
    assert not loss_mismatches(run.losses[saved:], case["losses"][saved : saved + 1])
