"""Targets and their variants."""

import copy
import dataclasses
from collections.abc import Mapping
from functools import cached_property
from inspect import getattr_static, signature
from numbers import Integral, Real
from typing import Any, TypeVar

import attrs

from hwabs.errors import ArgumentError
from hwabs.protocols import Device, Target
from hwabs.text import did_you_mean

__all__ = ["TargetSpec", "fields", "label"]

T = TypeVar("T", bound=Target)

GEOMETRY = ("tiles", "workers", "ub_size")
# These say what a target is. A variant changes only its figures and switches.
_IDENTITY = ("name", "description", "simulated")


def canonical(name: str) -> str:
    """Names ignore case, and `-` equals `_`."""
    return name.strip().lower().replace("-", "_")


def check_geometry(target: Target) -> None:
    for field in GEOMETRY:
        if isinstance(getattr(type(target), field, None), property | cached_property):
            continue  # read from the hardware on demand, which merely loading must not start
        value = getattr(target, field, None)
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
            raise ArgumentError(
                f"{field} of target {target.name!r} must be a positive integer, got {value!r}"
            )


@attrs.frozen
class TargetSpec:
    """A ready-made `Target`. Subclass it with `@attrs.frozen(kw_only=True)` to add fields."""

    name: str
    tiles: int = 1
    workers: int = 1
    ub_size: int = 1 << 20
    description: str = attrs.field(default="", kw_only=True, repr=False)
    simulated: bool = attrs.field(default=False, kw_only=True, repr=False)
    device: Device | None = attrs.field(default=None, kw_only=True, repr=False, eq=False)
    # On a variant, the target that it was made from.
    base: Target | None = attrs.field(default=None, kw_only=True, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        check_geometry(self)

    def unavailable(self) -> str | None:
        """Why this machine cannot be used here, such as a missing driver."""
        return None

    def lacks(self, op_name: str) -> str | None:
        """Why there is no kernel for an op, where there is more to say than that."""
        return None

    def __str__(self) -> str:
        if self.base is not None and self.base.name != self.name:  # named in plugins.toml
            return f"{self.name} = {_call_text(self.base.name, overrides(self, self.base))}"
        return label(self)


def fields(target: Target) -> dict[str, Any]:
    """The fields that a variant of `target` may set, with their values."""
    kind: Any = type(target)
    if attrs.has(kind):
        names = [field.name for field in attrs.fields(kind) if field.init]
    elif dataclasses.is_dataclass(target):
        names = [field.name for field in dataclasses.fields(target) if field.init]
    elif isinstance(target, tuple):
        names = list(getattr(target, "_fields", GEOMETRY))
    else:
        plain = (n for n in dir(target) if isinstance(getattr_static(target, n), Real | str))
        names = [*GEOMETRY, *plain]
    values = {n: getattr(target, n) for n in names if n not in _IDENTITY and n[0] != "_"}
    return {
        name: value
        for name, value in values.items()
        if name not in ("base", "device") or isinstance(value, Real | str)  # a plain figure
    }


def base_of(target: object) -> Target | None:
    """The target that a variant was made from."""
    if isinstance(target, TargetSpec):
        return target.base
    return getattr(target, "_hwabs_base", None)


def overrides(target: Target, base: Target | None = None) -> dict[str, Any]:
    """The fields in which a variant differs from `base`: by default, the target of its name."""
    if base is None and (base := base_of(target)) and base.name != target.name:
        return {}
    if base is None or base is target:
        return {}
    before = fields(base)
    return {name: value for name, value in fields(target).items() if before.get(name) != value}


def label(target: Target) -> str:
    """A target's name, with a variant's overrides: `ipu_mk2(tiles=4)`."""
    return _call_text(target.name, overrides(target))


def _call_text(name: str, changes: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{field}={value!r}" for field, value in changes.items())
    return f"{name}({listed})" if listed else name


def unavailable(target: Target) -> str | None:
    reason: str | None = target.unavailable() if hasattr(target, "unavailable") else None
    return reason


def device_of(target: Target) -> Device | None:
    device = getattr(target, "device", None)  # on a stranger's class it may be a mere number
    return device if hasattr(device, "locate") else None


def variant(target: T, changes: Mapping[str, Any], name: str | None = None) -> T:
    """`target` with some fields changed, validated by its own class."""
    current = fields(target)
    for field, value in changes.items():
        if field not in current:
            hint = did_you_mean(field, current)
            raise ArgumentError(f"target {target.name!r} has no field {field!r} to set. {hint}")
        _check_kind(target, field, current[field], value)
    identity: dict[str, Any] = {} if name is None else {"name": name}
    base = base_of(target)
    base = base if base is not None and base.name == target.name else target
    if isinstance(target, TargetSpec):
        identity["base"] = base
    try:
        changed: T = _replace(target, {**changes, **identity})
    except ArgumentError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        reason = error.args[0] if error.args else error  # attrs puts its field after the message
        raise ArgumentError(f"target {target.name!r} refuses {dict(changes)}: {reason}") from error
    check_geometry(changed)
    if not isinstance(changed, TargetSpec) and hasattr(changed, "__dict__"):
        vars(changed)["_hwabs_base"] = base
    return changed


def _check_kind(target: Target, field: str, old: object, new: object) -> None:
    """A switch stays a switch and a number a number: the text "false" would count as true."""
    kinds = ((bool, "true or false"), (Real, "a number"), (str, "a string"))
    was, becomes = (next((k for t, k in kinds if isinstance(v, t)), None) for v in (old, new))
    if was is not None and new is not None and becomes != was:
        raise ArgumentError(f"{field} of target {target.name!r} must be {was}, got {new!r}")


def _replace(target: Any, changes: dict[str, Any]) -> Any:
    """A copy with changes. Those that its constructor takes go through that, to be validated."""
    parameters = signature(type(target)).parameters
    # attrs keeps the parameter `x` in the field `_x`, if the field is private.
    held = {name: name if hasattr(target, name) else f"_{name}" for name in parameters}
    if parameters.keys() & changes and all(hasattr(target, field) for field in held.values()):
        arguments = {name: getattr(target, field) for name, field in held.items()}
        changes = overrides(target) | changes
        changed = type(target)(**{name: changes.pop(name, old) for name, old in arguments.items()})
    else:
        changed = copy.copy(target)
    for field, value in changes.items():
        setattr(changed, field, value)
    return changed
