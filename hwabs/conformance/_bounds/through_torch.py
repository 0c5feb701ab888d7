"""Carrying an error through a PyTorch function, one ATen operator at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from hwabs._schema.reference import as_tuple
from hwabs.conformance._bounds.bounded import Bounded, Untraceable, apply, bounded, plain
from hwabs.conformance._bounds.elementwise import smooth
from hwabs.conformance._bounds.reductions import bilinear, linear, monotonic
from hwabs.protocols import Array


def traced(function: Callable[..., Any], *arrays: Bounded, **attributes: Any) -> list[Bounded]:
    tracer = _Tracer()
    tensors = [torch.from_numpy(array.value) for array in arrays]
    for tensor in tensors:
        tracer.errors(tensor)
    with tracer, sdpa_kernel(SDPBackend.MATH):  # the fused backward has no decomposition
        results = as_tuple(function(*tensors, **attributes))
    return [tracer.bounded(result) for result in results]


class _Tracer(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Each storage has a shadow that holds its errors, so that its views share them."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # A storage is kept alive here, so that no later one gets its address.
        self._shadows: dict[int, tuple[Any, int, Array]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would take seconds to import

    def errors(self, tensor: torch.Tensor) -> Array:
        storage, size = tensor.untyped_storage(), tensor.element_size()
        if storage.data_ptr() not in self._shadows or not storage.nbytes():
            self._shadows[storage.data_ptr()] = storage, size, np.zeros(storage.nbytes() // size)
        _, own_size, shadow = self._shadows[storage.data_ptr()]
        if own_size != size:
            raise Untraceable("a storage is viewed as another type")
        start, strides = shadow[int(tensor.storage_offset()) :], [8 * n for n in tensor.stride()]
        return np.lib.stride_tricks.as_strided(start, tuple(tensor.shape), strides)

    def bounded(self, given: Any) -> Any:
        if not isinstance(given, torch.Tensor):
            return given
        values = given.detach().resolve_conj().numpy()
        if given.untyped_storage().data_ptr() not in self._shadows:
            return bounded(values)  # a constant from outside the function
        is_statistic = getattr(given, "is_statistic", False)
        return Bounded(values, self.errors(given), is_statistic=is_statistic)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        if name == "lift_fresh" and args[0].is_floating_point() and args[0].numel() > 1:
            raise Untraceable("values came in from NumPy or from a list")
        if operator.namespace == "prims":
            with self:
                return operator.impl_aten(*args, **kwargs)
        with self:  # an operator that is only a composition of others
            if (results := operator.decompose(*args, **kwargs)) is not NotImplemented:
                return results
        if operator.is_view or name in _UNCHANGED or torch.Tag.inplace_view in operator.tags:
            return operator(*args, **kwargs)
        if (errors := self._rule(operator, name.removesuffix("_"), args, kwargs)) is None:
            if operator not in decomposition_table:
                raise Untraceable(name)
            with self:
                return decomposition_table[operator](*args, **kwargs)
        results = operator(*args, **kwargs)
        for result, found in zip(as_tuple(results), as_tuple(errors), strict=False):
            if isinstance(result, torch.Tensor):
                self.errors(result)[...] = found.error
                vars(result)["is_statistic"] = found.is_statistic
        return results

    def _rule(self, operator: Any, name: str, args: Any, kwargs: Mapping[str, Any]) -> Any:
        """The results as bounded arrays, or None if the operator has no rule."""
        if name in _FACTORIES:
            return bounded(args[-1] if name in ("fill", "full", "scalar_tensor") else 0)
        args, kwargs = tree_map(self.bounded, (args, dict(kwargs)))
        if name in _RULES:
            return _RULES[name](*args, **kwargs)
        if name in _SMOOTH:
            function = partial(_on_numpy, getattr(torch.ops.aten, name))
            return smooth(function, args[0], absolute=name == "erfc")
        kind = next((kind for kind, names in _KINDS.items() if name in names), None)
        pure = (
            getattr(getattr(torch.ops.aten, name), operator._overloadname, None) if kind else None
        )
        return pure and kind and kind(*_in_floats(pure, args, kwargs))


def _on_numpy(operator: Any, *args: Any, **kwargs: Any) -> Any:
    def as_tensor(given: Any) -> Any:
        is_array = isinstance(given, np.ndarray | np.generic)
        return torch.from_numpy(np.array(given)) if is_array else given

    return operator(*tree_map(as_tensor, args), **tree_map(as_tensor, kwargs)).numpy()


def _in_floats(operator: Any, args: Any, kwargs: Any) -> tuple[Any, ...]:
    """The operator as a function of its data alone, followed by those operands.

    The data are the tensors of the first one's type. The others are indices or masks.
    """
    leaves, tree = tree_flatten((args, kwargs))
    tensors = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, Bounded)}
    first = next(iter(tensors.values()))
    data = [at for at, x in tensors.items() if x is first or x.dtype.kind == "f"]
    if first.dtype.kind != "f":
        data = [at for at, x in tensors.items() if x.dtype == first.dtype]
    fixed = [
        leaf.exact() if at in tensors and at not in data else leaf for at, leaf in enumerate(leaves)
    ]

    def function(*arrays: Array) -> Any:
        given = dict(zip(data, arrays, strict=True))
        args, kwargs = tree_unflatten([given.get(at, x) for at, x in enumerate(fixed)], tree)
        return _on_numpy(operator, *args, **kwargs)

    return function, *(tensors[at] for at in data)


def _moved(function: Any, *operands: Bounded) -> Bounded:
    if not any(x.error.any() for x in operands):
        return Bounded(0.0)
    # A fill value is among the results, and is told apart by not moving with the errors.
    errors = function(*(x.error for x in operands))
    return Bounded(
        errors, np.where(errors == function(*(x.error * 0 for x in operands)), 0, errors)
    )


def _axes(dim: Any) -> Any:
    return tuple(dim) or None if isinstance(dim, Sequence) else dim


def _reduction(name: str) -> Any:
    def rule(x: Bounded, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        return apply(name, x, _axes(dim), keepdims=keepdim)

    return rule


def _extreme(name: str) -> Any:
    def rule(x: Bounded, *args: Any, **kwargs: Any) -> Any:
        return _reduction(name)(x, *args, **kwargs), _reduction(f"arg{name}")(x, *args, **kwargs)

    return rule


def _var(x: Bounded, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    ddof = 1 if correction is None else correction
    return apply("var", x, _axes(dim), ddof=ddof, keepdims=keepdim)


def _sort(x: Bounded, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    signed = apply("negative", x) if descending else x
    return apply("sort", signed, dim), apply("argsort", signed, dim)


def _topk(x: Bounded, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return tuple(apply("take", part, np.arange(k), dim) for part in _sort(x, dim, largest))


def _converted(x: Bounded, dtype: Any = None, **options: Any) -> Any:
    return apply("astype", x, str(dtype).removeprefix("torch.")) if dtype else x


def _scaled(x: Any, by: Any) -> Any:
    return x if by == 1 else apply("multiply", x, by)


def _convolution(x: Bounded, weight: Bounded, bias: Any, *options: Any) -> Any:
    def product(a: Array, b: Array) -> Any:
        return _on_numpy(torch.ops.aten.convolution, a, b, None, *options)

    result = bilinear(product, x, weight)
    return result if bias is None else result + bias.reshape(-1, *[1] * (x.ndim - 2))


def _where(condition: Bounded, a: Any, b: Any) -> Any:
    return apply("where", condition, a, b)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_UNCHANGED = _words("_unsafe_view is_same_size sym_size sym_stride")
_FACTORIES = _words(
    "arange empty empty_like empty_strided empty_permuted eye fill full full_like new_empty "
    "new_full new_ones new_zeros ones ones_like scalar_tensor zero zeros zeros_like"
)
_SMOOTH = _words("erf erfc sigmoid")
_KINDS: dict[Any, frozenset[str]] = {
    _moved: _words(
        "cat stack constant_pad_nd embedding flip gather index index_select repeat roll scatter "
        "select_backward slice_backward select_scatter slice_scatter tril triu"
    ),
    linear: _words("cumsum index_add index_put scatter_add embedding_dense_backward"),
    bilinear: _words("mm bmm mv dot"),
    monotonic: _words("amax amin"),
}
_SAME_NAME = (
    "exp exp2 expm1 log log2 log10 log1p sqrt tanh sinh cosh sin cos floor ceil trunc sign round "
    "reciprocal maximum minimum logaddexp isnan isinf isneginf logical_and logical_or logical_not "
    "bitwise_and bitwise_or bitwise_xor floor_divide remainder fmod hypot"
)
_OTHER_NAME = {
    "abs": "absolute",
    "neg": "negative",
    "mul": "multiply",
    "div": "divide",
    "pow": "power",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "bitwise_not": "invert",
    "clamp": "clip",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
}
_RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, name) for name in _SAME_NAME.split()},
    **{name: partial(apply, other) for name, other in _OTHER_NAME.items()},
    **{
        name: _reduction(name) for name in ("sum", "mean", "prod", "any", "all", "argmax", "argmin")
    },
    "add": lambda a, b, alpha=1: apply("add", a, _scaled(b, alpha)),
    "sub": lambda a, b, alpha=1: apply("subtract", a, _scaled(b, alpha)),
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "relu": lambda x: apply("maximum", x, 0),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "var": _var,
    "var_mean": lambda x, dim=None, *, correction=None, keepdim=False: (
        _var(x, dim, correction=correction, keepdim=keepdim),
        _reduction("mean")(x, dim, keepdim),
    ),
    "cumprod": lambda x, dim, dtype=None: apply("cumprod", x, dim),
    "sort": _sort,
    "topk": _topk,
    "where": _where,
    "masked_fill": lambda x, mask, value: _where(mask, value, x),
    "clone": lambda x, **options: x,
    "copy": lambda target, source, *options: apply("astype", source, plain(target).dtype),
    "_to_copy": _converted,
    "_local_scalar_dense": lambda x: Bounded(x.exact()),
    "convolution": _convolution,
}
