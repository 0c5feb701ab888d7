"""Ops that describe their arrays, and the same ops as they are written without a description."""

from typing import NamedTuple

import numpy as np

import hwabs
from tests.tiny import plugin


class Product(hwabs.BaseOp):
    name = "product"
    arrays = {
        "a": "[..., m, k]",
        "b": hwabs.Floats(lambda flip: "[n, k]" if flip else "[k, n] or [..., k, n]"),
        "bias": hwabs.Floats("[..., m, n]", broadcast=True, omitted=0),
    }
    results = "[..., m, n]"
    usual_sizes = {"m": 4, "k": 8, "n": 6}

    def reference(self, a, b, bias=None, *, flip=False):
        return a @ (b.T if flip else b) + bias

    def cases(self, target, dtype, rng):
        return {"plain": (rng.normal(size=(4, 4)), rng.normal(size=(4, 4)))}


class Sums(NamedTuple):
    sums: object
    counts: object


class Bags(hwabs.BaseOp):
    name = "bags"
    arrays = {
        "rows": "[v, d]",
        "picks": hwabs.Integers("[n]", indexes="v"),
        "starts": hwabs.Integers("[b + 1]", indexes="n", offsets=True),
    }
    results = Sums(hwabs.Floats("[b, d]", dtypes="wide"), hwabs.Integers("[b]"))
    usual_sizes = {"v": 50, "d": 3, "n": 40, "b": 7}

    def reference(self, rows, picks, starts):
        if starts[0] != 0 or starts[-1] != len(picks) or (np.diff(starts) < 0).any():
            raise ValueError("bad offsets")
        bags = np.split(rows[picks], starts[1:-1])
        return np.stack([bag.sum(0) for bag in bags]), np.diff(starts)

    def cases(self, target, dtype, rng):
        return {"plain": (rng.normal(size=(9, 5)), rng.integers(9, size=12), [0, 2, 7, 12])}


class Spread(hwabs.BaseOp):
    name = "spread"
    arrays = {"pairs": "[n, 2 * d]", "to": hwabs.Integers("[n]", indexes="rows")}
    results = "[rows, d]"

    def reference(self, pairs, to, *, rows):
        total = np.zeros((rows, pairs.shape[1] // 2))
        np.add.at(total, to, np.multiply(*np.split(pairs, 2, axis=1)))
        return total

    def cases(self, target, dtype, rng):
        yield "plain", (rng.normal(size=(6, 8)), rng.integers(5, size=6)), {"rows": 5}


def undescribed(op):
    """The same op with `outputs` alone, which takes its results' shapes from the reference."""

    def outputs(self, *specs, **attributes):
        return op.outputs(*specs, **attributes)

    members = {"name": op.name, "outputs": outputs, "signature": op.signature}
    members |= {"reference": staticmethod(op.reference), "cases": staticmethod(op.cases)}
    if op.name == "product":
        members["omitted"] = lambda self, name, first: np.zeros((), first.dtype)
    return type("Undescribed", (hwabs.BaseOp,), members)()


def register(*ops, kernels=(), name="acme"):
    targets = [hwabs.TargetSpec(name, 4, 2, 4096)]
    hwabs.register(plugin(ops=ops, targets=targets, kernels=kernels), name)
