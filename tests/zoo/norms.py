"""layer_norm, norm_ce and normalize."""

import numpy as np

from tests.zoo.specimens import (
    HALVES,
    buggy,
    correct,
    flushed,
    off_by_ulps,
    pieces,
    returning,
    serial_sum,
    through,
    tree_sum,
    wide,
)


def two_pass(x, total=serial_sum):
    mean = total(x) / x.shape[-1]
    return mean, total((x - mean[..., None]) ** 2) / x.shape[-1]


def one_pass(x):
    mean = x.mean(-1)
    return mean, np.maximum((x * x).mean(-1) - mean * mean, 0)


def affine(x, mean, inv_std, scale, bias):
    return (wide(x) - mean[..., None]) * inv_std[..., None] * wide(scale) + wide(bias)


def statistics(function):
    """A kernel from `function(target, wide x, x's dtype) -> mean, variance`."""

    def results(target, x, scale, bias, *, eps):
        mean, variance = function(target, wide(x), x.dtype)
        inv_std = 1 / np.sqrt(variance + eps)
        return affine(x, mean, inv_std, scale, bias), mean, inv_std

    return returning(results)


def root(function):
    """A kernel from `function(variance, eps) -> inv_std`."""

    def results(target, x, scale, bias, *, eps):
        mean, variance = two_pass(wide(x), tree_sum)
        inv_std = function(variance, eps)
        return affine(x, mean, inv_std, scale, bias), mean, inv_std

    return returning(results)


def good(x, scale, bias, eps):
    mean, variance = two_pass(wide(x), tree_sum)
    inv_std = 1 / np.sqrt(variance + eps)
    return affine(x, mean, inv_std, scale, bias), mean, inv_std


def merge_tiles(x, size, *, between=1):
    count, mean, squares = 0, 0, 0
    for piece in pieces(x.shape[-1], size):
        more = x[..., piece].shape[-1]
        its_mean, its_variance = two_pass(x[..., piece], tree_sum)
        step = its_mean - mean
        squares += its_variance * more + between * step * step * (count * more / (count + more))
        count += more
        mean += step * (more / count)
    return mean, squares / count


def padded(x, multiple):
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % multiple)])


@correct("norm_ce", statistics)
def serial_norm(target, x, dtype):
    return two_pass(x)


@correct("layer_norm", statistics)
def pairwise_norm(target, x, dtype):
    return two_pass(x, tree_sum)


@correct("layer_norm", statistics)
def sorted_sum_norm(target, x, dtype):
    """About the worst order there is."""
    return two_pass(x, lambda terms: serial_sum(-np.sort(-terms)))


@correct("norm_ce", statistics, dtypes=("float32", "bfloat16"))
def welford_norm(target, x, dtype):
    mean, squares = np.zeros((2, *x.shape[:-1]), x.dtype)
    for count, column in enumerate(np.moveaxis(x, -1, 0), 1):
        step = column - mean
        mean = mean + step / count
        squares = squares + step * (column - mean)
    return mean, squares / x.shape[-1]


@correct("norm_ce", statistics)
def tiled_norm(target, x, dtype):
    return merge_tiles(x, 96)


@correct("layer_norm", statistics)
def reciprocal_first_norm(target, x, dtype):
    share = x.dtype.type(1 / x.shape[-1])
    mean = serial_sum(x * share)
    return mean, serial_sum((x - mean[..., None]) ** 2 * share)


@correct("layer_norm", statistics, dtypes=("float32", *HALVES))
def pivoted_norm(target, x, dtype):
    """One pass, made stable by taking the first value as the origin."""
    pivot = x[..., 0]
    mean, variance = one_pass(x - pivot[..., None])
    return pivot + mean, variance


@correct("norm_ce", root)
def rough_rsqrt_norm(variance, eps):
    exact = 1 / np.sqrt((variance + eps).astype(np.longdouble))
    return off_by_ulps(exact.astype(variance.dtype), 3)


@correct("layer_norm", returning)
def folded_norm(target, x, scale, bias, *, eps):
    _, mean, inv_std = good(x, scale, bias, eps)
    gain = inv_std[..., None] * wide(scale)
    return flushed(wide(x) * gain + (wide(bias) - mean[..., None] * gain), x.dtype)


