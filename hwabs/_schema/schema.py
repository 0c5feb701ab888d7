"""An op as the dispatcher holds it, and a call that has passed the op's checks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from inspect import Parameter, Signature, signature
from itertools import takewhile
from numbers import Integral, Real
from typing import Any, Self

import attrs
import numpy as np

from hwabs._schema.arrays import Floats
from hwabs._schema.declaration import Declaration, Match
from hwabs._schema.members import own_member, read_declaration
from hwabs._specs import ArraySpec, cached_spec
from hwabs.dtypes import as_dtype
from hwabs.errors import ArgumentError, PluginError
from hwabs.protocols import Op
from hwabs.targets import canonical
from hwabs.text import did_you_mean

Specs = tuple[ArraySpec | None, ...]

BUILT_IN = "hwabs"  # stands for the plugin in a built-in op's full name


def specs_of(arrays: Sequence[Any]) -> Specs:
    return tuple([None if a is None else cached_spec(a.shape, a.dtype) for a in arrays])


@attrs.frozen(eq=False)
class Schema:
    """An op with its signature and its description taken apart, once."""

    op: Op
    plugin: str  # the one that defines it
    arrays: tuple[str, ...]
    required: int  # how many of the arrays
    defaults: Mapping[str, Any]  # by attribute; Parameter.empty where there is none
    declaration: Declaration | None  # None for an op that does not describe its arrays
    kernel: str | None = None  # if set, calls go to the kernel with this tag and to no other

    @classmethod
    def of(cls, op: Any, plugin: str) -> Self:
        given: Any = op.signature
        if not (isinstance(given, Signature) or callable(given)):
            raise PluginError(
                f"the signature of op {op.name!r} must be an inspect.Signature, or a function "
                f"that has it; got {given!r}"
            )
        found = given if isinstance(given, Signature) else signature(given)
        parameters = list(found.parameters.values())
        arrays = list(takewhile(_is_array, parameters))
        defaults = {p.name: p.default for p in parameters[len(arrays) :]}
        required = sum(p.default is p.empty for p in arrays)
        is_variadic = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
        if not required or is_variadic or not {"target", "out"}.isdisjoint(found.parameters):
            raise PluginError(
                f"op {op.name!r} must take arrays, then '*', then attributes, as in "
                "(x, scale=None, *, eps=1e-5), with none called target or out; "
                f"got {found}"
            )
        names = tuple(p.name for p in arrays)
        return cls(
            op, plugin, names, required, defaults, read_declaration(op, names, required, defaults)
        )

    @cached_property
    def name(self) -> str:
        return canonical(self.op.name)

    @cached_property
    def full_name(self) -> str:
        """`plugin.name`, which no other op has. The built-in ops' is `hwabs.name`."""
        return f"{self.plugin}.{self.name}" + (f"@{self.kernel}" if self.kernel else "")

    @property
    def is_built_in(self) -> bool:
        return self.plugin == BUILT_IN

    def list_dtype(self, name: str, leading: np.dtype[Any]) -> np.dtype[Any] | None:
        """The dtype for an argument that came as a list. None takes it from the values."""
        if own := own_member(self.op, "list_dtype"):
            needed: np.dtype[Any] | None = own(name, leading)
            return leading if needed is None and name == self.arrays[0] else needed
        if self.declaration is None:
            return leading if name == self.arrays[0] else None
        array = self.declaration.arrays[name]
        is_float = isinstance(array, Floats) and "bool" not in array.dtypes
        return array.usual_dtype(leading) if is_float else None

    def bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The arrays and the attributes' values, each in the signature's order."""
        if not kwargs and len(args) == len(self.arrays):
            return args, tuple(self.defaults.values())
        if len(args) > len(self.arrays):
            raise ArgumentError(
                f"{self.op.name} takes the arrays {', '.join(self.arrays)} and the rest by "
                f"keyword, got {len(args)} positional arguments"
            )
        rest = self.arrays[len(args) :]
        for name in kwargs:
            if name not in self.defaults and name not in rest:
                self._refuse_keyword(name)
        values = {**self.defaults, **kwargs}
        for name in rest:
            args += (values.pop(name, None),)
        return args, tuple(values.values())

    def _refuse_keyword(self, name: str) -> None:
        if name in self.arrays:
            raise ArgumentError(f"{self.op.name} got {name} twice")
        hint = did_you_mean(
            name, [n for n in (*self.arrays, *self.defaults, "target", "out") if n != name]
        )
        raise ArgumentError(f"{self.op.name} has no argument {name!r}. {hint}")

    def check(self, specs: Specs, values: Sequence[Any]) -> "CallSpec":
        """Put a call through the op's own checks."""
        attributes = dict(zip(self.defaults, values, strict=True))
        if not all(specs[: self.required]):
            missing = next(n for n, spec in zip(self.arrays, specs, strict=True) if spec is None)
            raise ArgumentError(f"{self.op.name} needs the array {missing}, got None")
        for name, value in attributes.items():
            if value is Parameter.empty:
                raise ArgumentError(f"{self.op.name} needs the attribute {name}")
            if type(value) is not type(default := self.defaults[name]):
                attributes[name] = _like(default, value)
                if type(default) is bool and self.declaration and not isinstance(value, np.bool_):
                    raise ArgumentError(
                        f"{self.op.name}: {name} must be True or False, got {value!r}"
                    )
        try:
            found = self.declaration.match(specs, attributes) if self.declaration else None
            outputs = self._outputs(specs, attributes, found)
        except ArgumentError as error:
            raise ArgumentError(f"{self.op.name}: {error}") from None
        fillers = {} if all(specs) else dict(self._fillers(specs, attributes, found))
        if fillers:
            specs = specs_of([fillers.get(position, spec) for position, spec in enumerate(specs)])
        return CallSpec(self, specs, fillers, attributes, *self._results(outputs))

    def _outputs(self, specs: Specs, attributes: Mapping[str, Any], found: Match | None) -> Any:
        check = getattr(self.op, "check", None) if found else None
        if check and isinstance(reason := check(*specs, **attributes), str):
            raise ArgumentError(reason)  # as a kernel's `declines` gives it
        if found and self.declaration and self.declaration.results is not None:
            return self.declaration.result_specs(found, attributes)
        return self.op.outputs(*specs, **attributes)

    def _fillers(
        self, specs: Specs, attributes: Mapping[str, Any], found: Match | None
    ) -> Iterator[tuple[int, Any]]:
        """What stands in for the omitted arrays: views that cost nothing until a kernel runs."""
        omitted = own_member(self.op, "omitted")
        for position, name in enumerate(self.arrays):
            if specs[position] is not None:
                continue
            if omitted and (filler := omitted(name, specs[0])) is not None:
                yield position, filler
            elif found and self.declaration:
                value, leading = self.declaration.arrays[name].omitted, found.leading or "float32"
                spec = self.declaration.spec_of(name, found.lengths, as_dtype(leading), attributes)
                if value is not None and spec is not None:
                    yield position, np.broadcast_to(np.array(value).astype(spec.dtype), spec.shape)

    def _results(self, outputs: Any) -> tuple[tuple[ArraySpec, ...], Any]:
        if isinstance(outputs, ArraySpec):
            return (outputs,), None
        if isinstance(outputs, tuple | list) and all(isinstance(o, ArraySpec) for o in outputs):
            container = type(outputs) if isinstance(outputs, tuple) else tuple
            return tuple(outputs), container if len(outputs) > 1 else None
        raise PluginError(
            f"outputs of op {self.op.name!r} must give an ArraySpec or a tuple of them, "
            f"got {outputs!r}"
        )


