"""A whole run: the groups are shared among workers, and their results make a report."""

import os
import queue
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from hwabs._dispatch.current_target import TargetLike
from hwabs._plugins.snapshot import snapshot
from hwabs.conformance._cases.groups import DEFAULT_TIMEOUT, Group
from hwabs.conformance._reports.report import Report
from hwabs.conformance._reports.results import Result
from hwabs.conformance._running.coverage import shortfalls, unreached
from hwabs.conformance._running.examiner import Examiner
from hwabs.conformance._running.known import Known, excused, load_known, mended
from hwabs.conformance._running.selection import Names, Selection, check_count, select
from hwabs.conformance._running.worker import Worker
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
    """
    start = time.perf_counter()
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
    known = load_known(known_failures)
    if jobs is not None:
        check_count("jobs", jobs, 1)
    results = _Run(selection, known, fail_fast).results(jobs)
    if not (fail_fast and any(result.status == "failed" for result in results)):
        if cases or replay:  # of an entry for many cases, the failing ones may not have run
            known = [k for k in known if any(r.id.endswith(k.case) for r in results)]
        results += [*shortfalls(selection, results), *mended(results, known), *unreached(results)]
    return Report(results, level=level, seed=selection.seed, seconds=time.perf_counter() - start)


class _Run:
    def __init__(self, selection: Selection, known: Sequence[Known], fail_fast: bool) -> None:
        self.selection, self.known, self.fail_fast = selection, known, fail_fast
        self.idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self.abandoned: set[str] = set()  # targets

    def results(self, jobs: int | None) -> list[Result]:
        planned = list(self.selection.groups())
        groups = [item for item in planned if isinstance(item, Group)]
        jobs = jobs or self._default_jobs(groups)
        plugins = snapshot()
        workers = [Worker(plugins, self.selection.timeout) for _ in range(min(jobs, len(groups)))]
        for worker in workers:
            self.idle.put(worker)
        pool = ThreadPoolExecutor(jobs)
        try:
            with _progress(len(groups)) as advance:
                done = pool.map(partial(self._run_group, advance), groups)
                lists = [next(done) if isinstance(item, Group) else [item] for item in planned]
        finally:  # after Ctrl-C too: killing the workers is what frees the threads
            for worker in workers:
                worker.close()
            pool.shutdown(cancel_futures=True)
            for worker in workers:
                worker.stop()
        return [result for results in lists for result in results]

    def _default_jobs(self, groups: Sequence[Group]) -> int:
        if any(device_of(self.selection.targets[group.target]) for group in groups):
            return 1  # a device may belong to one process at a time
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count()
        return min(cores or 1, _MOST_DEFAULT_JOBS)

    def _run_group(self, advance: Advance, group: Group) -> list[Result]:
        worker = self.idle.get()
        try:
            return self._examine(Examiner(worker, group), advance)
        finally:
            self.idle.put(worker)

    def _examine(self, examiner: Examiner, advance: Advance) -> list[Result]:
        group, target = examiner.group, str(examiner.group.target)
        title = f"{target} {group.op} {group.dtype}"
        entries = [] if target in self.abandoned else examiner.entries()
        if isinstance(entries, Result):
            advance(1, title)
            return [entries]
        entries = [entry for entry in entries if self.selection.includes(group, entry.name)]
        advance(0 if entries else 1, title)
        results = []
        for result in examiner.run_all(entries):
            results.append(excused(result, self.known))
            advance(1 / len(entries), title)
            if self.fail_fast and results[-1].status == "failed":
                self.abandoned.add(target)
            if target in self.abandoned:
                return results
        return examiner.diagnose(results)


@contextmanager
def _progress(total: int) -> Iterator[Advance]:
    """A bar on standard error, if that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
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
