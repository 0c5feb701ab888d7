import subprocess
import sys

import pytest

import hwabs
from tests.backends.ascend_sim.support import CHIPS, PARTS_910B, chip, normal


def test_the_chips_as_tiling_sees_them():
    figures = [(chip(name).tiles, chip(name).ub_size, chip(name).clock_mhz) for name in CHIPS]
    assert figures == [
        (48, 196352, 1850),
        (48, 196352, 1800),
        (40, 196352, 1800),
        (40, 196352, 1500),
        (8, 262144, 1060),
        (72, 253952, 1800),
    ]
    assert chip("ascend_sim") == chip("ascend_910b1")
    assert chip().planner == "vendor"


@pytest.mark.parametrize("name", ["ascend_310p", "ascend_950"])
def test_a_chip_says_why_it_lacks_segsum(name):
    with pytest.raises(hwabs.UnsupportedError, match="910B parts only"):
        hwabs.segsum(normal(8), target=name)


@pytest.mark.parametrize("name", [*PARTS_910B, "ascend_310p"])
def test_only_the_950_normalises_bfloat16(name):
    x = normal((2, 8), "bfloat16")
    with pytest.raises(hwabs.UnsupportedError, match="ascend_950"):
        hwabs.layer_norm(x, target=name)


@pytest.mark.parametrize(
    "fields",
    [
        {"planner": "best"},
        {"planner": None},
        {"arch": "DAV_1"},
        {"tiles": 10**9},
        {"workers": 2},
        {"clock_mhz": 0},
        {"bandwidth_gb_per_s": float("nan")},
        {"launch_us": -1},
        {"tmp_bytes": "512"},
        {"tmp_bytes": True},
        {"memory_bytes": 1.5},
    ],
    ids=str,
)
def test_a_bad_variant_is_refused_by_name(fields):
    with pytest.raises(hwabs.ArgumentError, match=next(iter(fields))):
        chip(**fields)


def test_planning_imports_no_compiler():
    script = """
import sys, hwabs
hwabs.plan("segsum", hwabs.ArraySpec((24, 256), "float32"), target="ascend_910b1")
sys.exit("numba" in sys.modules or "llvmlite" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", CHIPS)
def test_every_chip_conforms(name):
    report = hwabs.conform(name, level="quick")
    assert report.ok, report.failures


@pytest.mark.parametrize(
    "fields",
    [{"planner": "tuned"}, {"ub_size": 1472}, {"ub_size": 1472, "planner": "tuned"}],
    ids=lambda fields: "-".join(map(str, fields.values())),
)
def test_the_tuned_planner_and_the_other_tiling_key_conform(fields):
    """With so small a UB, every sequence of more than 72 goes by stripes: key 1000."""
    ops = ["segsum"] if "ub_size" in fields else None
    report = hwabs.conform(chip(tiles=3, **fields), ops, level="quick")
    assert report.ok, report.failures
