"""`hwabs.check`, and kernels that are plain functions."""

import ctypes
import re

import numpy as np
import pytest

import hwabs
from tests.conformance import acme
from tests.conformance.acme import cases

pytestmark = pytest.mark.usefixtures("fresh_registry")

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(5, 12)).astype("float32"), RNG.normal(size=(12, 7)).astype("float32")


def quick(*arguments, **options):
    return hwabs.check(*arguments, **{"level": "quick", "jobs": 1, **options})


def layer_norm(x, scale, bias, *, eps):
    return hwabs.layer_norm(x, scale, bias, eps=eps, target="reference")


def last_column_wrong(x, scale, bias, *, eps):
    y = layer_norm(x, scale, bias, eps=eps)
    y[..., -1] += x.shape[-1] == 17
    return y


def test_a_right_function_passes_in_every_dtype_and_leaves_nothing_behind():
    before = hwabs.list_targets()
    report = quick(layer_norm, "layer_norm")
    assert report.ok, report
    assert len({result.dtype for result in report.results if result.status == "passed"}) == 4
    assert hwabs.list_targets() == before


def test_a_failure_is_shrunk_replayed_and_saved():
    (failure,) = quick(last_column_wrong, "layer_norm", dtypes="float32").failures
    assert failure.id == "check/layer_norm/float32/width-17"
    assert failure.shrunk.arrays["x"].shape == (1, 17)
    assert [again.id for again in eval(failure.replay).failures] == [failure.id]
    path = failure.save("case.npz")
    assert not quick(last_column_wrong, "layer_norm", replay=path, in_process=True).ok
    assert quick(layer_norm, "layer_norm", replay=path).ok


def test_a_crash_is_a_failure():
    report = quick(lambda x: ctypes.string_at(0), "segsum", dtypes="float32", fail_fast=True)
    assert report.failures[0].kind == "crash"


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: layer_norm(rows, None, None, eps=1e-5),
        lambda x, eps=1.0: layer_norm(x, None, None, eps=eps),
        lambda x, *, bias: layer_norm(x, None, bias, eps=1e-5),
        lambda x, weight, shift, eps, block=64: layer_norm(x, weight, shift, eps=eps),
        lambda *arrays, **attributes: layer_norm(*arrays, **attributes),
    ],
)
def test_a_function_gets_only_what_it_names(function):
    report = quick(function, "layer_norm", dtypes="float32", in_process=True)
    assert report.ok, report
    assert not cases(report, "declined")


def test_the_report_says_what_the_function_never_got():
    report = quick(lambda x: layer_norm(x, None, None, eps=1e-5), "layer_norm", in_process=True)
    assert "does not take scale, bias, eps" in str(report)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: None, "must return 1 array(s), and returned None"),
        (lambda x: (x, x), "must return 1 array(s), and returned 2"),
        (lambda x: x.astype("float64"), "float64 for its result, which must be"),
        (lambda x: x[..., :1], "for its result, which must be"),
        (lambda x: np.negative(x, out=x), "the kernel wrote to the memory of x"),
    ],
)
def test_a_result_of_the_wrong_form(function, message):
    report = quick(function, "layer_norm", dtypes="float32", cases="width-17", in_process=True)
    assert message in report.failures[0].message


@pytest.mark.parametrize("device", [None, "cpu"])
def test_torch(device):
    torch = pytest.importorskip("torch")

    def norm(x, scale, bias, *, eps):
        weights = scale.float(), bias.float()
        return torch.nn.functional.layer_norm(x.float(), x.shape[-1:], *weights, eps).to(x.dtype)

    options = {
        "arrays": "torch",
        "device": device,
        "dtypes": "bfloat16",
        "in_process": bool(device),
    }
    report = quick(norm, "layer_norm", **options)
    assert report.ok, report
    assert not quick(lambda x: norm(x, x[0] * 0 + 1, x[0] * 0, eps=0.1), "layer_norm", **options).ok


def test_jax_keeps_64_bits():
    jnp = pytest.importorskip("jax.numpy")

    def look_up(table, ids):
        return jnp.where(((ids >= 0) & (ids < len(table)))[..., None], table[ids], 0)

    report = quick(look_up, "sparse_embedding", arrays="jax", dtypes="float64", cases="*int64*")
    assert report.ok, report


def product(a, b):
    return a @ b


