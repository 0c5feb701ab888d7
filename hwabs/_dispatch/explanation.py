"""Why a call goes to the kernel that it does."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from hwabs._kernels import Kernel
from hwabs._plugins.table import Offer
from hwabs._schema.binding import Request, Specs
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
    offer: Offer | None
    outcome: Outcome
    reason: str = ""
    specs: Specs = ()  # as the kernel gets them, widened where it asks for that
    plan: "Plan | None" = None

    @property
    def kernel(self) -> Kernel | None:
        return self.offer.kernel if self.offer else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": label(self.target),
            "kernel": self.offer and self.offer.kernel.name,
            "plugin": self.offer and self.offer.plugin,
            "outcome": self.outcome,
            "reason": self.reason,
        }

    def __str__(self) -> str:
        kernel = f" [{self.offer}]" if self.offer else ""
        reason = f": {self.reason}" if self.reason else ""
        return plain(f"{label(self.target)}: {self.outcome}{reason}{kernel}")


@attrs.frozen(repr=False)
class Explanation:
    """The kernel that a call would run, if any, and why each other one lost."""

    request: Request
    verdicts: tuple[Verdict, ...]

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

    def to_dict(self) -> dict[str, Any]:
        return {
            "call": str(self.request),
            "target": self.winner and label(self.winner.target),
            "verdicts": [verdict.to_dict() for verdict in self.verdicts],
        }

    def __repr__(self) -> str:
        result = f"runs on {label(self.winner.target)}" if self.winner else "cannot run"
        lines = [plain(f"{self.request} {result}"), *(f"  {v}" for v in self.verdicts)]
        return "\n".join(lines)
