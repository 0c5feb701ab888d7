"""The faults that frameworks.toml lists, each confirmed without the suite."""

from pathlib import Path

import numpy as np
import pytest

import hwabs
from tests.zoo import frameworks


def test_flax_loses_the_variance_of_a_shifted_row():
    linen = pytest.importorskip("flax.linen")
    x = np.float32([6243, 6242])
    plain = {"use_scale": False, "use_bias": False, "epsilon": 1e-5}
    assert linen.LayerNorm(**plain).apply({}, x)[0] > 100
    stable = linen.LayerNorm(**plain, use_fast_variance=False)
    assert stable.apply({}, x)[0] == pytest.approx(1, abs=1e-4)


def test_onnx_runtime_rounds_epsilon_to_float32_for_float64_rows():
    pytest.importorskip("onnxruntime")
    x, y = np.array([[0.002, 0.0]]), np.empty((1, 2))
    frameworks.onnx_layer_norm(None, x, np.ones(2), np.zeros(2), eps=1e-5, out=y)
    right, rounded = (0.001 / np.sqrt(1e-6 + eps) for eps in (1e-5, float(np.float32(1e-5))))
    assert y[0, 0] == pytest.approx(rounded, rel=1e-14, abs=0)
    assert y[0, 0] != pytest.approx(right, rel=1e-9, abs=0)


def test_onnx_runtime_has_no_other_fault(fresh_registry):
    pytest.importorskip("onnxruntime")
    hwabs.register(frameworks)
    known = Path(frameworks.__file__).with_suffix(".toml")
    report = hwabs.conform("onnxruntime", known_failures=known, jobs=1)
    assert report.ok, report
    assert {result.dtype for result in report.results if result.status == "known"} == {"float64"}
