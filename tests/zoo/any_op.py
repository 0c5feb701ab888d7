"""Faults that any op can have, each put into a correct kernel."""

import ctypes
import os
import time
from functools import partial

import numpy as np

from tests.zoo import bags, lookups, norms, segsum
from tests.zoo.specimens import buggy, returning

GOOD = {
    "layer_norm": returning(lambda target, x, scale, bias, *, eps: norms.good(x, scale, bias, eps)),
    "norm_ce": norms.statistics(norms.pairwise_norm),
    "normalize": returning(norms.distributed_normalize),
    "segsum": returning(lambda target, x: segsum.good(x)),
    "sparse_embedding": returning(lambda target, table, ids: lookups.good(table, ids)),
    "pooling": bags.summing(bags.serial_pooling),
    "embedding_pooling": returning(bags.pairwise_embedding_pooling),
}


def fault(op):
    """A kernel from `function(run, target, arrays, attrs, first output)`; `run()` is correct."""

    def kernel_from(function):
        def kernel(target, *arrays, out, **attrs):
            run = partial(GOOD[op], target, *arrays, out=out, **attrs)
            function(run, target, arrays, attrs, out[0] if isinstance(out, tuple) else out)

        return kernel

    return buggy(op, kernel_from)


def leave(run, part):
    before = part.copy()
    run()
    part[...] = before


def rows_of(array):
    return array.reshape(-1, array.shape[-1])


def beside(array, offset):
    """The element `offset` from the start of an array's memory."""
    memory = (ctypes.c_char * array.itemsize).from_address(
        array.ctypes.data + offset * array.itemsize
    )
    return np.frombuffer(memory, array.dtype)


def remembering(cache, key, run, out):
    if key not in cache:
        run()
        cache[key] = out.copy()
    out[...] = cache[key]


def signature(arrays, attrs):
    return (*((array.shape, array.dtype) for array in arrays), *attrs.items())


@fault("pooling")
def all_zeros(run, target, arrays, attrs, out):
    out[...] = 0


@fault("layer_norm")
def faint_noise(run, target, arrays, attrs, out):
    run()
    out += (np.random.default_rng(0).normal(size=out.shape) * 1e-5).astype(out.dtype)


