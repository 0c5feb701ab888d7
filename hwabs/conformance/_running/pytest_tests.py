"""The suite as pytest tests. It is a function to call, so no pytest plugin is ever loaded."""

import atexit
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from hwabs._dispatch.current_target import TargetLike
from hwabs._plugins.snapshot import snapshot
from hwabs.conformance._cases.catalogue import Entry
from hwabs.conformance._cases.groups import DEFAULT_TIMEOUT, Group
from hwabs.conformance._reports.results import Result
from hwabs.conformance._running.coverage import shortfalls
from hwabs.conformance._running.examiner import Examiner
from hwabs.conformance._running.known import Known, excused, load_known, mended
from hwabs.conformance._running.selection import Names, Selection, matches, select
from hwabs.conformance._running.worker import Worker
from hwabs.files import StrPath

Check = Callable[[], list[Result]]


def conformance_tests(
    target: TargetLike | None = None,
    ops: Names = None,
    *,
    dtypes: Names = None,
    level: str = "standard",
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    known_failures: StrPath | None = None,
) -> Callable[..., None]:
    """A test for each case: `test_acme = conformance_tests("acme")` in a test module.

    The arguments are those of `hwabs.conform`. Declined and unsupported cases are skipped, and
    known failures are expected ones.
    """
    import pytest

    selection = select(target, ops=ops, dtypes=dtypes, level=level, seed=seed, timeout=timeout)
    checks = _Tests(selection, load_known(known_failures)).checks

    @pytest.mark.parametrize("check", checks.values(), ids=list(checks))
    def test_conformance(check: Check) -> None:
        results = check()
        if failures := [str(result) for result in results if result.status == "failed"]:
            pytest.fail("\n".join(failures), pytrace=False)
        for result in results:
            if result.status == "known":
                pytest.xfail(result.reason)
            if result.status != "passed":
                pytest.skip(f"{result.status}: {result.reason}")

    test: Callable[..., None] = test_conformance
    return test


class _Tests:
    """Each check runs what it needs by itself, so any may be deselected or sent elsewhere."""

    def __init__(self, selection: Selection, known: list[Known]) -> None:
        self.selection, self.known = selection, known
        self.worker = Worker(snapshot(), selection.timeout)
        atexit.register(self.worker.stop)
        self.run = cache(self._run)
        self.shrunk: set[Any] = set()
        self.settled: list[Result] = []
        self.cases: dict[str, tuple[Group, Entry]] = {}
        self.checks = dict(self._case_checks())
        self.checks["enough-cases-ran"] = self._shortfalls
        for entry in known:
            self.checks[f"still-fails/{entry.case}"] = partial(self._mended, entry)
        self.worker.stop()  # these tests may never run

    def _case_checks(self) -> Iterator[tuple[str, Check]]:
        for group in self.selection.groups():
            entries = group if isinstance(group, Result) else Examiner(self.worker, group).entries()
            if isinstance(entries, Result):
                self.settled.append(entries)
                yield entries.id, [entries].copy
                continue
            assert isinstance(group, Group)
            for entry in entries:
                case_id = f"{group.target}/{group.op}/{group.dtype}/{entry.name}"
                self.cases[case_id] = group, entry
                yield case_id, partial(self._diagnosed, group, entry)

    def _run(self, group: Group, entry: Entry) -> Result:
        return excused(Examiner(self.worker, group).run(entry), self.known)

    def _diagnosed(self, group: Group, entry: Entry) -> list[Result]:
        result = self.run(group, entry)
        if result.status != "failed" or (group, result.kind) in self.shrunk:
            return [result]
        self.shrunk.add((group, result.kind))
        return Examiner(self.worker, group).diagnose([result])

    def _shortfalls(self) -> list[Result]:
        ordinary = [
            self.run(group, entry) for group, entry in self.cases.values() if entry.ordinary
        ]
        return shortfalls(self.selection, [*self.settled, *ordinary])

    def _mended(self, known: Known) -> list[Result]:
        own = [self.run(*case) for name, case in self.cases.items() if matches(name, known.case)]
        return list(mended(own, [known]))
