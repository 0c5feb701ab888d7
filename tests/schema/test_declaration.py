"""What follows from an op's description of its arrays."""

import json
import re

import numpy as np
import pytest

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.sample_calls import random_arrays, work
from hwabs.cli.options import argument_specs
from tests.schema.ops import Bags, Product, Spread, Sums, register, undescribed

pytestmark = pytest.mark.usefixtures("fresh_registry")


def specs(*shapes, dtype="float16"):
    return [hwabs.ArraySpec(shape, dtype) for shape in shapes]


def test_the_results_specs():
    assert Product().outputs(*specs((2, 3, 4), (4, 5))) == specs((2, 3, 5))[0]
    assert Product().outputs(*specs((2, 3, 4), (2, 4, 5), (1, 5))) == specs((2, 3, 5))[0]
    assert Product().outputs(*specs((3, 4), (5, 4)), flip=True) == specs((3, 5))[0]
    found = Bags().outputs(*specs((9, 5)), *specs((12,), (4,), dtype="uint8"))
    assert found == Sums(*specs((3, 5), dtype="float32"), *specs((3,), dtype="int64"))
    assert found.counts.shape == (3,)
    assert Spread().outputs(*specs((6, 8)), *specs((6,), dtype="int32"), rows=0).shape == (0, 4)


@pytest.mark.parametrize(
    ("op", "arrays", "attributes", "message"),
    [
        (Product, specs((4,), (4, 5)), {}, "a must have shape [..., m, k], got (4,)"),
        (
            Product,
            specs((3, 4), (4, 5)),
            {"flip": True},
            "b must have shape [n, k] with k = 4 as in a",
        ),
        (Product, specs((2, 3, 4), (3, 4, 5)), {}, "... = (2,) as in a, got (3, 4, 5)"),
        (Product, specs((3, 4), (4, 5), (2, 5)), {}, "bias must broadcast to shape (3, 5)"),
        (Product, specs((3, 4), (4, 5), (1, 3, 5)), {}, "bias must broadcast to shape (3, 5)"),
        (
            Product,
            [*specs((3, 4)), *specs((4, 5), dtype="f4")],
            {},
            "b must be float16, got float32",
        ),
        (Product, specs((3, 4), (4, 4)), {"flip": "no"}, "flip must be True or False, got 'no'"),
        (Bags, specs((9, 5), (12,), (4,)), {}, "picks must be integers, got float16"),
        (Bags, [*specs((9, 5)), *specs((12,), (0,), dtype="i4")], {}, "shape [b + 1], got (0,)"),
        (Spread, [*specs((6, 7)), *specs((6,), dtype="i4")], {"rows": 2}, "[n, 2 * d], got (6, 7)"),
        (
            Spread,
            [*specs((6, 8)), *specs((6,), dtype="i4")],
            {"rows": -1},
            "rows must be an integer",
        ),
        (
            Spread,
            [*specs((6, 8)), *specs((6,), dtype="i4")],
            {"rows": 1.5},
            "rows must be an integer",
        ),
    ],
)
def test_a_bad_call_is_named(op, arrays, attributes, message):
    with pytest.raises(hwabs.ArgumentError, match=re.escape(message)):
        op().outputs(*arrays, **attributes)


def test_lists_and_omitted_arrays():
    register(Product(), Bags())
    product = hwabs.dispatch("product", np.ones((1, 2), "f2"), [[1], [2]], target="reference")
    assert (product.dtype, product.tolist()) == ("float16", [[3]])
    found = hwabs.dispatch("bags", [[1], [5]], [1, 1, 0], [0, 2, 3], target="reference")
    assert (found.sums.tolist(), found.counts.tolist()) == ([[10], [1]], [2, 1])


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"bounds": lambda *_: 0}, "unknown member 'bounds'. Did you mean 'bound'?"),
        ({"ommited": lambda *_: 0}, "Did you mean 'omitted'?"),
        ({"cover_geometry": True}, "Did you mean 'covers_geometry'?"),
        ({"checks": lambda *_: 0}, "Did you mean 'check'?"),
        ({"arrays": None, "array": {"a": "[m]"}}, "Did you mean 'arrays'?"),
        ({"arrays": {"a": "[m, k]"}}, "arrays must describe a, b, bias"),
        ({"results": "[m, nn]"}, "no array has the axis 'nn'. Did you mean 'n'?"),
        ({"results": "m, n"}, "a shape is written like"),
        ({"results": "[..., m, ...]"}, "at most one '...'"),
        ({"outputs": "[m, n]"}, "outputs of op 'product' must be a function"),
        ({"check": lambda self, a: None}, "check must take each array and attribute"),
        ({"results": 3}, "an array is a shape such as"),
        ({"usual_sizes": {"z": 1}}, "no array has the axis 'z'"),
        ({"usual_sizes": {"m": -1}}, "must be a whole number"),
        ({"results": hwabs.Floats(lambda flop: "[m]")}, "unknown attribute 'flop'"),
    ],
)
def test_a_faulty_op_is_refused_when_it_loads(members, message):
    with pytest.raises(hwabs.PluginError, match=re.escape(message)):
        register(type("Faulty", (Product,), members)())


