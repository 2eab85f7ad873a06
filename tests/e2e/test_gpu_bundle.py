"""The GPU bundle's `run`, over made-up parts, and its comparison with PyTorch."""

import json
import os
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from tests.e2e.jobs import wait_until
from tools.gpu_bundle.export import write_expected
from tools.reference.training import Run

ROOT = Path(__file__).resolve().parents[2]
COMPARE_RUN = ROOT / "bazel-bin/tools/gpu_bundle/compare_run"

PARTS = """
case $1 in
pass) echo all is well ;;
skip) exit 77 ;;
fail) echo the cause; exit 1 ;;
# These two start a process that ignores requests to end.
leave | hang)
  (trap '' TERM; exec sleep 600) &
  echo $! >"$OUT/$1.tmp" && mv "$OUT/$1.tmp" "$OUT/$1.child"
  [[ $1 == leave ]] || wait ;;
esac
"""


def start_bundle(folder, schedule, *flags, describe="echo 'GPU 0: Some GPU'"):
    bundle, payload = folder / "the bundle", folder / "payload"
    for made in (bundle, payload / "bin", folder / "tmp"):
        made.mkdir(parents=True)
    files = {"parts.sh": PARTS, "schedule.sh": schedule, "version": "apcc"}
    for name, text in (files | {"bin/describe_gpu": f"#!/bin/sh\n{describe}\n"}).items():
        (payload / name).write_text(text)
        (payload / name).chmod(0o755)
    with tarfile.open(bundle / "payload.tar.gz", "w:gz") as archive:
        archive.add(payload, ".")
    shutil.copy(ROOT / "tools/gpu_bundle/run.sh", bundle / "run")
    environment = os.environ | {"OUT": str(folder), "TMPDIR": str(folder / "tmp")}
    return subprocess.Popen(
        [bundle / "run", *flags], cwd="/", env=environment, stderr=subprocess.PIPE, text=True
    )


def finish(process, folder):
    """The exit status and standard error, once nothing is left behind."""
    errors = process.communicate(timeout=120)[1]
    assert not list((folder / "tmp").iterdir())
    for file in folder.glob("*.child"):
        stat = Path(f"/proc/{file.read_text().strip()}/stat")
        wait_until(lambda stat=stat: has_ended(stat))
    return process.returncode, errors


def has_ended(stat):
    try:
        return ") Z" in stat.read_text()
    except OSError:
        return True


def verdicts(folder):
    lines = (line.split() for line in (folder / "gpu-report.txt").read_text().splitlines())
    return {words[0]: words[1] for words in lines if len(words) == 4 and words[3] == "s"}


def test_a_part_that_fails_or_hangs_stops_no_other(tmp_path):
    schedule = "start 100 fail; start 0 hang; join; start 100 leave; start 100 pass; join"
    assert finish(start_bundle(tmp_path, schedule), tmp_path)[0] == 1
    expected = {"fail": "FAILED", "hang": "TIMED_OUT", "leave": "passed", "pass": "passed"}
    assert verdicts(tmp_path) == expected
    report = (tmp_path / "gpu-report.txt").read_text()
    assert "Some GPU" in report
    assert "==== fail\nthe cause" in report
    assert "NO GPU" not in report


def test_the_doubles_are_not_called_a_gpu(tmp_path):
    schedule = "start 100 pass; start 100 skip; start 100 fail; join"
    process = start_bundle(tmp_path, schedule, "--only", "s", describe="echo GPU 0: a Double")
    assert finish(process, tmp_path)[0] == 0
    assert verdicts(tmp_path) == {"pass": "passed", "skip": "skipped"}
    assert "NO GPU WAS USED" in (tmp_path / "gpu-report.txt").read_text()


def test_a_signal_ends_the_parts_and_leaves_a_report(tmp_path):
    process = start_bundle(tmp_path, "start 100 hang; join; start 100 pass; join")
    wait_until((tmp_path / "hang.child").exists)
    process.send_signal(signal.SIGTERM)
    assert finish(process, tmp_path)[0] == 143
    assert verdicts(tmp_path) == {"hang": "INTERRUPTED"}


@pytest.mark.parametrize(
    ("flags", "describe", "message"),
    [
        ([], "exit 2", "no usable NVIDIA driver"),
        (["--only", "nothing"], "true", "no part's name matches"),
        (["--seconds", "soon"], "true", "--seconds needs"),
        (["--fast"], "true", "unknown option '--fast'"),
    ],
)
def test_refusals(tmp_path, flags, describe, message):
    process = start_bundle(tmp_path, "start 100 pass; join", *flags, describe=describe)
    status, errors = finish(process, tmp_path)
    assert status == 2
    assert message in errors
    assert not (tmp_path / "gpu-report.txt").exists()


@pytest.mark.parametrize(
    ("losses", "weights", "message"),
    [
        ([2.0001, 1], {"tied": [3.03, 4]}, None),
        ([2.0003, 1], {"weight": [3, 4]}, "the loss of step 0"),
        ([2, None], {"weight": [3, 4]}, "the loss of step 1"),
        ([2], {"weight": [3, 4]}, "1 losses, where PyTorch has 2"),
        ([2, 1], {"weight": [3, 4], "tied": [3.08, 4.08]}, "tied: off by 0.113"),
        ([2, 1], {"weight": [float("nan"), 4]}, "weight: off by"),
        ([2, 1], {"weight": [3, 4, 0]}, "weight: f32[3], not f32[2]"),
        ([2, 1], {"other": [3, 4]}, "weight: missing"),
    ],
)
def test_compare_run(tmp_path, losses, weights, message):
    """The weight moved by 5, so it may be off by 0.1."""
    start = torch.nn.Module()
    start.weight = start.tied = torch.nn.Parameter(torch.zeros(2))
    files = [tmp_path / name for name in ("expected", "steps", "weights")]
    write_expected(Run([2, 1], [], {"weight": torch.tensor([3.0, 4])}), start, files[0])
    files[1].write_text("".join(json.dumps({"loss": loss}) + "\n" for loss in losses))
    save_file({name: torch.tensor(values).float() for name, values in weights.items()}, files[2])
    result = subprocess.run([COMPARE_RUN, *files], capture_output=True, text=True, check=False)
    assert result.returncode == (1 if message else 0)
    assert (message or "match PyTorch's") in result.stdout
