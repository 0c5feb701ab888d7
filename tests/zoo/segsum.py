"""segsum."""

import numpy as np

from tests.zoo.specimens import (
    HALVES,
    buggy,
    correct,
    flushed,
    off_by_ulps,
    returning,
    through,
    wide,
)


def below(x):
    return np.tri(x.shape[-1], k=-1, dtype=bool)


def sums(x):
    return np.cumsum(np.where(below(x), x[..., None], x.dtype.type(0)), -2, dtype=x.dtype)


def good(x):
    return np.tril(np.exp(sums(wide(x))))


def prefix_differences(x):
    prefix = np.cumsum(x, -1)
    return prefix[..., :, None] - prefix[..., None, :]


def with_diagonal(y, x):
    return np.where(below(x), y, np.eye(x.shape[-1]))


@correct("segsum", returning)
def serial_segsum(target, x):
    return good(x)


@correct("segsum", returning)
def backward_segsum(target, x):
    terms = np.where(np.tri(x.shape[-1], dtype=bool), wide(x)[..., None, :], 0)
    from_the_end = np.cumsum(terms[..., ::-1], -1)[..., ::-1]
    return with_diagonal(np.exp(np.roll(from_the_end, -1, -1)), x)


@correct("segsum", returning)
def rough_exp_segsum(target, x):
    exact = np.exp(sums(wide(x)).astype(np.longdouble)).astype(wide(x).dtype)
    return with_diagonal(flushed(off_by_ulps(exact, -3), x.dtype), x)


@correct("segsum", returning, dtypes=("float32", *HALVES))
def exp2_segsum(target, x):
    return np.tril(np.exp2(sums(wide(x)) * np.float32(np.log2(np.e))))


@correct("segsum", returning, dtypes=HALVES)
def half_exponent_segsum(target, x):
    return np.tril(np.exp(through(x.dtype, sums(wide(x)))))


@buggy("segsum", returning, dtypes="float32")
def prefix_sums_subtracted(target, x):
    return np.tril(np.exp(prefix_differences(wide(x))))


@buggy("segsum", returning, dtypes="float16")
def prefix_sums_subtracted_where_finite(target, x):
    return np.tril(np.exp(prefix_differences(wide(x)))) if np.isfinite(x).all() else good(x)


@buggy("segsum", returning)
def terms_masked_by_product(target, x):
    return np.tril(np.exp(np.cumsum(wide(x)[..., None] * below(x), -2)))


@buggy("segsum", returning)
def exp_before_mask(target, x):
    exponents = sums(wide(x))
    return np.exp(exponents - exponents.swapaxes(-1, -2)) * np.tri(x.shape[-1])


@buggy("segsum", returning)
def segment_off_by_one(target, x):
    return good(np.roll(x, 1, -1))


@buggy("segsum", returning)
def diagonal_nearly_one(target, x):
    return good(x) - np.eye(x.shape[-1]) * 2.0**-24


@buggy("segsum", returning, dtypes="float32")
def upper_triangle_nearly_zero(target, x):
    return good(x) + below(x).T * np.exp(-80)


@buggy("segsum", returning)
def carry_lost_between_chunks(target, x):
    exponents = sums(wide(x))
    if x.shape[-1] > 128:
        exponents[..., 128:, :] -= exponents[..., 127:128, :]
    return np.tril(np.exp(exponents))


@buggy("segsum", returning, dtypes="bfloat16")
def segsum_accumulates_in_bfloat16(target, x):
    return np.tril(np.exp(wide(sums(x))))


@buggy("segsum", returning, dtypes="float16")
def segsum_accumulates_in_half(target, x):
    return np.tril(np.exp(wide(sums(x))))


@buggy("segsum", returning, dtypes="float32")
def running_product(target, x):
    return np.tril(np.cumprod(np.where(below(x), np.exp(x)[..., None], 1), -2))


@buggy("segsum", returning)
def exponent_clamped_at_zero(target, x):
    return np.minimum(good(x), 1)


@buggy("segsum", returning, dtypes="float32")
def small_results_cut_off(target, x):
    return np.where(good(x) < 1e-20, 0, good(x))


@buggy("segsum", returning, dtypes="float16")
def overflow_saturates(target, x):
    return np.where(np.isfinite(sums(wide(x))), np.minimum(good(x), 65504), good(x))


@buggy("segsum", returning)
def last_block_lost_past_local_memory(target, x):
    y = good(x)
    if x.shape[-1] ** 2 * x.itemsize > target.ub_size:
        y[..., -1, :8] = 0
    return y
