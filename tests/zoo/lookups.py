"""sparse_embedding."""

import numpy as np

from tests.zoo.specimens import buggy, correct, returning, through, wide


def good(table, ids):
    inside = (ids >= 0) & (ids < len(table))
    rows = np.zeros((*ids.shape, table.shape[1]), table.dtype)
    rows[inside] = table[ids[inside]]
    return rows


def ids_through(function):
    return returning(lambda target, table, ids: good(table, np.asarray(function(ids, table))))


@correct("sparse_embedding", returning, strided=True)
def masked_lookup(target, table, ids):
    return good(table, ids)


@correct("sparse_embedding")
def looped_lookup(target, table, ids, *, out):
    for row, index in zip(out.reshape(ids.size, -1), ids.ravel().tolist(), strict=True):
        row[:] = table[index] if 0 <= index < len(table) else 0


@buggy("sparse_embedding", ids_through)
def ids_through_float32(ids, table):
    return np.clip(ids.astype(np.float32), -1, 2**30).astype(np.int64)


@buggy("sparse_embedding", ids_through, dtypes="float16")
def ids_through_the_table_dtype(ids, table):
    return np.clip(wide(ids.astype(table.dtype)), -1, 2**30).astype(np.int64)


@buggy("sparse_embedding", ids_through)
def ids_narrowed_to_int32(ids, table):
    return ids.astype(np.int32)


@buggy("sparse_embedding", ids_through)
def unsigned_ids_read_as_signed(ids, table):
    return ids.view(ids.dtype.str.replace("u", "i"))


@buggy("sparse_embedding", ids_through)
def int16_ids_read_as_unsigned(ids, table):
    return ids.view(np.uint16) if ids.dtype == np.int16 else ids


@buggy("sparse_embedding", ids_through)
def ids_clamped(ids, table):
    return np.clip(ids, 0, len(table) - 1)


@buggy("sparse_embedding", ids_through)
def negative_ids_wrapped(ids, table):
    return np.where(ids < 0, ids.astype(np.int64) + len(table), ids)


@buggy("sparse_embedding", ids_through)
def id_zero_taken_for_padding(ids, table):
    return np.where(ids == 0, -1, ids.astype(np.int64))


@buggy("sparse_embedding", ids_through)
def offset_in_the_id_type(ids, table):
    width = ids.dtype.type(min(table.shape[1], 64))
    return np.where((ids >= 0) & (ids < len(table)), ids * width // width, ids)


@buggy("sparse_embedding", returning, strided=True)
def row_pitch_assumed(target, table, ids):
    if min(table.strides) <= 0:
        return good(table, ids)
    packed = (table.shape[1] * table.itemsize, table.itemsize)
    return good(np.lib.stride_tricks.as_strided(table, strides=packed), ids)


@buggy("sparse_embedding", returning, strided=True)
def negative_strides_ignored(target, table, ids):
    return good(table[::-1] if table.strides[0] < 0 else table, ids)


@buggy("sparse_embedding", returning)
def one_hot_product(target, table, ids):
    if len(table) > 1000:
        return good(table, ids)
    return (ids[..., None] == np.arange(len(table))).astype(np.float32) @ wide(table)


@buggy("sparse_embedding", returning)
def outside_masked_by_product(target, table, ids):
    inside = (ids >= 0) & (ids < len(table))
    return wide(good(table, np.where(inside, ids, 0))) * inside[..., None]


@buggy("sparse_embedding", returning, dtypes="float64")
def rows_through_float32(target, table, ids):
    return through(np.float32, good(table, ids))


@buggy("sparse_embedding")
def outside_rows_not_zeroed(target, table, ids, *, out):
    inside = (ids >= 0) & (ids < len(table))
    out[inside] = table[ids[inside]]
