"""One seed of the score. `python -m tests.zoo.score --seed N` gives others."""

import pytest

import hwabs
from hwabs._plugins.registry import REGISTRY
from tests.zoo import direct, score
from tests.zoo.plugin_ops import OPS
from tests.zoo.specimens import SPECIMENS

BUGGY = [name for name in score.SECTIONS["built-in"] if SPECIMENS[name].buggy]
CORRECT = [name for name in score.SECTIONS["built-in"] if name not in BUGGY]
KINDS = {
    "odd_last_column_unwritten": "unwritten",
    "vector_store_past_the_end": "out of bounds",
    "write_before_the_start": "out of bounds",
    "accumulates_into_output": "reads output",
    "accumulates_where_output_is_a_number": "reads output",
    "ids_clamped_in_place": "input modified",
    "input_used_as_scratch": "input modified",
    "cached_by_address": "stale",
    "cached_by_x_alone": "stale",
    "cached_without_attributes": "stale",
    "order_of_sum_changes": "unrepeatable",
    "empty_bag_is_nan": "nan or inf",
    "raises_on_rank_4": "exception",
    "segfaults_on_width_17": "crash",
    "exits_on_no_slots": "crash",
    "hangs_on_one_sequence": "hang",
}


def verdicts(names):
    hwabs.register("tests.zoo")
    try:
        return score.suite_verdicts(names, "standard", seed=7)
    finally:
        REGISTRY.reset()


@pytest.fixture(scope="module")
def caught():
    return verdicts(BUGGY)


@pytest.fixture(scope="module")
def accused():
    return verdicts(CORRECT)


def test_the_zoo_covers_every_op():
    assert len(BUGGY) >= 60
    assert len(CORRECT) >= 15
    for names in (BUGGY, CORRECT):
        assert len({SPECIMENS[name].kernel.op for name in names}) == 7


@pytest.mark.parametrize("name", BUGGY)
def test_a_bug_is_caught_for_what_it_is(caught, name):
    expected = [KINDS[name]] if name in KINDS else ["wrong value", "nan or inf", "unwritten"]
    if name == "wrong_once_in_a_hundred":
        expected.append("unrepeatable")
    assert caught[name].kind in expected


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_kernel_passes(accused, name):
    assert name not in accused, str(accused[name])


def test_the_usual_check_sees_only_gross_faults(fresh_registry):
    hwabs.register("tests.zoo")
    names = ["all_zeros", "one_pass_variance", "serial_norm"]
    assert score.allclose_verdicts(names, seed=0) == {"all_zeros"}


# JAX compiles for each of a hundred shapes, so its reference and kernels are left to the score.
@pytest.mark.parametrize("op", [op for op in OPS if op != "zoo_running_total"])
def test_a_plugin_ops_bugs_are_caught_and_its_honest_kernels_pass(fresh_registry, op):
    hwabs.register("tests.zoo")
    names = [name for name in direct.kernels_of(op) if not name.startswith("jax_")]
    dtypes = ["float32", "float64" if op == "zoo_scaled_sum" else "float16"]
    failures = direct.first_failures(op, names, dtypes, seed=7)
    assert sorted(failures) == sorted(name for name in names if SPECIMENS[name].buggy), failures
