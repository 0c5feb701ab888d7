"""What a run was asked for."""

import math
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from hwabs._dispatch.current_op import name_on, ops_meant
from hwabs._dispatch.current_target import TargetLike, resolve
from hwabs._dispatch.introspection import list_targets
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.case import check_level
from hwabs._schema.schema import Schema
from hwabs.conformance._cases.catalogue import Entry
from hwabs.conformance._cases.groups import Group, TargetName, lacked_dtype, plugins_for
from hwabs.conformance._cases.saved import load_case
from hwabs.conformance._reports.results import Result
from hwabs.dtypes import FLOATS, as_dtype
from hwabs.errors import ArgumentError
from hwabs.files import StrPath
from hwabs.protocols import Target
from hwabs.targets import canonical, unavailable
from hwabs.text import either

Names = str | Iterable[str] | None


def matches(case_id: str, pattern: str) -> bool:
    """Whether a glob, or a name as it is, matches some whole parts of an id."""
    return f"/{pattern}/" in f"/{case_id}/" or fnmatchcase(f"/{case_id}/", f"*/{pattern}/*")


def matches_loosely(case_id: str, pattern: str) -> bool:
    """As `matches`, or the end of a case's name, as `width-2` is of `plain-width-2`."""
    start, slash, last = pattern.rpartition("/")
    return matches(case_id, pattern) or fnmatchcase(f"/{case_id}", f"*/{start}{slash}*-{last}")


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
    check: str | None = None  # the start of the call of `hwabs.check` that this is for

    def groups(self) -> Iterator[Group | Result]:
        """Each group to run, or the result that says why there is none."""
        for name, target in self.targets.items():
            if reason := unavailable(target):
                yield Result(str(name), status="unavailable", reason=reason)
                continue
            for schema in self._ops_on(target):
                found = self._groups_of(name, target, schema)
                # Whoever names cases has no use for a list of what else is unsupported.
                yield from (one for one in found if not self.cases or isinstance(one, Group))
        for plugin in () if self.are_targets_named else REGISTRY.table().plugins:
            if plugin.status == "failed":
                reason = f"the plugin failed to load: {plugin.cause}"
                yield Result(plugin.name, status="unavailable", reason=reason)

    def _ops_on(self, target: Target) -> list[Schema]:
        table = REGISTRY.table()
        if self.ops is None:
            return table.ops
        return list(dict.fromkeys(s for op in self.ops for s in ops_meant(table, op, [target])))

    def _groups_of(
        self, name: TargetName, target: Target, schema: Schema
    ) -> Iterator[Group | Result]:
        op = name_on(target, schema)
        if not (plugins := plugins_for(target, schema)):
            reason = target.lacks(schema.op.name) if hasattr(target, "lacks") else None
            yield Result(str(name), op, status="unsupported", reason=reason or "it has no kernel")
            return
        group = Group(
            name,
            op,
            schema.full_name,
            "",
            self.level,
            self.seed,
            self.timeout,
            plugins,
            True,
            self.saved,
            self.check,
        )
        for dtype in self.dtypes or FLOATS:
            if reason := lacked_dtype(target, schema, dtype):
                yield Result(str(name), op, dtype, status="unsupported", reason=reason)
            elif self.cases is None:
                yield evolve(group, dtype=dtype)
                group = evolve(group, is_leading=False)
            elif any(_may_match(op, dtype, case) for case in self.cases):
                yield evolve(group, dtype=dtype)

    def chosen(self, group: Group, entries: list[Entry]) -> list[Entry]:
        """Those that `cases` names. A pattern that matches none in full may match their ends."""
        if self.cases is None:
            return entries
        ids = {entry: group.case_id(entry.name) for entry in entries}
        found: set[Entry] = set()
        for pattern in self.cases:
            pattern = pattern.partition("@")[0]  # a case runs on all of its kernels
            whole = {entry for entry in entries if matches(ids[entry], pattern)}
            found |= whole or {entry for entry in entries if matches_loosely(ids[entry], pattern)}
        return [entry for entry in entries if entry in found]


def _may_match(op: str, dtype: str, pattern: str) -> bool:
    """False for a pattern that plainly starts with another op or dtype, to save listing cases."""
    parts, known = pattern.split("/"), [schema.name for schema in REGISTRY.table().ops]
    if len(parts) < 3 or parts[1] not in FLOATS or parts[0] not in known:
        return True
    return parts[:2] == [canonical(op), dtype]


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
        targets, ops, dtypes = targets or saved.target.get(), saved.schema.full_name, saved.dtype
    found = list_targets() if targets is None else resolve(REGISTRY.table(), targets)
    return Selection(
        targets={TargetName.of(target): target for target in found},
        are_targets_named=targets is not None,
        ops=_names("ops", ops, _op_name),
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


def _op_name(name: object) -> str:
    """As its op spells it, and in full if it was given in full."""
    schema = REGISTRY.table().ops_named(name)[0]
    return schema.op.name if canonical(str(name)) == schema.name else schema.full_name


def _float_name(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) and dtype in FLOATS else as_dtype(dtype).name
    if name not in FLOATS:
        raise ArgumentError(f"a dtype to test must be {either(FLOATS)}, got {name}")
    return name
