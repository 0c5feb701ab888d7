"""The memory limit of a case: the quickest plain copy, fill or read of the bytes it has to move.

The buffers are reused, so page faults are not in it. NumPy's loop is the quicker on small buffers
and torch's threads on large ones. A kernel with better stores than both can pass 100%.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.agreement import as_tuple
from benchmarks.peers import Routes
from benchmarks.schemas import SCHEMAS, declaration_of
from benchmarks.workload import Array
from hwabs import ArraySpec, Integers

_LOPSIDED = 4  # a call that reads this many times what it writes is a read; the reverse is a fill


def routes(op: str, arrays: Sequence[Array], results: Any) -> Routes:
    read, written = _bytes_read(op, arrays), _bytes_written(results)
    if read > _LOPSIDED * written:
        return _reads(read + written)
    return _fills(read + written) if written > _LOPSIDED * read else _copies((read + written) // 2)


def bytes_moved(op: str, arrays: Sequence[Array], results: Any) -> int:
    """What a call must read and write, by the op's description of its arrays."""
    return _bytes_read(op, arrays) + _bytes_written(results)


def _bytes_written(results: Any) -> int:
    return sum(result.nbytes for result in as_tuple(results))


def _bytes_read(op: str, arrays: Sequence[Array]) -> int:
    """Each array once, without the parts of it that an array of integers passes over."""
    declaration = declaration_of(op)
    given = dict(zip(declaration.arrays, arrays, strict=False))
    dims = declaration.match(list(map(ArraySpec.of, arrays)), SCHEMAS[op].defaults).dims
    axes = {name: [dim.axis for dim in dims[name]] for name in given}
    shares = dict.fromkeys(given, 1.0)
    for chooser, values in given.items():
        described = declaration.arrays[chooser]
        if not isinstance(described, Integers) or described.offsets:
            continue
        used = values[values != described.padding]
        for name in set(given) - {chooser}:
            if described.indexes and axes[name][:1] == [described.indexes]:
                # A row that is looked up counts once, however often it is used.
                rows = len(given[name])
                shares[name] = np.unique(used[(used >= 0) & (used < rows)]).size / rows
            elif axes[name][: values.ndim] == axes[chooser]:  # what lies under padding is not read
                shares[name] = used.size / values.size
    return round(sum(shares[name] * array.nbytes for name, array in given.items()))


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
