import json
from pathlib import Path

import numpy as np

import hwabs
from hwabs.dtypes import as_dtype

PARTS_910B = ["ascend_910b1", "ascend_910b2", "ascend_910b3", "ascend_910b4"]
CHIPS = [*PARTS_910B, "ascend_310p", "ascend_950"]
SEGSUM_DTYPES = ["float32", "float16", "bfloat16"]


def vectors(name):
    """Rows recorded from the vendor's own code, by their ids."""
    text = (Path(__file__).parent / "vectors" / f"{name}.jsonl").read_text(encoding="utf-8")
    return {row["id"]: row for row in map(json.loads, text.splitlines())}


def chip(name="ascend_910b1", **fields):
    return hwabs.get_target(name, **fields)


def segsum_plan(shape, dtype="float32", **fields):
    return hwabs.plan("segsum", hwabs.ArraySpec(shape, dtype), target=chip(**fields))


def normalize_plan(shape, dtype="float32", **fields):
    statistic = hwabs.ArraySpec(shape[:-1], "float32")
    x = hwabs.ArraySpec(shape, dtype)
    return hwabs.plan("normalize", x, statistic, statistic, target=chip(**fields))


def normal(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(as_dtype(dtype))


def decays(shape, dtype="float32", seed=0):
    """Log decays as in Mamba-2, small enough that no output underflows."""
    return (-np.random.default_rng(seed).random(shape) / shape[-1] * 8).astype(as_dtype(dtype))


def assert_same_bits(first, second):
    assert first.dtype == second.dtype
    bits = f"u{first.itemsize}"
    np.testing.assert_array_equal(first.view(bits), second.view(bits))