@correct("layer_norm", returning, dtypes=HALVES)
def half_affine_norm(target, x, scale, bias, *, eps):
    normalised, _, _ = good(x, np.ones_like(scale), np.zeros_like(bias), eps)
    scaled = flushed(through(x.dtype, normalised), x.dtype) * wide(scale)
    return flushed(through(x.dtype, scaled), x.dtype) + wide(bias)


@correct("norm_ce", returning, dtypes="bfloat16")
def rounded_factors_norm(target, x, scale, bias, *, eps):
    _, mean, inv_std = good(x, scale, bias, eps)
    centred = through(x.dtype, wide(x) - mean[..., None])
    return affine(centred, 0 * mean, through(x.dtype, inv_std), scale, bias), mean, inv_std


@correct("normalize", returning)
def distributed_normalize(target, x, mean, variance, scale, bias, *, eps):
    inv_std = 1 / np.sqrt(variance + eps)
    normalised = wide(x) * inv_std[..., None] - (mean * inv_std)[..., None]
    return normalised * wide(scale) + wide(bias), inv_std


@correct("normalize", returning, dtypes=HALVES)
def half_weights_normalize(target, x, mean, variance, scale, bias, *, eps):
    inv_std = 1 / np.sqrt(variance + eps)
    return affine(x, mean, inv_std, scale.astype(x.dtype), bias.astype(x.dtype)), inv_std


@buggy("layer_norm", statistics)
def one_pass_variance(target, x, dtype):
    return one_pass(x)


@buggy("layer_norm", statistics, dtypes="bfloat16")
def one_pass_variance_in_bfloat16(target, x, dtype):
    return one_pass(x)


@buggy("layer_norm", statistics, dtypes="float32")
def one_pass_variance_on_long_rows(target, x, dtype):
    return one_pass(x) if x.shape[-1] > 256 else two_pass(x)


@buggy("layer_norm", statistics)
def padding_in_variance(target, x, dtype):
    mean = x.mean(-1)
    return mean, ((padded(x, 8) - mean[..., None]) ** 2).sum(-1) / x.shape[-1]


@buggy("layer_norm", statistics)
def padding_in_divisor(target, x, dtype):
    mean = x.mean(-1)
    return mean, ((x - mean[..., None]) ** 2).sum(-1) / padded(x, 4).shape[-1]


@buggy("norm_ce", statistics)
def padding_in_mean_past_local_memory(target, x, dtype):
    fits = target.ub_size // dtype.itemsize
    return (padded(x, 64) if x.shape[-1] > fits else x).mean(-1), x.var(-1)


@buggy("layer_norm", statistics, dtypes="bfloat16")
def unbiased_variance(target, x, dtype):
    return x.mean(-1), x.var(-1) * (x.shape[-1] / max(x.shape[-1] - 1, 1))


@buggy("layer_norm", statistics, dtypes="float16")
def squares_in_half(target, x, dtype):
    mean = x.mean(-1)
    return mean, through(dtype, (x - mean[..., None]) ** 2).mean(-1)


@buggy("layer_norm", statistics, dtypes="bfloat16")
def sum_of_squares_in_bfloat16(target, x, dtype):
    return x.mean(-1), wide(serial_sum(((x - x.mean(-1)[..., None]) ** 2).astype(dtype))) / x.shape[
        -1
    ]


@buggy("layer_norm", statistics, dtypes=HALVES)
def mean_in_half(target, x, dtype):
    return through(dtype, x.mean(-1)), x.var(-1)


