"""Calls whose arrays are already on a device."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from hwabs._dispatch.current_target import current, is_named
from hwabs._dispatch.host import Operands
from hwabs._dispatch.lists import with_lists_converted
from hwabs._dispatch.outs import hand_back, view_outs
from hwabs._dispatch.profiling import PROFILES, run_recorded
from hwabs._dispatch.route_cache import routed
from hwabs._frameworks.library import NUMPY, PASS_THROUGH
from hwabs._frameworks.views import library_of, view_all
from hwabs._plugins.table import DispatchTable
from hwabs._schema.schema import Schema, specs_of
from hwabs.protocols import Device, Target
from hwabs.targets import device_of


def find_device(
    table: DispatchTable, operands: Operands, target: Any
) -> tuple[Device, tuple[Target, ...]] | None:
    """The device that holds any of the operands, and the targets to try for them."""
    named = current(table, target) if is_named(table, target) else ()
    may_be_elsewhere = any(
        (library := library_of(type(array))) is NUMPY or not library.is_on_host(array)
        for array in operands
        if not isinstance(array, ndarray)
    )
    for owner in (*named, *table.device_targets) if may_be_elsewhere else named:
        device = device_of(owner)
        if device is not None and any(map(device.locate, operands)):
            return device, named or (owner,)
    return None


def call_on_device(
    table: DispatchTable,
    schema: Schema,
    arrays: Operands,
    values: Sequence[Any],
    outs: Operands,
    device: Device,
    targets: tuple[Target, ...],
) -> Any:
    given, inputs = arrays + outs, len(arrays)
    placements = [None if array is None else device.locate(array) for array in given]
    for name, array, at in zip(
        (*schema.arrays, *["out"] * len(outs)), given, placements, strict=True
    ):
        if at is not None:
            library_of(type(array)).check(name, array)
    known = tuple([at.spec if at else array for array, at in zip(given, placements, strict=True)])
    signature: Any = known
    if placements.count(None) > sum(array is None for array in given):  # some are on the host
        views = view_all(schema.arrays, known[:inputs])
        known = with_lists_converted(table, schema, views, values, targets) + view_outs(
            known[inputs:]
        )
        given = tuple(a if at else k for a, k, at in zip(given, known, placements, strict=True))
        signature = specs_of(known), *(isinstance(k, ndarray) and k.flags.writeable for k in known)
    key = (schema, targets, device, signature, *values, *map(type, values))
    run, route = routed(key, schema.full_name, known, values, targets, device)
    results = (
        run_recorded(route, run, given, placements) if PROFILES.get() else run(given, placements)
    )
    return hand_back(results, outs, PASS_THROUGH) if outs else results
