import json
import pickle

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import hwabs
from hwabs.cli import main
from tests.backends.ascend_sim import departures
from tests.backends.ascend_sim.support import CHIPS, vectors


def cycles(*arguments, target="ascend_910b1"):
    return hwabs.cycles(*arguments, target=target)


def run(line):
    return CliRunner().invoke(main, ["cycles", *line.split()])


def test_the_vendors_vectors():
    for name, row in vectors("cycles").items():
        call = [row["input"][key] for key in ("op", "shapes", "dtype")]
        if name in departures.NEGATIVE_SIZE:
            with pytest.raises(hwabs.ArgumentError, match="negative size"):
                cycles(*call)
        elif row["expected"]["status"] != "ok":
            with pytest.raises(hwabs.ArgumentError, match="at least one dimension"):
                cycles(*call)
        elif name in departures.NEGATIVE_COST:
            assert row["expected"]["cycles"] < cycles(*call) == 0
        else:
            assert cycles(*call) == row["expected"]["cycles"], name


@pytest.mark.parametrize("target", CHIPS)
def test_every_chip_has_the_same_prices(target):
    instructions = ["UB_ADD", "UB_EXP", "UB_COPY_IN"]
    prices = [cycles(name, [[4096]], "float32", target=target) for name in instructions]
    assert prices == [69, 138, 176]


@pytest.mark.parametrize(
    ("numpys", "vendors"),
    [
        ("float16", "FP16"),
        (np.float32, "fp32"),
        (np.dtype(">i2"), "INT16"),
        ("half", "FP16"),
        (float, "DOUBLE"),
        (ml_dtypes.bfloat16, "BF16"),
        (ml_dtypes.float8_e4m3fn, "FP8E4M3"),
        ("bool", "BOOL"),
        ("int4", "INT4"),
    ],
)
def test_dtypes_go_by_either_name(numpys, vendors):
    first, second = (cycles("UB_DIV", [[9999]], dtype) for dtype in (numpys, vendors))
    assert (first, first.notes) == (second, second.notes)


@pytest.mark.parametrize("dtype", ["FP64", "complex64", "", None, [1]])
def test_an_unknown_dtype_is_refused(dtype):
    with pytest.raises(hwabs.ArgumentError, match="dtype"):
        cycles("UB_ADD", [[8]], dtype)


@pytest.mark.parametrize(
    ("instruction", "dtype", "missing"),
    [
        ("UB_ADD", "FP32", []),
        ("UB_ADD", "FP16", ["latency"]),
        ("UB_EXP", "BF16", ["latency", "parallelism"]),
        ("UB_COMPACT", "FP32", []),
        ("UB_COMPACT", "BF16", ["latency", "parallelism"]),
        ("BAR.V", "BF16", []),
    ],
)
def test_notes_name_each_default_that_was_used(instruction, dtype, missing):
    notes = cycles(instruction, [[64, 64], [64, 64]], dtype).notes
    assert [note.split()[2] for note in notes] == missing


def test_an_estimate_survives_pickling():
    estimate = cycles("UB_ADD", [[8]], "FP16")
    copy = pickle.loads(pickle.dumps(estimate))
    assert (copy, copy.notes) == (10, estimate.notes)


def test_the_command_labels_its_estimate():
    result = run("UB_EXP 64x128 --dtype float16 --target ascend_910b1")
    assert result.output == "UB_EXP 64x128 float16 on ascend_910b1: 264 cycles (estimated)\n"


def test_the_command_says_when_a_default_stood_in():
    output = run("ub_exp 4096 --dtype BF16 --target ascend_sim").output
    assert "41 cycles" in output
    assert "Did you mean UB_EXP?" in output
    assert "the default of 10 cycles stood in" in output


def test_the_commands_json():
    report = json.loads(run("GATHER_IN_UB 1000x128 1x16 -t ascend_950 --json").output)
    assert (report["cycles"], report["shapes"]) == (41, [[1000, 128], [1, 16]])
    assert len(report["notes"]) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("UB_ADD 4x-8 -t ascend_sim", "whole numbers"),
        ("UB_ADD -t ascend_sim", "needs a first shape"),
        ("UB_ADD 8 --dtype FP99 -t ascend_sim", "no dtype 'FP99'"),
        ("UB_ADD 8 -t reference", "ascend_910b1"),
    ],
)
def test_the_command_refuses_bad_input(line, message):
    result = run(line)
    assert result.exit_code == 2
    assert message in result.output
