"""A profile: the calls made inside a `with hwabs.profile()` block."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import attrs

from hwabs._drawable import Drawable, draw
from hwabs._specs import ArraySpec
from hwabs.planning._plan import Plan
from hwabs.planning._records import describe
from hwabs.protocols import Target
from hwabs.targets import label

FORMAT_VERSION = 1


@attrs.frozen
class Call:
    """One call.

    Attributes:
        target: Where it ran. None for a call that `offload` left to torch.
        specs: Its arrays.
        start: When it began, by `time.perf_counter`.
        seconds: Its time on this machine's clock. For a simulator that is the simulation's time;
            the estimate for the chip is `plan.seconds`.
        plan: Its plan, if the kernel has a planner; also the plan that did not fit.
        reason: Why the call was left to torch, or why it passed over earlier targets of its list.
    """

    op: str
    target: Target | None
    specs: tuple[ArraySpec, ...]
    start: float
    seconds: float
    plan: Plan | None = None
    reason: str | None = None

    @property
    def where(self) -> str:
        """The target as it prints, or "torch"."""
        return "torch" if self.target is None else label(self.target)

    def to_dict(self) -> dict[str, Any]:
        """The call as JSON data."""
        return {
            "op": self.op,
            "target": None if self.target is None else self.where,
            "arguments": describe(self.specs),
            "host_seconds": self.seconds,
            "plan": self.plan and self.plan.to_dict(),
            "reason": self.reason,
        }


class Profile(Drawable, Sequence[Call]):
    """The calls, in the order in which they ended."""

    def __init__(self) -> None:
        self._calls: list[Call] = []

    def record(self, call: Call) -> None:
        self._calls.append(call)

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> list[Call]: ...
    def __getitem__(self, index: int | slice) -> Call | list[Call]:
        return self._calls[index]

    def __iter__(self) -> Iterator[Call]:
        return iter(self._calls)

    def __len__(self) -> int:
        return len(self._calls)

    def to_dict(self) -> dict[str, Any]:
        """The calls as JSON data."""
        return {"version": FORMAT_VERSION, "calls": [call.to_dict() for call in self]}

    def to_trace(self) -> dict[str, Any]:
        """JSON data that Perfetto opens: the measured calls, and each target's plans in turn."""
        return dict(draw("perfetto:profile_trace", self))

    def __repr__(self) -> str:
        return f"<Profile of {len(self)} call{'' if len(self) == 1 else 's'}>"
