import gc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hwabs
from tests.frameworks.casting import register_cast
from tests.tiny import X, backend

torch = pytest.importorskip("torch")
tensors = pytest.importorskip("tests.frameworks.tensors")
functionalize = torch.func.functionalize

T = torch.tensor(X)


def norm(tensor):
    return hwabs.layer_norm(np.array(tensor.tolist(), "float32"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", tensors.UNREADABLE)
def test_a_tensor_that_cannot_be_read_is_refused(kind):
    words, tensor = tensors.unreadable(kind)
    hwabs.layer_norm(T), hwabs.layer_norm(T, out=T.clone())  # the routes are now known
    for name, call in [
        ("x", lambda: hwabs.layer_norm(tensor)),
        ("x", lambda: hwabs.layer_norm([tensor])),
        ("values", lambda: hwabs.pooling(tensor, [1, 1, 1])),
        ("out", lambda: hwabs.layer_norm(T, out=tensor)),
        ("out", lambda: hwabs.layer_norm(X, out=tensor)),
    ]:
        with pytest.raises(hwabs.HwabsError, match=f"^{name} .*{words}"):
            call()


def test_a_weight_that_is_freed_and_filled_again():
    weight = torch.nn.Parameter(torch.ones(4), requires_grad=False)
    hwabs.layer_norm(T, weight)
    weight.untyped_storage().resize_(0)
    with pytest.raises(hwabs.ArgumentError, match=r"scale .* freed"):
        hwabs.layer_norm(T, weight)
    weight.untyped_storage().resize_(16)
    assert_array_equal(hwabs.layer_norm(T, weight.fill_(2)), 2 * norm(T))


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "make",
    [
        lambda: tensors.negated(T),
        lambda: T.T,
        lambda: T[1:, 1::2],
        lambda: T[1].expand(5, 4),
        lambda: T.as_subclass(Tagged),
        lambda: torch.frombuffer(bytearray(b"." + X.tobytes()), dtype=T.dtype, offset=1).view(3, 4),
    ],
)
def test_a_tensor_is_read_as_torch_reads_it(make):
    tensor = make()
    assert_array_equal(hwabs.layer_norm(tensor), norm(tensor))
    assert_array_equal(hwabs.layer_norm(list(tensor)).astype("f4").round(4), norm(tensor).round(4))


def test_empty_and_scalar_tensors():
    assert hwabs.layer_norm(torch.empty(0, 4)).shape == hwabs.layer_norm(T[:0]).shape == (0, 4)
    assert_array_equal(hwabs.sparse_embedding(T, torch.tensor(2)), X[2])


def test_a_lazily_negated_out_is_refused():
    with pytest.raises(hwabs.ArgumentError, match="out must not be a lazily negated"):
        hwabs.layer_norm(T, out=tensors.negated(T))


def test_functionalize_sees_the_norm_and_pending_writes():
    assert_array_equal(functionalize(lambda a: hwabs.layer_norm(a + 1))(T), norm(T + 1))

    def writing(a):
        b = a.clone()
        b[:, 0].add_(100)
        y, mean, _ = hwabs.norm_ce(b, [1, 1, 1, 1])
        return y.add_(a), mean

    assert_array_equal(functionalize(writing)(T)[0], writing(T)[0])


def test_functionalize_sees_out_written():
    def into_a_view(a):
        whole = torch.zeros(2, 3, 4)
        out = whole[1]
        assert hwabs.norm_ce(a + 1, out=(out, None, None)).y is out
        return whole

    assert_array_equal(functionalize(into_a_view)(T), [np.zeros((3, 4)), norm(T + 1)])
    argument, captured, array = torch.zeros(3, 4), torch.zeros(3, 4), np.zeros_like(X)
    functionalize(lambda out: hwabs.layer_norm(X + 1, out=out))(argument)
    functionalize(lambda a: hwabs.layer_norm(a + 1, out=captured))(T)
    functionalize(lambda a: hwabs.layer_norm(a + 1, out=array).size)(T)
    for out in (argument, captured, array):
        assert_array_equal(out, norm(T + 1))


def test_functionalize_does_not_hide_an_overlap_in_out():
    with pytest.raises(hwabs.ArgumentError, match="share memory"):
        functionalize(lambda a: hwabs.layer_norm(a, out=torch.zeros(4).expand(3, 4)))(T)
    with pytest.raises(hwabs.ArgumentError, match="overlap each other"):
        functionalize(lambda a, out: hwabs.norm_ce(a, out=(None, out, out)))(T, torch.zeros(3))


def test_a_transform_may_use_a_result_as_a_constant():
    gradient = torch.func.grad(lambda a: (hwabs.layer_norm(a.detach()) * a).sum())(T)
    assert_array_equal(gradient, norm(T))
    assert_array_equal(torch.vmap(lambda a: hwabs.layer_norm(T) * a)(torch.ones(2))[1], norm(T))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("words", "transformed"),
    [
        ("vmap", lambda f: torch.vmap(f)(T)),
        ("vmap", lambda f: torch.vmap(functionalize(f))(T)),
        ("gradients", lambda f: torch.func.grad(f)(T)),
        ("gradients", lambda f: torch.func.grad(functionalize(f))(T)),
        ("gradients", lambda f: functionalize(f)(T.clone().requires_grad_())),
        ("gradients", lambda f: torch.func.jvp(f, (T,), (T,))),
        ("gradients", lambda f: torch.func.jvp(functionalize(f), (T,), (T,))),
        ("freed", lambda f: functionalize(f)(tensors.with_storage_of(0))),
    ],
)
def test_what_a_transform_cannot_do(words, transformed):
    with pytest.raises(hwabs.ArgumentError, match=words):
        transformed(lambda a: hwabs.layer_norm(a).sum())


