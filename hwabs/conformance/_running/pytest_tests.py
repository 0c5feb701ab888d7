"""The suite as pytest tests. It is a function to call, so no pytest plugin is ever loaded."""

import atexit
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain

from attrs import evolve

from hwabs._dispatch.current_target import TargetLike
from hwabs._plugins.snapshot import snapshot
from hwabs.conformance._cases.catalogue import Entry
from hwabs.conformance._cases.groups import DEFAULT_TIMEOUT, Group
from hwabs.conformance._reports.results import Result
from hwabs.conformance._running.coverage import shortfalls
from hwabs.conformance._running.diagnosis import diagnose
from hwabs.conformance._running.examiner import Examiner, ids_at_every_level
from hwabs.conformance._running.known import Known, excused, load_known, mended, unmatched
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
    known failures are expected ones. Of the cases that fail from one cause, the first to run fails
    with the whole account, and the others are expected failures that name it.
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
        for result in results[:1]:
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
        self.run, self.diagnosed = cache(self._run), cache(self._diagnosed)
        self.reported: dict[object, str] = {}  # for each cause, the test that told of it
        self.settled: list[Result] = []
        self.cases: dict[str, tuple[Examiner, Entry]] = {}
        self.checks = dict(self._case_checks())
        self.checks["enough-cases-ran"] = self._shortfalls
        for entry in known:
            self.checks[f"still-fails/{entry.case}"] = partial(self._still_fails, entry)
        self.worker.stop()  # these tests may never run

    def _case_checks(self) -> Iterator[tuple[str, Check]]:
        for group in self.selection.groups():
            examiner = Examiner(group) if isinstance(group, Group) else None
            entries = examiner.entries(self.worker) if examiner else group
            if isinstance(entries, Result):
                self.settled.append(entries)
                yield entries.id, [entries].copy
            elif examiner and isinstance(entries, list):
                for entry in entries:
                    case_id = examiner.group.case_id(entry.name)
                    self.cases[case_id] = examiner, entry
                    yield case_id, partial(self._check, case_id)

    def _run(self, case_id: str) -> list[Result]:
        examiner, entry = self.cases[case_id]
        return [excused(result, self.known) for result in examiner.run(self.worker, entry)]

    def _check(self, case_id: str) -> list[Result]:
        results = self.run(case_id)
        return [self._told_once(one) if one.status == "failed" else one for one in results]

    def _told_once(self, failure: Result) -> Result:
        """Causes show only beside the op's other cases, so a first failure runs them all."""
        diagnosed = self.diagnosed(f"{failure.target}/{failure.op}/")
        own = next(result for result in diagnosed if result.id == failure.id)
        first = self.reported.setdefault((own.target, own.op, own.cause), own.id)
        if first != own.id:
            return evolve(own, status="known", reason=f"it fails as {first} does")
        return next((r for r in diagnosed if r.cause == own.cause and r.shrunk), own)

    def _diagnosed(self, prefix: str) -> list[Result]:
        own = (self.run(case_id) for case_id in self.cases if case_id.startswith(prefix))
        return diagnose(self.worker, list(chain(*own)))

    def _shortfalls(self) -> list[Result]:
        ordinary = (self.run(name) for name, (_, entry) in self.cases.items() if entry.ordinary)
        return shortfalls(self.selection, [*self.settled, *chain(*ordinary)])

    def _still_fails(self, known: Known) -> list[Result]:
        named = [name for name in self.cases if matches(name, known.case.partition("@")[0])]
        if named:
            return list(mended(list(chain(*map(self.run, named))), [known]))
        groups = list(dict.fromkeys(examiner.group for examiner, _ in self.cases.values()))
        listed = [Result(str(g.target), g.op, g.dtype, "any", status="passed") for g in groups]

        def all_ids() -> Iterator[str]:
            return chain(*(ids_at_every_level(self.worker, group) for group in groups))

        return list(unmatched([*self.settled, *listed], [known], self.selection, all_ids))
