"""normalize and layer_norm: each core takes some of the rows through its UB, a tile at a time."""

from bisect import bisect_right
from typing import Any

import attrs
import numpy as np

from hwabs import ArraySpec, CapacityError
from hwabs_ascend_sim.affine import PerCore, per_core
from hwabs_ascend_sim.chips import REGISTER_ARCHITECTURES, AscendTarget
from hwabs_ascend_sim.estimate import Launch
from hwabs_ascend_sim.program import FLOAT32, Program, Space, View
from hwabs_ascend_sim.row_routines import Operands, RowRoutines, rows_per_pass, scratch_floats
from hwabs_ascend_sim.scratch import normalize_tmp_size
from hwabs_ascend_sim.sizes import BLOCK_BYTES, ceil_div, edges, round_up, row_pitch


def normalize(
    target: AscendTarget,
    x: ArraySpec,
    mean: ArraySpec,
    variance: ArraySpec,
    scale: ArraySpec,
    bias: ArraySpec,
    *,
    eps: float,
) -> Launch:
    inputs = {"x": x, "mean": mean, "variance": variance, "scale": scale, "bias": bias}
    return _launch("normalize", target, {**inputs, "y": x, "inv_std": mean}, eps)


def layer_norm(
    target: AscendTarget, x: ArraySpec, scale: ArraySpec, bias: ArraySpec, *, eps: float
) -> Launch:
    return _launch("layer_norm", target, {"x": x, "scale": scale, "bias": bias, "y": x}, eps)