@fault("layer_norm")
def odd_last_column_unwritten(run, target, arrays, attrs, out):
    leave(run, out[..., out.shape[-1] // 2 * 2 :])


@fault("norm_ce")
def rows_left_over_by_tiles(run, target, arrays, attrs, out):
    rows = rows_of(out)
    leave(run, rows[max(len(rows) // target.tiles * target.tiles, target.tiles) :])


@fault("normalize")
def tile_3_wrong(run, target, arrays, attrs, out):
    run()
    rows_of(out)[3 :: target.tiles] *= 2


@fault("embedding_pooling")
def one_row_for_each_worker(run, target, arrays, attrs, out):
    leave(run, rows_of(out)[2 * target.tiles * target.workers :])


@fault("layer_norm")
def wrong_when_the_batch_spills(run, target, arrays, attrs, out):
    run()
    if out.nbytes > target.tiles * target.ub_size and out.shape[-1] < 1000:
        rows_of(out)[-1] = rows_of(out)[0]


@fault("pooling")
def wrong_at_one_remainder(run, target, arrays, attrs, out):
    rows, every = rows_of(out), target.tiles * target.workers
    leave(run, rows[-1:] if len(rows) > every and len(rows) % every == 10 else rows[:0])


@fault("sparse_embedding")
def corner_of_both_remainders_unwritten(run, target, arrays, attrs, out):
    rows = rows_of(out)
    count, width = rows.shape
    leave(run, rows[max(count // target.tiles * target.tiles, 12) :, max(width // 8 * 8, 128) :])


@fault("norm_ce")
def rows_counted_in_16_bits(run, target, arrays, attrs, out):
    leave(run, rows_of(out)[2**16 - 1 :])


@fault("segsum")
def one_block_of_1024_threads(run, target, arrays, attrs, out):
    leave(run, out[..., 1024:])


@fault("normalize")
def middle_loads_unwritten(run, target, arrays, attrs, out):
    fits = target.ub_size // out.itemsize
    leave(run, out[..., fits : (out.shape[-1] - 1) // fits * fits] if fits > 4200 else out[:0])


@fault("layer_norm")
def fifth_axis_ignored(run, target, arrays, attrs, out):
    leave(run, out[1:] if out.ndim > 4 else out[:0])


@fault("segsum")
def upper_triangle_left_alone(run, target, arrays, attrs, out):
    before = out.copy()
    run()
    np.copyto(out, before, where=~np.tri(out.shape[-1], dtype=bool))


@fault("layer_norm")
def vector_store_past_the_end(run, target, arrays, attrs, out):
    run()
    if out.size % 4:
        beside(out, out.size)[:] = 0


@fault("segsum")
def write_before_the_start(run, target, arrays, attrs, out):
    run()
    if out.shape[-1] == 1:
        beside(out, -1)[:] = 1


@fault("layer_norm")
def read_past_the_input(run, target, arrays, attrs, out):
    run()
    if out.size % 8:
        out.reshape(-1)[-1:] += 0 * beside(arrays[0], out.size)


@fault("pooling")
def accumulates_into_output(run, target, arrays, attrs, out):
    before = out.copy()
    run()
    out += before


@fault("embedding_pooling")
def accumulates_where_output_is_a_number(run, target, arrays, attrs, out):
    before = np.where(np.isnan(out), 0, out).astype(out.dtype)
    run()
    out += before


@fault("layer_norm")
def input_used_as_scratch(run, target, arrays, attrs, out):
    run()
    arrays[0][...] = out


@fault("sparse_embedding")
def ids_clamped_in_place(run, target, arrays, attrs, out):
    run()
    arrays[1][arrays[1] < 0] = -1 if arrays[1].dtype.kind == "i" else 0


@fault("segsum")
def cached_by_address(run, target, arrays, attrs, out, cache={}):  # noqa: B006
    if out.size < 50:
        return run()
    return remembering(cache, (arrays[0].ctypes.data, *signature(arrays, attrs)), run, out)


@fault("layer_norm")
def cached_by_x_alone(run, target, arrays, attrs, out, cache={}):  # noqa: B006
    remembering(cache, (arrays[0].tobytes(), *signature(arrays, attrs)), run, out)


@fault("pooling")
def cached_without_attributes(run, target, arrays, attrs, out, cache={}):  # noqa: B006
    remembering(cache, (*(a.tobytes() for a in arrays), *signature(arrays, {})), run, out)


@fault("pooling")
def order_of_sum_changes(run, target, arrays, attrs, out):
    order = np.random.default_rng().permutation(arrays[1].shape[-1])
    GOOD["pooling"](target, arrays[0][..., order, :], arrays[1][..., order], out=out, **attrs)


@fault("normalize")
def wrong_once_in_a_hundred(run, target, arrays, attrs, out, calls=[]):  # noqa: B006
    run()
    calls.append(None)
    if len(calls) % 100 == 0:
        out[..., 0] = 7


@fault("layer_norm")
def assumes_32_byte_alignment(run, target, arrays, attrs, out):
    if arrays[0].ctypes.data % 32 == 0:
        run()


@fault("segsum")
def raises_on_rank_4(run, target, arrays, attrs, out):
    if arrays[0].ndim > 3:
        raise IndexError("too many axes")
    run()


@fault("layer_norm")
def segfaults_on_width_17(run, target, arrays, attrs, out):
    if out.shape[-1] == 17:
        ctypes.string_at(0)
    run()


@fault("pooling")
def exits_on_no_slots(run, target, arrays, attrs, out):
    if arrays[1].shape[-1] == 0:
        os._exit(0)
    run()


@fault("segsum")
def hangs_on_one_sequence(run, target, arrays, attrs, out):
    if arrays[0].ndim == 1:
        time.sleep(3600)
    run()
