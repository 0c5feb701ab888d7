"""The bytes on each tile, and what would make a call fit."""

from bisect import bisect_left
from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import NDArray

from hwabs_ipu_sim.placement import place_rows, place_statistics, rows_per_tile, sealed
from hwabs_ipu_sim.target import MAX_IPUS, MAX_TILES, IpuTarget
from hwabs_ipu_sim.vertices import Row

Memory = dict[str, NDArray[np.int64]]

STATISTICS_BYTES = 8  # a float32 mean and inverse deviation for each row


@attrs.frozen
class Footprint:
    """What one form of the op puts on tiles, for any number of rows and IPUs."""

    target: IpuTarget
    row: Row
    scale_bytes: int
    bias_bytes: int
    training: bool

    def memory(self, rows: int, ipus: int, tiles: int) -> Memory:
        """Each tensor's bytes on the first `tiles` tiles."""
        counts = rows_per_tile(place_rows(rows, ipus, self.target.ipu_tiles), tiles)
        held = counts * (self.row.width * self.row.itemsize)
        if self.training:
            memory = {"input": held, "output": held, **self._training_extras(rows, ipus, counts)}
        else:
            memory = {
                "input_remap": held,
                "output": held,
                "scale_bc": (counts > 0) * self.scale_bytes,
                "bias_bc": (counts > 0) * self.bias_bytes,
            }
        if self.target.reserved_bytes:
            memory["reserved"] = np.full(tiles, self.target.reserved_bytes)
        return {name: sealed(sizes) for name, sizes in memory.items()}

    def _training_extras(self, rows: int, ipus: int, counts: NDArray[np.int64]) -> Memory:
        ipu_tiles, tile = self.target.ipu_tiles, np.arange(len(counts))
        converted = rows_per_tile(place_statistics(rows, ipus, ipu_tiles), len(counts))
        statistic = converted * self.row.itemsize
        return {
            "stats": counts * STATISTICS_BYTES,
            "scale_cpy": (tile == ipu_tiles - 1) * self.scale_bytes,
            "bias_cpy": (tile == ipu_tiles - 2) * self.bias_bytes,
            "mean": statistic,
            "inv_std": statistic,
        }

    def fits(self, rows: int, ipus: int) -> bool:
        """Only the first IPU is looked at: none holds more."""
        memory = self.memory(rows, ipus, self.target.ipu_tiles)
        return bool(np.max(sum(memory.values())) <= self.target.ub_size)

    def advice(self, rows: int) -> str:
        """How many IPUs would hold a call that does not fit, and how many rows this target does."""
        target = self.target
        if not rows or not self.fits(rows, ipus=rows):
            return "A row is never shared between tiles, so no number of IPUs would do."
        ipus = _first(lambda ipus: self.fits(rows, ipus), rows)
        most_rows = _first(lambda fewer: not self.fits(fewer, target.ipus), rows) - 1
        tiles = ipus * target.ipu_tiles
        machine = f"tiles={tiles}, tiles_per_ipu={target.ipu_tiles}"
        if ipus > MAX_IPUS or tiles > MAX_TILES:
            machine = "more than can be simulated"
        return f"{ipus} IPUs would do ({machine}), as would calls of at most {most_rows} rows."


def _first(holds: Callable[[int], bool], last: int) -> int:
    """The least number from 1 to `last` for which `holds`, which it does for `last`."""
    return 1 + bisect_left(range(1, last), True, key=holds)
