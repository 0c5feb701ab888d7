"""Why a call goes to the kernel that it does."""

from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from hwabs._dispatch.current_target import ARGUMENT
from hwabs._kernels import Kernel
from hwabs._plugins.table import KernelEntry
from hwabs._schema.schema import CallSpec, Specs
from hwabs.protocols import Target
from hwabs.targets import label
from hwabs.text import plain

if TYPE_CHECKING:
    from hwabs.planning import Plan

Outcome = Literal[
    "chosen",
    "outranked",  # another kernel of this target was chosen
    "not needed",  # an earlier target of the list was chosen
    "lacks op",
    "lacks dtype",
    "unavailable",
    "unreachable",  # the arrays are on a device that is not this target's
    "declined",
    "does not fit",
]


class Verdict(NamedTuple):
    """What became of one target, or of one of its kernels."""

    target: Target
    entry: KernelEntry | None
    outcome: Outcome
    reason: str = ""
    specs: Specs = ()  # as the kernel gets them, widened where it asks for that
    plan: "Plan | None" = None

    @property
    def kernel(self) -> Kernel | None:
        return self.entry.kernel if self.entry else None

    @property
    def refusal(self) -> str:
        """The reason, as a phrase that stands by itself."""
        reason = self.reason.rstrip(".")
        return (
            f"{self.outcome} ({reason})" if self.outcome in ("unavailable", "declined") else reason
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": label(self.target),
            "kernel": self.entry and self.entry.kernel.name,
            "plugin": self.entry and self.entry.plugin,
            "outcome": self.outcome,
            "reason": self.reason,
            "relaxed": list(self.kernel.relaxed) if self.kernel else [],
        }

    def __str__(self) -> str:
        kernel = f" [{self.entry}]" if self.entry else ""
        if self.kernel and self.kernel.relaxed:
            kernel += f" (relaxed: {', '.join(self.kernel.relaxed)})"
        reason = f": {self.reason}" if self.reason else ""
        return plain(f"{label(self.target)}: {self.outcome}{reason}{kernel}")


@attrs.frozen(repr=False)
class Explanation:
    """The kernel that a call would run, if any, and why each other one lost."""

    call: CallSpec
    verdicts: tuple[Verdict, ...]
    origin: str = ARGUMENT  # where the targets were set
    has_namesake: bool = False  # whether another op has this one's name

    @property
    def winner(self) -> Verdict | None:
        for verdict in self.verdicts:
            if verdict.outcome == "chosen":
                return verdict
        return None

    @property
    def target(self) -> Target | None:
        return self.winner.target if self.winner else None

    @property
    def kernel(self) -> Kernel | None:
        return self.winner.kernel if self.winner else None

    @property
    def fallback_reason(self) -> str | None:
        """Why the targets before the chosen one were passed over, if any were."""
        if self.verdicts[0].outcome == "chosen":
            return None
        earlier = takewhile(lambda verdict: verdict.target is not self.target, self.verdicts)
        return "; ".join(f"{label(v.target)}: {v.refusal}" for v in earlier) or None

    def to_dict(self) -> dict[str, Any]:
        return {
            "call": str(self.call),
            "op": self.call.schema.full_name,
            "target": self.winner and label(self.winner.target),
            "origin": self.origin,
            "verdicts": [verdict.to_dict() for verdict in self.verdicts],
        }

    def __repr__(self) -> str:
        result = f"runs on {label(self.winner.target)}" if self.winner else "cannot run"
        lines = [plain(f"{self.call} {result}"), *(f"  {v}" for v in self.verdicts)]
        if self.has_namesake:
            lines.append(
                plain(f"Two ops have this name. This one is {self.call.schema.full_name}.")
            )
        if self.origin != ARGUMENT:
            lines.append(plain(f"The target comes from {self.origin}."))
        return "\n".join(lines)
