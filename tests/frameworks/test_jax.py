import asyncio
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hwabs
from tests.frameworks.casting import register_cast
from tests.tiny import X, backend, filling, python

jax = pytest.importorskip("jax")
jnp = jax.numpy

ROOT = Path(__file__).parents[2]


def test_shard_map_and_sharded_arrays():
    """In a process of its own, since the number of devices is fixed when JAX starts."""
    assert python("import tests.frameworks.on_two_devices", cwd=ROOT) == "checked"


def test_deleted_and_donated_arrays_are_refused():
    deleted, donated = jnp.array(X), jnp.array(X)
    hwabs.layer_norm(deleted), hwabs.layer_norm(donated)
    deleted.delete()
    jax.jit(lambda a: a + 1, donate_argnums=0)(donated)
    for array in (deleted, donated):
        with pytest.raises(hwabs.ArgumentError, match="x has been deleted, or donated"):
            hwabs.layer_norm(array)


def test_what_holds_no_numbers_is_refused():
    keys = jax.random.split(jax.random.key(0))
    for call in (hwabs.segsum, jax.jit(hwabs.segsum), lambda a: hwabs.explain("segsum", a)):
        with pytest.raises(hwabs.ArgumentError, match="holds PRNG keys"):
            call(keys)
    with pytest.raises(hwabs.ArgumentError, match="not an array"):
        jax.jit(lambda a: hwabs.layer_norm(jax.new_ref(a)))(X)
    with pytest.raises(hwabs.ArgumentError, match="stack them"):
        jax.jit(lambda a: hwabs.layer_norm([a[0], a[1]]))(X)


@pytest.mark.usefixtures("fresh_registry")
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", ["float8_e4m3fn", "bfloat16", "complex64"])
def test_other_dtypes_keep_their_meaning_both_ways(name, transform):
    seen, x = register_cast(), jnp.array([1.0, -2, 3])
    y = transform(lambda a: hwabs.dispatch("cast", a, to=name))(x)
    assert (y.dtype.name, y.tolist()) == (name, x.tolist())
    assert transform(lambda a: hwabs.dispatch("cast", a, to="complex64"))(y).tolist() == x.tolist()
    assert seen[-1].dtype == getattr(ml_dtypes, name, name)


@pytest.mark.usefixtures("fresh_registry")
def test_int4_works_outside_jit_and_is_refused_inside():
    register_cast()
    x = jnp.array([1.0, -2, 3])
    y = hwabs.dispatch("cast", x, to="int4")
    assert y.dtype == "int4"
    assert hwabs.dispatch("cast", y, to="float32").tolist() == x.tolist()
    for array, to in ((x, "int4"), (y, "float32")):
        with pytest.raises(hwabs.ArgumentError, match="int4 cannot be used inside"):
            jax.jit(lambda a, to=to: hwabs.dispatch("cast", a, to=to))(array)


@pytest.mark.usefixtures("fresh_registry")
def test_a_result_is_never_narrowed():
    register_cast()
    for name in ("int64", "complex128"):
        assert hwabs.dispatch("cast", jnp.ones(2), to=name).dtype == name
        with pytest.raises(hwabs.ArgumentError, match="jax_enable_x64"):
            jax.jit(lambda a, name=name: hwabs.dispatch("cast", a, to=name))(jnp.ones(2))


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_captured_table_keeps_its_traced_values(framework):
    table = X.copy() if framework == "numpy" else pytest.importorskip("torch").tensor(X)

    def twice(ids):
        first = hwabs.sparse_embedding(table, ids)
        table[1] = -1
        return first, hwabs.sparse_embedding(table, ids)

    jitted, ids = jax.jit(twice), jnp.array(1)
    for _ in range(2):
        assert_array_equal(jitted(ids), [X[1], [-1] * 4])
        table[...] = 0


def test_a_captured_table_is_copied_once():
    table, ids = np.full((1 << 14, 128), np.nan, "float32"), jnp.array([1])
    hwabs.sparse_embedding(table, ids), jax.make_jaxpr(hwabs.layer_norm)(X)  # to import all
    tracemalloc.start()
    traces = [
        jax.make_jaxpr(lambda ids: [hwabs.sparse_embedding(table[:], ids) for _ in range(3)])(ids)
        for _ in range(2)
    ]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(traces) == 2
    assert table.nbytes < peak < 1.5 * table.nbytes


@pytest.fixture
def which(fresh_registry):
    """A jitted function that gives 1 on the target "one", 2 on "two", and 0 on "cpu"."""
    backend("one", filling(1))
    backend("two", filling(2))
    traces = []

    @jax.jit
    def which(x):
        traces.append(None)
        return hwabs.layer_norm(x)[0]

    return lambda: which(ONES), traces


ONES = np.ones(4, "float32")


def under(target, function):
    with hwabs.use(target):
        return function()


def test_a_jitted_function_follows_use_and_the_default(which):
    run, traces = which
    for _ in range(3):
        assert [under("one", run), run(), under("two", run), under(["two"], run)] == [1, 0, 2, 2]
        hwabs.set_default_target("one")
        assert [run(), under("two", run)] == [1, 2]
        hwabs.set_default_target(None)
    assert len(traces) == 4


def test_nested_jits_and_a_use_inside_one(which):
    run, _ = which
    assert under("one", run) == 1
    outer, mixed = jax.jit(lambda: run()), jax.jit(lambda: 10 * under("two", run) + run())
    assert [under("one", outer), under("two", outer), outer()] == [1, 2, 0]
    assert [under("one", mixed), under("two", mixed), mixed()] == [21, 22, 20]


def test_a_jitted_function_follows_register_and_unregister(which):
    run, _ = which
    with hwabs.use("one"):
        assert run() == 1
        hwabs.unregister("one")
        with pytest.raises(hwabs.UnknownNameError, match="'one'"):
            run()
        backend("one", filling(3))
        assert run() == 3


def test_each_async_task_has_its_own_use(which):
    run, traces = which

    async def calls():
        found = set()
        for _ in range(3):
            await asyncio.sleep(0)
            found.add(int(run()))
        return found

    async def calls_under(target):
        with hwabs.use(target):
            return await calls() | {int(await asyncio.to_thread(run))}

    async def together():
        return await asyncio.gather(calls_under("one"), calls(), calls_under("two"))

    assert asyncio.run(together()) == [{1}, {0}, {2}]
    assert len(traces) == 3


def test_each_thread_has_its_own_use(which):
    run, barrier = which[0], threading.Barrier(3)

    def calls():
        barrier.wait()
        return {int(run()) for _ in range(3)}

    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda name: under(name, calls) if name else calls(), ["one", None, "two"])
        assert list(found) == [{1}, {0}, {2}]


def test_use_may_come_before_jax_is_imported():
    code = """
        import sys, hwabs
        from tests.tiny import X, backend, filling
        backend("one", filling(1))
        with hwabs.use("one"):
            assert "jax" not in sys.modules
            import jax
            run = jax.jit(lambda x: hwabs.layer_norm(x * 0)[0, 0])
            print(run(X))
        print(run(X))
    """
    assert python(code, cwd=ROOT).split() == ["1.0", "0.0"]
