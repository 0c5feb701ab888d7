"""The IPU machines. The README gives the source of each figure."""

import math
from numbers import Integral, Real

import attrs

import hwabs

WORKERS = 6
MAX_TILES = 1 << 20
MAX_IPUS = 4096  # planning visits each one
PLANNERS = ("vendor", "tuned")


@attrs.frozen(kw_only=True)
class IpuTarget(hwabs.TargetSpec):
    """One or more IPUs, or a part of one.

    Attributes:
        tiles: On all the IPUs together.
        tiles_per_ipu: Must divide `tiles`. Left alone, fewer `tiles` than a chip has are one IPU.
        exchange_bytes_per_cycle: What one tile can send or receive.
        sync_cycles: The delay before each step on one IPU.
        global_sync_cycles: The same, when there are several.
        reserved_bytes: Kept back on every tile for code, stacks and other tensors.
        planner: "vendor" predicts the vendor's plan; "tuned" drops its needless rounds.
        stable_algo: False selects our model of the vendor's one-pass arithmetic.
    """

    tiles_per_ipu: int
    clock_hz: float
    exchange_bytes_per_cycle: float = 4
    sync_cycles: int = 90
    global_sync_cycles: int = 600
    reserved_bytes: int = 0
    planner: str = "vendor"
    stable_algo: bool = True
    _chip_tiles: int = attrs.field(
        default=attrs.Factory(lambda self: self.tiles_per_ipu, takes_self=True), repr=False
    )

    @property
    def ipu_tiles(self) -> int:
        """The tiles in use on each IPU."""
        return min(self.tiles, self.tiles_per_ipu)

    @property
    def ipus(self) -> int:
        return self.tiles // self.ipu_tiles

    def lacks(self, op_name: str) -> str:
        return "the IPU simulator models only normCE, which is layer_norm and norm_ce"

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self._require("workers", self.workers == WORKERS, "6, which normCE's vertices assume")
        self._require("planner", self.planner in PLANNERS, "'vendor' or 'tuned'")
        self._require("stable_algo", isinstance(self.stable_algo, bool), "true or false")
        for field in ("clock_hz", "exchange_bytes_per_cycle"):
            rate = getattr(self, field)
            self._require(
                field, isinstance(rate, Real) and 1 <= float(rate) < math.inf, "1 or more"
            )
        for field in ("tiles", "tiles_per_ipu"):
            self._require_integer(field, 1, MAX_TILES)
        for field in ("sync_cycles", "global_sync_cycles"):
            self._require_integer(field, 0, 1 << 32)
        self._require_integer("reserved_bytes", 0, self.ub_size - 1)
        part_of_a_chip = self.tiles < self.tiles_per_ipu == self._chip_tiles
        self._require(
            "tiles",
            part_of_a_chip or self.tiles % self.tiles_per_ipu == 0,
            f"a multiple of tiles_per_ipu, which is {self.tiles_per_ipu}",
        )
        self._require("tiles", self.ipus <= MAX_IPUS, f"those of at most {MAX_IPUS} IPUs")

    def _require_integer(self, field: str, least: int, most: int) -> None:
        value = getattr(self, field)
        holds = isinstance(value, Integral) and least <= int(value) <= most
        self._require(field, holds, f"an integer from {least} to {most}")
        object.__setattr__(self, field, int(value))  # a NumPy integer would wrap in the plans

    def _require(self, field: str, holds: bool, expected: str) -> None:
        if not holds:
            raise hwabs.ArgumentError(
                f"{field} of target {self.name!r} must be {expected}; got {getattr(self, field)!r}"
            )


def _chip(
    name: str, chip: str, *, tiles: int, tile_kib: int, megahertz: int, sync_cycles: int = 90
) -> IpuTarget:
    return IpuTarget(
        name=name,
        tiles=tiles,
        workers=WORKERS,
        ub_size=tile_kib * 1024,
        tiles_per_ipu=tiles,
        clock_hz=megahertz * 1_000_000,
        sync_cycles=sync_cycles,
        description=f"Graphcore {chip}",
        simulated=True,
    )


TARGETS = (
    _chip("ipu_mk2", "Mk2 (GC200)", tiles=1472, tile_kib=624, megahertz=1330),
    _chip("ipu_mk1", "Mk1 (GC2)", tiles=1216, tile_kib=256, megahertz=1600),
    _chip("ipu_bow", "Bow", tiles=1472, tile_kib=624, megahertz=1850),
    _chip("ipu_c600", "C600", tiles=1472, tile_kib=624, megahertz=1500, sync_cycles=126),
)
