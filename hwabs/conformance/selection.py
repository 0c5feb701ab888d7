"""What a run was asked for, and whether enough of it ran for a pass to mean anything."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from hwabs.conformance.groups import Group, TargetName, lacked_dtype, plugins_for
from hwabs.conformance.results import Fault, Result
from hwabs.conformance.saved import load_case
from hwabs.dtypes import FLOATS, as_dtype
from hwabs.errors import ArgumentError
from hwabs.files import StrPath
from hwabs.ops.case import check_level
from hwabs.protocols import Target
from hwabs.queries import get_op, list_ops, list_targets
from hwabs.registry import REGISTRY
from hwabs.scope import TargetLike, resolve
from hwabs.targets import unavailable
from hwabs.text import either

Names = str | Iterable[str] | None

RAN = ("passed", "failed", "known")


def matches(case_id: str, pattern: str) -> bool:
    """Whether a glob, or a name as it is, matches an id's last parts."""
    return f"/{case_id}".endswith(f"/{pattern}") or fnmatchcase(f"/{case_id}", f"*/{pattern}")


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ArgumentError(f"{name} must be an integer, {least} or more, got {value!r}")


@frozen(kw_only=True)
class Selection:
    """None stands for all. Whatever is named must run."""

    targets: dict[TargetName, Target]
    are_targets_named: bool
    ops: tuple[str, ...] | None
    dtypes: tuple[str, ...] | None
    cases: tuple[str, ...] | None
    level: str
    seed: int
    timeout: float
    saved: str | None

    def groups(self) -> Iterator[Group | Result]:
        """Each group to run, or the result that says why there is none."""
        for name, target in self.targets.items():
            if reason := unavailable(target):
                yield Result(str(name), status="unavailable", reason=reason)
                continue
            for op in self.ops or [op.name for op in list_ops()]:
                found = self._groups_of(name, target, op)
                # Whoever names cases has no use for a list of what else is unsupported.
                yield from (one for one in found if not self.cases or isinstance(one, Group))
        for plugin in () if self.are_targets_named else REGISTRY.table().plugins:
            if plugin.status == "failed":
                reason = f"the plugin failed to load: {plugin.cause}"
                yield Result(plugin.name, status="unavailable", reason=reason)

    def _groups_of(self, name: TargetName, target: Target, op: str) -> Iterator[Group | Result]:
        if not (plugins := plugins_for(target, op)):
            reason = target.lacks(op) if hasattr(target, "lacks") else None
            yield Result(str(name), op, status="unsupported", reason=reason or "it has no kernel")
            return
        group = Group(name, op, "", self.level, self.seed, self.timeout, plugins, True, self.saved)
        for dtype in self.dtypes or FLOATS:
            if reason := lacked_dtype(target, op, dtype):
                yield Result(str(name), op, dtype, status="unsupported", reason=reason)
            elif self.cases is None:
                yield evolve(group, dtype=dtype)
                group = evolve(group, is_leading=False)
            elif any(_may_match(op, dtype, case) for case in self.cases):
                yield evolve(group, dtype=dtype)

    def includes(self, group: Group, case: str) -> bool:
        case_id = f"{group.target}/{group.op}/{group.dtype}/{case}"
        return self.cases is None or any(matches(case_id, pattern) for pattern in self.cases)

    def shortfalls(self, results: Sequence[Result]) -> list[Result]:
        """A failure for each thing that should have run and did not."""
        by_target = defaultdict(list)
        for result in results:
            by_target[result.target].append(result)
        found = [
            r for name in map(str, self.targets) for r in self._of_target(name, by_target[name])
        ]
        if not (found or self.are_targets_named):
            found += self._unrun("all", results)
        if not found:
            ran = [result.id for result in results if result.status in RAN]
            for pattern in self.cases or ():
                if not any(matches(case_id, pattern) for case_id in ran):
                    found.append(_shortfall("all", None, f"no case {pattern!r} ran"))
        return found

    def _of_target(self, target: str, results: Sequence[Result]) -> Iterator[Result]:
        is_narrowed = self.ops or self.dtypes or self.cases
        is_available = all(result.status != "unavailable" for result in results)
        refused = [] if self.cases else list(_declined_ordinary(target, results))
        yield from refused
        if not refused and (self.are_targets_named or (is_available and not is_narrowed)):
            yield from self._unrun(target, results)

    def _unrun(self, target: str, results: Sequence[Result]) -> Iterator[Result]:
        for op in self.ops or [None]:
            own = [result for result in results if not op or result.op in (op, None)]
            if not any(result.status in RAN for result in own):
                yield _shortfall(target, op, f"no case ran: {self._why_none_ran(own)}")

    def _why_none_ran(self, results: Sequence[Result]) -> str:
        telling = [result for result in results if result.status != "unsupported"]
        if self.cases and not telling:
            return f"none at level {self.level} matches {either(map(repr, self.cases))}"
        reasons = (r.reason for r in (*telling, *(r for r in results if r.dtype), *results))
        return next(reasons, "there is no op")


