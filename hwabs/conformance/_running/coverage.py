"""Whether enough of a run's cases ran for a pass to mean anything."""

from collections.abc import Iterator, Sequence

from hwabs._plugins.registry import REGISTRY
from hwabs.conformance._reports.results import RAN, Fault, Result, grouped
from hwabs.conformance._running.selection import Selection, matches_loosely
from hwabs.text import either

_ALL = "all"  # stands for the target where the whole run falls short


def shortfalls(selection: Selection, results: Sequence[Result]) -> list[Result]:
    """A failure for each thing that should have run and did not."""
    by_target = grouped(results, lambda result: result.target)
    found: list[Result] = []
    for target in map(str, selection.targets):
        found += _of_target(selection, target, by_target.get(target, []))
    if not (found or selection.are_targets_named):
        found += _unrun(selection, _ALL, results)
    ran = [result.id for result in results if result.status in RAN]
    return found or [
        _shortfall(_ALL, None, f"no case {pattern!r} ran")
        for pattern in selection.cases or ()
        if not any(matches_loosely(case_id, pattern) for case_id in ran)
    ]


def unreached(selection: Selection, results: Sequence[Result]) -> Iterator[Result]:
    """A note for each kernel that took no case, as a pass says nothing of it."""
    if selection.cases or selection.saved or selection.dtypes:
        return
    ran = [result for result in results if result.group and result.status in RAN]
    for own in grouped(ran, lambda result: (result.target, result.op)).values():
        first, group = own[0], own[0].group
        assert group is not None
        entries = REGISTRY.table().kernels(selection.targets[group.target], group.schema)
        if all(result.kernel for result in own):  # a crash does not say whose it was
            for name in sorted(set(map(str, entries)) - {result.kernel or "" for result in own}):
                yield Result(
                    first.target, first.op, status="skipped", reason=f"{name} took no case"
                )


def _many_skipped(target: str, results: Sequence[Result]) -> Iterator[Result]:
    cases = [result for result in results if result.case and not result.is_large]
    for op, own in grouped(cases, lambda result: result.op).items():
        skipped = [result for result in own if result.status == "skipped"]
        if 4 * len(skipped) > len(own) and not any(result.fault for result in own):
            first = skipped[0]
            message = f"{len(skipped)} of {len(own)} cases were skipped, such as {first.case}"
            yield _shortfall(target, op, f"{message}: {first.reason}")


def _of_target(selection: Selection, target: str, results: Sequence[Result]) -> list[Result]:
    if not selection.cases and (
        refused := [*_declined_ordinary(target, results), *_many_skipped(target, results)]
    ):
        return refused
    is_narrowed = selection.ops or selection.dtypes or selection.cases
    is_available = all(result.status != "unavailable" for result in results)
    must_run = selection.are_targets_named or (is_available and not is_narrowed)
    return list(_unrun(selection, target, results)) if must_run else []


def _declined_ordinary(target: str, results: Sequence[Result]) -> Iterator[Result]:
    """An op must run half of its ordinary cases in at least one dtype."""
    ordinary = [result for result in results if result.ordinary]
    for op, own in grouped(ordinary, lambda result: result.op).items():
        if all(map(_is_mostly_declined, grouped(own, lambda result: result.dtype).values())):
            first = next(result for result in own if result.status == "declined")
            message = f"the kernel declines ordinary cases, such as {first.case}: {first.reason}"
            yield _shortfall(target, op, message)


def _is_mostly_declined(results: Sequence[Result]) -> bool:
    return 2 * sum(result.status == "declined" for result in results) > len(results)


def _unrun(selection: Selection, target: str, results: Sequence[Result]) -> Iterator[Result]:
    for op in selection.ops or [None]:
        own = [result for result in results if not op or result.op is None or _is_op(result, op)]
        if not any(result.status in RAN for result in own):
            yield _shortfall(target, op, f"no case ran: {_why_none_ran(selection, own)}")


def _is_op(result: Result, name: str) -> bool:
    """Either name may be the op's own or its full one."""
    table = REGISTRY.table()
    ops = [result.group.schema] if result.group else table.ops_named(result.op)
    return not set(ops).isdisjoint(table.ops_named(name))


def _why_none_ran(selection: Selection, results: Sequence[Result]) -> str:
    if not results:
        patterns = either(map(repr, selection.cases or ["*"]))
        return f"none at level {selection.level} matches {patterns}"
    # A decline says more than a missing dtype, and that more than a missing op.
    return min(results, key=lambda r: (r.status == "unsupported", r.dtype is None)).reason


def _shortfall(target: str, op: str | None, message: str) -> Result:
    return Result(target, op, status="failed", fault=Fault("not run", message))