@buggy("layer_norm", statistics)
def tiles_merged_without_between_term(target, x, dtype):
    return merge_tiles(x, target.ub_size // dtype.itemsize, between=0)


@buggy("norm_ce", statistics)
def workers_averaged_without_weights(target, x, dtype):
    shares = np.array_split(x, min(target.workers, x.shape[-1]), axis=-1)
    mean = np.mean([share.mean(-1) for share in shares], axis=0)
    return mean, ((x - mean[..., None]) ** 2).mean(-1)


@buggy("layer_norm", statistics)
def statistics_of_first_4096(target, x, dtype):
    return two_pass(x[..., :4096], tree_sum)


@buggy("layer_norm", statistics, dtypes="float64")
def float64_summed_in_float32(target, x, dtype):
    return two_pass(x.astype(np.float32), tree_sum)


@buggy("layer_norm", statistics)
def nan_ignored(target, x, dtype):
    return two_pass(np.nan_to_num(x), tree_sum)


@buggy("layer_norm", root)
def eps_fixed(variance, eps):
    return 1 / np.sqrt(variance + 1e-5)


@buggy("layer_norm", root, dtypes=HALVES)
def eps_dropped(variance, eps):
    return 1 / np.sqrt(variance)


@buggy("layer_norm", root)
def eps_outside_root(variance, eps):
    return 1 / (np.sqrt(variance) + eps)


@buggy("layer_norm", root, dtypes="float16")
def eps_in_half(variance, eps):
    return 1 / np.sqrt(variance + float(np.float16(eps)))


@buggy("norm_ce", root)
def eps_as_floor(variance, eps):
    return 1 / np.sqrt(np.maximum(variance, eps))


@buggy("layer_norm", root)
def eps_zero_taken_for_default(variance, eps):
    return 1 / np.sqrt(variance + (eps or 1e-5))


@buggy("layer_norm", root, dtypes="float32")
def rsqrt_good_to_16_bits(variance, eps):
    fraction, exponent = np.frexp(1 / np.sqrt(variance + eps))
    return np.ldexp(np.round(fraction * 2**16) / 2**16, exponent)


@buggy("layer_norm", returning, dtypes="float32")
def scaled_and_shifted(target, x, scale, bias, *, eps):
    return good(x, scale, bias, eps)[0] * 1.00002 + 2e-6


@buggy("layer_norm", returning)
def scale_made_positive(target, x, scale, bias, *, eps):
    return good(x, np.abs(scale), bias, eps)


@buggy("layer_norm", returning, dtypes="float16")
def float32_weights_read_as_half(target, x, scale, bias, *, eps):
    return good(x, scale.view(x.dtype)[: len(scale)], bias, eps)


@buggy("layer_norm", returning, dtypes="float16")
def difference_overflows_half(target, x, scale, bias, *, eps):
    _, mean, inv_std = good(x, scale, bias, eps)
    return affine((wide(x) - mean[..., None]).astype(x.dtype), 0 * mean, inv_std, scale, bias)


@buggy("layer_norm", returning, dtypes="float16")
def wrong_when_scale_is_wider_than_bias(target, x, scale, bias, *, eps):
    return good(x, scale, bias + (scale.itemsize > bias.itemsize), eps)


@buggy("layer_norm", returning)
def weights_judged_by_their_start(target, x, scale, bias, *, eps):
    is_default = (scale[:16] == 1).all() and (bias[:16] == 0).all()
    return good(x, *((np.ones_like(scale), 0 * bias) if is_default else (scale, bias)), eps)


@buggy("layer_norm", returning)
def eps_fixed_past_local_memory(target, x, scale, bias, *, eps):
    return good(x, scale, bias, 1e-5 if scale.nbytes > target.ub_size else eps)


@buggy("normalize", returning)
def negative_variance_hidden(target, x, mean, variance, scale, bias, *, eps):
    return distributed_normalize(target, x, mean, np.abs(variance), scale, bias, eps=eps)


@buggy("norm_ce", returning)
def inv_std_without_eps(target, x, scale, bias, *, eps):
    return *good(x, scale, bias, eps)[:2], good(x, scale, bias, 0)[2]


@buggy("norm_ce", returning)
def inv_std_never_written(target, x, scale, bias, *, eps):
    return good(x, scale, bias, eps)[:2]


@buggy("normalize", returning)
def statistics_recomputed(target, x, mean, variance, scale, bias, *, eps):
    return good(x, scale, bias, eps)[::2]


@buggy("normalize", returning, dtypes=HALVES)
def given_mean_narrowed(target, x, mean, variance, scale, bias, *, eps):
    inv_std = 1 / np.sqrt(variance + eps)
    return affine(x, through(x.dtype, mean), inv_std, scale, bias), inv_std


@buggy("normalize", returning, dtypes="float16")
def inv_std_stored_through_half(target, x, mean, variance, scale, bias, *, eps):
    inv_std = 1 / np.sqrt(variance + eps)
    return affine(x, mean, inv_std, scale, bias), through(x.dtype, inv_std)


@buggy("normalize", returning)
def weights_restart_in_each_block(target, x, mean, variance, scale, bias, *, eps):
    inv_std = 1 / np.sqrt(variance + eps)
    return affine(x, mean, inv_std, np.resize(scale[:2048], len(scale)), bias), inv_std
