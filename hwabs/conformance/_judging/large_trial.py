"""One large case on one kernel. A kernel that is merely slow or hungry on it is passed over."""

import math
import re
import resource
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import psutil

from hwabs._dispatch.dispatcher import dispatch
from hwabs._dispatch.introspection import explain
from hwabs._schema.inputs import Arrays
from hwabs._schema.schema import Schema, specs_of
from hwabs.conformance._cases.large import LargeCase
from hwabs.conformance._judging.guards import Failed, kernel_call
from hwabs.conformance._judging.judge import judge, worst_index
from hwabs.conformance._judging.oracle import Expectation, expect
from hwabs.conformance._judging.staging import POISONS, bits, is_poison
from hwabs.conformance._reports.results import Element, Fault, Outcome
from hwabs.errors import ArgumentError
from hwabs.protocols import Array, Target

_TRIAL_SHARES = (2.0**-14, 2.0**-7)
_MOST_SECONDS = 10.0
_MOST_ALLOCATED = 2 << 30
_CHUNK = 1 << 20  # elements that are judged at once
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|memory|allocat|bad_alloc|RESOURCE_EXHAUSTED", re.IGNORECASE
)


def run_large(
    target: Target, schema: Schema, case: LargeCase, timeout: float, relaxed: Sequence[str]
) -> Outcome:
    run = partial(_call, target, schema, case.small.attrs, timeout)
    try:
        if too_slow := _too_slow(case, run, min(_MOST_SECONDS, timeout / 2)):
            return Outcome("skipped", too_slow)
        arrays, rows = case.arrays(1)
        if isinstance(results := run(arrays), str):
            return Outcome("declined", results)
    except ArgumentError as error:
        return Outcome("skipped", str(error))
    except MemoryError:
        return Outcome("skipped", "this machine does not have the address space for it")
    except Failed as failed:
        if _OUT_OF_MEMORY.search(failed.args[0].message):
            return Outcome("skipped", "the kernel would copy or convert gigabytes for it")
        return Outcome("failed", fault=failed.args[0])
    call = case.small.call(schema)
    judged = zip(call.result_names, results, expect(call, case.small.arrays, relaxed), strict=True)
    fault = next(filter(None, (_first_fault(*one, rows) for one in judged)), None)
    return Outcome("failed" if fault else "passed", fault=fault)


def _call(
    target: Target, schema: Schema, attributes: Mapping[str, Any], timeout: float, arrays: Arrays
) -> list[Array] | str:
    """The results, or why the kernel declines the call."""
    explanation = explain(schema.full_name, *specs_of(arrays), target=target, **attributes)
    if explanation.winner is None:
        return explanation.verdicts[0].reason
    outs = [np.empty(spec.shape, spec.dtype) for spec in explanation.call.outputs]
    for out in outs:
        out.reshape(-1).view(np.uint8)[:] = POISONS[0]
    with _allocations_limited(), kernel_call(timeout):
        dispatch(schema.full_name, *arrays, target=target, out=tuple(outs), **attributes)
    return outs


def _too_slow(case: LargeCase, run: Callable[[Arrays], object], limit: float) -> str | None:
    """Time the kernel on parts of the case, and see how the time grows."""

    def seconds(share: float, enough: float) -> float:
        arrays, best = case.arrays(share)[0], math.inf
        for _ in range(2):  # the first call of a new shape may compile
            start = time.process_time()
            run(arrays)
            if (best := min(best, time.process_time() - start)) < enough:
                break
        return best

    few, more = _TRIAL_SHARES
    overhead = seconds(few, limit * more / 8)
    if overhead < limit / 32 and (seconds(more, limit * more) - overhead) / more < limit:
        return None
    return "the kernel would take too long on it"


@contextmanager
def _allocations_limited() -> Iterator[None]:
    """A kernel that converts a whole array gets an error, and not all of the machine's memory."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if now := getattr(psutil.Process().memory_info(), "data", 0):  # only Linux counts it
        limits = (
            limit for limit in (now + _MOST_ALLOCATED, *before) if limit != resource.RLIM_INFINITY
        )
        resource.setrlimit(resource.RLIMIT_DATA, (min(limits), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _first_fault(name: str, result: Array, small: Expectation, rows: Array | None) -> Fault | None:
    if rows is None:
        return _fault(name, result, small, 0)
    step = max(_CHUNK // max(result[0].size, 1), 1)
    first = np.unique(np.concatenate([rows[:4096], rows[-4096:]]), return_index=True)
    models = np.zeros((len(small.values), *result.shape[1:]), result.dtype)
    models[first[0]] = np.concatenate([result[:4096], result[-4096:]])[first[1]]
    are_models_right = not judge(models, small).wrong.any()
    for start in range(0, len(rows), step):
        part, sources = result[start : start + step], rows[start : start + step]
        # Equal rows of the inputs nearly always give equal bits, which are quick to compare.
        if are_models_right and (bits(part) == np.take(bits(models), sources, 0)).all():
            continue
        expected = Expectation(*(np.take(field, sources, 0) for field in small))
        if fault := _fault(name, part, expected, start):
            return fault
    return None


def _fault(name: str, got: Array, expected: Expectation, first_row: int) -> Fault | None:
    wrong = judge(got, expected).wrong
    if not wrong.any():
        return None
    index = worst_index(got, expected, wrong)
    at = (index[0] + first_row, *index[1:]) if index else ()
    worst = Element.of(name, at, got[index], expected.values[index], expected.allowed[index])
    where = f" in row {first_row + int(np.argwhere(wrong)[0][0])}" if index else ""
    if is_poison(got, POISONS[0])[wrong].all():
        return Fault("unwritten", f"elements of {name} were never written, the first{where}", worst)
    return Fault(
        "wrong value", f"elements of {name} are outside the bound, the first{where}", worst
    )
