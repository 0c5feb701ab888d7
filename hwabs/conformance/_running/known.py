"""The known-failures file. It is strict: an entry that has stopped failing fails the run."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tomli
from attrs import evolve

from hwabs.conformance._reports.results import Fault, Result
from hwabs.conformance._running.selection import matches
from hwabs.errors import ConfigError
from hwabs.files import StrPath, read_text
from hwabs.text import did_you_mean, plain

VERSION = 1


class Known(NamedTuple):
    case: str  # an id, or a glob
    reason: str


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
    _check_keys(where, entry, Known._fields)
    for key in Known._fields:
        if not (isinstance(entry.get(key), str) and entry[key].strip()):
            raise ConfigError(f"{where} needs a {key}, as text")
    return Known(entry["case"].strip(), entry["reason"].strip())


def _check_keys(where: str, table: dict[str, Any], allowed: Sequence[str]) -> None:
    for key in table.keys() - set(allowed):
        raise ConfigError(f"{where} has an unknown key {key!r}. {did_you_mean(key, allowed)}")


def excused(result: Result, entries: Sequence[Known]) -> Result:
    """A failed case that an entry names becomes "known"."""
    if result.status == "failed" and result.case is not None:
        for entry in entries:
            if matches(result.id, entry.case):
                return evolve(result, status="known", reason=entry.reason)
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
