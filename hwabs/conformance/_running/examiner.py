"""Running a group's cases in a worker, on each kernel that would take them."""

import time
from collections import Counter
from typing import Any

from attrs import evolve

from hwabs.conformance._cases.catalogue import Entry
from hwabs.conformance._cases.groups import Group
from hwabs.conformance._judging.guards import HOW_TO_REFUSE
from hwabs.conformance._reports.results import Fault, Outcome, Result
from hwabs.conformance._running import worker_tasks
from hwabs.conformance._running.worker import AnyWorker

# Each of these costs a new process, and a hang the whole timeout as well.
_MOST_HANGS, _MOST_CRASHES = 3, 5
GIVEN_UP = "the kernel keeps hanging or crashing; --case runs a skipped case"


class Examiner:
    def __init__(self, group: Group) -> None:
        self.group = group
        self._large: list[str] = []
        self._notes: tuple[str, ...] = ()
        self._kinds: dict[str | None, Counter[str | None]] = {}  # by kernel's tag

    def entries(self, worker: AnyWorker) -> list[Entry] | Result:
        """The group's cases, or the one result that stands for them all."""
        reply = worker.call(worker_tasks.list_cases, self.group)
        if isinstance(reply, Fault):
            return self._result(None, status="failed", fault=reply, printed=worker.printed)
        listing, self._large = reply
        self._notes = listing.notes
        return listing.entries or self._result(
            None, status="unsupported", reason=listing.unsupported
        )

    def run(self, worker: AnyWorker, entry: Entry) -> list[Result]:
        """The case on the kernel that the dispatcher chooses, then on those that it outranks."""
        first = self._run_on(worker, entry, None)
        others = (self._run_on(worker, entry, tag) for tag in first.outranked)
        return [first, *(result for result in others if result.status != "declined")]

    def _run_on(self, worker: AnyWorker, entry: Entry, tag: str | None) -> Result:
        name, is_large = f"{entry.name}@{tag}" if tag else entry.name, entry.name in self._large
        kinds = self._kinds.setdefault(tag, Counter())
        crashes = kinds["crash"] + kinds["error"]
        if kinds["hang"] >= _MOST_HANGS or crashes >= max(_MOST_CRASHES, kinds.total() * 0.9):
            return self._result(name, status="skipped", reason=GIVEN_UP, pinned=tag)
        start, task = (
            time.perf_counter(),
            worker_tasks.run_large_case if is_large else worker_tasks.run_case,
        )
        outcome = self._excused(as_outcome(worker.call(task, self.group, entry.name, tag)), entry)
        kinds[outcome.fault.kind if outcome.fault else None] += 1
        return self._result(
            name,
            **outcome._asdict(),
            ordinary=entry.ordinary and not tag,
            seconds=time.perf_counter() - start,
            replay=outcome.fault and self.group.replay(entry.name),
            pinned=tag,
            printed=worker.printed,
            is_large=is_large,
        )

    def _excused(self, outcome: Outcome, entry: Entry) -> Outcome:
        """Faults that say nothing against the kernel."""
        if (fault := outcome.fault) is None:
            return outcome
        if fault.kind == "hang" and entry.name in self._large:
            return Outcome("skipped", "the kernel would take too long on it")
        # A function under `hwabs.check` has no other way to refuse. And an op that does not
        # describe its arrays never agreed to other ranks: its checks may just be lax.
        is_lax = self.group.check or self.group.schema.declaration is None
        is_conjecture = is_lax and entry.conjectured and fault.kind == "exception"
        if is_conjecture or (self.group.check and fault.is_refusal):
            return Outcome("declined", fault.message.removesuffix(HOW_TO_REFUSE))
        return outcome

    def _result(self, case: str | None, **fields: Any) -> Result:
        group = self.group
        return Result(
            str(group.target), group.op, group.dtype, case, group=group, notes=self._notes, **fields
        )


def ids_at_every_level(worker: AnyWorker, group: Group) -> list[str]:
    entries = Examiner(evolve(group, level="thorough")).entries(worker)
    names = [] if isinstance(entries, Result) else [entry.name for entry in entries]
    return list(map(group.case_id, names))


def as_outcome(reply: Outcome | Fault) -> Outcome:
    return Outcome("failed", fault=reply) if isinstance(reply, Fault) else reply
