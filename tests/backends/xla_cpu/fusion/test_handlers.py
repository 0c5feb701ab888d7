"""The custom calls, given what an edited module or a busy server would give them."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import hwabs
from hwabs_xla_cpu import fuse
from hwabs_xla_cpu.fusion.targets import CallTarget
from hwabs_xla_cpu.kernels.policies import Policy
from tests.backends.xla_cpu.fusion.spellings import bag
from tests.backends.xla_cpu.fusion.support import assert_close

TABLE, IDS = np.arange(8, dtype=np.float32).reshape(4, 2), np.array([[1, 2, 0], [3, 0, 0]], "int32")
NEST = np.array([[1, 9, 0, 0], [0] * 4, [4, 2, 0, 0], [3, 0, 1, 1], [2, 1, 0, 0], [2, 0, 3, 3]])


def call(*operands, shape=(2, 2), dtype="float32", width=2):
    target = CallTarget(True, ("float32", "int32", "int32", "float32"), width, Policy())
    target.register()
    with jax.enable_x64(True):
        result = jax.ffi.ffi_call(target.name, jax.ShapeDtypeStruct(shape, dtype))(*operands)
        return np.asarray(result)


def edited(row, column, value):
    nest = NEST.copy()
    nest[row, column] = value
    return nest


def test_a_well_formed_call():
    np.testing.assert_array_equal(call(TABLE, IDS, IDS, NEST), [[6, 8], [6, 7]])


@pytest.mark.parametrize(
    ("operands", "options", "message"),
    [
        ((TABLE, IDS, NEST), {}, "four operands"),
        ((TABLE, IDS.astype("int16"), IDS, NEST), {}, "dtype"),
        ((TABLE, IDS, IDS, NEST), {"dtype": "float16"}, "dtype"),
        ((TABLE, IDS, IDS, NEST), {"shape": (3, 2)}, "do not fit"),
        ((TABLE[:3], IDS, IDS, NEST), {}, "do not fit"),
        ((TABLE, IDS, IDS[:1], NEST), {}, "do not fit"),
        ((TABLE, IDS, IDS, NEST[:5]), {}, "do not fit"),
        ((TABLE, IDS, IDS, edited(1, 2, -1)), {}, "do not fit"),
        ((TABLE, IDS, IDS, edited(2, 0, 0)), {}, "do not fit"),
        ((TABLE, IDS, IDS, edited(2, 0, 2**63 - 1)), {}, "do not fit"),
        ((TABLE, IDS, IDS, edited(3, 2, 0)), {}, "not of the kind"),
        ((TABLE, IDS, IDS, NEST), {"width": 16}, "not of the kind"),
    ],
)
def test_a_bad_call_is_an_error(operands, options, message):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=f"hwabs: .*{message}"):
        call(*operands, **options)


def test_many_threads_get_the_bits_of_the_op():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((500, 32), np.float32)
    batches = list(rng.integers(-50, 600, (8, 700, 20), np.int32))
    fused = fuse(bag("guarded by a select"))
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda ids: np.asarray(fused(table, ids)), batches * 5))
    for ids, result in zip(batches * 5, results, strict=True):
        np.testing.assert_array_equal(result, hwabs.embedding_pooling(table, ids))


def test_threads_split_bags_across_tables():
    rng = np.random.default_rng(0)
    tables = rng.standard_normal((3, 50, 32), np.float32)
    ids = rng.integers(-9, 60, (701, 3, 20), np.int32)
    mapped = jax.vmap(bag("guarded by a select"), (0, 1))
    assert_close(fuse(mapped)(tables, ids), jax.jit(mapped)(tables, ids))
