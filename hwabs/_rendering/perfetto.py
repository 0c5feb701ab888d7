"""Plans and profiles in the Trace Event format, which https://ui.perfetto.dev opens."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import attrs

from hwabs.planning._plan import Plan
from hwabs.planning._profile import Call
from hwabs.planning._tiles import spans, tiles_text
from hwabs.targets import label
from hwabs.text import plain


def plan_trace(plan: Plan) -> dict[str, Any]:
    trace = _Trace()
    trace.add_plan(plan)
    return trace.to_dict()


def profile_trace(calls: Sequence[Call]) -> dict[str, Any]:
    """Measured and estimated time are different clocks, so each has its own group of tracks."""
    trace = _Trace()
    origin = min((call.start for call in calls), default=0)
    lanes: list[float] = []  # when each is free: calls from several threads may overlap
    for call in sorted(calls, key=lambda call: call.start):
        lane = next((at for at, free in enumerate(lanes) if free <= call.start), len(lanes))
        lanes[lane : lane + 1] = [call.start + call.seconds]
        trace.add(
            "this machine, measured",
            "calls" if lane == 0 else f"concurrent calls {lane}",
            f"{call.op} on {call.where}",
            call.start - origin,
            lanes[lane] - origin,
            arrays=list(map(str, call.specs)),
            reason=call.reason or "",
        )
    elapsed: dict[str, float] = defaultdict(float)
    for call in calls:
        if call.plan and call.target:
            trace.add_plan(call.plan, elapsed[call.where])
            elapsed[call.where] += call.plan.seconds
    return trace.to_dict()


@attrs.define
class _Trace:
    """Slices on named tracks. Tracks are listed in the order of their first slices."""

    _events: list[dict[str, Any]] = attrs.field(factory=list)
    _groups: dict[str, int] = attrs.field(factory=dict)
    _tracks: dict[tuple[str, str], int] = attrs.field(factory=dict)

    def add(self, group: str, track: str, name: str, start: float, end: float, **args: Any) -> None:
        """Add a slice, timed in seconds."""
        # Perfetto counts nanoseconds, and drops a slice that rounding makes overlap the last.
        start, end = round(start * 1e9), round(end * 1e9)
        event = {"ph": "X", "name": plain(name), "ts": start / 1e3, "dur": (end - start) / 1e3}
        self._events.append({**event, **self._place(group, track), "args": args})

    def add_plan(self, plan: Plan, offset: float = 0) -> None:
        """Add the call, its steps, and a track for each stretch of tiles that do the same."""
        group = f"{label(plan.target)}, estimated"

        def add(track: str, name: str, start: int, cycles: int, **args: Any) -> None:
            begin, end = (offset + at / plan.clock_hz for at in (start, start + cycles))
            self.add(group, track, name, begin, end, estimated_cycles=cycles, **args)

        add("calls", plan.title, 0, plan.cycles, fits=plan.fits, peak_bytes=plan.peak_bytes)
        timeline = plan.timeline()
        for start, step in timeline:
            add("steps", step.name, start, step.cycles, kind=step.kind, balance=step.balance)
        figures = [(step.tile_cycles, step.work, step.bytes) for _, step in timeline]
        for tiles in spans(*(figure for of_step in figures for figure in of_step)):
            for (start, step), of_step in zip(timeline, figures, strict=True):
                cycles, work, moved = (int(figure[tiles.start]) for figure in of_step)
                if cycles:
                    does = f"{work} {step.unit}"
                    add(tiles_text(tiles), step.name, start, cycles, work=does, bytes=moved)

    def to_dict(self) -> dict[str, Any]:
        return {"traceEvents": self._events, "displayTimeUnit": "ns"}

    def _place(self, group: str, track: str) -> dict[str, int]:
        if group not in self._groups:
            self._groups[group] = self._new_id()
            self._name("process", group, pid=self._groups[group])
        pid = self._groups[group]
        if (group, track) not in self._tracks:
            self._tracks[group, track] = self._new_id()
            self._name("thread", track, pid=pid, tid=self._tracks[group, track])
        return {"pid": pid, "tid": self._tracks[group, track]}

    def _new_id(self) -> int:
        """Perfetto takes a thread with its process's number for the main one, so none is shared."""
        return 1 + len(self._groups) + len(self._tracks)

    def _name(self, what: str, name: str, **place: int) -> None:
        self._events.append(
            {"ph": "M", "name": f"{what}_name", **place, "args": {"name": plain(name)}}
        )
