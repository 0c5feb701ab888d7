"""Reading an op's `cases`, in each form that an author may write them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from hwabs._schema.binding import Form
from hwabs._schema.case import Case
from hwabs.conformance._cases.inputs import Inputs, first_float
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


def inputs_of(case: Case, form: Form, dtype: np.dtype[Any], rng: Generator) -> Inputs:
    """A case's arrays, one for each in the op's signature, and its attributes."""
    with np.errstate(all="ignore"):
        given = case.arrays(rng) if callable(case.arrays) else case.arrays
    bound, _ = form.bind(tuple(given) if isinstance(given, tuple | list) else (given,), case.attrs)
    arrays = [None if array is None else np.asarray(array) for array in bound]
    if first_float(arrays) == "float64":
        # The author has left them as NumPy's generators make them.
        arrays = [a.astype(dtype) if a is not None and a.dtype == np.float64 else a for a in arrays]
    return Inputs(tuple(arrays), {k: v for k, v in case.attrs.items() if k in form.defaults})
