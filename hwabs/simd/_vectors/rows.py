"""Filling a row of any length with vectors."""

from collections.abc import Callable
from typing import Any

from hwabs.simd._toolchain.compiler import function
from hwabs.simd._toolchain.machine import LANES, LINE_BYTES
from hwabs.simd._toolchain.values import Pointer, Vector
from hwabs.simd._vectors.memory import address, itemsize, prefetch, store, stream

# Below this, a row has too few whole cache lines to gain from streaming.
_STREAM_FROM_BYTES = 1024


@function
def write_row(
    out: Pointer, width: int, compute: Callable[..., Vector], operands: Any, streaming: bool = False
) -> None:
    """Fill `width` elements with the vectors `compute(operands, start, count)`.

    With `streaming`, the whole cache lines of a long row bypass the caches.
    """
    size, done = itemsize(out), 0
    whole_lines = (address(out) | width * size) % LINE_BYTES == 0
    if (
        streaming
        and address(out) % size == 0
        and (whole_lines or width * size >= _STREAM_FROM_BYTES)
    ):
        if not whole_lines:  # the last, partial line must be read before it can be written
            prefetch(out, width - 1)
        head = -address(out) % LINE_BYTES // size
        for start in range(0, head, LANES):
            store(out, start, compute(operands, start, head - start), head - start)
        done = head + ((width - head) & -max(LINE_BYTES // size, LANES))
        for start in range(head, done, LANES):
            stream(out, start, compute(operands, start, LANES))
    whole = done + ((width - done) & -LANES)
    for start in range(done, whole, LANES):
        store(out, start, compute(operands, start, LANES))
    rest = (width - done) & (LANES - 1)
    if rest > 0:
        store(out, whole, compute(operands, whole, rest), rest)
