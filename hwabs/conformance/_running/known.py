"""The known-failures file. It is strict: an entry that no longer applies fails the run."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tomli
from attrs import evolve

from hwabs._plugins.registry import REGISTRY
from hwabs.conformance._reports.results import KINDS, Fault, Result
from hwabs.conformance._running.selection import Selection, matches
from hwabs.dtypes import FLOATS
from hwabs.errors import ConfigError
from hwabs.files import StrPath, read_text
from hwabs.text import did_you_mean, plain

VERSION = 1
_DISASTERS = {
    "crash": r"\b(crash|segfault|segmentation fault|sigsegv|abort)",
    "hang": r"\b(hang(s|ing)?\b|hung\b|deadlock|time(s|d)? ?out)",
}


class Known(NamedTuple):
    case: str  # an id, or a glob
    reason: str
    kinds: tuple[str, ...] = ()

    def excuses(self, kind: str | None) -> bool:
        """An entry with no kind covers a crash or a hang only if its reason names one."""
        if self.kinds:
            return kind in self.kinds
        return kind not in _DISASTERS or bool(
            re.search(_DISASTERS[kind], self.reason, re.IGNORECASE)
        )


def load_known(path: StrPath | None) -> list[Known]:
    if path is None:
        return []
    try:
        document = tomli.loads(read_text(path))
    except tomli.TOMLDecodeError as error:
        raise ConfigError(plain(f"{path} is not valid TOML: {error}")) from None
    version = document.get("version", VERSION)
    if type(version) is not int or version < 1:
        raise ConfigError(f"{path}: version must be a number such as 1, got {version!r}")
    if version > VERSION:
        raise ConfigError(f"{path} has version {version!r}, and this hwabs reads up to {VERSION}")
    _check_keys(str(path), document, ("version", "known"))
    entries = document.get("known", [])
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise ConfigError(f"{path}: start each entry with [[known]], in double brackets")
    return [_entry(f"{path}: entry {number}", entry) for number, entry in enumerate(entries, 1)]


def _entry(where: str, entry: dict[str, Any]) -> Known:
    _check_keys(where, entry, ("case", "reason", "kind"))
    for key in ("case", "reason"):
        if not (isinstance(entry.get(key), str) and entry[key].strip()):
            raise ConfigError(f"{where} needs a {key}, as text")
    given = entry.get("kind", [])
    kinds = [str(kind).strip().lower() for kind in (given if isinstance(given, list) else [given])]
    for kind in kinds:
        if kind not in KINDS:
            raise ConfigError(f"{where} has the unknown kind {kind!r}. {did_you_mean(kind, KINDS)}")
    return Known(entry["case"].strip(), entry["reason"].strip(), tuple(kinds))


def _check_keys(where: str, table: dict[str, Any], allowed: Sequence[str]) -> None:
    for key in table.keys() - set(allowed):
        raise ConfigError(f"{where} has an unknown key {key!r}. {did_you_mean(key, allowed)}")


def excused(result: Result, entries: Sequence[Known]) -> Result:
    """A failed case that an entry names becomes "known"."""
    if result.status == "failed" and result.case is not None:
        naming = [entry for entry in entries if matches(result.id, entry.case)]
        for entry in naming:
            if entry.excuses(result.kind):
                return evolve(result, status="known", reason=entry.reason)
        if naming:
            return evolve(result, reason=f'{naming[0].case!r} lacks kind = "{result.kind}"')
    return result


def mended(results: Sequence[Result], entries: Sequence[Known]) -> Iterator[Result]:
    """A failure for each entry whose cases ran and all passed."""
    for entry in entries:
        own = [r for r in results if r.case is not None and matches(r.id, entry.case)]
        passed = [result for result in own if result.status == "passed"]
        if passed and not any(result.fault or result.status == "skipped" for result in own):
            message = f"{entry.case!r} is listed as failing ({entry.reason}), but it now passes"
            fault = Fault("now passes", f"{message}: remove its entry, or narrow it to what fails")
            yield Result(
                passed[0].target, passed[0].op, passed[0].dtype, status="failed", fault=fault
            )


def unmatched(
    results: Sequence[Result],
    entries: Sequence[Known],
    selection: Selection,
    all_ids: Callable[[], Iterable[str]],
) -> Iterator[Result]:
    """A failure for each entry that names no case. `all_ids` lists those of every level."""
    for entry in entries:
        if any(matches(result.id, entry.case) for result in results if result.case):
            continue
        if _is_elsewhere(entry.case, results, selection):
            continue
        if not any(matches(case_id, entry.case) for case_id in all_ids()):
            message = f"the known failure {entry.case!r} matches no case: mend it or remove it"
            yield Result("known failures", status="failed", fault=Fault("not run", message))


def _is_elsewhere(pattern: str, results: Sequence[Result], selection: Selection) -> bool:
    """Whether it names a target, op or dtype that this run leaves out, or could not list."""
    table, parts = REGISTRY.table(), pattern.split("/")
    listed = [result for result in results if result.case]

    def names_any(names: Iterable[object]) -> bool:
        return any(matches(str(name), part) for name in names for part in parts if part != "*")

    ran = {result.target for result in listed}
    if any(result.status == "failed" and not result.case for result in results):
        return True
    if not names_any(ran) and ("(" in parts[0] or names_any(table.targets)):
        return True
    if selection.dtypes and names_any(FLOATS) and not names_any(selection.dtypes):
        return True
    is_other_op = names_any(op.name for op in table.ops) and not names_any(r.op for r in listed)
    return is_other_op and bool(selection.ops or not names_any(ran))
