"""A whole run: the groups are shared among workers, and their results make a report."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain

from attrs import Factory, define

from hwabs._dispatch.current_target import TargetLike
from hwabs._system.resources import usable_cores
from hwabs.conformance._cases.groups import DEFAULT_TIMEOUT, Group
from hwabs.conformance._reports.report import Report
from hwabs.conformance._reports.results import Result, grouped
from hwabs.conformance._running.coverage import shortfalls, unreached
from hwabs.conformance._running.diagnosis import diagnose
from hwabs.conformance._running.examiner import Examiner, ids_at_every_level
from hwabs.conformance._running.known import Known, excused, load_known, mended, unmatched
from hwabs.conformance._running.selection import Names, Selection, check_count, select
from hwabs.conformance._running.worker import AnyWorker
from hwabs.conformance._running.worker_pool import WorkerPool
from hwabs.files import StrPath
from hwabs.targets import device_of
from hwabs.text import plain

Advance = Callable[[float, str], None]  # by how many groups, and what is running

_MOST_DEFAULT_JOBS = 8


def conform(
    target: TargetLike | None = None,
    ops: Names = None,
    *,
    dtypes: Names = None,
    cases: Names = None,
    level: str = "standard",
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    jobs: int | None = None,
    known_failures: StrPath | None = None,
    replay: StrPath | None = None,
    fail_fast: bool = False,
    in_process: bool = False,
) -> Report:
    """Hold kernels to their ops' references, in worker processes.

    Args:
        target: A name, a `Target` or a list of them. By default, every target.
        ops: Names of ops. By default, every op.
        dtypes: Names of float dtypes. By default, all four.
        cases: Globs on parts of case ids, such as "float16/shifted-*".
        level: "quick", "standard" or "thorough".
        seed: Changes the cases' values, and the shapes of the random ones.
        timeout: The seconds that one call of a kernel may take, compiling included.
        jobs: How many workers. By default one for each core, or one for a target with a device.
        known_failures: A TOML file of cases that are expected to fail.
        replay: A saved case, to run instead of the ops' own.
        fail_fast: Leave a target at its first failure, and do not shrink it.
        in_process: Run kernels in this process, where `print` and a debugger work. A crash or a
            hang then ends the run, and nothing is shrunk.
    """
    selection = select(
        target,
        ops=ops,
        dtypes=dtypes,
        cases=cases,
        level=level,
        seed=seed,
        timeout=timeout,
        replay=replay,
    )
    return run(
        selection,
        jobs=jobs,
        known_failures=known_failures,
        fail_fast=fail_fast,
        in_process=in_process,
    )


def run(
    selection: Selection,
    *,
    jobs: int | None,
    known_failures: StrPath | None,
    fail_fast: bool,
    in_process: bool,
) -> Report:
    start, known = time.perf_counter(), load_known(known_failures)
    if jobs is not None:
        check_count("jobs", jobs, 1)
    planned = list(selection.groups())
    groups = [item for item in planned if isinstance(item, Group)]
    count = min(jobs or _default_jobs(selection, groups), max(len(groups), 1))
    with WorkerPool(0 if in_process else count, selection.timeout) as pool:
        with _progress(0 if in_process else len(groups)) as advance:
            results = _Run(pool, selection, known, fail_fast, advance).results(planned)
        if not (fail_fast and any(result.status == "failed" for result in results)):
            if selection.cases or selection.saved:  # the failing cases of an entry may not have run
                known = [k for k in known if any(r.id.endswith(k.case) for r in results)]
            all_ids = cache(lambda: list(chain(*pool.map(ids_at_every_level, groups))))
            results += [
                *shortfalls(selection, results),
                *mended(results, known),
                *unmatched(results, known, selection, all_ids),
                *unreached(selection, results),
            ]
    seconds = time.perf_counter() - start
    return Report(results, level=selection.level, seed=selection.seed, seconds=seconds)


def _default_jobs(selection: Selection, groups: Sequence[Group]) -> int:
    if any(device_of(selection.targets[group.target]) for group in groups):
        return 1  # a device may belong to one process at a time
    return min(usable_cores(), _MOST_DEFAULT_JOBS)


@define
class _Run:
    pool: WorkerPool
    selection: Selection
    known: Sequence[Known]
    fail_fast: bool
    advance: Advance
    abandoned: set[str] = Factory(set)  # targets

    def results(self, planned: list[Group | Result]) -> list[Result]:
        done = iter(
            self.pool.map(self._examine, [one for one in planned if isinstance(one, Group)])
        )
        results = chain(*(next(done) if isinstance(one, Group) else [one] for one in planned))
        by_op = grouped(results, lambda result: (result.target, result.op))
        return list(chain(*self.pool.map(self._diagnose, list(by_op.values()))))

    def _examine(self, worker: AnyWorker, group: Group) -> list[Result]:
        examiner, target = Examiner(group), str(group.target)
        title = f"{target} {group.op} {group.dtype}"
        entries = [] if target in self.abandoned else examiner.entries(worker)
        if isinstance(entries, Result):
            self.advance(1, title)
            return [entries]
        entries = self.selection.chosen(group, entries)
        self.advance(0 if entries else 1, title)
        results: list[Result] = []
        for entry in entries:
            latest = [excused(result, self.known) for result in examiner.run(worker, entry)]
            results += latest
            self.advance(1 / len(entries), title)
            if self.fail_fast and any(result.status == "failed" for result in latest):
                self.abandoned.add(target)
            if target in self.abandoned:
                break
        return results

    def _diagnose(self, worker: AnyWorker, results: list[Result]) -> list[Result]:
        return results if results[0].target in self.abandoned else diagnose(worker, results)


@contextmanager
def _progress(total: int) -> Iterator[Advance]:
    """A bar on standard error, if that is a terminal."""
    if not (total and sys.stderr and sys.stderr.isatty()):
        yield lambda groups, title: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting workers", total=total)
        yield lambda groups, title: bar.update(task, advance=groups, description=plain(title))
