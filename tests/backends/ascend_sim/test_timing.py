from pathlib import Path

import pytest

from benchmarks import ascend_timings
from hwabs_ascend_sim.estimate import OVERHEAD_CYCLES
from tests.backends.ascend_sim.support import chip, normalize_plan, segsum_plan

README = Path(__file__).parents[3] / "backends" / "ascend_sim" / "README.md"


def test_the_models_figures_are_the_fitted_ones():
    fitted = ascend_timings.fit()
    assert OVERHEAD_CYCLES["V"] == round(fitted["vector"])
    assert OVERHEAD_CYCLES["MTE2"] == OVERHEAD_CYCLES["MTE3"] == round(fitted["copy"])
    for name in ascend_timings.CHIPS:
        assert chip(name).launch_us == round(fitted[name], 1)


def test_the_readme_says_how_far_the_model_is_from_the_other_timings():
    text = README.read_text(encoding="utf-8")
    for row in ascend_timings.summary():
        assert row in text


def test_a_large_call_is_held_to_the_shared_bandwidth():
    plan = normalize_plan((65536, 4096), launch_us=0)
    moved = plan.steps[-1].bytes.sum()
    assert moved > 2 * 65536 * 4096 * 4
    assert plan.seconds == pytest.approx(moved / 1421e9)
    unbounded = normalize_plan((65536, 4096), launch_us=0, bandwidth_gb_per_s=1e6)
    assert plan.compute_cycles == unbounded.compute_cycles < unbounded.cycles < plan.cycles


def test_a_small_call_pays_for_each_instruction_and_for_the_launch():
    plan = segsum_plan([1])
    vector_instructions, copies = 7, 2
    overhead = 17 * vector_instructions + 130 * copies
    assert plan.cycles == plan.compute_cycles + overhead + 9.7 * 1850
