import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hwabs
from hwabs.dtypes import FLOATS, as_dtype
from tests.tiny import X, backend, python

pytestmark = pytest.mark.usefixtures("fresh_registry")

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")


@pytest.fixture
def addresses():
    """Where the kernel of target "spy" found x and out."""
    seen = []

    def spy(target, x, scale, bias, *, eps, out):
        seen.extend([x.ctypes.data, out.ctypes.data])

    backend("spy", hwabs.Kernel("layer_norm", spy))
    return seen


@pytest.mark.parametrize("dtype", FLOATS)
def test_torch_in_torch_out(dtype, addresses):
    x = torch.from_numpy(X).to(getattr(torch, dtype))
    result, expected = (
        hwabs.norm_ce(x, [1, 2, 3, 4]),
        hwabs.norm_ce(X.astype(as_dtype(dtype)), [1, 2, 3, 4]),
    )
    for got, want in zip(result, expected, strict=True):
        assert got.dtype == x.dtype
        assert_array_equal(got.double().numpy(), want.astype(float))
    y = hwabs.layer_norm(x, target="spy")
    assert addresses == [x.data_ptr(), y.data_ptr()]


@pytest.mark.parametrize("dtype", FLOATS)
def test_jax_in_jax_out(dtype, addresses):
    host = np.tile(X, (4096, 1)).astype(as_dtype(dtype))
    with jax.enable_x64(True):
        x = jax.numpy.asarray(host)
    y = hwabs.layer_norm(x)
    assert isinstance(y, jax.Array)
    assert_array_equal(np.asarray(y), hwabs.layer_norm(host), strict=True)
    y = hwabs.layer_norm(x, target="spy")
    assert addresses == [x.unsafe_buffer_pointer(), y.unsafe_buffer_pointer()]


def test_the_first_array_decides_the_kind():
    assert type(hwabs.sparse_embedding(X, torch.tensor([1]))) is np.ndarray
    assert type(hwabs.sparse_embedding(torch.from_numpy(X), np.array([1]))) is torch.Tensor


def test_gradients_are_never_lost():
    x, scale = torch.from_numpy(X), torch.nn.Parameter(torch.ones(4))
    with pytest.raises(hwabs.ArgumentError, match="scale requires gradients"):
        hwabs.layer_norm(x, scale)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(hwabs.ArgumentError, match="gradi"):
        hwabs.layer_norm(torch.autograd.forward_ad.make_dual(x, x))
    with pytest.raises(hwabs.ArgumentError, match="has no gradient"):
        jax.grad(lambda x: hwabs.layer_norm(x).sum())(X)
    with torch.no_grad():
        assert_array_equal(hwabs.layer_norm(x, scale), hwabs.layer_norm(X))


def test_writing_to_a_tensor_is_noticed_by_autograd():
    weight, out = torch.ones(3, 4, requires_grad=True), torch.ones(3, 4)
    loss = (weight * out).sum()
    assert hwabs.layer_norm(X, out=out) is out
    assert_array_equal(out, hwabs.layer_norm(X))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_what_is_refused():
    with pytest.raises(hwabs.ArgumentError, match="out is a JAX array"):
        hwabs.layer_norm(X, out=jax.numpy.asarray(X))
    with pytest.raises(hwabs.UnsupportedError, match="x is on the device meta"):
        hwabs.layer_norm(torch.empty(3, 4, device="meta"))
    with pytest.raises(hwabs.ArgumentError, match="x must be a plain dense tensor"):
        hwabs.layer_norm(torch.eye(3).to_sparse())


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_torch_compile_runs_an_op_and_a_trace_refuses_it():
    compiled = torch.compile(lambda x: hwabs.layer_norm(x * 2) + 1, backend="eager")
    for rows in range(1, 12):
        x = torch.randn(rows, rows + 1)
        assert_array_equal(compiled(x), hwabs.layer_norm(x * 2) + 1)
    with pytest.raises(hwabs.ArgumentError, match="would freeze"):
        torch.jit.trace(lambda x: hwabs.layer_norm(x), x)


def test_planning_needs_no_values():
    x = torch.empty(4096, 768, dtype=torch.float16, device="meta", requires_grad=True)
    assert hwabs.plan("layer_norm", x, target="ipu_mk2").fits
    struct = jax.ShapeDtypeStruct(x.shape, "float16")
    assert hwabs.plan("layer_norm", struct, target="ipu_mk2").specs[0] == hwabs.ArraySpec.of(x)
    for size in ((4096, 768), x.shape, "4096x768"):
        with pytest.raises(hwabs.ArgumentError, match="ArraySpec"):
            hwabs.plan("layer_norm", size, target="ipu_mk2")


def test_inside_jit_and_vmap():
    ids = np.array([1, 2**32 + 1])
    y = jax.jit(lambda table: hwabs.sparse_embedding(table, ids))(X)
    assert_array_equal(y, [X[1], np.zeros(4)])
    assert_array_equal(jax.vmap(hwabs.norm_ce)(X).inv_std, hwabs.norm_ce(X).inv_std)


def test_inside_jit_a_kernel_works_on_the_buffers_of_jax(addresses):
    x = jax.numpy.asarray(X, "bfloat16")
    assert_array_equal(jax.jit(hwabs.layer_norm)(x), hwabs.layer_norm(x), strict=True)
    y = jax.jit(lambda x: hwabs.layer_norm(x, target="spy"))(x).block_until_ready()
    assert addresses == [x.unsafe_buffer_pointer(), y.unsafe_buffer_pointer()]


def test_no_library_is_imported_for_the_user():
    code = "import sys, hwabs; hwabs.layer_norm([1, 2]); print({'torch', 'jax'} & set(sys.modules))"
    assert python(code) == "set()"


def test_ops_targets_and_results_pickle():
    values = [*hwabs.list_targets(), hwabs.get_target("ipu_mk2", stable_algo=False), hwabs.segsum]
    assert pickle.loads(pickle.dumps(values)) == values
    assert [op.name for op in pickle.loads(pickle.dumps(hwabs.list_ops()))] == [
        op.name for op in hwabs.list_ops()
    ]
    assert_array_equal(pickle.loads(pickle.dumps(hwabs.norm_ce(X))).mean, X.mean(-1))


def test_dask_spreads_an_op_over_a_cluster():
    distributed, dask_array = pytest.importorskip("distributed"), pytest.importorskip("dask.array")
    x = np.random.default_rng(0).normal(size=(64, 48)).astype(np.float32)
    target = hwabs.get_target("ipu_mk2", tiles=4, tiles_per_ipu=4)
    expected = hwabs.layer_norm(x, target=target)
    blocks = dask_array.from_array(x, (16, 48)).map_blocks(hwabs.layer_norm, target=target, meta=x)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster):
        np.testing.assert_allclose(blocks.compute(), expected, atol=1e-6)
