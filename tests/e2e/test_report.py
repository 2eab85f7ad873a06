"""`apcc report` in a headless Chromium. With --basetemp, the screenshots are kept."""

import json
import os
import re

import pytest

from tests.e2e.refusals import refuses
from tools.reference.cli import apcc, compile_plan
from tools.reference.gpt2 import SHARD_FLAGS

SECTIONS = ["verdict", "time", "schedule", "memory", "modules", "communication"]
UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
OPEN_ALL_MODULES = "for (let b; (b = document.querySelector('[aria-expanded=false]')); ) b.click()"
HOSTILE = "</script><img src=x onerror=document.title=1>\"'&amp;<!--{{script}}\\"


def figure(text):
    """Figures have three digits."""
    number, unit = text.split()
    return pytest.approx(float(number.replace(",", "")) * UNITS[unit], rel=0.005)


def report(plan, page, *flags):
    apcc("report", plan, "-o", page, *flags)
    return page


@pytest.fixture(scope="module")
def plans(gpt2_plan, dynamic_gpt2, tmp_path_factory):
    large = tmp_path_factory.mktemp("report") / "large.plan"
    compile_plan(
        dynamic_gpt2.model_file,
        large,
        *("--mesh", "pp=2,dp=256,tp=2", "--cluster", "h100:128x8", *SHARD_FLAGS),
        *("--dim", "batch=2048", "--dim", "seq=8", "--pipeline", "pp", "--microbatches", 4),
        *("--optimizer", "adamw", "--zero", 1, "--precision", "bf16", "--recompute", "full"),
    )
    return {4: gpt2_plan, 1024: large}


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (375, "dark")])
@pytest.mark.parametrize("ranks", [4, 1024])
def test_the_page_says_what_estimate_does(browser, plans, tmp_path, ranks, width, theme):
    page = report(plans[ranks], tmp_path / "page.html")
    estimate = json.loads(apcc("estimate", plans[ranks], "--json"))
    browser.open(page, width, theme)
    browser.screenshot(tmp_path / "page.png")

    assert browser.errors == []
    assert [url for url in browser.requests if not url.startswith("data:")] == [page.as_uri()]
    assert browser.evaluate("[...document.querySelectorAll('section')].map(s => s.id)") == SECTIONS
    assert browser.evaluate("document.documentElement.scrollWidth") == width
    background = browser.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.findall(r"\d+", background)[0]) < 128) == (theme == "dark")
    assert not re.search(r"NaN|undefined|Infinity|null|\[object", browser.texts("main")[0])

    assert browser.texts("#verdict h2")[0].startswith("The plan fits. A step takes an estimated")
    step, peak = browser.texts("#verdict strong")[:2]
    assert estimate["step_seconds"] == figure(step)
    assert estimate["peak_memory_bytes"] == figure(peak)
    assert f"{ranks:,} ranks" in browser.texts("#verdict")[0]
    activities = browser.evaluate("data.time.activities")
    assert sum(activities.values()) == pytest.approx(estimate["step_seconds"], rel=1e-3)
    assert activities["communication"] == pytest.approx(
        estimate["exposed_communication_seconds"], rel=1e-2
    )
    assert browser.evaluate("largest(data.memory.curve.map(sum)) - sum(data.memory.at_peak)") == 0
    browser.evaluate(OPEN_ALL_MODULES)
    layout = "weight [48, 192{tp}]" if ranks == 4 else "weight [48, 192{tp+dp}]"
    assert layout in browser.texts("#modules .parameter")
    traffic = browser.texts("#communication .columns > :first-child tbody tr")
    assert len(traffic) == len(estimate["collectives"])


