"""Plans that `--auto` finds train as PyTorch does, and the command says why it chose them."""

import pytest

from tests.e2e.problem import MOMENTUM
from tests.e2e.refusals import FAILED, refuses
from tests.e2e.tiers import slow_except
from tools.reference import zoo
from tools.reference.cli import ApccError, apcc, compile_plan

# Priced for GPUs, these small models would be fastest on one.
CLUSTERS = {4: "cpu:1x4", 6: "cpu:2x3", 8: "cpu:1x8"}
TIGHT = 0.6


@pytest.mark.parametrize("devices", CLUSTERS)
@pytest.mark.parametrize("name", slow_except(zoo.ARCHITECTURES, ["gpt2", "unet"]))
def test_found_plans_match_pytorch(exported, tmp_path, name, devices):
    problem, search = exported(name), ("--auto", "--cluster", CLUSTERS[devices])
    loose = problem.assert_matches_pytorch(tmp_path, *search)
    limit = int(TIGHT * loose["peak_memory_bytes"])
    try:
        tight = problem.assert_matches_pytorch(tmp_path, *search, "--memory", limit)
    except ApccError as error:
        # The fastest plan may be lean already. The error names the leanest.
        limit = int(error.message.split(" bytes")[0].split("(")[-1])
        tight = problem.assert_matches_pytorch(tmp_path, *search, "--memory", limit)
    assert tight["peak_memory_bytes"] <= limit <= loose["peak_memory_bytes"]


def test_the_exported_job_gives_the_same_plan(gpt2, tmp_path):
    found, again, job = tmp_path / "found.plan", tmp_path / "again.plan", tmp_path / "found.job"
    flags = ("--auto", "--cluster", "cpu:2x2", *MOMENTUM.flags())
    text = apcc("compile", gpt2.model_file, *flags, "-o", found)
    assert "why it lost" in text
    assert "lower bound" in text
    apcc("export", found, "--to", "job", "-o", job)
    assert len(job.read_text().splitlines()) < 30
    compile_plan(gpt2.model_file, again, "--job", job)
    assert again.read_bytes() == found.read_bytes()

    estimate = compile_plan(gpt2.model_file, again, *flags)
    assert again.read_bytes() == found.read_bytes()
    assert 0 < estimate["search"]["lower_bound_seconds"] < estimate["step_seconds"]
    assert all(each["why_it_lost"] for each in estimate["search"]["alternatives"])


def test_nothing_fits(gpt2, tmp_path):
    flags = ("--auto", "--cluster", "cpu:1x2", "--optimizer", "adam")
    roomy = compile_plan(gpt2.model_file, tmp_path / "roomy.plan", "--optimizer", "adam")
    # The model state alone needs more than three such devices.
    limit = roomy["model_state_bytes"] // 4
    with refuses(r"smallest memory found is .* devices .* is \d+", FAILED):
        compile_plan(gpt2.model_file, tmp_path / "tight.plan", *flags, "--memory", limit)
    assert not (tmp_path / "tight.plan").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--search-seconds", 5), "needs --auto"), (("--auto", "--search-seconds", 0), "positive")],
)
def test_bad_bounds(mlp, tmp_path, flags, message):
    with refuses(message):
        compile_plan(mlp.model_file, tmp_path / "model.plan", *flags)
