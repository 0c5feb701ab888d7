"""How an op describes one of its arrays or results."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import isfunction, signature
from numbers import Real
from typing import Any

import attrs
import numpy as np

from hwabs._schema.shapes import Pattern, parse
from hwabs.dtypes import FLOATS, INTEGERS, as_dtype, name_of, wide_dtype
from hwabs.errors import ArgumentError
from hwabs.text import either

SAME, WIDE = "same", "wide"


def _as_dtypes(dtypes: Any) -> tuple[str, ...]:
    listed = dtypes if isinstance(dtypes, tuple | list) else [dtypes]
    # Looking "bfloat16" up would import ml_dtypes in every process that loads the op.
    known = (SAME, WIDE, *FLOATS)
    return tuple(d if isinstance(d, str) and d in known else as_dtype(d).name for d in listed)


@attrs.frozen
class Described:
    """What `Floats` and `Integers` share."""

    shape: str | Callable[..., str] = attrs.field()
    broadcast: bool = attrs.field(default=False, kw_only=True)
    omitted: float | None = attrs.field(default=None, kw_only=True)
    dtypes: tuple[str, ...] = attrs.field(default=(SAME,), kw_only=True, converter=_as_dtypes)
    usual_range: tuple[float, float] = attrs.field(default=(0, 1), kw_only=True)

    @shape.validator
    def _check_shape(self, field: object, shape: object) -> None:
        if isinstance(shape, str):
            parse(shape)
        elif not callable(shape):
            raise ArgumentError(f"a shape is a text such as '[..., d]', got {shape!r}")

    def __attrs_post_init__(self) -> None:
        low, high = self.usual_range
        if not (self.dtypes and low <= high and isinstance(self.omitted, Real | None)):
            raise ArgumentError(
                "dtypes must name a dtype, usual_range must rise and omitted must be a number; "
                f"got {self.dtypes}, {self.usual_range} and {self.omitted!r}"
            )

    @property
    def is_plain(self) -> bool:
        """Whether its rank alone says which axis each dimension is, with that axis's length."""
        if callable(self.shape) or self.broadcast:
            return False
        pattern, *others = parse(self.shape)
        return not others and all(dim.axis and dim[1:] == (0, 1) for dim in pattern)

    def shape_text(self, attributes: Mapping[str, Any]) -> str:
        if isinstance(self.shape, str):
            return self.shape
        return self.shape(**{name: attributes[name] for name in signature(self.shape).parameters})

    def patterns(self, attributes: Mapping[str, Any]) -> tuple[Pattern, ...]:
        return parse(self.shape_text(attributes))

    def allowed_dtypes(self, leading: str | None) -> tuple[str, ...]:
        """Their names, the usual one first. `leading` is that of the call's first float array."""
        return _resolved(self.dtypes, leading)

    def usual_dtype(self, leading: np.dtype[Any]) -> np.dtype[Any]:
        return self.dtype_beside(name_of(leading))

    def dtype_beside(self, leading: str | None) -> np.dtype[Any]:
        return _usual(self.dtypes, leading)

    def dtypes_text(self, leading: str | None) -> str:
        return either(self.allowed_dtypes(leading))


@cache
def _usual(dtypes: tuple[str, ...], leading: str | None) -> np.dtype[Any]:
    return as_dtype(_resolved(dtypes, leading)[0])


@cache
def _resolved(dtypes: tuple[str, ...], leading: str | None) -> tuple[str, ...]:
    meanings = {
        SAME: FLOATS if leading is None else (leading,),
        WIDE: (wide_dtype(leading or "float32").name,),
    }
    return tuple(dict.fromkeys(name for d in dtypes for name in meanings.get(d, (d,))))


@attrs.frozen
class Floats(Described):
    """An array of floats. A bare shape such as `"[..., d]"` stands for `Floats("[..., d]")`.

    Attributes:
        shape: Its named axes, or a function from some of the op's attributes to them.
        broadcast: Leading axes may be missing, and any axis may have length 1.
        omitted: What fills the array if the caller leaves it out. By default kernels get None.
        dtypes: Those that it may have, the usual one first. "same" is the dtype of the call's
            first float array. "wide" is float32, or float64 if that array is.
        usual_range: Where the values lie in the inputs that are made up for timing.
    """


@attrs.frozen
class Integers(Described):
    """An array of integers of any type. It has the fields of `Floats`, and these.

    Attributes:
        indexes: The axis that its values are positions along.
        offsets: Its values rise from 0 to the length of that axis, and so cut it into pieces.
        padding: The value that marks an unused slot. Half of a made-up input holds it.
        or_bool: A bool mask may stand in for it.
    """

    indexes: str | None = attrs.field(default=None, kw_only=True)
    offsets: bool = attrs.field(default=False, kw_only=True)
    padding: int | None = attrs.field(default=None, kw_only=True)
    or_bool: bool = attrs.field(default=False, kw_only=True)
    dtypes: tuple[str, ...] = attrs.field(
        default=("int64", *INTEGERS), kw_only=True, converter=_as_dtypes
    )
    usual_range: tuple[float, float] = attrs.field(default=(0, 100), kw_only=True)

    def allowed_dtypes(self, leading: str | None) -> tuple[str, ...]:
        return _resolved((*self.dtypes, "bool") if self.or_bool else self.dtypes, leading)

    def dtypes_text(self, leading: str | None) -> str:
        if not set(INTEGERS) <= set(self.dtypes):
            return either(self.allowed_dtypes(leading))
        return "integers or a bool mask" if self.or_bool else "integers"


def described(given: object) -> Described:
    if isinstance(given, str) or isfunction(given):
        return Floats(given)
    if not isinstance(given, Described):
        raise ArgumentError(
            f"an array is a shape such as '[..., d]', hwabs.Floats or hwabs.Integers; got {given!r}"
        )
    return given