def test_modes_that_trace_are_refused_and_others_are_not():
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    for mode in (FlopCounterMode(display=False), torch.device("meta"), torch.inference_mode()):
        with mode:
            y = hwabs.layer_norm(T)
        assert_array_equal(y, norm(T))
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(hwabs.ArgumentError):
        hwabs.layer_norm(T)
    for function in (lambda a: hwabs.layer_norm(a), lambda a: hwabs.layer_norm([a])):
        with pytest.raises(hwabs.ArgumentError, match="would freeze"):
            make_fx(function, pre_dispatch=True)(T)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_arguments_can_still_be_resized(dtype):
    x, row, tagged, out = (T.to(dtype, copy=True) for _ in range(4))
    hwabs.norm_ce(x, out=(out, None, None))
    hwabs.layer_norm([row]), hwabs.layer_norm(tagged.as_subclass(Tagged))
    assert x._version == 0
    for tensor in (x, row, tagged, out):
        assert tensor.resize_(1000).fill_(1).float().sum() == 1000


@pytest.mark.usefixtures("fresh_registry")
def test_arrays_that_a_kernel_keeps_stay_valid():
    kept = []

    def keep(target, x, scale, bias, *, eps, out):
        out[...] = 5
        kept.extend([x[-1], out[-1]])

    backend("keeper", hwabs.Kernel("layer_norm", keep))
    hwabs.layer_norm(torch.full((512, 1024), 7.0), target="keeper")
    gc.collect()
    others = [torch.zeros(512, 1024) for _ in range(4)]  # which would take freed memory
    assert (set(kept[0]), set(kept[1]), len(others)) == ({7}, {5}, 4)


@pytest.mark.usefixtures("fresh_registry")
def test_what_a_kernel_does_to_its_view_does_not_reach_the_next_call():
    def freeze(target, x, scale, bias, *, eps, out):
        out[...] = x
        out.flags.writeable = False

    backend("freezer", hwabs.Kernel("layer_norm", freeze))
    out = torch.empty(3, 4)
    for x in (T, -T):
        assert_array_equal(hwabs.layer_norm(x, target="freezer", out=out), x)


@pytest.mark.usefixtures("fresh_registry")
@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "complex64"])
def test_other_dtypes_keep_their_meaning_both_ways(name):
    seen, x = register_cast(), torch.tensor([1.5, -2, 0])
    y = hwabs.dispatch("cast", x, to=name)
    assert (y.dtype, y.tolist()) == (getattr(torch, name), x.tolist())
    assert hwabs.dispatch("cast", y, to="complex64").tolist() == x.tolist()
    assert seen[-1].dtype.name == name
    assert hwabs.explain("cast", y, to=name).call.specs[0].dtype.name == name


@pytest.mark.usefixtures("fresh_registry")
def test_conjugates_and_dtypes_that_torch_lacks():
    register_cast()
    z = torch.tensor([1 + 2j])
    assert hwabs.dispatch("cast", z.conj(), to="complex64").tolist() == [1 - 2j]
    with pytest.raises(hwabs.ArgumentError, match="conjugated"):
        hwabs.dispatch("cast", z, to="complex64", out=z.clone().conj())
    for dtype in (ml_dtypes.int4, ml_dtypes.float8_e3m4):
        with pytest.raises(hwabs.ArgumentError, match=f"cannot hold {dtype.__name__}"):
            hwabs.dispatch("cast", torch.ones(2), to=dtype)
