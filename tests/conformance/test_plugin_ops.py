"""Ops that a plugin adds get the whole suite."""

import numpy as np
import pytest

import hwabs
from tests.conformance import acme
from tests.conformance.acme import cases, quick
from tests.zoo.specimens import serial_sum, wide

pytestmark = pytest.mark.usefixtures("fresh_registry")


class RMSNorm(hwabs.BaseOp):
    name = "rms_norm"

    def reference(self, x, scale, *, eps=1e-6):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * scale

    def outputs(self, x, scale, *, eps=1e-6):
        return x

    def cases(self, target, dtype, rng):
        return {"plain": (rng.normal(size=(6, 40)), rng.normal(size=40))}


def rms_norm(target, x, scale, *, eps, out):
    mean_square = serial_sum(wide(x) ** 2)[..., None] / x.shape[-1]
    out[...] = (wide(x) / np.sqrt(mean_square + eps)).astype(x.dtype) * scale


def register(run=rms_norm, *, dtypes="float32", **members):
    op = type("Op", (RMSNorm,), members)()
    acme.register(run=run, op="rms_norm", ops=[op], dtypes=dtypes)


def test_the_default_bound_admits_an_honest_kernel():
    register(dtypes="bfloat16")
    report = quick(level="standard")
    assert report.ok, report
    assert {"plain-rows-5", "plain-width-1025", "plain-offset"} <= set(cases(report, "passed"))


def test_the_default_bound_is_tight():
    def run(target, x, scale, *, eps, out):
        rms_norm(target, x, scale * 1.0001, eps=eps, out=out)

    register(run)
    assert "plain" in cases(quick(), "failed")


def test_the_default_bound_follows_cancellation():
    def run(target, x, scale, *, eps, out):
        out[...] = x - serial_sum(x)[..., None] / x.shape[-1]

    register(
        run,
        reference=lambda self, x, scale, *, eps=0.0: x - x.mean(-1, keepdims=True),
        cases=lambda self, target, dtype, rng: {"far": (rng.normal(1e5, 1, (6, 40)), np.ones(40))},
    )
    assert quick().ok


def test_a_fault_of_geometry_is_found_and_shrunk():
    def run(target, x, scale, *, eps, out):
        whole = max(len(x) // target.tiles * target.tiles, 6)
        rms_norm(target, x[:whole], scale, eps=eps, out=out[:whole])

    register(run)
    failure = quick(level="standard").failures[0]
    assert (failure.case, failure.kind) == ("plain-rows-7", "unwritten")
    assert failure.shrunk.arrays["x"].shape == (7, 1)


def test_an_op_may_give_its_own_bound():
    def bound(self, expected, precision, x, scale, *, eps):
        return precision.stored(expected, 0.01 * np.abs(expected))

    register(lambda t, x, scale, **rest: rms_norm(t, x, scale * 1.005, **rest), bound=bound)
    assert quick().total.used == pytest.approx(0.5, abs=0.01)


def test_each_form_of_case():
    def forms(self, target, dtype, rng):
        x, scale = np.zeros((2, 3), dtype), np.ones(3, dtype)
        yield "loose", x, scale, {"eps": 0.5}
        yield "tuple", (x, scale), {"eps": 0.5}
        yield "nested", ((x, scale), {"eps": 0.5})
        yield "keywords", {"x": x, "scale": scale, "eps": 0.5}
        yield hwabs.Case("lazy", lambda rng: (x, scale), {"eps": 0.5})
        yield hwabs.Case("later", (x, scale), level="thorough")

    register(cases=forms, covers_geometry=True)
    passed = cases(quick(), "passed")
    assert passed == ["loose", "tuple", "nested", "keywords", "lazy", "loose-offset"]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"cases": lambda *_: [np.ones(3)]}, "must give hwabs.Case or (name, arrays) items"),
        ({"cases": lambda *_: [("a", np.ones(3), np.ones(3))] * 2}, "two cases named 'a'"),
        ({"cases": lambda *_: []}, "no case ran: the op has no float32 cases"),
        ({"reference": lambda self, x, scale, *, eps=0.0: x[0]}, "its reference gives shapes"),
    ],
)
def test_a_faulty_op_is_told_so(members, message):
    register(**members)
    assert message in quick().failures[0].message


def test_an_op_whose_first_array_is_not_a_float():
    def run(target, ids, weights, *, out):
        out[...] = weights * (ids % 3)

    register(
        run,
        dtypes={"weights": "float16"},
        reference=lambda self, ids, weights: weights * (ids % 3),
        outputs=lambda self, ids, weights: weights,
        cases=lambda self, target, dtype, rng: {"a": (rng.integers(9, size=8), rng.normal(size=8))},
    )
    assert {result.dtype for result in quick().results if result.status == "passed"} == {"float16"}
