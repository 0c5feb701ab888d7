"""Running an unchanged PyTorch model's norms and look-ups on a target."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from hwabs._dispatch import dispatcher
from hwabs._dispatch.current_target import TargetLike, current
from hwabs._dispatch.introspection import explain
from hwabs._dispatch.profiling import PROFILES, record
from hwabs._frameworks import torch_internals
from hwabs._frameworks.torch_memory import PLAIN_TYPES, check_holds_values, spec_of
from hwabs._frameworks.torch_transforms import needs_gradients
from hwabs._frameworks.torch_views import lend_views
from hwabs._plugins.registry import REGISTRY
from hwabs._specs import ArraySpec
from hwabs.errors import ArgumentError, CapacityError, HwabsError, UnsupportedError
from hwabs.protocols import Target

__all__ = ["offload"]


@contextmanager
def offload(target: TargetLike | None = None, *, strict: bool = False) -> Iterator[None]:
    """Run torch's `layer_norm`, `embedding` and padded `embedding_bag` on `target`.

    A call stays with torch if no target takes it, or if torch means something else by it.
    `hwabs.profile` lists those calls with the reason; with `strict` they raise instead.
    """
    with _Offload(current(REGISTRY.table(), target), strict):
        yield


class _Translation(NamedTuple):
    """A torch call in our terms."""

    arrays: tuple[Tensor | None, ...]
    attributes: dict[str, Any]  # all of the op's, in its order
    shape: Sequence[int] | None = None  # of torch's result, where ours has another


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise UnsupportedError(otherwise)


def _layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> _Translation:
    shape = tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else ()
    weights = [tensor for tensor in (weight, bias) if tensor is not None]
    fits = input.shape[-len(shape) :] == shape and all(w.shape == shape for w in weights)
    _require(shape and fits, "the shapes do not match normalized_shape")
    dtypes = {tensor.dtype for tensor in weights}
    is_mixed = dtypes == {torch.float32} and input.dtype.itemsize == 2
    _require(dtypes <= {input.dtype} or is_mixed, "torch does not take this mix of dtypes")
    is_autocast = input.is_cuda and torch.is_autocast_enabled("cuda")
    _require(not is_autocast or input.dtype.itemsize > 2, "autocast would give float32")
    if len(shape) == 1:
        return _Translation((input, weight, bias), {"eps": eps})
    rows = (None if t is None else t.flatten(-len(shape)) for t in (input, weight, bias))
    return _Translation(tuple(rows), {"eps": eps}, input.shape)


def _embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    *for_training: Any,
    **more_for_training: Any,
) -> _Translation:
    _require(max_norm is None, "max_norm rewrites the table")
    _require(input.dtype in (torch.int32, torch.int64), "torch takes only int32 and int64 ids")
    _require(weight.ndim == 2, "the table is not a matrix")
    rows = weight.shape[0]
    _require(padding_idx is None or -rows <= padding_idx < rows, "padding_idx is not a row")
    if input.numel():
        low, high = torch.aminmax(input)
        _require(int(low) >= 0 and int(high) < rows, "some ids are outside the table")
    return _Translation((weight, input), {})


def _bare_embedding(weight: Tensor, indices: Tensor, *args: Any, **kwargs: Any) -> _Translation:
    return _embedding(indices, weight)


def _embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: Tensor | None = None,
    padding_idx: int | None = None,
    **for_training: Any,
) -> _Translation:
    is_padded = input.ndim == 2 and offsets is None and input.shape[1] > 0
    _require(is_padded, "the bags are not the rows of a padded matrix of ids")
    _require(mode in ("mean", "sum"), f"the mode is {mode!r}")
    _require(per_sample_weights is None, "it has per_sample_weights")
    arrays = _embedding(input, weight, padding_idx, max_norm).arrays
    _require(padding_idx in (None, 0, -len(weight)), f"padding_idx is {padding_idx}, not 0")
    return _Translation(arrays, {"mode": mode, "min_id": 0 if padding_idx is None else 1})


def _stays(reason: str, *args: Any, **kwargs: Any) -> _Translation:
    raise UnsupportedError(reason)


_ATEN = torch.ops.aten  # what an exported model calls
_MORE_RESULTS = partial(_stays, "this form gives more results than one")
_TRANSLATORS: dict[Any, tuple[str, Callable[..., _Translation]]] = {
    functional.layer_norm: ("layer_norm", _layer_norm),
    torch.layer_norm: ("layer_norm", _layer_norm),
    _ATEN.layer_norm.default: ("layer_norm", _layer_norm),
    torch.native_layer_norm: ("layer_norm", _MORE_RESULTS),
    _ATEN.native_layer_norm.default: ("layer_norm", _MORE_RESULTS),
    torch_internals.fused_transformer_layer: (
        "layer_norm",
        partial(_stays, "torch.compile chose the fused transformer layer"),
    ),
    functional.embedding: ("sparse_embedding", _embedding),
    torch.embedding: ("sparse_embedding", _bare_embedding),
    _ATEN.embedding.default: ("sparse_embedding", _bare_embedding),
    functional.embedding_bag: ("embedding_pooling", _embedding_bag),
    torch.embedding_bag: ("embedding_pooling", _MORE_RESULTS),
    _ATEN.embedding_bag.padding_idx: ("embedding_pooling", _MORE_RESULTS),
}


def _check_tensors(tensors: Sequence[Tensor]) -> None:
    _require(not torch_internals.is_tracing(), "a trace would freeze the result")
    if torch_internals.is_plain_eager() and lend_views(tensors)[0]:
        return  # the usual case, known in less time
    _require(not torch_internals.is_transformed(), "it is inside torch.vmap or another transform")
    for tensor in tensors:
        check_holds_values("each tensor", tensor)
        _require(type(tensor) in PLAIN_TYPES, "a tensor is of a subclass")
        _require(not needs_gradients(tensor), "gradients are needed; see torch.no_grad()")
        _require(tensor.device == tensors[0].device, "the tensors are on different devices")


def _specs(tensors: Sequence[Tensor]) -> Iterator[ArraySpec]:
    """For the profile, floats first. A spec cannot describe a nested or a quantised tensor."""
    for tensor in sorted(tensors, key=lambda tensor: not tensor.is_floating_point()):
        with suppress(ArgumentError):
            yield spec_of("a tensor", tensor)


class _Offload(TorchFunctionMode):
    """While any mode is active, torch's fused transformer layer calls its parts one by one."""

    def __init__(self, targets: tuple[Target, ...], strict: bool) -> None:
        super().__init__()
        self.targets, self.strict = targets, strict

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _TRANSLATORS:
            run = self._run
            if torch.compiler.is_dynamo_compiling():
                run = torch.compiler.disable(run)  # type: ignore[no-untyped-call]
            return run(func, args, kwargs or {})
        return func(*args, **kwargs) if kwargs else func(*args)

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        op, translate = _TRANSLATORS[func]
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        call = None
        try:
            _check_tensors(tensors)
            call = translate(*args, **kwargs)
            values = tuple(call.attributes.values())
            result = dispatcher.call(f"hwabs.{op}", call.arrays, values, self.targets, None)
        except (ArgumentError, CapacityError, UnsupportedError) as error:
            refusal = error
            is_refused, plan = (True, None) if call is None else self._examine(op, call)
            if not is_refused:
                raise  # the kernel's own error
        else:
            # Detached, since autograd forbids a view some of what torch's own result may do.
            return result if call.shape is None else result.view(call.shape).detach()
        if self.strict:
            raise type(refusal)(f"{func.__name__} was not offloaded: {refusal}") from None
        start = perf_counter()
        result = func(*args, **kwargs)
        if PROFILES.get():
            seconds = perf_counter() - start
            record(op, None, tuple(_specs(tensors)), start, seconds, plan, str(refusal))
        return result

    def _examine(self, op: str, call: _Translation) -> tuple[bool, Any]:
        """Whether dispatch refused the call before any kernel ran, and a plan that did not fit."""
        try:
            found = explain(f"hwabs.{op}", *call.arrays, target=self.targets, **call.attributes)
        except HwabsError:
            return True, None
        plans = [verdict.plan for verdict in found.verdicts if verdict.plan is not None]
        return found.winner is None, plans[0] if plans else None
