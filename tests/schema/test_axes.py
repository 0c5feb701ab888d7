"""Resizing every axis of an op, whether it describes them or they are inferred."""

import numpy as np
import pytest

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.authored import first_example
from hwabs._schema.inference import axes_of, declaration_for
from hwabs._schema.inputs import Inputs, is_valid
from tests.schema.ops import Bags, Product, Spread, register, undescribed

pytestmark = pytest.mark.usefixtures("fresh_registry")
both_ways = pytest.mark.parametrize(
    "describe", [lambda op: op, undescribed], ids=["described", "inferred"]
)


@both_ways
@pytest.mark.parametrize(("op", "count"), [(Product, 3), (Bags, 4), (Spread, 3)])
def test_each_axis_takes_any_length_and_indices_stay_valid(describe, op, count):
    register(describe(op()))
    schema, rng = REGISTRY.table().schema(op.name), np.random.default_rng(0)
    inputs = first_example(schema, hwabs.get_target("acme"))
    axes = axes_of(schema, inputs)
    assert len(axes) == count
    for axis in axes:
        for length in (1, 2, 3, 17, 300):
            for changed in (axis.resized(inputs, length, rng), axis.take(inputs, np.arange(1))):
                assert is_valid(schema, changed), (axis, length)
            assert axis.length(axis.resized(inputs, length, rng)) == length


def inferred(reference, outputs, *arrays):
    members = {"name": "op", "reference": staticmethod(reference), "cases": lambda *_: []}
    register(type("Op", (hwabs.BaseOp,), members | {"outputs": staticmethod(outputs)})())
    return declaration_for(REGISTRY.table().schema("op"), Inputs(arrays, {})).arrays


def test_labels_are_found_to_index_a_row_though_the_reference_is_lax():
    found = inferred(
        lambda logits, labels: logits[np.arange(len(labels)), labels],
        lambda logits, labels: hwabs.ArraySpec(labels.shape, logits.dtype),
        np.ones((6, 6), "f4"),
        np.arange(6)[::-1],
    )
    assert [array.shape for array in found.values()] == ["[logits_0, logits_1]", "[logits_0]"]
    assert found["labels"].indexes == "logits_1"


def test_a_batch_and_tables_of_half_the_width():
    found = inferred(
        lambda x, cos: x * np.concatenate([cos, cos], -1),
        lambda x, cos: x,
        np.ones((3, 5, 8), "f4"),
        np.ones((5, 4), "f4"),
    )
    assert [array.shape for array in found.values()] == ["[..., x_1, 2 * x_2]", "[x_1, x_2]"]


@both_ways
def test_the_suite_finds_a_product_that_fills_only_16_columns(describe):
    def product(target, a, b, bias, *, flip, out):
        out[...] = 0
        out[..., :16] = (a.astype("f8") @ b + bias)[..., :16]

    register(describe(Product()), kernels=[hwabs.Kernel("product", product, dtypes="float32")])
    failure = hwabs.conform("acme", level="quick", jobs=1).failures[0]
    assert failure.shrunk.arrays["b"].shape == (1, 17)
