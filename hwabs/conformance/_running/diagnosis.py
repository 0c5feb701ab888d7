"""From an op's failures to a few findings: each cause's pattern, and its smallest input."""

import re
from collections.abc import Sequence
from functools import partial

from attrs import evolve

from hwabs._schema.inputs import Inputs
from hwabs.conformance._judging import patterns
from hwabs.conformance._reports.results import Cause, Fault, Result, Shrunk, grouped
from hwabs.conformance._running import worker_tasks
from hwabs.conformance._running.causes import Cluster, Condition, Features, clusters, features_of
from hwabs.conformance._running.examiner import as_outcome
from hwabs.conformance._running.shrink import GLARING, shrink
from hwabs.conformance._running.worker import AnyWorker


def diagnose(worker: AnyWorker, results: Sequence[Result]) -> list[Result]:
    """`results` are those of one op on one target. They come back in the same order."""
    if not any(result.fault and result.case for result in results):
        return list(results)
    cases = [result for result in results if result.case]
    features = _features(worker, cases)
    found = clusters(cases, features)
    changed: dict[Result, Result] = {}
    for number, cluster in enumerate(found):
        others = [other.condition for other in found if other.condition and other is not cluster]
        cause = Cause(number, cluster.condition.text if cluster.condition else "")
        changed |= _Diagnosis(worker, cluster, others, features).results(cause)
    return [changed.get(result, result) for result in results]


def _features(worker: AnyWorker, results: Sequence[Result]) -> dict[Result, Features]:
    found: dict[Result, Features] = {}
    ran = [r for r in results if (r.fault or r.status == "passed") and not r.is_large]
    for group, own in grouped(ran, lambda result: result.group).items():
        by_name = worker.call(worker_tasks.case_features, group, list({r.entry for r in own}))
        if not isinstance(by_name, Fault):
            found |= {result: by_name[result.entry] for result in own if result.entry in by_name}
    return found


class _Diagnosis:
    def __init__(
        self,
        worker: AnyWorker,
        cluster: Cluster,
        others: list[Condition],
        features: dict[Result, Features],
    ) -> None:
        self.worker, self.cluster, self.others, self.features = worker, cluster, others, features
        self.faults = {result: result.fault for result in cluster.failures if result.fault}

    def results(self, cause: Cause) -> dict[Result, Result]:
        # A case that also meets another cause's condition would mix the two faults' signs.
        alone = {r: f for r, f in self.faults.items() if not self._is_mixed(self.features.get(r))}
        faults = alone or self.faults
        pattern = patterns.common([fault.patterns for fault in faults.values()])
        changed = {
            result: evolve(result, cause=cause, pattern=pattern if pattern in f.patterns else None)
            for result, f in self.faults.items()
        }
        head = self._head({r: f for r, f in faults.items() if pattern in f.patterns} or faults)
        if (whole := self._whole(head)) is None:
            return changed
        candidates = (self._shrink(head, whole, keeps_apart=bool(alone)), whole)
        if shrunk := next(filter(partial(self._fails_alone, head), candidates), None):
            return changed | {head: evolve(changed[head], shrunk=shrunk)}
        return {result: _in_company(new) for result, new in changed.items()}

    def _is_mixed(self, features: Features | None) -> bool:
        return features is not None and any(other.holds(features) for other in self.others)

    def _head(self, faults: dict[Result, Fault]) -> Result:
        """An error just past its bound looks like a false alarm, so a larger one is shown."""
        enough = min(max(fault.excess for fault in faults.values()) / 2, GLARING)
        glaring = [result for result, fault in faults.items() if fault.excess >= enough]
        topic = self.cluster.condition.topic if self.cluster.condition else "plain"
        return next((r for r in glaring if re.search(rf"\b({topic})\b", r.entry)), glaring[0])

    def _whole(self, failure: Result) -> Shrunk | None:
        assert failure.fault is not None
        assert failure.group is not None
        if failure.is_large or failure.kind == "error":
            return None
        inputs = self.worker.call(worker_tasks.build_case, failure.group, failure.entry)
        if not isinstance(inputs, Inputs):
            return None
        return Shrunk(failure.group.schema.arrays, inputs, failure.fault)

    def _shrink(self, failure: Result, whole: Shrunk, *, keeps_apart: bool) -> Shrunk:
        assert failure.group is not None
        schema = failure.group.schema
        # Each try at a hang would cost the whole timeout, and under a debugger each would stop.
        if whole.fault.kind == "hang":
            return evolve(whole, inputs=evolve(whole.inputs, fresh=None))
        if not self.worker.is_isolated:
            is_later = whole.fault.kind == "stale" or "later call" in whole.fault.message
            return whole if is_later else evolve(whole, inputs=evolve(whole.inputs, fresh=None))

        def attempt(inputs: Inputs) -> Fault | None:
            is_mixed = keeps_apart and self.others and self._is_mixed(features_of(schema, inputs))
            return None if is_mixed else self._attempt(failure, inputs)

        return shrink(schema, whole.inputs, whole.fault, attempt)

    def _attempt(self, failure: Result, inputs: Inputs) -> Fault | None:
        reply = self.worker.call(worker_tasks.run_inputs, failure.group, inputs, failure.pinned)
        return as_outcome(reply).fault

    def _fails_alone(self, failure: Result, shrunk: Shrunk) -> bool:
        """Whether a new process, as a replay has, fails too. A kernel may remember its calls."""
        if shrunk.fault.kind in ("hang", "unrepeatable") or not self.worker.is_isolated:
            return True
        self.worker.stop()
        return self._attempt(failure, shrunk.inputs) is not None


def _in_company(result: Result) -> Result:
    assert result.fault is not None
    assert result.group is not None
    message = f"{result.message}; run alone it may pass, as if earlier calls left something behind"
    fault = evolve(result.fault, message=message)
    return evolve(result, fault=fault, replay=result.group.replay("*"))
