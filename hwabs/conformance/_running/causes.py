"""Sorting an op's failures by their likely cause.

A cause shows as a condition, such as "the width is over 1,024", that nearly all failing cases of
some group meet and nearly no passing case does. The conditions that explain most are taken first.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hwabs._schema.inputs import Inputs
from hwabs._schema.schema import Schema
from hwabs.conformance._judging import patterns
from hwabs.conformance._reports.results import Result
from hwabs.dtypes import name_of

Features = Mapping[str, Any]  # a case's sizes and the like, by the phrase that describes each

_MOST_CAUSES = 5  # for each kind of failure
_EMPTY = "no elements"
_BLOCKS = (2, 4, 8, 16, 32, 64, 128)


class Condition(NamedTuple):
    text: str
    holds: Callable[[Features], bool]
    topic: str  # what a case's name would mention


class Cluster(NamedTuple):
    failures: list[Result]
    condition: Condition | None = None


def features_of(schema: Schema, inputs: Inputs) -> Features:
    found: dict[str, Any] = {}
    for position, (name, array) in enumerate(zip(schema.arrays, inputs.arrays, strict=True)):
        if position >= schema.required:
            found[f"{name} is"] = "omitted" if array is None else "given"
        if array is None:
            continue
        found[f"the dtype of {name} is"] = name_of(array.dtype)
        found[f"the rank of {name} is"] = array.ndim
        if array.ndim:
            found[f"the width of {name} is"] = array.shape[-1]
            found[f"the number of rows of {name} is"] = math.prod(array.shape[:-1])
        if array.ndim > 2:
            found[f"the last axis but one of {name} is"] = array.shape[-2]
        found |= {f"{name} has {trait}": "" for trait in _traits(array)}
    for name, value in {**schema.defaults, **inputs.attrs}.items():
        found[f"{name} is"] = repr(value)
        if repr(value) != repr(schema.defaults[name]):
            found[f"{name} is not its default"] = ""
    if inputs.layout != "contiguous":
        found["the layout is"] = inputs.layout
        found["the layout is not contiguous"] = ""
    return found


def _traits(array: Any) -> Iterator[str]:
    if not array.size:
        yield _EMPTY
        return
    with np.errstate(all="ignore"):
        values = np.real(array[..., :4096] if array.ndim else array).astype(np.float64)
        finite = values[np.isfinite(values)]
        largest = np.abs(finite).max(initial=0)
        checks = {
            "a NaN": np.isnan(values).any(),
            "an infinity": np.isinf(values).any(),
            "a negative value": (finite < 0).any() and array.dtype.kind == "i",
            "large values": largest > 50,
            "very large values": largest > 1e4,
            "only tiny values": 0 < largest < 1e-2,
            "no positive value": finite.size and (finite <= 0).all(),
        }
    yield from (trait for trait, holds in checks.items() if holds)


def clusters(results: Sequence[Result], features: Mapping[Result, Features]) -> list[Cluster]:
    """`results` are those of one op on one target. Each failure is in just one cluster."""
    by_sign = defaultdict(list)
    for result in results:
        if result.fault:
            by_sign[_sign(result)].append(result)
    # An empty call passes without running its kernel.
    passed = [r for r in results if r.status == "passed" and r in features]
    passed = [r for r in passed if not any(name.endswith(_EMPTY) for name in features[r])]
    found: list[Cluster] = []
    for (pinned, *_), failures in by_sign.items():
        passing = [features[result] for result in passed if result.pinned == pinned]
        found += _split(failures, passing, features)
    return found


def _sign(result: Result) -> tuple[object, ...]:
    """What plainly differs between causes: the kernel, the kind, and where an exception arose."""
    assert result.fault is not None
    places = re.findall(r'File "(.*)", line (\d+)', result.fault.detail)
    is_raised = result.kind in ("exception", "error")
    return (
        result.pinned,
        result.status,
        result.kind,
        result.is_large,
        places[-1] if places and is_raised else None,
    )


def _split(
    failures: list[Result], passing: list[Features], features: Mapping[Result, Features]
) -> list[Cluster]:
    left = [failure for failure in failures if failure in features]
    conditions = (
        list(_conditions([features[failure] for failure in left], passing)) if passing else []
    )
    passes = [sum(map(condition.holds, passing)) for condition in conditions]
    covers = [{f for f in left if condition.holds(features[f])} for condition in conditions]
    usable = [at for at, cover in enumerate(covers) if len(cover) > max(4 * passes[at], 1)]
    found: list[Cluster] = []
    explained: set[Result] = set()
    for _ in range(_MOST_CAUSES - 1):
        best = max(
            usable, key=lambda at: len(covers[at] - explained) - 2 * passes[at], default=None
        )
        if best is None or len(covers[best] - explained) < max(2, 2 * passes[best] + 1):
            break
        found.append(Cluster([f for f in left if f in covers[best] - explained], conditions[best]))
        explained |= covers[best]
    rest = Cluster([])
    shared = [patterns.common([_patterns(f) for f in cluster.failures]) for cluster in found]
    for failure in (failure for failure in failures if failure not in explained):
        alike = (
            c for c, pattern in zip(found, shared, strict=True) if pattern in _patterns(failure)
        )
        next(alike, rest).failures.append(failure)
    return [*found, rest] if rest.failures else found


def _patterns(failure: Result) -> tuple[str, ...]:
    return failure.fault.patterns if failure.fault else ()


def _conditions(failing: list[Features], passing: list[Features]) -> Iterator[Condition]:
    """The simplest come first, and so win a tie."""
    values: dict[str, dict[Any, None]] = defaultdict(dict)
    for features in failing:
        for name, value in features.items():
            values[name][value] = None
    for name, seen in values.items():
        for value in seen:
            yield _condition(name, f"{value}", lambda found, value=value: found == value)
    for name, seen in values.items():
        passed = [features[name] for features in passing if type(features.get(name)) is int]
        if not passed:
            continue
        most, least = max(passed), min(passed)
        first = min((value for value in seen if value > most), default=most + 1)
        yield _condition(name, f"{first:,} or more", lambda found, most=most: found > most)
        yield _condition(name, f"less than {least:,}", lambda found, least=least: found < least)
        for block in () if "rank" in name else _BLOCKS:
            yield _condition(
                name, f"not a multiple of {block}", lambda found, n=block: found % n > 0
            )
        for block in () if "rank" in name else _BLOCKS:
            yield _condition(
                name, f"a multiple of {block}", lambda found, n=block: found % n == 0 < found
            )
            yield _condition(
                name,
                f"over {block} and not a multiple of it",
                lambda found, n=block: found > n and found % n > 0,
            )


def _condition(name: str, text: str, test: Callable[..., bool]) -> Condition:
    words = set(re.findall(r"\w+", f"{name} {text}")) - {"the", "of", "is", "a", "not", "has", "or"}
    return Condition(
        f"{name} {text}".strip(), lambda found: name in found and test(found[name]), "|".join(words)
    )
