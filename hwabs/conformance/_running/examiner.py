"""Running a group's cases in a worker, and diagnosing those that fail."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve

from hwabs._schema.inputs import Inputs
from hwabs.conformance._cases.catalogue import Entry
from hwabs.conformance._cases.groups import Group
from hwabs.conformance._judging import patterns
from hwabs.conformance._reports.results import Fault, Outcome, Result, Shrunk
from hwabs.conformance._running import tasks
from hwabs.conformance._running.shrink import GLARING, shrink
from hwabs.conformance._running.worker import Worker

# Each of these costs a new process, and a hang the whole timeout as well.
_MOST_HANGS, _MOST_CRASHES = 3, 5


class Examiner:
    def __init__(self, worker: Worker, group: Group) -> None:
        self.worker, self.group = worker, group

    def entries(self) -> list[Entry] | Result:
        """The group's cases, or the one result that stands for them all."""
        listing = self.worker.call(tasks.list_cases, self.group)
        if isinstance(listing, Fault):
            return self._result(None, status="failed", fault=listing)
        return listing.entries or self._result(
            None, status="unsupported", reason=listing.unsupported
        )

    def run(self, entry: Entry) -> Result:
        start = time.perf_counter()
        outcome = _as_outcome(self.worker.call(tasks.run_case, self.group, entry.name))
        return self._result(
            entry.name,
            **outcome._asdict(),
            ordinary=entry.ordinary,
            seconds=time.perf_counter() - start,
            replay=outcome.fault and self.group.replay(entry.name),
        )

    def run_all(self, entries: Sequence[Entry]) -> Iterator[Result]:
        """Run each case, unless the kernel keeps hanging or crashes on most."""
        kinds: Counter[str | None] = Counter()
        for entry in entries:
            crashes = kinds["crash"] + kinds["error"]
            if kinds["hang"] >= _MOST_HANGS or crashes >= max(_MOST_CRASHES, kinds.total() * 0.9):
                reason = "the kernel keeps hanging or crashing; --case runs a skipped case"
                yield self._result(entry.name, status="skipped", reason=reason)
            else:
                result = self.run(entry)
                kinds[result.kind] += 1
                yield result

    def diagnose(self, results: Sequence[Result]) -> list[Result]:
        """Give the failures their pattern, and shrink one of each kind."""
        by_kind: dict[str, dict[Result, Fault]] = defaultdict(dict)
        for result in results:
            if result.fault:
                by_kind[result.fault.kind][result] = result.fault
        changed: dict[Result, Result] = {}
        for faults in by_kind.values():
            pattern = patterns.common([fault.patterns for fault in faults.values()])
            fitting = {result: f for result, f in faults.items() if pattern in f.patterns}
            changed |= {result: evolve(result, pattern=pattern) for result in fitting}
            chosen = _first_glaring(fitting or faults)
            if (whole := self._whole(chosen)) is None:
                continue
            if shrunk := next(filter(self._fails_alone, (self._shrink(whole), whole)), None):
                changed[chosen] = evolve(changed.get(chosen, chosen), shrunk=shrunk)
            else:
                changed |= {r: self._in_company(changed.get(r, r), f) for r, f in faults.items()}
        return [changed.get(result, result) for result in results]

    def _whole(self, failure: Result) -> Shrunk | None:
        assert failure.fault is not None
        inputs = self.worker.call(tasks.build_case, self.group, failure.case)
        if not isinstance(inputs, Inputs) or failure.kind == "error":
            return None
        return Shrunk(self.group.schema.arrays, inputs, failure.fault)

    def _shrink(self, whole: Shrunk) -> Shrunk:
        if whole.fault.kind == "hang":  # each try would cost the whole timeout
            return evolve(whole, inputs=evolve(whole.inputs, fresh=None))
        return shrink(self.group.schema, whole.inputs, whole.fault, self._attempt)

    def _attempt(self, inputs: Inputs) -> Fault | None:
        return _as_outcome(self.worker.call(tasks.run_inputs, self.group, inputs)).fault

    def _fails_alone(self, shrunk: Shrunk) -> bool:
        """Whether a new process, as a replay has, fails too. A kernel may remember its calls."""
        if shrunk.fault.kind in ("hang", "unrepeatable"):
            return True
        self.worker.stop()
        return self._attempt(shrunk.inputs) is not None

    def _in_company(self, result: Result, fault: Fault) -> Result:
        message = (
            f"{fault.message}; run alone it may pass, as if earlier calls left something behind"
        )
        return evolve(result, fault=evolve(fault, message=message), replay=self.group.replay("*"))

    def _result(self, case: str | None, **fields: Any) -> Result:
        group = self.group
        return Result(str(group.target), group.op, group.dtype, case, group=group, **fields)


def _first_glaring(faults: dict[Result, Fault]) -> Result:
    """An error just past its bound looks like a false alarm, so a larger one is shown."""
    enough = min(max(fault.excess for fault in faults.values()) / 2, GLARING)
    return next(result for result, fault in faults.items() if fault.excess >= enough)


def _as_outcome(reply: Outcome | Fault) -> Outcome:
    return Outcome("failed", fault=reply) if isinstance(reply, Fault) else reply
