"""What plans and profiles say, in a terminal and in a notebook."""

import json
import subprocess
import sys

import hwabs
from hwabs.planning import Call, Profile
from tests.planning.toy import HOSTILE

SPECS = (hwabs.ArraySpec((10, 8), "float32"),)


def test_the_text_has_steps_memory_and_balance(toy_plan):
    lines = [" ".join(line.split()) for line in str(toy_plan(10)).splitlines()]
    assert lines[:5] == [
        "layer_norm 10x8 float32 on toy",
        "Fits yes (tile 0 needs 112 of 1,024 bytes)",
        "Estimated cycles 130 (24 of them compute)",
        "Estimated time 130 µs (at 1 MHz)",
        "Tile balance 83.3% (4 of 4 tiles compute)",
    ]
    assert {"load 4 320 B 30 83.3%", "x 96 9.4%", "limit 1,024 100.0%", "V 30 75.0%"} <= set(lines)


def test_a_plugins_names_stay_text(toy_plan):
    plan = toy_plan(10_000)
    for text in (str(plan), str(plan.capacity_error())):
        assert "\x1b" not in text
        assert "[bold]" in text
    notebook = plan._repr_html_()
    assert "&lt;/script&gt;" in notebook
    assert HOSTILE[:20] not in notebook
    assert "<script" not in notebook


def test_like_calls_share_a_line_with_their_totals(toy_profile):
    lines = [" ".join(line.split()) for line in str(toy_profile).splitlines()]
    assert any(
        line.startswith("layer_norm 10x8 float32 toy 2 yes 112 B 260 260 µs") for line in lines
    )
    assert any(line.startswith("reference 1") for line in lines)


def test_a_call_left_to_torch_is_listed_with_its_reason(toy_profile):
    calls = toy_profile
    calls.record(Call("layer_norm", None, SPECS, 0.0, 0.0, reason="it needs <gradients>"))
    assert "it needs <gradients>" in str(calls)
    assert "it needs &lt;gradients&gt;" in calls._repr_html_()
    data = json.loads(json.dumps(calls.to_dict()))
    assert [call["target"] for call in data["calls"]] == ["toy", "toy", "reference", None]
    assert data["calls"][0]["plan"]["cycles"] == 130


def test_an_empty_profile_shows():
    assert str(Profile()).split() == ["Profile", "Calls", "0"]
    assert Profile().to_trace()["traceEvents"] == []
    assert "Calls" in Profile().to_html()


def test_each_library_loads_only_with_the_first_form_that_needs_it():
    code = """
import sys, hwabs
plan = hwabs.plan("layer_norm", hwabs.ArraySpec((8, 8), "float16"), target="ipu_mk2")
for form in (plan.to_dict, plan.to_trace, plan.__str__, plan._repr_html_, plan.to_html):
    form()
    print(*[name for name in ("rich", "jinja2", "plotly", "numba") if name in sys.modules])
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert loaded == ["", "", "rich", "rich jinja2", "rich jinja2 plotly"]
