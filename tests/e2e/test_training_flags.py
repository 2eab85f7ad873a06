"""The flags for training and for saving memory become the job that they describe."""

import json

import pytest

from tests.e2e.refusals import refuses
from tools.reference.cli import compile_plan
from tools.reference.program import shard_flags

LAYOUT = ("--mesh", "a=2,b=2", *shard_flags("x=a+b,_", "labels=a+b,_"))


@pytest.fixture
def job_of(mlp, tmp_path):
    def compiled(flags):
        plan = tmp_path / "plan.json"
        compile_plan(mlp.model_file, plan, *LAYOUT, *flags.split())
        return json.loads(plan.read_text(), object_hook=without_underscores)["job"]

    return compiled


def without_underscores(fields):
    return {key.replace("_", "").lower(): value for key, value in fields.items()}


@pytest.mark.parametrize("axes", ["a+b", "a,b", "a --zero-axis b"])
def test_zero(job_of, axes):
    job = job_of(f"--optimizer sgd --zero 3 --zero-axis {axes} --zero-group 2 --prefetch 0")
    assert job["zero"] == {"stage": 3, "axes": ["a", "b"], "groupsize": 2, "prefetch": 0}


def test_optimizer(job_of):
    job = job_of(
        "--optimizer adamw --clip-norm 2 --lr-schedule cosine --warmup-steps 3 --total-steps 9 "
        "--final-lr-ratio 0.5 --lr-for output.*=0.25 --weight-decay-for *.bias=0"
    )
    assert job["optimizer"] == {
        "kind": "ADAMW",
        "clipnorm": 2,
        "lrschedule": {"decay": "COSINE", "warmupsteps": 3, "totalsteps": 9, "finalratio": 0.5},
        "groups": [{"pattern": "output.*", "lr": 0.25}, {"pattern": "*.bias", "weightdecay": 0}],
    }


def test_flags_override_a_job_file(job_of, tmp_path):
    file = tmp_path / "train.job"
    file.write_text("zero { stage: 2 axes: 'a' keep_whole: true } recompute: RECOMPUTE_FULL")
    job = job_of(f"--job {file} --zero-axis b --reshard-after-forward True --recompute none")
    assert job["zero"] == {"stage": 2, "axes": ["b"]}
    assert job["recompute"] == "RECOMPUTE_NONE"


def test_what_has_nothing_to_act_on_is_accepted(mlp, tmp_path):
    flags = ("--zero", 2, "--reshard-after-forward", "false", "--recompute", "full")
    assert compile_plan(mlp.model_file, tmp_path / "model.plan", *flags)["collectives"] == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--zero 4", "from 0 to 3"),
        ("--zero-axis a+", "is empty"),
        ("--zero-group rack", "not node or a number"),
        ("--reshard-after-forward 0", "not true, false or a number"),
        ("--communicators 9", "from 1 to 8"),
        ("--precision fp8", "not f32, bf16 or f16"),
        ("--recompute-module hidden=auto", "not none, selective or full"),
        ("--recompute-module full", "not GLOB=MODE"),
        ("--clip-norm 1", "no optimizer"),
        ("--optimizer sgd --lr-for *.bias", "not GLOB=NUMBER"),
        ("--optimizer sgd --lr-schedule linear", "add --total-steps"),
        ("--optimizer sgd --freeze hiden.bias", "did you mean 'hidden.bias'"),
        ("--optimizer sgd --freeze *", "nothing to train"),
    ],
)
def test_nonsense_is_refused(job_of, flags, cause):
    with refuses(cause):
        job_of(flags)
