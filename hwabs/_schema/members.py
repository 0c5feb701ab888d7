"""Reading a plugin's op when it loads, so that a mistake in it is named then."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from inspect import signature
from typing import Any

from hwabs._schema import shapes
from hwabs._schema.arrays import Described, Integers, described
from hwabs._schema.declaration import Declaration
from hwabs._schema.shapes import BATCH
from hwabs.errors import ArgumentError, PluginError
from hwabs.text import did_you_mean

_REQUIRED = ("name", "signature", "reference", "cases")
_OPTIONAL = ("outputs", "bound", "omitted", "per_row", "list_dtype", "covers_geometry")
_WITH_ARRAYS = ("results", "check", "usual_sizes")


def own_member(op: object, name: str) -> Any:
    """The op's member, or None if it has none but `BaseOp`'s default."""
    member = getattr(op, name, None)
    return None if getattr(member, "is_default", False) else member


def has_declaration(op: object) -> bool:
    """An op with its own `outputs` may have a table of that name for some other purpose."""
    arrays = getattr(op, "arrays", None)
    if not isinstance(arrays, Mapping):
        return False
    is_shape = (
        isinstance(a, Described) or (isinstance(a, str) and "[" in a) for a in arrays.values()
    )
    return not own_member(op, "outputs") or any(is_shape)


def check_members(op: Any) -> None:
    """A misspelt member would be ignored: with `bounds`, the op would get the default bound."""
    members = [*_REQUIRED, *_OPTIONAL, *(_WITH_ARRAYS if has_declaration(op) else ())]
    for name in set(dir(op)) - {"arrays", *members}:
        is_table = not name.startswith("_") and isinstance(vars(type(op)).get(name), Mapping)
        for member in [*members, "arrays"] if is_table else members:
            if _is_misspelling(name, member) and not own_member(op, member):
                raise PluginError(
                    f"op {op.name!r} has the unknown member {name!r}. Did you mean {member!r}? "
                    "If it is a helper, start its name with an underscore"
                )
    lacking = [member for member in _REQUIRED if not hasattr(op, member)]
    if not (own_member(op, "outputs") or (has_declaration(op) and hasattr(op, "results"))):
        lacking.append("results" if has_declaration(op) else "outputs (or arrays and results)")
    for member in ("reference", "cases", "outputs", "bound", "omitted", "list_dtype"):
        if (given := getattr(op, member, None)) is not None and not callable(given):
            raise PluginError(f"{member} of op {op.name!r} must be a function")
    if lacking:
        raise PluginError(f"op {op.name!r} lacks {', '.join(lacking)}")


def _is_misspelling(name: str, member: str) -> bool:
    if name.startswith("_"):
        return False
    name = name.lower()
    return sorted(name) == sorted(member) or SequenceMatcher(None, name, member).ratio() > 0.8


def read_declaration(
    op: Any, arrays: Sequence[str], required: int, defaults: Mapping[str, Any]
) -> Declaration | None:
    """The op's `arrays`, `results` and `usual_sizes`, checked against its signature."""
    if not has_declaration(op):
        return None
    sizes = {BATCH if a is ... else str(a): n for a, n in getattr(op, "usual_sizes", {}).items()}
    try:
        if set(op.arrays) != set(arrays):
            raise ArgumentError(
                f"arrays must describe {', '.join(arrays)}, which the op takes; "
                f"got {', '.join(map(str, op.arrays))}"
            )
        declaration = Declaration(
            {name: described(op.arrays[name]) for name in arrays},
            None if own_member(op, "outputs") else _read_results(op.results),
            shapes.as_lengths(sizes),
        )
        _check_axes(declaration, defaults, list(sizes))
        _check_uses(op, declaration, required, defaults)
    except ArgumentError as error:
        raise PluginError(f"op {op.name!r}: {error}") from None
    except KeyError as error:
        raise PluginError(f"op {op.name!r}: a shape needs the unknown attribute {error}") from None
    return declaration


def _read_results(results: Any) -> Described | tuple[Described, ...]:
    if not isinstance(results, tuple | list):
        return described(results)
    container = type(results) if isinstance(results, tuple) else tuple
    return tuple.__new__(container, map(described, results))


def _check_axes(declaration: Declaration, defaults: Mapping[str, Any], sized: list[str]) -> None:
    results = declaration.results or ()
    named = [
        *(a.indexes for a in declaration.arrays.values() if isinstance(a, Integers)),
        *(
            dim.axis
            for result in (results if isinstance(results, tuple) else [results])
            for dim in result.patterns(defaults)[0]
        ),
        *sized,
    ]
    axes = list(dict.fromkeys([*declaration.axes(defaults), *defaults]))
    for axis in named:
        if axis is not None and axis not in axes:
            raise ArgumentError(f"no array has the axis {axis!r}. {did_you_mean(axis, axes)}")


def _check_uses(
    op: Any, declaration: Declaration, required: int, defaults: Mapping[str, Any]
) -> None:
    for name, array in list(declaration.arrays.items())[:required]:
        if array.omitted is not None:
            raise ArgumentError(
                f"{name} has omitted=, so its default in the signature must be None"
            )
    if check := getattr(op, "check", None):
        try:
            signature(check).bind(*declaration.arrays, **defaults)
        except TypeError as error:
            raise ArgumentError(f"check must take each array and attribute: {error}") from None
