"""Calls to time: random arguments, and the call as users make it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hwabs import ops
from hwabs._dispatch.current_target import get_target
from hwabs._dispatch.dispatcher import dispatch
from hwabs._specs import ArraySpec
from hwabs._system.allocation import check_fits_machine
from hwabs.bench._race import Contestant
from hwabs.dtypes import is_float
from hwabs.errors import HwabsError, PluginError
from hwabs.protocols import Array, Device, Target
from hwabs.targets import device_of, label
from hwabs.text import cause_text


def random_arrays(op: str, specs: Sequence[ArraySpec]) -> list[Array]:
    """Floats are positive, as variances must be, or else decays. Half of the ids are padding."""
    rng = np.random.default_rng(0)
    return [_random_array(op, spec, specs[0], rng) for spec in specs]


def _random_array(op: str, spec: ArraySpec, first: ArraySpec, rng: np.random.Generator) -> Array:
    check_fits_machine(spec, f"an argument of {op}")
    values = rng.random(spec.shape, np.float32)
    if is_float(spec.dtype):
        values *= -0.1 if op == "segsum" else 1
        return values.astype(spec.dtype, copy=False)
    highest = min(first.shape[0], np.iinfo(spec.dtype).max) if spec.dtype.kind in "iu" else 0
    ids = rng.integers(1, max(highest, 2), spec.shape)
    return np.where(values < 0.5, 0, ids).astype(spec.dtype)


def contestant(
    op: str, arrays: Sequence[Array | None], attributes: Mapping[str, Any], target: Target
) -> Contestant:
    """The call by its public function if it has one, with a device's arrays already there."""
    function = getattr(ops, op) if op in ops.__all__ else partial(dispatch, op)
    named = target.name if get_target(target.name) is target else target
    if device := device_of(target):
        arrays = [None if array is None else _place(device, array) for array in arrays]
    call = partial(function, *arrays, target=named, **attributes)
    try:
        call()
    except HwabsError:
        raise
    except Exception as error:
        raise PluginError(f"{op} on {label(target)} raised {cause_text(error)}") from error
    return Contestant(call, device.wait if device else None)


def _place(device: Device, array: Array) -> Any:
    placed = device.allocate(ArraySpec.of(array))
    device.copy_in(placed, array)
    return placed
