"""A comparison: one call on several targets, or a sweep of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import attrs

from hwabs._drawable import Drawable
from hwabs._specs import ArraySpec
from hwabs.planning._plan import Plan
from hwabs.planning._records import describe

FORMAT_VERSION = 1


class Estimate(NamedTuple):
    """A plan's totals. A sweep keeps these, as thousands of whole plans would fill memory."""

    fits: bool
    peak_bytes: int
    available_bytes: int
    cycles: int
    compute_cycles: int
    estimated_seconds: float

    @classmethod
    def of(cls, plan: Plan) -> Self:
        limit = plan.target.ub_size
        return cls(
            plan.fits, plan.peak_bytes, limit, plan.cycles, plan.compute_cycles, plan.seconds
        )


@attrs.frozen
class Entry:
    """What one target makes of one call. `outcome` is as in `hwabs.explain`."""

    target: str
    specs: tuple[ArraySpec, ...]
    outcome: str
    note: str = ""
    estimate: Estimate | None = None
    measured_seconds: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "arguments": describe(self.specs),
            "outcome": self.outcome,
            "note": self.note,
            **(self.estimate._asdict() if self.estimate else dict.fromkeys(Estimate._fields)),
            "measured_seconds": self.measured_seconds,
        }


class Series(NamedTuple):
    """One target's entries, one for each value of the sweep."""

    target: str
    entries: Sequence[Entry]


@attrs.frozen
class Comparison(Drawable):
    """`swept` names what took each of `values`; it is None for a single call."""

    op: str
    title: str
    series: Sequence[Series]
    swept: str | None = None
    values: Sequence[Any] = (None,)

    @property
    def entries(self) -> list[Entry]:
        return [entry for series in self.series for entry in series.entries]

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "op": self.op,
            "swept": self.swept,
            "entries": [
                {"value": value, **entry.to_dict()}
                for series in self.series
                for value, entry in zip(self.values, series.entries, strict=True)
            ],
        }