def _may_match(op: str, dtype: str, pattern: str) -> bool:
    """False for a pattern that plainly starts with another op or dtype, to save listing cases."""
    parts = pattern.split("/")
    if len(parts) < 3 or parts[1] not in FLOATS or parts[0] not in REGISTRY.table().ops:
        return True
    return parts[:2] == [op, dtype]


def _declined_ordinary(target: str, results: Sequence[Result]) -> Iterator[Result]:
    """An op must run half of its ordinary cases in at least one dtype."""
    by_op: dict[Any, dict[Any, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.ordinary:
            by_op[result.op][result.dtype].append(result)
    for op, by_dtype in by_op.items():
        declined = [[r for r in cases if r.status == "declined"] for cases in by_dtype.values()]
        if all(
            2 * len(no) > len(cases) for no, cases in zip(declined, by_dtype.values(), strict=True)
        ):
            example = declined[0][0]
            message = (
                f"the kernel declines ordinary cases, such as {example.case}: {example.reason}"
            )
            yield _shortfall(target, op, message)


def unreached(results: Sequence[Result]) -> Iterator[Result]:
    """A note for each kernel that another outranked throughout, as a pass says nothing of it."""
    reached = {(result.target, result.op, result.kernel) for result in results}
    losers = (
        (result.target, result.op, kernel) for result in results for kernel in result.outranked
    )
    for target, op, kernel in dict.fromkeys(losers):
        if (target, op, kernel) not in reached:
            reason = f"no case reached {kernel}, which another kernel outranks"
            yield Result(target, op, status="skipped", reason=reason)


def _shortfall(target: str, op: str | None, message: str) -> Result:
    return Result(target, op, status="failed", fault=Fault("not run", message))


def select(
    targets: TargetLike | None,
    *,
    ops: Names,
    dtypes: Names,
    cases: Names = None,
    level: str,
    seed: int,
    timeout: float,
    replay: StrPath | None = None,
) -> Selection:
    """Check a run's arguments and look up their names."""
    check_level(level)
    check_count("seed", seed, 0)
    if isinstance(timeout, bool) or not isinstance(timeout, Real) or not 0 < timeout < math.inf:
        raise ArgumentError(f"timeout must be a positive number of seconds, got {timeout!r}")
    if replay is not None:
        if not (ops is dtypes is cases is None):
            raise ArgumentError("a replayed file holds its op, dtype and case; name none of them")
        saved = load_case(replay)
        targets, ops, dtypes = targets or saved.target.get(), saved.op, saved.dtype
    found = list_targets() if targets is None else resolve(REGISTRY.table(), targets)
    return Selection(
        targets={TargetName.of(target): target for target in found},
        are_targets_named=targets is not None,
        ops=_names("ops", ops, lambda name: get_op(name).name),
        dtypes=_names("dtypes", dtypes, _float_name),
        cases=_names("cases", cases, str),
        level=level,
        seed=int(seed),
        timeout=min(float(timeout), 1e6),
        saved=None if replay is None else str(Path(replay).resolve()),
    )


def _names(argument: str, given: Any, look_up: Any) -> tuple[str, ...] | None:
    if given is None:
        return None
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not (names := tuple(dict.fromkeys(map(look_up, listed)))):
        raise ArgumentError(f"{argument} must not be empty; None stands for all")
    return names


def _float_name(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) and dtype in FLOATS else as_dtype(dtype).name
    if name not in FLOATS:
        raise ArgumentError(f"a dtype to test must be {either(FLOATS)}, got {name}")
    return name
