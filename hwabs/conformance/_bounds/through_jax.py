"""Carrying an error through a JAX function, by running its jaxpr on bounded NumPy arrays."""

import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from hwabs.conformance._bounds.bounded import Bounded, Untraceable, apply, bounded, plain
from hwabs.conformance._bounds.elementwise import smooth
from hwabs.conformance._bounds.reductions import bilinear, linear
from hwabs.protocols import Array


def traced(function: Callable[..., Any], *arrays: Bounded, **attributes: Any) -> list[Any]:
    with jax.enable_x64(True):
        closed = jax.make_jaxpr(partial(function, **attributes))(*map(plain, arrays))
        return _run(closed, arrays)


def _run(closed: Any, arrays: Sequence[Any]) -> list[Any]:
    jaxpr = getattr(closed, "jaxpr", closed)
    constants = (bounded(np.asarray(value)) for value in getattr(closed, "consts", ()))
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arrays), strict=True))

    def read(variable: Any) -> Any:
        dtype = variable.aval.dtype
        is_literal = isinstance(variable, Literal)
        return bounded(np.asarray(variable.val, dtype)) if is_literal else known[variable]

    for equation in jaxpr.eqns:
        results = _step(equation, list(map(read, equation.invars)))
        is_several = equation.primitive.multiple_results
        known.update(zip(equation.outvars, results if is_several else [results], strict=True))
    return list(map(read, jaxpr.outvars))


def _step(equation: Any, operands: list[Bounded]) -> Any:
    name, options = equation.primitive.name, equation.params
    if name in _CALLS:
        return _run(options.get("jaxpr") or options["call_jaxpr"], operands)
    if name in _NUMPY_NAMES:
        if name == "div" and operands[0].dtype.kind in "iu":
            raise Untraceable("a division of integers")
        return apply(_NUMPY_NAMES[name], *operands)
    if name in _REDUCTIONS:
        return apply(_REDUCTIONS[name], operands[0], tuple(options["axes"]))
    if name in _RULES:
        return _RULES[name](*operands, **options)

    def bind(*arrays: Array) -> Array:
        return np.asarray(equation.primitive.bind(*arrays, **options))

    return _by_running(name, bind, *operands)


def _by_running(name: str, bind: Any, *operands: Bounded) -> Any:
    """JAX compiles a primitive for each new shape, so only those that NumPy lacks are run."""
    if name in ("erf", "erfc", "logistic"):
        return smooth(bind, operands[0], absolute=name == "erfc")
    if name == "conv_general_dilated":
        return bilinear(bind, *operands)
    if name in ("cumsum", "pad"):
        return linear(bind, *operands)
    if name in ("gather", "dynamic_slice") and operands[0].dtype == np.float64:
        x, indices = operands[0], [index.exact() for index in operands[1:]]
        return Bounded(
            bind(x.value, *indices), np.nan_to_num(bind(x.error, *indices), posinf=np.inf)
        )
    if name == "scatter-add":
        start, places, terms = operands
        return linear(lambda a, b: bind(a, places.exact(), b), start, terms)
    return Bounded(bind(*(x.exact() for x in operands)))


def _broadcast(x: Bounded, *, shape: Any, broadcast_dimensions: Any, **options: Any) -> Any:
    lengths = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return apply("broadcast_to", x.reshape([lengths.get(at, 1) for at in range(len(shape))]), shape)


def _dot(a: Bounded, b: Bounded, *, dimension_numbers: Any, **options: Any) -> Any:
    (summed_a, summed_b), (batch_a, batch_b) = dimension_numbers
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for at_a, at_b in zip((*summed_a, *batch_a), (*summed_b, *batch_b), strict=True):
        right[at_b] = left[at_a]
    kept = [left[at] for at in batch_a] + [c for c in left + right if (c in left) != (c in right)]
    return apply("einsum", f"{''.join(left)},{''.join(right)}->{''.join(kept)}", a, b)


def _slice(x: Bounded, *, start_indices: Any, limit_indices: Any, strides: Any) -> Bounded:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _iota(*, dtype: Any, shape: Any, dimension: int, **options: Any) -> Bounded:
    return Bounded(np.indices(shape, dtype)[dimension])


_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint")
_SAME_NAME = "add exp exp2 expm1 log log1p sqrt tanh sin cos floor ceil sign square real imag conj"
_NUMPY_NAMES = {
    **{name: name for name in _SAME_NAME.split()},
    "add_any": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "neg": "negative",
    "abs": "absolute",
    "max": "maximum",
    "min": "minimum",
    "pow": "power",
    "round": "rint",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "not": "invert",
    "is_finite": "isfinite",
    "stop_gradient": "copy",
    "copy": "copy",
}
_REDUCTIONS = {
    "reduce_sum": "sum",
    "reduce_max": "max",
    "reduce_min": "min",
    "reduce_prod": "prod",
    "reduce_and": "all",
    "reduce_or": "any",
}
_RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "dot_general": _dot,
    "slice": _slice,
    "iota": _iota,
    "rsqrt": lambda x, **options: 1 / apply("sqrt", x),
    "integer_pow": lambda x, *, y: apply("power", x, y),
    "select_n": lambda which, if_not, if_so: apply("where", which, if_so, if_not),
    "convert_element_type": lambda x, *, new_dtype, **options: x.astype(new_dtype, copy=False),
    "reshape": lambda x, *, new_sizes, **options: x.reshape(new_sizes),
    "squeeze": lambda x, *, dimensions: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, *, permutation: x.transpose(permutation),
    "rev": lambda x, *, dimensions: apply("flip", x, tuple(dimensions)),
    "concatenate": lambda *parts, dimension: apply("concatenate", parts, dimension),
    "split": lambda x, *, sizes, axis: apply("split", x, np.cumsum(sizes)[:-1], axis),
    "argmax": lambda x, *, axes, **options: x.argmax(axes[0]),
    "argmin": lambda x, *, axes, **options: x.argmin(axes[0]),
}
