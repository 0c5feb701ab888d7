"""`fuse` among JAX's other transformations."""

import functools
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

from hwabs_xla_cpu import fuse
from tests.backends.xla_cpu.fusion.spellings import bag
from tests.backends.xla_cpu.fusion.support import ALL, CHAINED, assert_close, check, hard_inputs

(TABLE, IDS), _ = hard_inputs(bags=(3, 4))
TABLES = np.stack([TABLE, -TABLE, 2 * TABLE])
BAG = bag("take, zeros", pooling="at least one")


def same_when_fused(transform, *arguments, kernels):
    fused = jax.jit(transform(fuse(BAG, force=ALL)))
    assert_close(fused(*arguments), jax.jit(transform(BAG))(*arguments))
    assert fused.lower(*arguments).as_text().count("hwabs_pool_v1") == kernels


@pytest.mark.parametrize(
    ("axes", "table", "ids"),
    [
        ((None, 0), TABLE, IDS),
        ((None, 1), TABLE, IDS),
        ((None, 2), TABLE, IDS),
        ((0, None), TABLES, IDS),
        ((0, 0), TABLES, IDS),
        ((1, 1), TABLES.swapaxes(0, 1), IDS.swapaxes(0, 1)),
    ],
)
def test_vmap(axes, table, ids):
    same_when_fused(lambda f: jax.vmap(f, axes), table, ids, kernels=1)


@pytest.mark.versions
def test_vmap_keeps_unbatched_results_and_axis_names():
    def function(table, ids):
        return table.sum(), jax.lax.psum(BAG(table, ids), "batch")

    mapped = functools.partial(jax.vmap, in_axes=(None, 0), out_axes=None, axis_name="batch")
    assert_close(mapped(fuse(function))(TABLE, IDS), mapped(function)(TABLE, IDS))


@pytest.mark.versions
def test_inside_scan():
    def scanned(f):
        return lambda table, ids: jax.lax.scan(lambda t, i: (t + 1, f(t, i)), table, ids)

    same_when_fused(scanned, TABLE, IDS, kernels=1)


def test_around_scan_and_cond():
    def function(table, ids):
        def step(flag, ids):
            return ~flag, jax.lax.cond(flag, BAG, lambda t, i: -BAG(t, i), table, ids)

        return jax.lax.scan(step, jnp.bool(True), ids)

    assert check(function, (TABLE, IDS)).matches["chained"] == 2


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.value_and_grad(lambda t, i: (f(t, i) ** 2).sum()),
        lambda f: jax.grad(lambda t, i: (jax.checkpoint(f)(t, i) ** 2).sum()),
        lambda f: jax.vmap(jax.grad(lambda t, i: f(t, i).sum()), (None, 0)),
        lambda f: jax.hessian(lambda t, i: (f(t, i) ** 3).sum()),
        lambda f: lambda t, i: jax.jvp(lambda t: f(t, i), [t], [t + 1]),
        lambda f: lambda t, i: jax.linear_transpose(lambda t: f(t, i), t)(BAG(t, i)),
    ],
)
def test_derivatives(transform):
    assert_close(transform(fuse(BAG))(TABLE, IDS), jax.jit(transform(BAG))(TABLE, IDS))


def test_a_custom_derivative_and_an_integer_result_survive():
    @jax.custom_vjp
    def reverse(x):
        return x

    reverse.defvjp(lambda x: (x, None), lambda _, slope: (-slope,))

    def loss(table):
        return reverse(BAG(table, IDS)).sum(), table.argmax()

    assert_close(jax.grad(fuse(loss), has_aux=True)(TABLE), jax.grad(loss, has_aux=True)(TABLE))


def test_pytrees_keywords_static_arguments_and_captured_tables():
    captured, padding = jnp.asarray(TABLE), jnp.int32(0)

    def model(batch, *, mode):
        rows = jnp.where((batch["ids"] != padding)[..., None], captured[batch["ids"]], 0)
        return {"pooled": getattr(rows, mode)(-2), "nothing": None, "rest": (batch["dense"], 1.0)}

    fused, batch = fuse(model, static_argnames="mode", force=ALL), {"ids": IDS, "dense": TABLE}
    assert_close(
        fused(batch, mode="sum"), jax.jit(model, static_argnames="mode")(batch, mode="sum")
    )
    assert fused.report(batch, mode="sum").matches == CHAINED
    assert fused.__name__ == "model"


