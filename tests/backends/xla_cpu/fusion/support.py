import json
from pathlib import Path

import jax
import numpy as np

from hwabs_xla_cpu import fuse
from hwabs_xla_cpu.fusion import jaxlib_api
from hwabs_xla_cpu.fusion.programs import Program
from hwabs_xla_cpu.fusion.selection import select

CORPUS = Path(__file__).parent / "corpus"
COUNTS = json.loads((CORPUS / "counts.json").read_text())
ALL = ("sparse_embedding2", "pooling", "chained")
CHAINED = dict.fromkeys(ALL, 1)
TOLERANCE = {"float64": 1e-12, "float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}


def run_text(text, inputs, **choices):
    """The report and the results of a program that is rewritten wherever it can be."""
    with jaxlib_api.context():
        program = Program(text, "program")
        report = program.rewrite(select(**(choices or {"force": ALL})))
        return report, program.run(inputs)


def assert_close(actual, expected):
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        tolerance = TOLERANCE.get(got.dtype.name, 0)
        got, wanted = np.asarray(got, float), np.asarray(wanted, float)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def check(function, *argument_sets, **choices):
    """Fuse wherever possible, compare with plain JAX on each set, and give the report."""
    fused, plain = fuse(function, **(choices or {"force": ALL})), jax.jit(function)
    for arguments in argument_sets:
        assert_close(fused(*arguments), plain(*arguments))
    return fused.report(*argument_sets[0])


def hard_inputs(bags=(12,), slots=5, width=6, rows=9, dtype="float32", ids_dtype="int32"):
    """Tables and ids that tell each policy from the others, one clean and one not finite."""
    rng = np.random.default_rng(0)
    limits = np.iinfo(ids_dtype)
    odd = [limits.min, limits.max, -rows - 1, -rows, -1, rows, 2**32 + 3, 3 - 2**32]
    odd = np.array([each for each in odd if limits.min <= each <= limits.max], ids_dtype)
    ids = rng.integers(0, rows, (int(np.prod(bags)), slots)).astype(ids_dtype)
    ids[rng.random(ids.shape) < 0.3] = 0
    if ids.size:
        spoilt = min(len(odd), len(ids))
        ids[np.arange(spoilt), rng.integers(0, slots, spoilt)] = odd[:spoilt]
    if len(ids) > len(odd) + 1:
        ids[-1], ids[-2] = 0, odd[len(odd) // 2]
    ids = ids.reshape(*bags, slots)
    clean = rng.normal(size=(rows, width)).astype(jax.numpy.dtype(dtype))
    dirty = clean.copy()
    for column, row in zip(range(width), (0, -1, 3 % rows, 1 % rows), strict=False):
        dirty[row, column] = (np.inf, np.nan)[column % 2]
    return (clean, ids), (dirty, ids)
