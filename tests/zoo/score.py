"""Score the conformance suite on the zoo, beside randn with allclose: python -m tests.zoo.score"""

from itertools import product

import click
import numpy as np

import hwabs
from hwabs._plugins.registry import REGISTRY
from hwabs._plugins.snapshot import snapshot
from hwabs._schema.authored import cases_of, inputs_of
from hwabs._schema.reference import as_tuple, run_reference, widened
from hwabs.cli.output import print_table
from hwabs.conformance._reports.results import Fault
from hwabs.conformance._running.worker import Worker
from hwabs.dtypes import FLOATS, as_dtype
from tests.zoo.plugin_ops import OPS
from tests.zoo.specimens import SPECIMENS

SECTIONS = {
    "built-in": [name for name, specimen in SPECIMENS.items() if specimen.kernel.op not in OPS],
    "plugin": [name for name, specimen in SPECIMENS.items() if specimen.kernel.op in OPS],
}
TIMEOUT = 10
# Each is both rtol and atol.
TOLERANCES = {"float32": 1e-4, "float64": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}


def suite_verdicts(names, level, seed):
    """For each kernel that the suite fails, its first failure."""
    report = hwabs.conform(list(names), level=level, seed=seed, timeout=TIMEOUT, fail_fast=True)
    return {failure.target: failure for failure in reversed(report.failures)}


def randn_inputs(op, dtype, rng, rows, width):
    def randn(*shape):
        return rng.normal(size=shape).astype(dtype)

    x, weights = randn(rows, width), (randn(width), randn(width))
    ids = rng.integers(0, 100, (rows, 20))
    statistics = np.promote_types(dtype, np.float32)
    mean, variance = x.astype(statistics).mean(-1), x.astype(statistics).var(-1)
    return {
        "layer_norm": (x, *weights),
        "norm_ce": (x, *weights),
        "normalize": (x, mean, variance, *weights),
        "segsum": (-np.abs(randn(rows, min(width, 128))),),
        "sparse_embedding": (randn(100, width), ids),
        "pooling": (randn(rows, 20, width), ids),
        "embedding_pooling": (randn(100, width), ids),
    }[op]


def usual_inputs(name, dtype, rng):
    """Normal values in three shapes, one of them odd; or a plugin op's own cases."""
    op = SPECIMENS[name].kernel.op
    if op in OPS:
        schema, target = REGISTRY.table().schema(op), hwabs.get_target(name)
        cases = cases_of(schema.op, target, dtype, rng).values()
        return [inputs_of(case, schema, dtype, rng).arrays for case in cases]
    return [randn_inputs(op, dtype, rng, *shape) for shape in ((8, 64), (32, 768), (7, 33))]


def passes_allclose(name, seed):
    """The usual test, in each dtype."""
    kernel, rng = SPECIMENS[name].kernel, np.random.default_rng(seed)
    for dtype in kernel.dtypes or FLOATS:
        for arrays in usual_inputs(name, as_dtype(dtype), rng):
            expected = run_reference(hwabs.get_op(kernel.op), *arrays)
            results = as_tuple(hwabs.dispatch(kernel.op, *arrays, target=name))
            for got, wanted in zip(results, expected, strict=True):
                tolerance = 0.125 if got.dtype.name.startswith("float8") else TOLERANCES[dtype]
                if not np.allclose(widened(got), wanted, tolerance, tolerance):
                    return False
    return True


def allclose_verdicts(names, seed):
    """The kernels that fail the usual test, which runs in a worker in case they crash."""
    from tests.zoo import score  # a worker cannot import __main__

    worker = Worker(snapshot(), TIMEOUT)
    try:
        replies = {name: worker.call(score.passes_allclose, name, seed) for name in names}
    finally:
        worker.stop()
    return {name for name, reply in replies.items() if isinstance(reply, Fault) or not reply}


@click.command(help=__doc__)
@click.option("--seed", "seeds", multiple=True, default=[0], help="May be repeated.")
@click.option("--level", default="standard")
@click.option("--op", "ops", multiple=True, help="Only this op's kernels. May be repeated.")
@click.option("--section", type=click.Choice(list(SECTIONS)), help="Only these ops' kernels.")
@click.option("--verbose", is_flag=True, help="Say how each kernel was caught.")
def main(seeds, level, ops, section, verbose):
    hwabs.register("tests.zoo")
    rows, mistakes = [], []
    for title, seed in product([section] if section else SECTIONS, seeds):
        names = [name for name in SECTIONS[title] if not ops or SPECIMENS[name].kernel.op in ops]
        if not names:
            continue
        buggy = {name for name in names if SPECIMENS[name].buggy}
        correct, failures = set(names) - buggy, suite_verdicts(names, level, seed)
        checks = {f"hwabs conform, {level}": set(failures)}
        checks["randn with allclose"] = allclose_verdicts(names, seed)
        for check, failed in checks.items():
            caught, accused = (f"{len(failed & some)} of {len(some)}" for some in (buggy, correct))
            rows.append((title, check, seed, caught, accused))
        mistakes += [f"missed {name} with seed {seed}" for name in sorted(buggy - set(failures))]
        mistakes += [str(failures[name]) for name in sorted(correct & set(failures))]
        if verbose:
            print_table(("case", "fault"), [(f.id, f.kind) for f in reversed(failures.values())])
    print_table(("ops", "check", ">seed", ">bugs caught", ">false alarms"), rows)
    if mistakes:
        raise SystemExit("\n".join(mistakes))


if __name__ == "__main__":
    main()