@attrs.frozen
class _Layout:
    """One core's UB, for a tile of any number of rows."""

    target: AscendTarget
    x: ArraySpec
    scale: ArraySpec
    bias: ArraySpec

    @property
    def pitch(self) -> int:
        return row_pitch(self.x.shape[-1], self.x.dtype.itemsize)

    @property
    def narrow_weights(self) -> bool:
        return self.scale.dtype != FLOAT32 or self.bias.dtype != FLOAT32

    def buffers(self, rows: int) -> dict[str, tuple[int, np.dtype[Any]]]:
        # The vendor's routine may not write over its input. The tuned one does.
        tiles = ("x", "y") if self.target.planner == "vendor" else ("x",)
        return {
            **dict.fromkeys(tiles, (rows * self.pitch, self.x.dtype)),
            **dict.fromkeys(("mean", "variance", "inv_std"), (rows, FLOAT32)),
            "scale": (self.scale.size, self.scale.dtype),
            "bias": (self.bias.size, self.bias.dtype),
        }

    def tmp_range(self, rows: int) -> tuple[int, int]:
        return normalize_tmp_size(
            (rows, self.x.shape[-1]),
            x_itemsize=self.x.dtype.itemsize,
            scale_itemsize=2 if self.narrow_weights else 4,
            arch=self.target.arch,
        )

    def one_pass_floats(self, rows: int) -> int:
        return scratch_floats(rows, self.pitch, narrow_weights=self.narrow_weights)

    def tmp_bytes(self, rows: int) -> int:
        """What takes the tile in one pass, unless the target sets the size."""
        wanted = self.target.tmp_bytes
        if wanted is None:
            wanted = self.one_pass_floats(rows) * FLOAT32.itemsize
        return min(int(wanted) // BLOCK_BYTES * BLOCK_BYTES, self.tmp_range(rows)[1])

    def overflows(self, rows: int) -> bool:
        sizes = (count * dtype.itemsize for count, dtype in self.buffers(rows).values())
        tmp_bytes = self.tmp_bytes(rows)
        needed = sum(round_up(size, BLOCK_BYTES) for size in sizes) + tmp_bytes
        return needed > self.target.ub_size or tmp_bytes < self.tmp_range(rows)[0]

    def rows_per_tile(self, rows: int) -> int:
        """Even tiles, as tall as fit. If none does, the plan shows what one row needs."""
        least = self.tmp_range(1)[0]
        if self.tmp_bytes(1) < least:
            raise CapacityError(
                f"normalising rows of {self.x.shape[-1]} needs {least} bytes of scratch, "
                f"and {self.target.tmp_bytes} are available on {self.target}"
            )
        candidates = range(1, min(rows, self.target.ub_size // self.pitch) + 1)
        most = bisect_right(candidates, False, key=self.overflows)
        return ceil_div(rows, ceil_div(rows, most)) if most else 1

    def longest_row(self) -> int:
        def overflows(width: int) -> bool:
            specs = (ArraySpec((width,), each.dtype) for each in (self.x, self.scale, self.bias))
            return _Layout(self.target, *specs).overflows(1)

        return bisect_right(range(1, self.x.shape[-1] + 1), False, key=overflows)

    def advice(self) -> str:
        """What would fit, if one row does not."""
        if not self.overflows(1):
            return ""
        if not self._on(tmp_bytes=None).overflows(1):
            return "It fits with a smaller tmp_bytes, such as the default."
        advice = (
            f"A row cannot be split, and the longest that fits has {self.longest_row()} values."
        )
        if not self._on(planner="tuned").overflows(1):
            advice += " This one fits with planner='tuned'."
        return advice

    def _on(self, **fields: Any) -> "_Layout":
        return attrs.evolve(self, target=attrs.evolve(self.target, **fields))


def _launch(op: str, target: AscendTarget, tensors: dict[str, ArraySpec], eps: float) -> Launch:
    x = tensors["x"]
    total_rows = x.size // x.shape[-1]
    cores = min(total_rows, target.tiles)
    bounds = edges(total_rows, cores)
    first_row = per_core(bounds[:-1])
    rows = per_core(bounds[1:]) - first_row
    layout = _Layout(target, x, tensors["scale"], tensors["bias"])
    tile_rows = layout.rows_per_tile(ceil_div(total_rows, target.tiles))

    program = Program(cores)
    main = {name: program.tensor(name, spec) for name, spec in tensors.items()}
    routines = _allocate(program, layout, tile_rows)
    if cores:
        _pass_rows(routines, main, first_row, rows, tile_rows, eps)

    tmp_min_bytes, tmp_max_bytes = layout.tmp_range(tile_rows)
    tiling = {
        "need_core_num": cores,
        "block_dim": cores,
        "pitch": layout.pitch,
        "rows_per_tile": tile_rows,
        "rows_per_pass": routines.rows_per_pass,
        "tmp_bytes": layout.tmp_bytes(tile_rows),
        "tmp_min_bytes": tmp_min_bytes,
        "tmp_max_bytes": tmp_max_bytes,
        "row_start": bounds[:-1],
        "row_end": bounds[1:],
    }
    return Launch(op, program, tiling, rows, "rows", layout.advice())


def _allocate(program: Program, layout: _Layout, rows: int) -> RowRoutines:
    ub = {name: program.allocate(name, *size) for name, size in layout.buffers(rows).items()}
    x = ub.pop("x").rows(layout.pitch)
    operands = Operands(x=x, y=ub.pop("y", x).rows(layout.pitch), **ub)
    width = layout.x.shape[-1]
    if layout.target.arch in REGISTER_ARCHITECTURES:
        stream = program.allocate("registers", layout.one_pass_floats(rows), space=Space.REGISTERS)
        return RowRoutines(program, operands, width, stream, rows, scalar_broadcast=False)
    tmp_bytes = layout.tmp_bytes(rows)
    return RowRoutines(
        program,
        operands,
        width,
        program.allocate("scratch", tmp_bytes // FLOAT32.itemsize),
        rows_per_pass(tmp_bytes, rows, layout.pitch, narrow_weights=layout.narrow_weights),
        scalar_broadcast=layout.target.planner == "vendor",
    )


def _pass_rows(
    routines: RowRoutines,
    main: dict[str, View],
    first_row: PerCore,
    rows: PerCore,
    tile_rows: int,
    eps: float,
) -> None:
    program, ub, width = routines.program, routines.ub, routines.width
    has_statistics = "mean" in main  # normalize is given them, and gives inv_std back
    for name in ("scale", "bias"):
        program.copy_in(getattr(ub, name), main[name], width)
    for start, count in program.chunks(rows, tile_rows):
        row = first_row + start
        program.copy_in(ub.x, main["x"].at(row * width).rows(width), width, count)
        if has_statistics:
            program.copy_in(ub.mean, main["mean"].at(row), count)
            program.copy_in(ub.variance, main["variance"].at(row), count)
        program.barrier_all()
        if not has_statistics:
            routines.statistics(count)
        routines.normalize(count, eps)
        program.barrier_all()
        program.copy_out(main["y"].at(row * width).rows(width), ub.y, width, count)
        if has_statistics:
            program.copy_out(main["inv_std"].at(row), ub.inv_std, count)
        if ub.y.buffer is ub.x.buffer and np.max(rows) > tile_rows:
            program.barrier_all()  # the next tile would land on this one's result