def test_the_page_answers_the_mouse(browser, plans, tmp_path):
    browser.open(report(plans[1024], tmp_path / "page.html"))
    browser.mouse("Moved", "#memory svg")
    assert "Parameters" in browser.texts("#tooltip")[0]
    seen = set()
    for place in range(5, 100):
        browser.mouse("Moved", "#schedule canvas", across=place / 100, down=0.1)
        seen.add(browser.texts("#tooltip")[0].split("micro-batch")[0])
    assert {"Forward on rank 0", "Backward on rank 0"} <= seen

    picture = "document.querySelector('#schedule canvas').toDataURL()"
    whole = browser.evaluate(picture)
    for action, across in [("Pressed", 0.3), ("Moved", 0.5), ("Released", 0.5)]:
        browser.mouse(action, "#schedule canvas", across)
    assert browser.evaluate(picture) != whole
    browser.evaluate("document.querySelector('#schedule button:last-child').click()")
    assert browser.evaluate(picture) == whole

    browser.evaluate(OPEN_ALL_MODULES)
    modules = browser.texts("#modules tbody tr")
    assert len(modules) == browser.evaluate("data.modules.length")
    browser.evaluate("document.querySelector('#modules .toggle').click()")
    assert len(browser.texts("#modules tbody tr")) == 1
    assert browser.errors == []


def test_a_plan_that_does_not_fit_says_by_how_much(browser, gpt2_plan, tmp_path):
    peak = json.loads(apcc("estimate", gpt2_plan, "--json"))["peak_memory_bytes"]
    browser.open(report(gpt2_plan, tmp_path / "page.html", "--memory", peak - 2048))
    assert browser.texts("#verdict h2") == ["The plan does not fit. Rank 0 is 2 KiB short."]
    assert browser.texts("#verdict td code")[0].startswith("--")
    assert browser.errors == []


def test_inference_on_one_rank(browser, mlp, tmp_path):
    compile_plan(mlp.model_file, tmp_path / "one.plan", "--cluster", "b200")
    browser.open(report(tmp_path / "one.plan", tmp_path / "page.html"))
    assert browser.errors == []
    assert browser.texts("header .chip") == ["b200:1x1", "inference"]
    assert "No rank talks to another" in browser.texts("#communication")[0]


def test_names_stay_text(browser, mlp_plan, mlp, tmp_path):
    apcc("export", mlp_plan, "--to", "job", "-o", tmp_path / "job")
    compile_plan(mlp.model_file, tmp_path / "plan.json", "--job", tmp_path / "job")
    message = json.loads((tmp_path / "plan.json").read_text())
    for origin in message["origins"]:
        origin.update(name=HOSTILE + "\n\u2028", module=HOSTILE)
    for tensor in message["tensors"]:
        if tensor["role"] == "PARAMETER":
            tensor["aliases"] = [f"{HOSTILE}.{tensor['name']}"]
    message["cluster"]["name"] = HOSTILE
    message["notes"] = [HOSTILE]
    plan = tmp_path / os.fsdecode(b"<b>\xff&lt;.json")
    plan.write_text(json.dumps(message))

    page = report(plan, tmp_path / "page.html")
    assert page.read_text(encoding="utf-8").count("</script>") == 2
    browser.open(page)
    for place in range(10, 100, 10):
        browser.mouse("Moved", "#schedule canvas", across=place / 100, down=0.45)
    assert HOSTILE in browser.texts("#tooltip")[0]
    assert browser.errors == []
    assert browser.evaluate("document.images.length") == 0
    assert browser.texts("title") == browser.texts("h1") == ["<b>\\xff&lt;.json"]
    for part in ("header .chip", "#verdict li", "#time", "#memory"):
        assert HOSTILE in browser.texts(part)[0]

    apcc("estimate", plan, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text(encoding="utf-8"))["traceEvents"]
    assert {e["args"]["module"] for e in events if e.get("cat") == "compute"} == {HOSTILE}


@pytest.mark.parametrize(
    ("flags", "message"), [([], "would overwrite"), (["--cluster", "h100:1x2"], "has only")]
)
def test_a_refusal_writes_nothing(gpt2_plan, tmp_path, flags, message):
    before = gpt2_plan.read_bytes()
    with refuses(message):
        report(gpt2_plan, tmp_path / "page.html" if flags else gpt2_plan, *flags)
    assert list(tmp_path.iterdir()) == []
    assert gpt2_plan.read_bytes() == before