def test_a_reference_and_an_example_need_no_op():
    def narrow(a, b):
        y = a @ b
        y[..., 16:] = 0
        return y

    report = quick(product, reference=product, example=(X, W))
    assert report.ok, report
    assert {result.dtype for result in report.results} == {"float32"}
    failure = quick(narrow, reference=product, example=(X, W)).failures[0]
    assert failure.shrunk.arrays["b"].shape == (1, 17)
    assert not eval(failure.replay, {"example": (X, W), "narrow": narrow, **globals()}).ok


def test_scalars_keywords_labels_and_several_results():
    def loss(logits, target, smoothing, *, reduce=True):
        picked = logits[np.arange(len(target)), target] * smoothing
        return picked.sum() if reduce else picked, target + 1

    example = (X, np.array([0, 11, 3, 3, 7]), 0.5)
    report = quick(loss, reference=loss, example=example, in_process=True)
    assert report.ok, report
    assert len(cases(report, "passed")) > 5
    keywords = dict(zip(("logits", "target", "smoothing"), example, strict=True))
    assert quick(loss, reference=loss, example=[keywords], dtypes="float64", in_process=True).ok


def test_a_torch_reference():
    torch = pytest.importorskip("torch")
    example, options = torch.from_numpy(X).bfloat16(), {"arrays": "torch", "in_process": True}

    def softmax(x):
        return torch.softmax(x, -1)

    report = quick(softmax, reference=softmax, example=example, **options)
    assert report.ok, report
    assert not quick(lambda x: softmax(x * 1.2), reference=softmax, example=example, **options).ok


def test_a_function_refuses_a_case_by_raising_not_implemented():
    def picky(x):
        if x.shape[-1] == 17:
            raise NotImplementedError("not 17")
        return layer_norm(x, None, None, eps=1e-5)

    report = quick(picky, "layer_norm", dtypes="float32", in_process=True)
    assert (report.ok, cases(report, "declined")) == (True, ["width-17"])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((product,), {}, "either the name of an op"),
        ((product, product), {"example": X}, "either the name of an op"),
        ((product,), {"reference": product}, "both a reference and an example"),
        (("layer_norm", product), {}, "takes a function first"),
        (
            (product, "layer_norm"),
            {"arrays": "pytorch"},
            "arrays must be 'numpy', 'torch' or 'jax'",
        ),
        ((product, "layer_norm"), {"device": "cuda"}, "device needs"),
        ((product, "layer_norm"), {"relaxed": ["tf23"]}, "Did you mean 'tf32'"),
        ((lambda x, *, epsilon: x, "layer_norm"), {}, "needs the argument 'epsilon'"),
        ((lambda table: table, "sparse_embedding"), {}, "must take sparse_embedding's ids"),
        (
            (product,),
            {"reference": product, "example": (X, X)},
            "in float64 with arrays='numpy', raised",
        ),
        ((product,), {"reference": product, "example": (1, 2)}, "at least one array"),
    ],
)
def test_bad_arguments(arguments, options, message):
    with pytest.raises(hwabs.ArgumentError, match=re.escape(message)):
        hwabs.check(*arguments, **options)
    assert "check" not in [target.name for target in hwabs.list_targets()]


def test_a_kernel_may_be_a_plain_function():
    acme.register(run=lambda x, *, eps: layer_norm(x, None, None, eps=eps))
    assert (hwabs.layer_norm(X, target="acme") == layer_norm(X, None, None, eps=1e-5)).all()
    with pytest.raises(hwabs.UnsupportedError, match="does not take scale"):
        hwabs.layer_norm(X, X[0], target="acme")
    assert acme.quick().ok


def test_torchs_own_functions_may_refuse_what_they_never_promised():
    torch = pytest.importorskip("torch")
    functional, options = torch.nn.functional, {"arrays": "torch", "in_process": True}

    def norm(x, scale, bias, *, eps):
        return functional.layer_norm(x, x.shape[-1:], scale, bias, eps)

    def grouped(x, groups):
        rows = x.reshape(len(x), groups, -1)
        return functional.layer_norm(rows, rows.shape[-1:]).reshape(x.shape)

    report = quick(
        norm, "layer_norm", dtypes="float64", cases="*weights*", level="standard", **options
    )
    assert report.ok, report
    assert "float32-weights" in cases(report, "declined")
    example = torch.randn(3, 8, 10, generator=torch.manual_seed(0)), 4
    report = quick(
        lambda x, groups: functional.group_norm(x, groups),
        reference=grouped,
        example=example,
        **options,
    )
    assert report.ok, report


def test_a_ufunc_is_a_function():
    assert quick(np.matmul, reference=np.matmul, example=(X, W), in_process=True).ok
