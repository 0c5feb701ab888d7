"""The suite's cases and bounds on the plugin ops' kernels, in this process and with no guards.

One op's kernels share each case's expectation, so this takes a fraction of the whole suite's time.
"""

from functools import cache

import numpy as np

import hwabs
from hwabs._schema.inputs import reference_arguments
from hwabs.conformance._cases.catalogue import Catalogue
from hwabs.conformance._cases.groups import Group
from hwabs.conformance._judging.judge import judge
from hwabs.conformance._judging.oracle import expect
from hwabs.conformance._running.selection import select
from hwabs.dtypes import FLOATS
from tests.zoo.specimens import SPECIMENS


def kernels_of(op):
    return [name for name, specimen in SPECIMENS.items() if specimen.kernel.op == op]


def catalogues(target, op, dtypes=FLOATS, level="standard", seed=0):
    selection = select(target, ops=op, dtypes=dtypes, level=level, seed=seed, timeout=60)
    return [Catalogue(group) for group in selection.groups() if isinstance(group, Group)]


def first_failures(op, names, dtypes=FLOATS, seed=0):
    """For each of these kernels that fails, the first case on which it does."""
    failures = {}
    for catalogue in catalogues(kernels_of(op)[0], op, dtypes, seed=seed):
        dtype = catalogue.group.dtype
        for entry in catalogue.listing.entries:
            left = [n for n in names if dtype in (SPECIMENS[n].kernel.dtypes or FLOATS)]
            if left := [name for name in left if name not in failures]:
                wrong = _failing(catalogue, entry, left)
                failures |= dict.fromkeys(wrong, f"{dtype}/{entry.name}")
    return failures


def _failing(catalogue, entry, names):
    inputs = catalogue.inputs(entry.name)
    assert inputs, f"{entry.name} is listed, and then skipped"
    call = inputs.call(catalogue.schema)
    expected = cache(lambda relaxed: expect(call, inputs.arrays, relaxed))
    for name in () if call.is_empty else names:
        kernel = SPECIMENS[name].kernel
        out = [np.zeros(spec.shape, spec.dtype) for spec in call.outputs]
        arrays = reference_arguments(call, inputs.arrays)
        try:
            kernel.run(hwabs.get_target(name), *arrays, out=call.pack(out), **call.attributes)
        except Exception:
            if entry.conjectured:
                continue
            raise
        if any(
            judge(*pair).wrong.any() for pair in zip(out, expected(kernel.relaxed), strict=True)
        ):
            yield name