@pytest.mark.versions
def test_a_captured_tracer_is_differentiated():
    def loss(table, wrap):
        return wrap(lambda ids: BAG(table, ids))(IDS).sum()

    assert_close(jax.grad(loss)(TABLE, fuse), jax.grad(loss)(TABLE, jax.jit))


@pytest.mark.versions
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit, jax.vmap], ids=["", "jit", "vmap"])
def test_a_large_captured_table(transform):
    (table, ids), _ = hard_inputs(bags=(3, 4), rows=200)
    function = functools.partial(BAG, jnp.asarray(table))
    assert_close(transform(fuse(function))(ids), function(ids))
    assert fuse(function).report(ids).matches == CHAINED


def test_side_effects_happen_once_and_in_order():
    seen = []

    def function(table, ids):
        jax.debug.callback(lambda: seen.append("before"), ordered=True)
        pooled = BAG(table, ids)
        jax.debug.callback(lambda _: seen.append("after"), pooled, ordered=True)
        return pooled

    fused = fuse(function, force=ALL)
    assert_close(fused(TABLE, IDS), BAG(TABLE, IDS))
    jax.effects_barrier()
    assert seen == ["before", "after"]
    assert fused.report(TABLE, IDS).fused


@pytest.mark.versions
def test_a_mutable_array_is_updated():
    total = jax.new_ref(jnp.zeros(()))

    def function(table, ids):
        total[...] += 1
        return BAG(table, ids)

    assert_close(fuse(function)(TABLE, IDS), BAG(TABLE, IDS))
    assert total[...] == 1


def test_a_mutable_array_of_its_own():
    def function(table, ids):
        copy = jax.new_ref(table)
        copy[1] = table[2]
        return BAG(copy[...], ids)

    check(function, (TABLE, IDS))


@pytest.mark.versions
def test_checkify_sees_inside():
    error, _ = checkify.checkify(fuse(bag("index")), checkify.index_checks)(TABLE, IDS)
    assert "out-of-bounds" in error.get()


def test_with_jit_disabled():
    with jax.disable_jit():
        assert_close(fuse(BAG)(TABLE, IDS), BAG(TABLE, IDS))


def test_other_platforms_and_exports_get_the_plain_program():
    fused = fuse(BAG, force=ALL)
    assert "hwabs_pool" not in fused.trace(TABLE, IDS).lower(lowering_platforms=("tpu",)).as_text()
    assert "hwabs_pool" not in jax.export.export(fused)(TABLE, IDS).mlir_module()


def test_on_two_devices_only_whole_shards_are_fused():
    code = """
import jax
jax.config.update("jax_num_cpu_devices", 2)
from tests.backends.xla_cpu.fusion.test_transformations import *

mesh = jax.make_mesh((2,), ("x",), axis_types=(jax.sharding.AxisType.Auto,))
bags = jax.P(None, "x")
ids = jax.device_put(IDS, jax.NamedSharding(mesh, bags))
by_hand = jax.jit(jax.shard_map(fuse(BAG), mesh=mesh, in_specs=(jax.P(), bags), out_specs=bags))
for function, kernels in (fuse(BAG), 0), (by_hand, 1):
    assert_close(function(TABLE, ids), BAG(TABLE, IDS))
    assert function.lower(TABLE, ids).as_text().count("hwabs_pool") == kernels
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[4], check=True)


def test_jax_is_imported_on_use_and_its_absence_explained():
    code = """
import sys, hwabs_xla_cpu, hwabs_xla_cpu.fusion
assert not {"jax", "numba"} & set(sys.modules)
sys.modules["jax"] = None
hwabs_xla_cpu.fuse(abs)
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "UnsupportedError: fusing needs JAX" in process.stderr
    assert "pip install 'hwabs[xla]'" in process.stderr


def test_a_result_that_nothing_moves_has_no_derivative_to_spoil():
    def slope(jit):
        def loss(weight):
            doubled, zeros = jit(lambda w: (2 * w, 0 * BAG(jnp.ones((4, 2)), IDS)))(weight)
            return doubled + jnp.linalg.norm(zeros)  # whose slope at 0 is not finite

        return jax.jacfwd(loss)(1.0)

    assert slope(fuse) == slope(jax.jit) == 2


def test_without_jit_python_sees_values():
    with jax.disable_jit():
        assert fuse(lambda x: x if x > 0 else -x)(-2.0) == 2
