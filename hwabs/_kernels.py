"""A kernel: one op on some targets."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from inspect import signature
from typing import Any

import attrs

from hwabs._frameworks.conversion import FRAMEWORKS
from hwabs._system import sources
from hwabs._system.signals import holding_signals
from hwabs.dtypes import FLOATS, as_dtype
from hwabs.errors import ArgumentError, PluginError
from hwabs.text import cause_text, did_you_mean, either

Function = Callable[..., Any] | str
DtypeNames = tuple[str, ...]

# What a kernel may declare that it does, beyond the arithmetic that conforms.
RELAXATIONS = {
    "tf32": "float32 operands of products cut to 11 bits",
    "half_partials": "16-bit partial sums of a product",
    "half_scores": "attention scores, or a scaled q, rounded to 16 bits",
    "unordered": "a sum whose order varies between calls",
}


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _as_names(dtypes: Any) -> DtypeNames:
    # Looking "bfloat16" up would import ml_dtypes in every process that loads the plugin.
    names = tuple(
        d if isinstance(d, str) and d in FLOATS else as_dtype(d).name for d in _listed(dtypes)
    )
    if not names:
        raise ArgumentError("a kernel's dtypes must name at least one dtype")
    return names


def _as_dtypes(dtypes: Any) -> DtypeNames | dict[str, DtypeNames] | None:
    if isinstance(dtypes, Mapping):
        return {argument: _as_names(names) for argument, names in dtypes.items()}
    return None if dtypes is None else _as_names(dtypes)


def _as_targets(targets: Any) -> tuple[str, ...] | None:
    if targets is None:
        return None
    return tuple(target if isinstance(target, str) else target.name for target in _listed(targets))


def _as_strided(strided: bool | str | Iterable[str]) -> bool | tuple[str, ...]:
    return strided if isinstance(strided, bool) else tuple(_listed(strided))


def _as_relaxed(relaxed: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(_listed(relaxed)))
    for name in names:
        if name not in RELAXATIONS:
            hint = did_you_mean(str(name), RELAXATIONS)
            raise ArgumentError(f"unknown relaxation {name!r}. {hint}")
    return names


def check_framework(arrays: object) -> None:
    if arrays not in FRAMEWORKS:
        raise ArgumentError(f"arrays must be {either(map(repr, FRAMEWORKS))}, got {arrays!r}")


def _is_function(kernel: "Kernel", field: "attrs.Attribute[Any]", value: object) -> None:
    if not (value is None or callable(value) or (isinstance(value, str) and ":" in value)):
        raise ArgumentError(
            f"{field.name} of the {kernel.op} kernel must be a function or a "
            f"'module:function' string, got {value!r}"
        )


@attrs.frozen(eq=False)
class Kernel:
    """One op on some targets. Any function here may be a `"module:function"` string.

    Attributes:
        op: The op's name.
        run: `(target, *arrays, **attrs, out=...)`, which fills `out`; or a plain function
            `(*arrays, **attrs)`, which returns its result.
        arrays: Says that `run` is a plain function, on "numpy", "torch" or "jax" arrays.
        prepare: Instead of `run`, `(target, *specs, **attrs) -> launch`. It is called once for
            each target, shapes, dtypes and attributes; `launch(*arrays, *outputs)` on each call.
        dtypes: Those of the first array, or a mapping by argument name. Any, if None.
        targets: Their names. By default, all those of the kernel's own plugin.
        priority: Among one plugin's kernels that accept a call, the highest wins.
        strided: Inputs may come with any strides: all of them, or those named.
        unaligned: Inputs may start at any byte, as those in a memory-mapped file can.
        thread_safe: If false, the core runs one such kernel of the plugin at a time.
        declines: `(target, *specs, **attrs)`: a reason to refuse the call, or None.
        plan: `(target, *specs, **attrs) -> Plan`.
        relaxed: Its arithmetic that needs a wider bound, such as "tf32". Reports say so.
    """

    op: str = attrs.field(validator=attrs.validators.instance_of(str))
    run: Function | None = attrs.field(default=None, validator=_is_function)
    prepare: Function | None = attrs.field(default=None, kw_only=True, validator=_is_function)
    dtypes: DtypeNames | dict[str, DtypeNames] | None = attrs.field(
        default=None, kw_only=True, converter=_as_dtypes
    )
    targets: tuple[str, ...] | None = attrs.field(default=None, kw_only=True, converter=_as_targets)
    priority: int = attrs.field(
        default=0, kw_only=True, validator=attrs.validators.instance_of(int)
    )
    strided: bool | tuple[str, ...] = attrs.field(
        default=False, kw_only=True, converter=_as_strided
    )
    unaligned: bool = attrs.field(default=False, kw_only=True)
    thread_safe: bool = attrs.field(default=True, kw_only=True)
    declines: Function | None = attrs.field(default=None, kw_only=True, validator=_is_function)
    plan: Function | None = attrs.field(default=None, kw_only=True, validator=_is_function)
    relaxed: tuple[str, ...] = attrs.field(default=(), kw_only=True, converter=_as_relaxed)
    arrays: str | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.arrays is not None:
            check_framework(self.arrays)
            if self.run is None:
                raise ArgumentError(f"the {self.op} kernel has arrays=, which is only for run")
        if (self.run is None) == (self.prepare is None):
            raise ArgumentError(f"the {self.op} kernel needs either run or prepare, and not both")

    @property
    def name(self) -> str:
        """Its function, as `module:function`."""
        function = self.run or self.prepare
        if isinstance(function, str):
            return function
        function = getattr(function, "func", function)  # look through functools.partial
        named: Any = function if hasattr(function, "__qualname__") else type(function)
        return f"{named.__module__}:{named.__qualname__}"

    @cached_property
    def returns(self) -> bool:
        """Whether `run` is a plain function: it says so, or takes neither a target nor `out`."""
        if self.arrays is not None or not callable(self.run):
            return self.arrays is not None
        try:
            parameters = signature(self.run).parameters
        except ValueError:  # written in C
            return False
        is_open = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        return not (is_open or "out" in parameters or next(iter(parameters), "") == "target")

    def takes_strided(self, argument: str) -> bool:
        return self.strided if isinstance(self.strided, bool) else argument in self.strided

    def dtypes_by_argument(self, first: str) -> Mapping[str, DtypeNames]:
        """The dtypes taken, for each argument that is restricted. `first` names the first."""
        return {first: self.dtypes} if isinstance(self.dtypes, tuple) else self.dtypes or {}


def load(function: Function) -> Callable[..., Any]:
    """The function itself, imported if it was named by a string."""
    return _import(function) if isinstance(function, str) else function


def forget_imports() -> None:
    """A plugin's file may have been edited and registered again."""
    _import.cache_clear()
    sources.clear_caches()


@cache
def _import(name: str) -> Callable[..., Any]:
    with holding_signals():
        from pkgutil import resolve_name

        try:
            function: Callable[..., Any] = resolve_name(name)
        except (Exception, SystemExit) as error:
            raise PluginError(f"cannot import {name!r}: {cause_text(error)}") from error
    return function
