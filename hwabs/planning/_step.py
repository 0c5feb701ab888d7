"""One step of a plan."""

import math
from collections.abc import Mapping
from typing import Any

import attrs

from hwabs.planning._records import as_json
from hwabs.planning._tiles import Counts, as_counts, balance, runs, spread

_NOTHING = as_counts(0)
_PER_TILE = ("compute_cycles", "overhead_cycles", "work", "bytes")


@attrs.frozen(eq=False)
class Step:
    """Work that the tiles start together; it ends when the slowest of them does.

    Each per-tile figure is one number for every tile, or a sequence for tiles 0, 1, ... in which
    the tiles past the end are idle. In a plan's `steps` each is an array with one entry per tile.

    Attributes:
        name: What the step is called in reports.
        compute_cycles: Each tile's cycles by the machine's instruction or vertex prices.
        kind: A word for reports to group by, such as "compute" or "exchange".
        work: How many `unit`s each tile handles.
        bytes: The bytes that each tile moves.
        overhead_cycles: What each tile spends besides: exchange, sync, instruction issue.
        min_cycles: A floor from something that the tiles share, such as memory bandwidth.
        details: The backend's own record of the step, as JSON data.
    """

    name: str
    compute_cycles: Counts = attrs.field(default=_NOTHING, converter=as_counts)
    kind: str = attrs.field(default="compute", kw_only=True)
    work: Counts = attrs.field(default=_NOTHING, converter=as_counts, kw_only=True)
    unit: str = attrs.field(default="rows", kw_only=True)
    bytes: Counts = attrs.field(default=_NOTHING, converter=as_counts, kw_only=True)
    overhead_cycles: Counts = attrs.field(default=_NOTHING, converter=as_counts, kw_only=True)
    min_cycles: int = attrs.field(default=0, converter=math.ceil, kw_only=True)
    details: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)

    @property
    def tile_cycles(self) -> Counts:
        """How long each tile is busy."""
        return self.compute_cycles + self.overhead_cycles

    @property
    def cycles(self) -> int:
        """How long the step is estimated to last."""
        return max(int(self.tile_cycles.max()), self.min_cycles)

    @property
    def balance(self) -> float:
        """The mean tile's cycles over the slowest tile's: of compute, if the step has any."""
        return balance([self.compute_cycles if self.compute_cycles.any() else self.tile_cycles])

    def spread_over(self, tiles: int) -> "Step":
        """This step with one entry for each of `tiles` tiles in every figure."""
        short: dict[str, Any] = {
            name: spread(figure, tiles)
            for name in _PER_TILE
            if (figure := getattr(self, name)).shape != (tiles,)
        }
        return attrs.evolve(self, **short) if short else self

    def to_dict(self) -> dict[str, Any]:
        """The step as JSON data; per-tile figures are [repeat, value] pairs."""
        return {
            "name": self.name,
            "kind": self.kind,
            "cycles": self.cycles,
            "compute_cycles": int(self.compute_cycles.max()),
            "min_cycles": self.min_cycles,
            "balance": self.balance,
            "unit": self.unit,
            "per_tile": {name: runs(getattr(self, name)) for name in _PER_TILE},
            "details": as_json(self.details),
        }
