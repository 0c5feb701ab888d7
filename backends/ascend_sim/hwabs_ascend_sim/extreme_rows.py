"""Rows whose norm float32 would spoil take their results from a second run, in float64.

Both runs are of the same program. Only the row and eps decide which counts, never the batch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwabs import ArraySpec, simd
from hwabs_ascend_sim.encoding import Encoded
from hwabs_ascend_sim.machine import Machine


def load_norm(
    encoded: Encoded, ub_size: int, x: ArraySpec, *others: ArraySpec, eps: float
) -> Callable[..., None]:
    """The function that runs layer_norm or normalize. `others` end with scale and bias."""
    machine, inputs = Machine(encoded, ub_size), 1 + len(others)
    width, screened = x.shape[-1], (x, *others[:-2])
    rows, dtypes = x.size // width, [spec.dtype for spec in screened]
    screen = simd.native("hwabs_ascend_sim.screening:mark_extreme", int, float, "bool", *dtypes)
    mark_extreme = screen.bind(rows, width * x.dtype.itemsize, width, float(eps))

    def run(*tensors: NDArray[Any]) -> None:
        machine.run(*tensors)
        extreme = np.empty(x.shape[:-1], bool)
        mark_extreme(extreme, *tensors[: len(screened)])
        if extreme.any():
            _run_wide(Machine(encoded, ub_size, wide=True), tensors, inputs, extreme)

    return run


@np.errstate(all="ignore")  # a result may be too large or too small for its dtype
def _run_wide(
    machine: Machine, tensors: tuple[NDArray[Any], ...], inputs: int, rows: NDArray[np.bool_]
) -> None:
    wide = [tensor.astype(f"f{2 * tensor.itemsize}") for tensor in tensors]
    machine.run(*wide)
    for output, result in zip(tensors[inputs:], wide[inputs:], strict=True):
        output[rows] = result[rows]
