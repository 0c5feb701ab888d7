"""pooling and embedding_pooling."""

import numpy as np

from tests.zoo import lookups
from tests.zoo.specimens import (
    HALVES,
    buggy,
    correct,
    pieces,
    returning,
    serial_sum,
    through,
    tree_sum,
    wide,
)


def selected(values, kept):
    return np.where(kept[..., None], wide(values), 0)


def divided(total, count, mode):
    return total if mode == "sum" else total / np.maximum(count, 1).astype(total.dtype)[..., None]


def pooled(values, kept, mode):
    return divided(tree_sum(selected(values, kept), -2), kept.sum(-1), mode)


def rounded(dtype, total):
    """Rounded on the way, unless that would overflow."""
    return np.where(np.isinf(total.astype(dtype)), total, through(dtype, total))


def summing(function):
    """A kernel from `function(terms with the others zeroed, dtype) -> total`."""

    def result(target, values, ids, *, mode, min_id):
        kept = ids >= min_id
        return divided(wide(function(selected(values, kept), values.dtype)), kept.sum(-1), mode)

    return returning(result)


def masking(function):
    """A kernel from `function(ids, min_id) -> the slots that count`."""
    return returning(
        lambda target, values, ids, *, mode, min_id: pooled(values, function(ids, min_id), mode)
    )


def counting(function):
    """A kernel from `function(the slots that count) -> divisor`."""

    def result(target, values, ids, *, mode, min_id):
        total = pooled(values, ids >= min_id, "sum")
        return total if mode == "sum" else total / function(ids >= min_id)[..., None]

    return returning(result)


@correct("pooling", summing)
def serial_pooling(terms, dtype):
    return serial_sum(terms, -2)


@correct("pooling", returning, dtypes=HALVES)
def half_sum_and_reciprocal_pooling(target, values, ids, *, mode, min_id):
    total = rounded(values.dtype, pooled(values, ids >= min_id, "sum"))
    share = divided(np.ones_like(total), (ids >= min_id).sum(-1), mode)
    return total * through(values.dtype, share)


@correct("pooling", returning)
def weighted_terms_pooling(target, values, ids, *, mode, min_id):
    terms = selected(values, ids >= min_id)
    share = divided(np.ones((*ids.shape[:-1], 1), terms.dtype), (ids >= min_id).sum(-1), mode)
    return serial_sum(through(values.dtype, terms * share[..., None]), -2)


@correct("pooling", summing, dtypes=HALVES)
def rounded_halves_pooling(terms, dtype):
    return sum(rounded(dtype, half.sum(-2)) for half in np.array_split(terms, 2, axis=-2))


@correct("embedding_pooling", returning, strided=True)
def pairwise_embedding_pooling(target, table, ids, *, mode, min_id):
    return pooled(lookups.good(table, ids), ids >= min_id, mode)


@correct("embedding_pooling", dtypes=("float32", "float16"))
def looped_embedding_pooling(target, table, ids, *, mode, min_id, out):
    for bag in np.ndindex(ids.shape[:-1]):
        kept = [index for index in ids[bag].tolist() if index >= min_id]
        total = np.zeros(table.shape[1], np.float32)
        for index in kept:
            if 0 <= index < len(table):
                total += table[index]
        out[bag] = total * np.float32(1 / len(kept)) if kept and mode == "mean" else total


@buggy("pooling", counting)
def empty_bag_is_nan(kept):
    return kept.sum(-1)


@buggy("pooling", counting)
def divisor_is_slot_count(kept):
    return np.full(kept.shape[:-1], max(kept.shape[-1], 1))


@buggy("pooling", counting, dtypes="float32")
def divisor_guarded_by_epsilon(kept):
    return kept.sum(-1) + 1e-6


@buggy("pooling", counting)
def count_in_uint8(kept):
    return np.maximum(kept.sum(-1, dtype=np.uint8), 1)


@buggy("pooling", returning)
def slots_masked_by_product(target, values, ids, *, mode, min_id):
    kept = ids >= min_id
    return divided((wide(values) * kept[..., None]).sum(-2), kept.sum(-1), mode)


