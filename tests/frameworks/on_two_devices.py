"""Checks that test_jax.py runs in a fresh process, with two CPU devices."""

import jax
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose

import hwabs

jax.config.update("jax_num_cpu_devices", 2)
ROWS, W = np.array([[1, 3], [3, 1]], "float32"), np.ones(2, "float32")
NORMS = hwabs.layer_norm(ROWS)


def check_shard_map(mesh, rows):
    def mapped(function, out_specs):
        return jax.shard_map(function, mesh=mesh, in_specs=(P("d"), P()), out_specs=out_specs)

    def loss(a, w):
        return lax.psum((hwabs.layer_norm(lax.stop_gradient(a)) * w).sum(), "d")

    def scanned(a, w):
        return lax.scan(lambda carry, _: (hwabs.norm_ce(carry, w).y, None), a, length=2)[0]

    assert_allclose(jax.jit(jax.grad(mapped(loss, P()), argnums=1))(rows, W), [0, 0])
    assert_allclose(jax.jit(mapped(scanned, P("d")))(rows, W), NORMS, atol=1e-4)
    assert_allclose(mapped(lambda a, w: hwabs.layer_norm(a), P("d"))(rows, W), NORMS)
    assert_allclose(jax.jit(mapped(lambda a, w: hwabs.layer_norm(w), P()))(rows, W), [0, 0])
    for varying in (lambda a, w: hwabs.layer_norm(a), lambda a, w: hwabs.layer_norm(w, a[0])):
        with pytest.raises(ValueError, match="out_specs"):
            jax.jit(mapped(varying, P()))(rows, W)


def check_sharded(mesh):
    for spec in (P("d"), P(None, "d"), P()):
        x = jax.device_put(ROWS, NamedSharding(mesh, spec))
        for function in (hwabs.layer_norm, jax.jit(hwabs.layer_norm)):
            assert_allclose(function(x) + x, NORMS + ROWS)


for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((2,), ("d",), axis_types=(kind,))
    check_sharded(mesh)
    with jax.set_mesh(mesh):
        check_sharded(mesh)
        check_shard_map(mesh, jax.device_put(ROWS, P("d")))
print("checked")
