"""Buggy and correct kernels on which the conformance suite is scored.

This package is a plugin with one target for each kernel: `python -m tests.zoo.score` scores the
suite, and `hwabs conform --plugin tests.zoo --target NAME` shows one kernel's report.
"""

import hwabs
from tests.zoo import any_op, bags, frameworks, lookups, norms, plugin_ops, segsum  # noqa: F401
from tests.zoo.specimens import SPECIMENS


@hwabs.hookimpl
def hwabs_targets():
    return [hwabs.TargetSpec(name, tiles=4, workers=3, ub_size=16384) for name in SPECIMENS]


@hwabs.hookimpl
def hwabs_kernels():
    return [specimen.kernel for specimen in SPECIMENS.values()]


@hwabs.hookimpl
def hwabs_ops():
    return list(plugin_ops.OPS.values())