def _is_array(parameter: Parameter) -> bool:
    """Attributes begin at the `*`, or at the first default other than None."""
    has_default = parameter.default is not None and parameter.default is not parameter.empty
    return parameter.kind != parameter.KEYWORD_ONLY and not has_default


def _like(default: Any, value: Any) -> Any:
    """A number in its default's type, so that no kernel meets `eps=0` as an int."""
    if isinstance(value, bool):
        return value
    if type(default) is float and isinstance(value, Real):
        return float(value)
    return int(value) if type(default) is int and isinstance(value, Integral) else value


@attrs.frozen
class CallSpec:
    """A call that has passed its op's checks, without the data."""

    schema: Schema
    specs: Specs
    fillers: Mapping[int, Any]  # by position, what stands in for omitted arrays
    attributes: Mapping[str, Any]
    outputs: tuple[ArraySpec, ...]
    container: Any  # the tuple type of several results; None for a single one

    @property
    def op(self) -> str:
        return self.schema.op.name

    @property
    def is_empty(self) -> bool:
        for spec in self.outputs:  # noqa: SIM110  # a generator takes three times as long
            if 0 not in spec.shape:
                return False
        return True

    @property
    def result_names(self) -> Sequence[str]:
        several = [f"out[{position}]" for position in range(len(self.outputs))]
        return getattr(self.container, "_fields", several if self.container else ["out"])

    def pack(self, results: Sequence[Any]) -> Any:
        """The results as the caller gets them."""
        return results[0] if self.container is None else tuple.__new__(self.container, results)

    def __str__(self) -> str:
        return f"{self.op}({', '.join(map(str, filter(None, self.specs)))})"
