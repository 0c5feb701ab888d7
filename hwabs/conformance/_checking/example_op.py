"""An op that is made of a plain reference and an example of a call."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any

import numpy as np
from attrs import frozen

from hwabs._frameworks.conversion import to_numpy
from hwabs._schema.inputs import Inputs, first_float
from hwabs._schema.reference import run_reference
from hwabs._specs import ArraySpec
from hwabs.conformance._checking.calling import on_numpy
from hwabs.conformance._checking.result_shapes import ResultShapes
from hwabs.dtypes import FLOATS, as_dtype, is_float, name_of
from hwabs.errors import ArgumentError, PluginError
from hwabs.protocols import Array
from hwabs.text import cause_text


@frozen
class _Slot:
    """One argument: its name in the op, and its position or keyword in the user's functions."""

    name: str
    key: int | str


class ExampleOp:
    """Its arrays are the example's, and its attributes are the example's other arguments."""

    def __init__(
        self,
        function: Callable[..., Any],
        reference: Callable[..., Any],
        example: Any,
        framework: str,
        device: Any,
    ) -> None:
        self.name = re.sub(r"\W", "", getattr(function, "__name__", "")).strip("_") or "function"
        calls = [_arguments(one, function, reference) for one in _examples(example)]
        if any(call.keys() != calls[0].keys() for call in calls):
            raise ArgumentError("each example must give the same arguments")
        self._slots = _slots(calls[0], reference)
        arrays = [slot for slot in self._slots if isinstance(calls[0][slot.key], np.ndarray)]
        others = [slot for slot in self._slots if slot not in arrays]
        if not arrays:
            raise ArgumentError("example must hold at least one array")
        self.signature = Signature(
            [Parameter(slot.name, Parameter.POSITIONAL_OR_KEYWORD) for slot in arrays]
            + [Parameter(s.name, Parameter.KEYWORD_ONLY, default=calls[0][s.key]) for s in others]
        )
        self._examples = [
            Inputs(tuple(call[s.key] for s in arrays), {s.name: call[s.key] for s in others})
            for call in calls
        ]
        self.dtypes = list(
            dict.fromkeys(first_float(e.arrays) or "float32" for e in self._examples)
        )
        arranged = partial(self._arranged, reference)
        vars(arranged)["__wrapped__"] = reference
        self.framework_reference = (framework, arranged)  # which the default bound traces
        self._function = on_numpy(function, framework, device)
        self._reference = on_numpy(reference, framework, device)
        try:
            found = [run_reference(self, *e.arrays, **e.attrs) for e in self._examples]
        except Exception as error:
            raise ArgumentError(
                f"the reference, on the example in float64 with arrays={framework!r}, "
                f"raised {cause_text(error)}"
            ) from error
        self._result_dtypes = [result.dtype for result in found[0]]
        self._shapes = ResultShapes(self, self._examples[0])
        self._shapes.fit()

    def _arranged(self, function: Callable[..., Any], /, *arrays: Any, **attributes: Any) -> Any:
        """Call one of the user's functions with the op's arguments, placed as in the example."""
        bound = self.signature.bind(*arrays, **attributes)
        bound.apply_defaults()
        given = {slot.key: bound.arguments[slot.name] for slot in self._slots}
        positional = [value for key, value in given.items() if isinstance(key, int)]
        return function(*positional, **{k: v for k, v in given.items() if isinstance(k, str)})

    def _call(self, function: Callable[..., Any], arrays: Any, attributes: Any) -> tuple[Any, ...]:
        if (results := self._arranged(function, *arrays, **attributes)) is None:
            raise PluginError(f"{getattr(function, '__name__', 'it')} must return its result")
        return tuple(map(np.asarray, results))

    def reference(self, *arrays: Any, **attributes: Any) -> Any:
        results = self._call(self._reference, arrays, attributes)
        return results if len(results) > 1 else results[0]

    def outputs(self, *specs: ArraySpec, **attributes: Any) -> tuple[ArraySpec, ...]:
        dtypes = (_stored_dtype(dtype, specs) for dtype in self._result_dtypes)
        return tuple(map(ArraySpec, self._shapes.of(specs, attributes), dtypes))

    def cases(self, target: object, dtype: np.dtype[Any], rng: object) -> Iterator[Any]:
        """The examples in this dtype. Those that came in it are preferred to converted ones."""
        own = [e for e in self._examples if (first_float(e.arrays) or "float32") == name_of(dtype)]
        for number, example in enumerate(own or self._examples, 1):
            leading = first_float(example.arrays)
            arrays = [
                a.astype(dtype) if a is not None and name_of(a.dtype) == leading else a
                for a in example.arrays
            ]
            yield "example" if number == 1 else f"example{number}", arrays, example.attrs

    def is_doubtful(self, inputs: Inputs) -> bool:
        """Whether a count, such as that of groups, divides an axis in the example and not here."""
        example = self._examples[0]
        counts = {
            n: count for n, count in example.attrs.items() if type(count) is int and count > 1
        }
        return any(
            before % count == 0 and now % max(inputs.attrs.get(name, count), 1) > 0
            for old, new in zip(example.arrays, inputs.arrays, strict=True)
            for before, now in zip(np.shape(old), np.shape(new), strict=False)  # type: ignore[arg-type]
            for name, count in counts.items()
        )

    def run(self, *arrays: Array, **attributes: Any) -> tuple[Array, ...]:
        """The function under test. It may give a wider float, or another type of integer."""
        results = self._call(self._function, arrays, attributes)
        dtypes = [_stored_dtype(dtype, arrays) for dtype in self._result_dtypes]
        return tuple(map(_as_stored, results, dtypes)) if len(results) == len(dtypes) else results