def test_an_ops_own_helpers_are_no_misspellings():
    op = undescribed(Product())
    for name in ("check", "result", "round", "reference32", "case", "_bounds", "sizes"):
        setattr(type(op), name, lambda self: 1 / 0)
    type(op).arrays = {"cached": np.ones(3)}
    register(op)
    assert hwabs.dispatch("product", [[2.0]], [[3.0]], target="reference") == 6


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("product 3x4 4x5", "product(3x4 float32, 4x5 float32, 3x5 float32)"),
        ("product k=2 ...=3x2", "product(3x2x4x2 float32, 2x6 float32,"),
        ("product n=1 --attr flip=true --dtype f16", "product(4x8 float16, 1x8 float16,"),
        ("bags 9x2:f16 5:int8 3", "bags(9x2 float16, 5 int8, 3 int64)"),
        ("spread 6x8 --attr rows=3", "spread(6x8 float32, 6 int64)"),
        ("normalize 2x8 --dtype f16", "normalize(2x8 float16, 2 float32, 2 float32,"),
        ("pooling K=3", "pooling(1024x3x64 float32, 1024x3 int64)"),
    ],
)
def test_sizes_on_the_command_line(cli, line, call):
    register(Product(), Bags(), Spread())
    assert cli("explain", *line.split(), "-t", "reference").stdout.startswith(call)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("product 3x4", "needs a SIZE for b too"),
        ("product kk=3", "there is no axis 'kk'. Did you mean 'k'?"),
        ("product k=3 k=4", "the axis k is given twice"),
        ("product 3x4 n=4", "not both"),
        ("product k=3x4", "must be one number"),
        ("spread n=3 --attr rows=1", "needs a length for each axis of pairs, [n, 2 * d]"),
    ],
)
def test_bad_sizes(cli, line, message):
    register(Product(), Spread())
    result = cli("explain", *line.split())
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("describe", [lambda op: op, undescribed], ids=["described", "inferred"])
def test_inputs_for_timing_are_valid_at_any_size(cli, describe):
    register(describe(Bags()), describe(Spread()))
    for line in ("bags 3x2 500 90", "bags 300x2 5:int8 9", "spread 70x4 --attr rows=2"):
        result = cli("bench", *line.split(), "-t", "reference", "--seconds", "0", "--json")
        assert json.loads(result.stdout)[0]["calls"] > 0, result.output


def test_half_of_made_up_ids_are_padding_and_the_rest_cover_the_table():
    given = argument_specs("embedding_pooling", ["5x2", "100x100"], "float32")
    _, ids = random_arrays(REGISTRY.table().schema("embedding_pooling"), given, {})
    assert set(ids.flat) == set(range(5))
    assert 0.5 < (ids == 0).mean() < 0.7


def test_work_counts_products_and_look_ups():
    register(Product())
    ids = hwabs.ArraySpec((200, 1000), "int64")
    assert work(hwabs.explain("product", *specs((30, 40), (40, 50))).call) == 30 * 40 * 50
    assert work(hwabs.explain("embedding_pooling", *specs((9, 64)), ids).call) == 200 * 1000 * 64


def test_a_call_that_would_take_minutes_is_not_timed(cli):
    words = ["embedding_pooling", "1000x16384", "200x100000", "-t", "cpu"]
    assert "not timed: it takes about 3.3e+11 steps" in cli("compare", *words).stdout
    assert "too long to time" in cli("bench", *words).stderr


def test_a_named_axis_is_swept(cli):
    result = cli("compare", "layer_norm", "...=4", "--sweep", "D=8,4096", "-t", "ipu_mk2", "--json")
    assert result.exit_code == 0, result.output
    assert "4096" in result.stdout