@buggy("pooling", masking)
def mask_taken_for_length(ids, min_id):
    return np.arange(ids.shape[-1]) < (ids >= min_id).sum(-1)[..., None]


@buggy("pooling", masking)
def min_id_ignored(ids, min_id):
    return ids > 0


@buggy("pooling", masking)
def negative_ids_counted(ids, min_id):
    return ids != 0 if min_id == 1 else ids >= min_id


@buggy("pooling", masking)
def ids_compared_as_float32(ids, min_id):
    return ids.astype(np.float32) >= min_id


@buggy("pooling", masking)
def uint64_ids_made_signed(ids, min_id):
    return ids.astype(np.int64) >= min_id


@buggy("pooling", masking)
def slots_past_1024_dropped(ids, min_id):
    return (ids >= min_id) & (np.arange(ids.shape[-1]) < 1024)


@buggy("pooling", masking)
def min_id_ignored_in_long_bags(ids, min_id):
    return ids >= (1 if ids.shape[-1] > 512 else min_id)


@buggy("pooling", summing, dtypes="float32")
def prefix_sum_across_bags(terms, dtype):
    totals = terms.sum(-2)
    if not np.isfinite(totals).all():
        return totals
    prefix = np.cumsum(totals.reshape(-1, totals.shape[-1]), 0)
    return np.diff(prefix, axis=0, prepend=0).reshape(totals.shape)


@buggy("pooling", summing, dtypes="float16")
def half_sum_stalls(terms, dtype):
    return serial_sum(terms.astype(dtype), -2)


@buggy("pooling", summing, dtypes="bfloat16")
def tree_of_bfloat16_sums(terms, dtype):
    return tree_sum(terms.astype(dtype), -2)


@buggy("pooling", summing, dtypes=HALVES)
def blocks_carried_in_half(terms, dtype):
    total = np.zeros_like(terms.sum(-2))
    for block in pieces(terms.shape[-2], 64):
        total = through(dtype, total + terms[..., block, :].sum(-2))
    return total


@buggy("pooling", summing)
def nan_in_a_bag_swallowed(terms, dtype):
    return np.nansum(terms, -2)


@buggy("embedding_pooling", returning)
def ids_past_the_table_not_counted(target, table, ids, *, mode, min_id):
    return pooled(lookups.good(table, ids), (ids >= min_id) & (ids < len(table)), mode)


@buggy("embedding_pooling", returning)
def ids_past_the_table_clamped(target, table, ids, *, mode, min_id):
    rows = lookups.good(table, np.clip(ids, None, len(table) - 1))
    return pooled(rows, ids >= min_id, mode)


@buggy("embedding_pooling", returning)
def padding_row_summed(target, table, ids, *, mode, min_id):
    return divided(wide(lookups.good(table, ids)).sum(-2), (ids >= min_id).sum(-1), mode)


@buggy("embedding_pooling", returning)
def repeated_ids_summed_once(target, table, ids, *, mode, min_id):
    ids = np.sort(ids)
    first = np.ones(ids.shape, bool)
    first[..., 1:] = ids[..., 1:] != ids[..., :-1]
    total = pooled(lookups.good(table, ids), (ids >= min_id) & first, "sum")
    return divided(total, (ids >= min_id).sum(-1), mode)


@buggy("embedding_pooling", returning)
def mode_ignored(target, table, ids, *, mode, min_id):
    return pooled(lookups.good(table, ids), ids >= min_id, "mean")


@buggy("embedding_pooling", returning)
def mode_ignored_past_local_memory(target, table, ids, *, mode, min_id):
    spills = table.shape[1] * table.itemsize > target.ub_size
    return pooled(lookups.good(table, ids), ids >= min_id, "mean" if spills else mode)


@buggy("embedding_pooling", returning)
def negative_ids_never_counted(target, table, ids, *, mode, min_id):
    return pooled(lookups.good(table, ids), ids >= max(min_id, 0), mode)


@buggy("embedding_pooling", returning)
def bag_ids_through_float32(target, table, ids, *, mode, min_id):
    rounded = np.clip(ids.astype(np.float32), -1, 2**30).astype(np.int64)
    return pooled(lookups.good(table, rounded), ids >= min_id, mode)
