"""`hwabs plan` and `hwabs compare`."""

import json
from pathlib import Path

import pytest


def entries(command, line):
    return json.loads(command(f"compare {line} --json"))["entries"]


def test_plan_prints_text_or_json(command, toy_plan):
    assert command("plan layer_norm 10x8 -t toy").split() == str(toy_plan(10)).split()
    assert json.loads(command("plan layer_norm 10x8 -t toy --json")) == toy_plan(10).to_dict()


def test_plan_writes_a_page_and_a_trace_beside_clean_json(command, toy_plan):
    assert json.loads(command("plan layer_norm 10x8 -t toy --json --html p.html --trace t.json"))
    assert json.loads(Path("t.json").read_text()) == toy_plan(10).to_trace()
    assert "<title>layer_norm 10x8 float32 on toy</title>" in Path("p.html").read_text("utf-8")


def test_a_plan_that_does_not_fit_is_shown_and_fails_only_a_check(command):
    assert "Shrink." in command("plan layer_norm 1000x8 -t toy")
    command("plan layer_norm 1000x8 -t toy --check", status=1)
    command("plan layer_norm 1000x8 -t toy --set tiles=40 --check")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan layer_norm 10x8 -t reference", "has no planner"),
        ("plan layer_norm 10by8 -t toy", "whole numbers joined by x"),
        ("plan layernorm 10x8 -t toy", "Did you mean 'layer_norm'"),
        ("plan layer_norm 10x8 -t toy --html missing/p.html", "cannot write missing/p.html"),
        ("compare layer_norm 10x0", "at least one value"),
        ("compare layer_norm Nx8", "whole numbers joined by x"),
        ("compare layer_norm Nx8 --sweep N", "NAME=A,B,C"),
        ("compare layer_norm Nx8 --sweep N=9..1", "rising"),
        ("compare layer_norm Nx8 --sweep N=1..9:0", "rising"),
        ("compare layer_norm Nx8 --sweep N=1.5..9", "whole numbers"),
        ("compare layer_norm Nx8 --sweep N=1..99999999999", "at most 2000 values"),
        ("compare layer_norm NxD --sweep N=1,2 --sweep D=1,2", "give one --sweep"),
        ("compare layer_norm 8x8 --sweep tils=1,2", "Did you mean 'tiles'"),
        ("compare layer_norm 8x8 -t toy --sweep rows=1,2", "neither in SIZE"),
        ("compare layer_norm 8x8 -t toy --sweep tiles=0,1", "positive integer"),
        ("compare pooling Nx4x8 --sweep N=1,2", "no target has a planner"),
        ("compare segsum 2x4 -t toy_real", "segsum on toy_real raised ZeroDivisionError: no luck"),
    ],
)
def test_bad_input_gets_one_message(command, line, message):
    assert message in command(line, status=2)


def test_compare_estimates_simulators_and_times_real_targets(command):
    simulated, planned, real = entries(command, "layer_norm 10x8 -t toy,toy_real,reference")
    assert (simulated["cycles"], simulated["measured_seconds"]) == (130, None)
    assert planned["cycles"] == 130
    assert planned["measured_seconds"] > 0
    assert real["cycles"] is None
    assert real["measured_seconds"] > 0


def test_compare_labels_each_kind_of_figure_and_says_why_a_target_has_none(command):
    text = command("compare layer_norm 10x8 --dtype float16 -t ipu_mk2,toy,reference")
    for words in ("estimated cycles", "estimated time", "measured time", "toy: x must be float32"):
        assert words in text


@pytest.mark.parametrize(
    "call", ["embedding_pooling 300x8 4x5:int8", "normalize 4x8 --dtype bfloat16"]
)
def test_compare_makes_inputs_for_other_ops(command, call):
    assert entries(command, f"{call} -t reference")[0]["measured_seconds"] > 0


def test_compare_takes_every_target_with_the_op_by_default(command):
    names = {entry["target"] for entry in entries(command, "layer_norm 10x8 --no-measure")}
    assert {"toy", "ipu_mk2"} <= names
    assert "reference" not in names


def test_compare_says_when_main_memory_is_the_limit(command):
    assert "128.1 GiB of main memory" in command("compare segsum 8192x2048 -t ascend_910b1")


def test_compare_says_why_an_empty_call_has_no_figures(command):
    assert "toy: the call is empty" in command("compare layer_norm 0x8 -t toy")


def test_compare_does_not_time_a_huge_call(command):
    (entry,) = entries(command, "layer_norm 10000000x768 -t reference")
    assert entry["measured_seconds"] is None
    assert "not timed" in entry["note"]


def test_a_size_sweep_shows_the_ipus_cliff(command):
    line = "layer_norm rowsx768 --dtype float16 -t ipu_mk2 --sweep rows=17660..17664"
    assert [e["compute_cycles"] for e in entries(command, line)] == [73208] * 4 + [55608]
    assert "17660..17663" in command(f"compare {line}")


def test_a_field_sweep_varies_the_targets_that_have_the_field(command):
    swept = entries(command, "layer_norm 200x8 -t toy --sweep tiles=4..8:4")
    assert [(e["value"], e["target"], e["fits"]) for e in swept] == [
        (4, "toy", False),
        (8, "toy(tiles=8)", True),
    ]
    names = {e["target"] for e in entries(command, "layer_norm 8x8 --sweep reserved-bytes=0")}
    assert "ipu_mk2" in names
    assert "toy" not in names
