"""What a rewrite fused, what it chose not to, and what it could not."""

from collections.abc import Mapping
from typing import Any

import attrs

from hwabs.text import plain


@attrs.frozen
class Finding:
    """One place in a program where a rewriter matched, or nearly did."""

    rewriter: str
    operation: str
    location: str
    detail: str  # the match's meaning, or the condition that failed
    slower: str | None = None  # why a match was left to XLA

    def __str__(self) -> str:
        place = f"{self.operation} ({self.location})" if self.location else self.operation
        return plain(f"{self.rewriter} at {place}" + f": {self.detail}" * bool(self.detail))


@attrs.frozen
class Report:
    """`matches` counts each rewriter's patterns, fused or not.

    A chain also counts as the lookup and the pooling that it is made of.
    """

    matches: Mapping[str, int]
    fused: tuple[Finding, ...] = ()
    not_fused: tuple[Finding, ...] = ()
    near_misses: tuple[Finding, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {"version": 1, **attrs.asdict(self)}

    def __str__(self) -> str:
        counts = ", ".join(f"{plain(name)} {count}" for name, count in self.matches.items())
        return "\n".join(
            [
                f"Matches: {counts}",
                *(f"fused      {finding}" for finding in self.fused),
                *(
                    f"not fused  {each}. Left to XLA: {plain(each.slower)}"
                    for each in self.not_fused
                ),
                *(f"near miss  {finding}" for finding in self.near_misses),
            ]
        )
