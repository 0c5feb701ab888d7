"""A run's results, and the summaries that each of its forms shows."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import field, frozen

from hwabs.conformance._reports.results import RAN, Result, grouped
from hwabs.dtypes import FLOATS

if TYPE_CHECKING:
    from rich.console import RenderableType

VERSION = 1
STATUSES = ("failed", "passed", "known", "declined", "skipped", "unsupported", "unavailable")


@frozen
class Score:
    """Some results, summed up."""

    results: Sequence[Result]

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(result.status for result in self.results)
        return {status: counts[status] for status in STATUSES}  # type: ignore[index]

    @property
    def status(self) -> str:
        return next((status for status, count in self.counts.items() if count), "unsupported")

    @property
    def has_cases(self) -> bool:
        return self.status not in ("unsupported", "unavailable")

    @property
    def used(self) -> float | None:
        """The largest share of its bound that an element of a passing case took."""
        return max((r.used for r in self.results if r.used is not None), default=None)

    @property
    def by_dtype(self) -> dict[str, "Score"]:
        found = grouped(self.results, lambda result: result.dtype)
        return {dtype: Score(found[dtype]) for dtype in FLOATS if dtype in found}

    def __str__(self) -> str:
        shown = {s: n for s, n in self.counts.items() if n and not s.startswith("un")}
        return ", ".join(f"{count} {status}" for status, count in shown.items()) or self.status


class Finding(NamedTuple):
    """One result that stands for the others like it."""

    result: Result
    others: int


def _alike(results: Iterable[Result], trait: Callable[[Result], object]) -> list[Finding]:
    groups = grouped(results, lambda result: (result.target, trait(result)))
    return [Finding(first, len(others)) for first, *others in groups.values()]


@frozen(repr=False, eq=False)
class Report:
    """True if nothing failed. It prints as a table, in a terminal or a notebook."""

    results: Sequence[Result]
    level: str = field(kw_only=True)
    seed: int = field(kw_only=True)
    seconds: float = field(kw_only=True)

    @property
    def ok(self) -> bool:
        return not self.failures

    @cached_property
    def failures(self) -> list[Result]:
        """The shrunk ones come first."""
        failed = [result for result in self.results if result.status == "failed"]
        return sorted(failed, key=lambda result: result.shrunk is None)

    @cached_property
    def total(self) -> Score:
        return Score(self.results)

    @cached_property
    def scores(self) -> dict[str, dict[str | None, Score]]:
        """By target and op. What concerns a whole target is under None."""
        return {
            target: {op: Score(own) for op, own in grouped(results, lambda r: r.op).items()}
            for target, results in grouped(self.results, lambda r: r.target).items()
        }

    @property
    def findings(self) -> list[Finding]:
        """One failure of each kind for each target and op. Those of no one case all differ."""
        return _alike(self.failures, lambda r: (r.op, r.kind if r.case else r.message))

    @property
    def remarks(self) -> list[Finding]:
        """One case that was declined, skipped or known to fail, for each target."""
        noted = [r for r in self.results if r.status in ("known", "declined", "skipped")]
        return _alike(noted, lambda r: r.status if r.status == "declined" else r.reason)

    @property
    def summary(self) -> str:
        verdict = "PASSED" if self.ok else "FAILED"
        ran = any(result.status in RAN for result in self.results)
        setting = f"level {self.level}, seed {self.seed}, {self.seconds:.1f} s"
        return f"{verdict}: {self.total if ran else 'no case ran'} ({setting})"

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`."""
        scoreboard = [
            {"target": target, "op": op, "status": score.status, **score.counts, "used": score.used}
            for target, by_op in self.scores.items()
            for op, score in by_op.items()
        ]
        return {
            "version": VERSION,
            "ok": self.ok,
            "level": self.level,
            "seed": self.seed,
            "seconds": self.seconds,
            "counts": self.total.counts,
            "scoreboard": scoreboard,
            "failures": [failure.to_dict() for failure in self.failures],
            "results": [result.to_dict() for result in self.results],
        }

    def to_junit(self) -> str:
        """JUnit XML, with a suite for each target."""
        from hwabs.conformance._reports.junit import junit

        return junit(self)

    def to_html(self) -> str:
        """The scoreboard, as one self-contained page."""
        return self._page("base.html")

    def _repr_html_(self) -> str:
        return self._page("fragment.html")

    def _page(self, base: str) -> str:
        from hwabs._rendering.pages import render

        ops = list(dict.fromkeys(result.op for result in self.results if result.op))
        return render("scoreboard.html", base=base, report=self, ops=ops)

    def __rich__(self) -> "RenderableType":
        from hwabs.conformance._reports.terminal import renderable

        return renderable(self)

    def __repr__(self) -> str:
        from hwabs.conformance._reports.terminal import text

        return text(self)

    def __bool__(self) -> bool:
        return self.ok
