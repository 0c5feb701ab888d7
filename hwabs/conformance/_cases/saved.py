"""A case as an .npz file: its arrays, and a JSON header among them."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hwabs._dispatch.current_op import find_op
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.inputs import Inputs
from hwabs._schema.schema import Schema
from hwabs.conformance._cases.groups import TargetName
from hwabs.conformance._cases.layouts import LAYOUTS
from hwabs.errors import ArgumentError
from hwabs.files import StrPath, load_arrays, save_arrays
from hwabs.text import plain

VERSION = 1
_HEADER = "hwabs.case"


class SavedCase(NamedTuple):
    target: TargetName
    schema: Schema
    dtype: str
    name: str
    inputs: Inputs


def save_case(path: StrPath, case: SavedCase) -> Path:
    names, inputs = case.schema.arrays, case.inputs
    header = {
        "version": VERSION,
        "target": case.target.name,
        "set": dict(case.target.changes),
        "op": case.schema.op.name,
        "built_in": case.schema.is_built_in,
        "dtype": case.dtype,
        "case": case.name,
        "attrs": dict(inputs.attrs),
        "layout": inputs.layout,
    }
    try:
        arrays = {
            _HEADER: np.frombuffer(json.dumps(header, default=np.generic.item).encode(), np.uint8)
        }
    except TypeError as error:
        raise ArgumentError(f"cannot save the attributes of {case.name!r}: {error}") from None
    for prefix, given in (("", inputs.arrays), ("fresh.", inputs.fresh or ())):
        arrays |= {prefix + name: a for name, a in zip(names, given, strict=False) if a is not None}
    save_arrays(path, arrays)
    return Path(path)


def load_case(path: StrPath) -> SavedCase:
    arrays = load_arrays(path)
    try:
        header = json.loads(arrays[_HEADER].tobytes())
        version = int(header["version"])
        if version <= VERSION:
            target = TargetName(header["target"], _frozen(header["set"]))
            op, dtype, name, layout = (header[key] for key in ("op", "dtype", "case", "layout"))
            attrs, _ = _frozen(header["attrs"]), LAYOUTS[layout]
    except (KeyError, TypeError, ValueError):
        raise ArgumentError(f"{path} is not a case that the conformance suite saved") from None
    if version > VERSION:
        raise ArgumentError(f"{path} has version {version}, and this hwabs reads up to {VERSION}")
    schema = _saved_op(op, header.get("built_in"), target)
    names = schema.arrays
    given, fresh = (tuple(arrays.get(prefix + name) for name in names) for prefix in ("", "fresh."))
    inputs = Inputs(given, attrs, layout, None if fresh[0] is None else fresh)
    return SavedCase(target, schema, dtype, name, inputs)


def _saved_op(name: str, is_built_in: bool | None, target: TargetName) -> Schema:
    """A plugin's op may have the name of a built-in one. Not every file says which it holds."""
    table = REGISTRY.table()
    named = [op for op in table.ops_named(name) if is_built_in in (None, op.is_built_in)]
    if not named:
        raise ArgumentError(plain(f"the case is for a plugin's op {name!r}; load that plugin"))
    return named[0] if len(named) == 1 else find_op(table, name, target.get())


def _frozen(values: Any) -> dict[str, Any]:
    """JSON has made lists of their tuples."""

    def restored(value: Any) -> Any:
        return tuple(map(restored, value)) if isinstance(value, list) else value

    return {name: restored(value) for name, value in dict(values).items()}
