"""Reading an op's `cases`, in each form that an author may write them."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.random import Generator

from hwabs._schema.case import Case
from hwabs._schema.inputs import Inputs, first_float
from hwabs._schema.schema import Schema
from hwabs.errors import PluginError
from hwabs.protocols import Op, Target


def cases_of(op: Op, target: Target, dtype: np.dtype[Any], rng: Generator) -> dict[str, Case]:
    """The op's cases by name."""
    given = op.cases(target, dtype, rng)
    cases: dict[str, Case] = {}
    for case in map(_as_case, given.items() if isinstance(given, Mapping) else given):
        if cases.setdefault(case.name, case) is not case:
            raise PluginError(f"op {op.name!r} has two cases named {case.name!r}")
    return cases


def _as_case(item: Any) -> Case:
    """A `Case`, or a name followed by the arrays, loose or in a tuple, and by keywords."""
    if isinstance(item, Case):
        return item
    if not (isinstance(item, tuple | list) and item and isinstance(item[0], str)):
        kind = type(item).__name__
        raise PluginError(f"cases must give hwabs.Case or (name, arrays) items, got a {kind}")
    name, *rest = item
    keywords: dict[str, Any] = {}
    while rest:
        if isinstance(rest[-1], Mapping):
            keywords |= rest.pop()
        elif len(rest) == 1 and isinstance(rest[0], tuple | list):
            rest = list(rest[0])
        else:
            break
    return Case(name, rest, keywords)


def inputs_of(case: Case, schema: Schema, dtype: np.dtype[Any], rng: Generator) -> Inputs:
    """A case's arrays, one for each in the op's signature, and its attributes."""
    with np.errstate(all="ignore"):
        given = case.arrays(rng) if callable(case.arrays) else case.arrays
    bound, _ = schema.bind(
        tuple(given) if isinstance(given, tuple | list) else (given,), case.attrs
    )
    arrays = [None if array is None else np.asarray(array) for array in bound]
    if first_float(arrays) == "float64":
        # The author has left them as NumPy's generators make them.
        arrays = [a.astype(dtype) if a is not None and a.dtype == np.float64 else a for a in arrays]
    return Inputs(tuple(arrays), {k: v for k, v in case.attrs.items() if k in schema.defaults})


def first_example(schema: Schema, target: Target) -> Inputs:
    dtype, rng = np.dtype(np.float32), np.random.default_rng(0)
    cases = list(cases_of(schema.op, target, dtype, rng).values())
    ordinary = [case for case in cases if case.ordinary] or cases
    return best_example((case.name, inputs_of(case, schema, dtype, rng)) for case in ordinary)[1]


def best_example(named: Iterator[tuple[str, Inputs]]) -> tuple[str, Inputs]:
    """The case that others are made from: if possible, one with rows and columns to draw from."""
    first = next(named)
    return next((one for one in chain([first], named) if _has_rows(one[1])), first)


def _has_rows(inputs: Inputs) -> bool:
    shape = np.shape(inputs.arrays[0])  # type: ignore[arg-type]
    return len(shape) > 1 and min(shape) > 1
