"""Modules from JAX, from TensorFlow and written directly, with unfused XLA's results."""

import numpy as np
import pytest

from tests.backends.xla_cpu.fusion.support import ALL, CORPUS, COUNTS, run_text

NEAR_MISSES = {
    "pool_max_reduce": "something other than a plain `add`",
    "pool_count_other_ids": "masks from different arrays",
    "pool_other_axis": "over the columns, not the slots",
    "lookup_inclusive_bound": "each id is from 0 to 19",
    "lookup_gathers_columns": "its ids pick columns",
}


def run(name, **choices):
    with np.load(CORPUS / f"{name}.npz") as saved:
        report, results = run_text((CORPUS / f"{name}.hlo").read_text(), saved, **choices)
        assert sorted(results) == sorted(key for key in saved if key.startswith("out"))
        for key, result in results.items():
            np.testing.assert_allclose(result, saved[key], rtol=1e-5, atol=1e-6, strict=True)
    return report


@pytest.mark.parametrize("name", COUNTS)
def test_values_and_counts(name):
    report = run(name)
    assert not report.not_fused
    if name.startswith("fuse/"):
        assert report.matches == COUNTS[name]
    else:
        assert all(report.matches[key] >= COUNTS[name][key] for key in ALL)


@pytest.mark.parametrize("name", [name for name in COUNTS if COUNTS[name]["chained"]])
def test_a_chain_as_two_kernels(name):
    report = run(name, disable="chained", force=ALL[:2])
    assert report.matches == {**COUNTS[name], "chained": 0}


@pytest.mark.parametrize(("name", "reason"), NEAR_MISSES.items())
def test_a_near_miss_names_its_condition(name, reason):
    report = run(f"near_miss/{name}")
    assert not any(report.matches.values())
    (miss,) = report.near_misses
    assert reason in miss.detail
