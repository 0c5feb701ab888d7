"""The memory limit of a case: the quickest plain copy, fill or read of the bytes it has to move.

The buffers are reused, so page faults are not in it. NumPy's loop is the quicker on small buffers
and torch's threads on large ones. A kernel with better stores than both can pass 100%.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from benchmarks.cases import NORMS, Array
from benchmarks.peers import Routes

_POOLING = ("pooling", "embedding_pooling")


def routes(op: str, arrays: Sequence[Array], result: Array) -> Routes:
    moved = bytes_moved(op, arrays, result)
    if op in NORMS:
        return _copies(moved // 2)
    return _reads(moved) if op in _POOLING else _fills(moved)


def bytes_moved(op: str, arrays: Sequence[Array], result: Array) -> int:
    """The bulk of what an op must read and write. A table's row counts once, however often used."""
    if op not in _POOLING:
        return result.nbytes * (2 if op in NORMS else 1)
    rows, ids = arrays
    filled = ids[ids > 0]
    rows_read = filled.size if op == "pooling" else np.unique(filled).size
    return int(rows_read * rows.shape[-1] * rows.itemsize + ids.nbytes + result.nbytes)


def _buffer(nbytes: int) -> torch.Tensor:
    return torch.ones(max(1, nbytes // 4), dtype=torch.float32)


def _copies(nbytes: int) -> Routes:
    source, destination = _buffer(nbytes), _buffer(nbytes)
    return {
        "copy/numpy": partial(np.copyto, destination.numpy(), source.numpy()),
        "copy/torch": partial(destination.copy_, source),
    }


def _fills(nbytes: int) -> Routes:
    buffer = _buffer(nbytes)
    return {
        "fill/numpy": partial(buffer.numpy().view(np.uint8).fill, 1),
        "fill/torch": partial(buffer.fill_, 1),
    }


def _reads(nbytes: int) -> Routes:
    buffer = _buffer(nbytes)
    return {"read/numpy": buffer.numpy().view(np.uint32).argmax, "read/torch": buffer.sum}
