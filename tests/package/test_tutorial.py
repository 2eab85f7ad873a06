"""The tutorial's commands work as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import apcc

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
SITE = Path(apcc.__file__).parents[1]


def test_every_block_runs_and_the_model_learns(tmp_path):
    variables = os.environ | {"PYTHONPATH": str(SITE), "PATH": f"{SITE}/bin:{os.environ['PATH']}"}
    interpreters = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", TUTORIAL.read_text(), re.M | re.S):
        result = subprocess.run(
            [*interpreters[language], code],
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, code + result.stderr
    # Letter frequencies alone give about 3.
    assert float(re.match(r"loss (\S+),", result.stdout)[1]) < 3
