"""A run's results, and the summaries that each of its forms shows."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from attrs import field, frozen

from hwabs._drawable import draw
from hwabs._kernels import RELAXATIONS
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
        """One failure for each cause, in each target and op. Those of no one case all differ."""
        return _alike(self.failures, lambda r: (r.op, r.cause or r.kind if r.case else r.message))

    @property
    def notes(self) -> list[str]:
        """What qualifies a pass: relaxed arithmetic, and what the cases left untried."""
        relaxed = {(r.target, r.op, name): None for r in self.results for name in r.relaxed}
        untried = {(r.op, note): None for r in self.results for note in r.notes}
        return [
            *(
                f"relaxed: {target}/{op} declares {name!r}, which admits {RELAXATIONS[name]}"
                for target, op, name in relaxed
            ),
            *(f"not tried in {op}: {note}" for op, note in untried),
        ]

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
        if relaxed := sorted({name for result in self.results for name in result.relaxed}):
            setting += f"; relaxed: {', '.join(relaxed)}"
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
            "notes": self.notes,
            "failures": [failure.to_dict() for failure in self.failures],
            "results": [result.to_dict() for result in self.results],
        }

    def details(self) -> str:
        """The report as text, with each op's line and each reason why a case did not run."""
        return cast(str, draw("conformance.terminal:detailed_text", self))

    def to_junit(self) -> str:
        """JUnit XML, with a suite for each target."""
        return cast(str, draw("conformance.junit:junit", self))

    def to_html(self) -> str:
        """The scoreboard, as one self-contained page."""
        return cast(str, draw("conformance.scoreboard:page", self))

    def _repr_html_(self) -> str:
        return cast(str, draw("conformance.scoreboard:fragment", self))

    def __rich__(self) -> "RenderableType":
        return cast("RenderableType", draw("conformance.terminal:renderable", self))

    def __repr__(self) -> str:
        return cast(str, draw("conformance.terminal:text", self))

    def __bool__(self) -> bool:
        return self.ok
