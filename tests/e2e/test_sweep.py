"""`apcc sweep`: its figures, its table and its page."""

import json

import pytest

from tests.e2e.refusals import FAILED, refuses
from tools.reference.cli import apcc, compile_plan

JOB = ("--optimizer", "adamw")
CLUSTERS = ("--cluster", "h100,a100", "--devices", "1,2")


@pytest.fixture
def cramped(tmp_path):
    """A cluster on which nothing fits."""
    path = tmp_path / "<cramped>.cluster"
    path.write_text(
        "nodes: 1 devices_per_node: 2 local_link { bytes_per_second: 1e9 } device { memory_bytes: 9"
        " memory_bytes_per_second: 1e9 f32_flops_per_second: 1e9 f16_flops_per_second: 1e9 }"
    )
    return path


def test_each_row_is_a_search_and_the_page_plots_them(browser, mlp, cramped, tmp_path):
    page = tmp_path / "sweep.html"
    flags = ("--cluster", cramped, "--steps", 7200, "--price", 1, "--price", "h100=100")
    sweep = json.loads(
        apcc("sweep", mlp.model_file, *JOB, *CLUSTERS, *flags, "--report", page, "--json")
    )
    rows = {row["cluster"]: row for row in sweep["rows"]}
    assert [name for name, row in rows.items() if row["fits"]] == [
        *("h100:1x1", "h100:1x2", "a100:1x1", "a100:1x2")
    ]
    found = compile_plan(mlp.model_file, tmp_path / "plan", *JOB, "--cluster", "h100:1x2", "--auto")
    row, step = rows["h100:1x2"], found["step_seconds"]
    assert (row["step_seconds"], row["mfu"], row["mesh"]) == (step, found["mfu"], found["mesh"])
    assert (row["device_hours"], row["days"], row["cost"]) == pytest.approx(
        (4 * step, step / 12, 400 * step)
    )
    assert rows[f"{cramped}:1x2"]["step_seconds"] is None
    assert sweep["cheapest"].startswith("a100")

    for width in (1280, 375):
        browser.open(page, width)
        browser.screenshot(tmp_path / f"sweep-{width}.png")
        assert browser.errors == []
        assert browser.evaluate("document.documentElement.scrollWidth") == width
    assert sweep["fastest"] in browser.texts("#verdict h2")[0]
    assert len(browser.texts("#plots svg")) == 4
    assert len(browser.texts("#plots circle")) == 4 * 4
    assert browser.texts("#clusters td:first-child") == list(rows)
    assert "Nothing fits" in browser.texts("#clusters tbody tr")[-1]


def test_if_nothing_fits_it_fails_and_still_writes_the_page(browser, mlp, cramped, tmp_path):
    with refuses("nothing fits on any", FAILED):
        apcc("sweep", mlp.model_file, *JOB, "--cluster", cramped, "--report", tmp_path / "s.html")
    browser.open(tmp_path / "s.html")
    assert browser.errors == []
    assert browser.texts("#verdict h2") == ["Nothing fits on any of these clusters."]


def test_a_cluster_that_cannot_take_the_job_is_a_row(mlp):
    lines = apcc("sweep", mlp.model_file, *JOB, *CLUSTERS, "--mesh", "dp=2").splitlines()
    assert lines[0] == "Estimates for 1000 steps, not measurements:"
    assert [line.split()[0] for line in lines if "no plan" in line] == ["h100:1x1", "a100:1x1"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--devices", "8,0"], "'0' is not a number of devices"),
        (["--price", "h100=cheap"], "is not a price"),
        (["--shard", "nothing=_"], "cannot compile .* for any cluster"),
    ],
)
def test_bad_input_is_refused(mlp, flags, message):
    with refuses(message):
        apcc("sweep", mlp.model_file, *CLUSTERS, *flags)
