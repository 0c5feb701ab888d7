"""Plans and estimates against those recorded from the vendor's code."""

import re

import numpy as np
import pytest

import hwabs
from hwabs_ipu_sim import checker, estimators
from hwabs_ipu_sim.schedule import training_schedule
from hwabs_ipu_sim.vertices import Kind, Row, Vertex
from tests.backends.ipu_sim.support import machine, plan, vectors

PLANS = vectors("norm_plans.jsonl")
OPS = {"training": "norm_ce", "inference": "layer_norm"}
DTYPES = {"half": "float16", "float": "float32", "int": "int32"}


def rows_with(error):
    rows = [row for row in PLANS if row["error"] == error]
    assert rows
    return pytest.mark.parametrize("row", rows, ids=lambda row: row["id"])


def plan_for(row):
    target = machine(row["tiles"], row["tiles_per_ipu"])
    return plan(row["rows"], row["width"], DTYPES[row["dtype"]], OPS[row["form"]], target)


def expand(pairs):
    return [value for repeat, value in pairs for _ in range(repeat)]


def each_vertex(runs):
    shared = ("vertex", "rows", "cycles", "flops")
    return [
        (
            run["tile"] + at,
            run["first_row"] + at * run["row_stride"],
            *(run[field] for field in shared),
            run.get("work_size", []),
            run.get("work_ofs", []),
        )
        for run in runs
        for at in range(run["tiles"])
    ]


@rows_with(None)
def test_the_plan_is_the_vendors(row):
    ours = plan_for(row)
    assert ours.compute_cycles == row["compute_cycles"]
    assert ours.tiling["flops"] == row["flops"]
    assert expand(ours.tiling["rows_per_tile"]) == expand(row["rows_per_tile"])
    # The vendor's figure leaves out the training form's input, which it does not place.
    assert (ours.tile_bytes - ours.memory.get("input", 0)).tolist() == expand(row["mapped_bytes"])
    for step, expected in zip(ours.steps, row["steps"], strict=True):
        if expected["op"] == "execute":
            assert step.name == expected["name"]
            assert step.compute_cycles.max() == expected["max_cycles"]
            assert each_vertex(step.details["runs"]) == each_vertex(expected["runs"])
        else:
            assert {"op": step.name.split()[0], **step.details} == expected


@rows_with("stats_slice_out_of_range")
def test_shapes_that_overrun_the_vendors_statistics_plan_and_run(row):
    target = machine(row["tiles"], row["tiles_per_ipu"])
    x = np.random.default_rng(0).normal(size=(row["rows"], min(row["width"], 64))).astype("float16")
    assert plan_for(row).steps[2].work.sum() == row["rows"]
    checker.check(training_schedule(target, hwabs.ArraySpec.of(x)), target.tiles)
    expected = hwabs.norm_ce(x, target="reference")
    for got, right in zip(hwabs.norm_ce(x, target=target), expected, strict=True):
        np.testing.assert_allclose(got, right, rtol=2e-3, atol=1e-5)


@rows_with("tile_out_of_range")
def test_training_needs_two_tiles_on_an_ipu(row):
    with pytest.raises(hwabs.UnsupportedError, match="tiles_per_ipu must be 2 or more"):
        plan_for(row)


@rows_with("unsupported_dtype")
def test_integers_are_refused(row):
    with pytest.raises(hwabs.ArgumentError, match="int32"):
        plan_for(row)


@pytest.mark.parametrize("row", vectors("estimators.jsonl"), ids=lambda row: row["id"])
def test_the_estimate_is_the_vendors(row):
    kind, dtype = re.match(r"celib::(\w+)<(\w+)", row["vertex"]).groups()
    shape = Row(row["width"] or 1, half=dtype == "half")
    vertex = Vertex(Kind(kind), shape, row["rows"], interleave="true" in row["vertex"])
    assert vertex.name == row["vertex"]
    assert estimators.vendor_cycles(vertex) == row["cycles"]
    assert estimators.flops(vertex) == row["flops"]
