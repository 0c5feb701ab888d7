"""Rows from all over a dtype's range, and their norms by exact arithmetic."""

from decimal import Decimal, localcontext
from fractions import Fraction

import ml_dtypes
import numpy as np

import hwabs
from hwabs.dtypes import as_dtype

EPSILONS = [0.0, 5e-324, 1e-300, 1e-80, 1e-60, 1e-42, 1e-25, 1e-5, 1e29, 1e60, 1e78, 1e300, 1.7e308]


def extreme_rows(width, dtype, seed=0):
    """Six kinds of row at each of ten magnitudes, from the least subnormal to the largest value."""
    rng, info = np.random.default_rng([width, seed]), ml_dtypes.finfo(as_dtype(dtype))
    least, normal, most = map(float, (info.smallest_subnormal, info.smallest_normal, info.max))
    sizes = [least, 9 * least, normal, normal**0.52, 1.0, most**0.49, most**0.51, most]
    sizes += list(2 ** rng.uniform(np.log2(least), np.log2(most), 2))
    rows = []
    for size in sizes:
        spread, last = rng.uniform(-1, 1, width), np.arange(width) == width - 1
        kinds = [spread, abs(spread), np.full(width, 0.9), last, np.where(last, -1, 1), spread**9]
        rows += [size * kind for kind in kinds]
    return rng.permutation([*rows, np.zeros(width)]).astype(info.dtype)


def extreme_statistics(x, seed=0):
    """A mean and a variance for each row, whose standard scores the dtype of statistics holds."""
    rng = np.random.default_rng(seed)
    info = np.finfo("float64" if x.dtype == "float64" else "float32")
    largest = abs(x.astype("float64")).max(-1)
    mean = largest * rng.choice([-1, 0, 0.3, 1], len(x))
    with np.errstate(over="ignore"):
        variance = np.minimum(largest**2 * rng.choice([1e-4, 1, 1e4], len(x)), float(info.max))
    return mean.astype(info.dtype), variance.astype(info.dtype)


def weights(width, dtype):
    """A scale and a bias. Every other bias is 0, so that it hides no small result."""
    scale, bias = np.random.default_rng(width).uniform(0.5, 2, (2, width))
    return scale.astype(as_dtype(dtype)), (bias * (np.arange(width) % 2)).astype(as_dtype(dtype))


def rows_for(op, width, dtype):
    """The arrays that have an entry for each row. A wide row repeats, which keeps `Exact` quick."""
    x = extreme_rows(min(width, 23), dtype)
    x = np.ascontiguousarray(x[:, np.arange(width) % x.shape[1]])
    return (x, *extreme_statistics(x)) if op == "normalize" else (x,)


def check(op, width, dtype, target="cpu", epsilons=EPSILONS):
    arrays, affine = rows_for(op, width, dtype), weights(width, dtype)
    exact = Exact(*arrays)
    for eps in epsilons:
        exact.check(hwabs.dispatch(op, *arrays, *affine, eps=eps, target=target), *affine, eps)


def _decimal(fraction):
    return Decimal(fraction.numerator) / fraction.denominator


class Exact:
    """The rows' deviations and statistics, exact until they are rounded to 28 decimal digits."""

    def __init__(self, x, *given):
        self.x, self.given = x, bool(given)
        self.deviations, self.means, self.variances = [], [], []
        for index, row in enumerate(x.astype("float64")):
            values, at, counts = np.unique(row, return_inverse=True, return_counts=True)
            values, counts = np.array([*map(Fraction, values)]), counts.astype(object)
            if given:
                mean, variance = (Fraction(float(each[index])) for each in given)
            else:
                mean = values @ counts / len(row)
                variance = (values - mean) ** 2 @ counts / len(row)
            self.deviations.append((np.array([*map(_decimal, values - mean)]), at))
            self.means.append(float(mean))
            self.variances.append(_decimal(variance))

    def standardised(self, eps):
        """The standard scores and inv_std, as float64."""
        with localcontext(traps=[]):
            inverses = [1 / (variance + Decimal(eps)).sqrt() for variance in self.variances]
            pairs = zip(self.deviations, inverses, strict=True)
            scores = [(values * inverse).astype(float)[at] for (values, at), inverse in pairs]
        return np.array(scores), np.array(inverses, float)

    def check(self, result, scale, bias, eps):
        """Each result is within 32 roundings of the row's largest, and one more to store it."""
        scores, inv_std = self.standardised(eps)
        scale, bias = scale.astype("float64"), bias.astype("float64")
        with np.errstate(all="ignore"):
            size = abs(scores) if self.given else abs(scores).max(-1, keepdims=True)
            _assert_near(getattr(result, "y", result), scores * scale + bias, size * scale + bias)
            if hasattr(result, "inv_std"):
                _assert_near(result.inv_std, inv_std, inv_std)
            if "mean" in getattr(result, "_fields", ()):
                largest = abs(self.x.astype("float64")).max(-1)
                _assert_near(result.mean, np.array(self.means), largest)


def _assert_near(found, exact, size):
    info = ml_dtypes.finfo(found.dtype)
    unit = 2.0**-53 if info.bits == 64 else 2.0**-24
    # A processor may flush a subnormal result, except in float16.
    floor = float(info.smallest_subnormal if found.dtype == "float16" else info.smallest_normal)
    allowed = 32 * unit * size + float(info.eps) / 2 * abs(exact) + floor
    rounded, found = exact.astype(found.dtype).astype("float64"), found.astype("float64")
    near = np.isfinite(rounded) & (abs(found - exact) <= allowed)
    wrong = ~(near | (found == rounded) | (np.isnan(found) & np.isnan(exact)))
    assert not wrong.any(), (np.argwhere(wrong)[:3], found[wrong][:3], exact[wrong][:3])
