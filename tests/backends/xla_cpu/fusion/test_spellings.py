"""Each spelling is fused, and agrees with plain JAX on bad ids, NaN and empty bags."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.backends.xla_cpu.fusion.spellings import (
    LOOKUPS,
    MASKS,
    POOLINGS,
    bag,
    guarded_mean,
    selected_sum,
)
from tests.backends.xla_cpu.fusion.support import ALL, CHAINED, check, hard_inputs

INPUTS = hard_inputs()


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_lookups_alone(lookup):
    assert check(LOOKUPS[lookup], *INPUTS).matches["sparse_embedding2"] == 1


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_lookups_in_a_chain(lookup):
    assert check(bag(lookup, "!= 0", "at least one"), *INPUTS).matches == CHAINED


@pytest.mark.parametrize("mask", MASKS)
def test_masks(mask):
    assert check(bag("take", mask), *INPUTS).matches == CHAINED


@pytest.mark.parametrize("pooling", POOLINGS)
def test_poolings_are_fused_whole(pooling):
    report = check(bag(pooling=pooling), *INPUTS)
    assert (report.matches, report.near_misses) == (CHAINED, ())


@pytest.mark.parametrize("pooling", POOLINGS)
def test_poolings_alone(pooling):
    table, ids = INPUTS[1]
    values = table[np.random.default_rng(0).integers(0, len(table), ids.shape)]
    assert check(POOLINGS[pooling], (values, ids > 0)).matches["pooling"] == 1


def test_a_product_of_two_masks():
    def function(table, ids):
        keep = (ids > 0).astype(table.dtype) * (ids < len(table)).astype(table.dtype)
        return POOLINGS["at least one"](table[ids], keep)

    report = check(function, *INPUTS)
    assert (report.matches, report.near_misses) == (CHAINED, ())


@pytest.mark.parametrize("factor", [lambda ids: 2, lambda ids: (ids > 0) * 2, lambda ids: ids])
def test_other_products_of_ids_stay_with_xla(factor):
    assert check(lambda table, ids: table[ids * factor(ids)].sum(1), *INPUTS).matches == CHAINED


def test_complex_constants_elsewhere_in_the_program():
    def function(table, ids):
        return jnp.abs(bag()(table, ids) * (1 + 2j))

    assert check(function, INPUTS[0]).matches == CHAINED


def test_a_lookup_that_matches_is_no_near_miss():
    report = check(bag(), *INPUTS, disable="pooling")
    assert (report.matches["sparse_embedding2"], report.near_misses) == (1, ())


@pytest.mark.parametrize("pool", [jnp.sum, jnp.mean])
def test_pooling_with_no_mask(pool):
    report = check(lambda table, ids: pool(table[ids], axis=1), *INPUTS)
    assert (report.matches, report.near_misses) == (CHAINED, ())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("pooling", ["guarded", "mean where"])
def test_table_dtypes(dtype, pooling):
    with jax.enable_x64(dtype == "float64"):
        assert check(bag(pooling=pooling), *hard_inputs(dtype=dtype)).matches == CHAINED


@pytest.mark.parametrize(
    "rows",
    [
        lambda table, ids: table.astype(jnp.float32)[ids],
        lambda table, ids: table[ids].astype(jnp.float32),
    ],
)
def test_a_16_bit_table_is_never_widened_whole(rows):
    inputs = hard_inputs(dtype="bfloat16")
    report = check(lambda table, ids: guarded_mean(rows(table, ids), ids > 0), *inputs)
    assert "bfloat16 table" in report.fused[0].detail


def test_a_float16_sum_overflows_as_it_did():
    arguments = np.full((2, 4), 60000, np.float16), np.array([[1, 1], [1, 0]], np.int32)
    assert np.isinf(jax.jit(bag())(*arguments)[0]).all()
    assert check(bag(), arguments).matches == CHAINED


def test_a_count_that_bfloat16_rounds_is_left_to_xla():
    report = check(bag(), *hard_inputs(slots=300, dtype="bfloat16"))
    assert "divisor is not the number of slots" in report.near_misses[0].detail


@pytest.mark.parametrize("ids_dtype", ["int8", "uint8", "uint32", "int64", "uint64"])
def test_id_dtypes(ids_dtype):
    def both(table, ids):
        return bag("take, clip", "!= 3")(table, ids), bag("index")(table, ids)

    with jax.enable_x64(True):
        assert check(both, *hard_inputs(ids_dtype=ids_dtype)).matches["chained"] == 2


@pytest.mark.parametrize("ids_dtype", ["int8", "uint8"])
def test_more_rows_than_the_ids_can_name(ids_dtype):
    inputs = hard_inputs(rows=300, ids_dtype=ids_dtype)
    assert check(bag("take, clip"), *inputs).matches == CHAINED


@pytest.mark.parametrize(
    "sizes",
    [
        {"bags": (1,)},
        {"bags": ()},
        {"bags": (3, 1, 4)},
        {"slots": 1},
        {"slots": 1100},
        {"width": 1},
        {"width": 131},
        {"rows": 1},
        {"bags": (1,), "slots": 1, "width": 1, "rows": 1},
        {"bags": (6,), "slots": 6, "width": 6, "rows": 6},
    ],
    ids=str,
)
def test_sizes(sizes):
    assert check(bag("guarded by a select"), *hard_inputs(**sizes)).matches == CHAINED


@pytest.mark.versions
@pytest.mark.parametrize("pooling", [name for name in POOLINGS if name != "einsum"])
def test_bags_of_one_slot_are_fused_whole(pooling):
    report = check(bag(pooling=pooling), *hard_inputs(slots=1))
    assert (report.matches, report.near_misses) == (CHAINED, ())


def test_a_squeeze_is_no_pooling():
    report = check(lambda table, ids: LOOKUPS["take"](table, ids)[:, 0], *hard_inputs(slots=1))
    assert report.matches == dict(zip(ALL, (1, 0, 0), strict=True))


def test_rows_of_several_axes_are_one_row():
    def heads(table, ids):
        rows = table.reshape(-1, 3, 2)[ids]
        return rows, jnp.where((ids > 0)[..., None, None], rows, 0).sum(1)

    assert all("9x6 float32 table" in each.detail for each in check(heads, *INPUTS).fused)


def test_slots_first():
    def time_major(table, ids):
        return jnp.where((ids != 0)[..., None], table[ids], 0).sum(0) / (ids != 0).sum(0)[:, None]

    assert check(time_major, *INPUTS).matches == CHAINED


def test_a_mask_on_the_wrong_axes_keeps_its_meaning():
    def crossed(table, ids):
        return guarded_mean(table[ids], (ids > 0).T)

    check(crossed, *hard_inputs(bags=(6,), slots=6))


def test_features_sliced_from_stacked_tables_and_ids():
    def features(tables, ids):
        return [bag()(tables[feature], ids[:, feature, 1:]) for feature in range(3)]

    (clean, ids), (dirty, _) = hard_inputs(bags=(4, 3))
    assert check(features, (np.stack([clean, dirty, -clean]), ids)).matches["chained"] == 3


@pytest.mark.parametrize(("shift", "chains"), [(0, 1), (1, 0), (-1, 0)])
def test_stacked_tables_indexed_by_arange(shift, chains):
    def features(tables, ids):
        return guarded_mean(tables[jnp.arange(3)[:, None] + shift, ids], ids > 0)

    (clean, ids), (dirty, _) = hard_inputs(bags=(4, 3))
    assert check(features, (np.stack([clean, dirty, -clean]), ids)).matches["chained"] == chains


def test_a_lookup_with_another_user_survives_and_counts_once():
    def both(table, ids):
        rows = LOOKUPS["take"](table, ids)
        return rows, selected_sum(rows, ids > 0), guarded_mean(rows, ids != 0)

    assert check(both, *INPUTS).matches == dict(zip(ALL, (1, 2, 2), strict=True))


def test_flax_embed():
    linen = pytest.importorskip("flax.linen")

    def model(table, ids):
        rows = linen.Embed(*table.shape).apply({"params": {"embedding": table}}, ids)
        return guarded_mean(rows, ids != 0)

    assert check(model, *INPUTS).matches == CHAINED
