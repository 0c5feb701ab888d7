"""A plan: the steps of one call on a tiled machine, with their memory and estimated cycles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from hwabs._drawable import Drawable, draw
from hwabs.errors import ArgumentError, CapacityError
from hwabs.planning._records import as_json, describe
from hwabs.planning._step import Step
from hwabs.planning._tiles import Counts, PerTile, as_counts, balance, runs, spread
from hwabs.targets import label
from hwabs.text import plain

if TYPE_CHECKING:
    from hwabs._specs import ArraySpec
    from hwabs.protocols import Target

FORMAT_VERSION = 1


class MainMemory(NamedTuple):
    """The bytes that a call needs in memory that all tiles share, and the bytes there are."""

    needed: int
    available: int

    @property
    def fits(self) -> bool:
        return self.needed <= self.available


def _as_main_memory(sizes: tuple[int, int] | None) -> MainMemory | None:
    return None if sizes is None else MainMemory(*map(int, sizes))


def _as_steps(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(steps)


def _as_memory(memory: Mapping[str, PerTile]) -> dict[str, Counts]:
    return {name: as_counts(sizes) for name, sizes in memory.items()}


@attrs.frozen(eq=False, repr=False)
class Plan(Drawable):
    """How one call is divided among a target's tiles. Its cycles are a model's estimate.

    Attributes:
        target: The machine; `ub_size` is each tile's limit.
        steps: What happens, in order.
        memory: By tensor or buffer, the bytes that it takes on each tile. All count as live at
            once, so name a reused buffer once.
        clock_hz: The tiles' clock, which turns cycles into seconds.
        main_memory: The bytes needed and available off the tiles, if the operands live there.
        tiling: The backend's own decisions, as JSON data.
        breakdowns: Tables of cycles, such as {"pipe": {"V": 900, "MTE2": 300}}.
        leaves_out: What `peak_bytes` and `fits` do not count.
        assumes: What the cycle estimate rests on.
        advice: What would make the call fit, when it does not.
        schedule: Whatever the kernel's `prepare` needs to run the plan. No report shows it.
        op, specs: The call, which `hwabs.plan` fills in.
    """

    target: Target
    steps: tuple[Step, ...] = attrs.field(converter=_as_steps)
    memory: dict[str, Counts] = attrs.field(converter=_as_memory)
    clock_hz: float = attrs.field(kw_only=True)
    main_memory: MainMemory | None = attrs.field(
        default=None, converter=_as_main_memory, kw_only=True
    )
    tiling: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    breakdowns: Mapping[str, Mapping[str, int]] = attrs.field(factory=dict, kw_only=True)
    leaves_out: str = attrs.field(default="", kw_only=True)
    assumes: str = attrs.field(default="", kw_only=True)
    advice: str = attrs.field(default="", kw_only=True)
    schedule: Any = attrs.field(default=None, kw_only=True)
    op: str = attrs.field(default="", kw_only=True)
    specs: tuple[ArraySpec, ...] = attrs.field(default=(), kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not 0 < self.clock_hz < math.inf:
            raise ArgumentError(f"a plan's clock_hz must be positive; got {self.clock_hz!r}")
        tiles = self.target.tiles
        memory = {name: spread(sizes, tiles) for name, sizes in self.memory.items()}
        object.__setattr__(self, "memory", memory)
        object.__setattr__(self, "steps", tuple(step.spread_over(tiles) for step in self.steps))

    @cached_property
    def cycles(self) -> int:
        """The estimate for the whole call, overheads and shared limits included."""
        return sum(step.cycles for step in self.steps)

    @cached_property
    def compute_cycles(self) -> int:
        """The slowest tile's compute cycles, summed over the steps."""
        return sum(int(step.compute_cycles.max()) for step in self.steps)

    @property
    def seconds(self) -> float:
        """`cycles` at the target's clock."""
        return self.cycles / self.clock_hz

    @property
    def balance(self) -> float:
        """The mean tile's compute cycles over `compute_cycles`: 1 when no tile waits."""
        return balance([step.compute_cycles for step in self.steps])

    @cached_property
    def tile_bytes(self) -> Counts:
        """The bytes that each tile needs."""
        return sum(self.memory.values(), np.zeros(self.target.tiles, np.int64))

    @property
    def worst_tile(self) -> int:
        """The first of the tiles that need the most memory."""
        return int(self.tile_bytes.argmax())

    @cached_property
    def peak_bytes(self) -> int:
        """The bytes that the worst tile needs."""
        return int(self.tile_bytes.max())

    @property
    def fits(self) -> bool:
        """Whether every tile, and main memory, holds its share of this call; see `leaves_out`."""
        return not self.tiles_over and (self.main_memory is None or self.main_memory.fits)

    @property
    def tiles_over(self) -> int:
        """How many tiles need more memory than they have."""
        return int(np.count_nonzero(self.tile_bytes > self.target.ub_size))

    @property
    def title(self) -> str:
        """The call in a few words: "layer_norm 4096x768 float16 on ipu_mk2"."""
        first = map(str, self.specs[:1])
        return plain(" ".join([self.op or "a call", *first, "on", label(self.target)]))

    def timeline(self) -> list[tuple[int, Step]]:
        """The steps that take any time, each with the cycle at which it starts."""
        timed = [step for step in self.steps if step.cycles]
        return list(
            zip(accumulate((step.cycles for step in timed), initial=0), timed, strict=False)
        )

    def memory_on(self, tile: int) -> dict[str, int]:
        """The bytes of each tensor on one tile, largest first."""
        held = [(name, int(sizes[tile])) for name, sizes in self.memory.items() if sizes[tile]]
        return dict(sorted(held, key=lambda tensor: -tensor[1]))

    def capacity_error(self) -> CapacityError:
        """The error that running this plan raises when it does not fit."""
        reasons = []
        if self.tiles_over:
            tensors = list(self.memory_on(self.worst_tile).items())[:4]
            largest = ", ".join(f"{name} {size}" for name, size in tensors)
            reasons.append(
                f"tile {self.worst_tile} needs {self.peak_bytes} bytes and "
                f"{self.target.ub_size} are available (largest tensors: {largest})"
            )
        if (main := self.main_memory) and not main.fits:
            reasons.append(
                f"it needs {main.needed} bytes of main memory and {main.available} are available"
            )
        message = f"{self.title} does not fit: {'; '.join(reasons)}. {self.advice}"
        return CapacityError(plain(message.rstrip()))

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON data; per-tile figures are [repeat, value] pairs."""
        record = {
            "version": FORMAT_VERSION,
            "op": self.op,
            "arguments": describe(self.specs),
            "target": label(self.target),
            "tiles": self.target.tiles,
            "clock_hz": self.clock_hz,
            "timing": "estimated",
            "cycles": self.cycles,
            "compute_cycles": self.compute_cycles,
            "seconds": self.seconds,
            "balance": self.balance,
            "assumes": self.assumes,
            "fits": self.fits,
            "peak_bytes": self.peak_bytes,
            "available_bytes": self.target.ub_size,
            "worst_tile": self.worst_tile,
            "worst_tile_memory": self.memory_on(self.worst_tile),
            "tiles_over": self.tiles_over,
            "main_memory": self.main_memory and self.main_memory._asdict(),
            "leaves_out": self.leaves_out,
            "advice": self.advice,
            "tiling": self.tiling,
            "breakdowns": self.breakdowns,
            "memory": {name: runs(sizes) for name, sizes in self.memory.items()},
            "steps": [step.to_dict() for step in self.steps],
        }
        return dict(as_json(record))

    def to_trace(self) -> dict[str, Any]:
        """The steps on each tile, as JSON data that Perfetto opens."""
        return dict(draw("perfetto:plan_trace", self))

    def __repr__(self) -> str:
        verdict = "fits" if self.fits else "does not fit"
        return f"<Plan of {self.title}: an estimated {self.cycles} cycles, {verdict}>"