def _examples(example: Any) -> list[Any]:
    """A list of tuples or of mappings is several examples."""
    is_several = isinstance(example, list) and all(isinstance(e, tuple | Mapping) for e in example)
    return example if is_several and example else [example]


def _arguments(
    example: Any, function: Callable[..., Any], reference: Callable[..., Any]
) -> dict[int | str, Any]:
    """An example's arguments by position or keyword, and the defaults that both functions name."""
    given: dict[int | str, Any]
    if isinstance(example, Mapping):
        given = dict(example)
    else:
        given = dict(enumerate(example if isinstance(example, tuple | list) else [example]))
    count = sum(isinstance(key, int) for key in given)
    own = {} if isinstance(function, np.ufunc) else _parameters(function)  # its options are NumPy's
    for parameter in list(_parameters(reference).values())[count:]:
        is_plain = isinstance(parameter.default, bool | int | float | str)
        if is_plain and parameter.name in list(own)[count:]:
            given.setdefault(parameter.name, parameter.default)
    return {key: _as_numpy(value) for key, value in given.items()}


def _as_numpy(value: Any) -> Any:
    is_array = hasattr(value, "shape") and hasattr(value, "dtype")
    return (
        np.array(to_numpy(value), order="C")
        if is_array and not isinstance(value, np.generic)
        else value
    )


def _parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    try:
        parameters = signature(function).parameters.values()
    except (TypeError, ValueError):  # written in C
        return {}
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _slots(given: Mapping[int | str, Any], reference: Callable[..., Any]) -> list[_Slot]:
    names = dict(enumerate(_parameters(reference)))
    slots = [
        _Slot(key if isinstance(key, str) else names.get(key, f"arg{key}"), key) for key in given
    ]
    return [_Slot(f"{s.name}_", s.key) if s.name in ("target", "out") else s for s in slots]


def _stored_dtype(exact: np.dtype[Any], inputs: Sequence[Any]) -> np.dtype[Any]:
    """A result's dtype: the reference's, or the narrowest float input's if that is narrower."""
    floats = [as_dtype(a.dtype) for a in inputs if a.dtype.kind == "c" or is_float(a.dtype)]
    working = min(
        (np.finfo(d).dtype if d.kind == "c" else d for d in floats),
        key=lambda d: d.itemsize,
        default=np.dtype(np.float32),
    )
    if exact.kind == "c":
        return exact if working == np.float64 else np.dtype(np.complex64)
    return working if name_of(exact) in FLOATS and exact.itemsize > working.itemsize else exact


def _as_stored(result: Array, dtype: np.dtype[Any]) -> Array:
    if result.dtype == dtype:
        return result
    is_exact = dtype.kind in "iub"
    if not is_exact and result.dtype.kind not in "iub" and result.itemsize <= dtype.itemsize:
        raise PluginError(
            f"the function gave {result.dtype}, where its inputs and the reference call for "
            f"{dtype}; if that is meant, convert the reference's result to it"
        )
    with np.errstate(all="ignore"):
        stored = result.astype(dtype) if dtype.kind == "c" or result.dtype.kind != "c" else result
    return result if is_exact and not np.array_equal(stored, result) else stored
