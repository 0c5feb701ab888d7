"""A call to time, made as users make it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from hwabs import ops
from hwabs._dispatch.current_target import get_target
from hwabs._dispatch.dispatcher import dispatch
from hwabs._schema.sample_calls import work
from hwabs._schema.schema import CallSpec, Schema
from hwabs._specs import ArraySpec
from hwabs.bench._race import Contestant
from hwabs.errors import HwabsError, PluginError
from hwabs.protocols import Array, Device, Target
from hwabs.targets import device_of, label
from hwabs.text import cause_text


def too_long(call: CallSpec, limit: int) -> str | None:
    """Why the call is not to be timed. A running kernel cannot be interrupted."""
    steps = work(call)
    return f"it takes about {steps:.1e} steps, over {limit:.1e}" if steps > limit else None


def contestant(
    schema: Schema, arrays: Sequence[Array | None], attributes: Mapping[str, Any], target: Target
) -> Contestant:
    """The call by its public function if it has one, with a device's arrays already there."""
    op = schema.op.name
    function = getattr(ops, op) if schema.is_built_in else partial(dispatch, schema.full_name)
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
