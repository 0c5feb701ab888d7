"""The quick way from ordinary host tensors to NumPy views, which every small call takes.

This only decides whether a tensor is ordinary. `torch_memory` has the careful way, and says why.

Making a view takes about as long as a small kernel does, so views are cached by address and layout.
A cached view must not keep a tensor's memory alive. So it is only lent, and `take_back` makes it an
owner of the memory if the borrower has kept it.
"""

from collections.abc import Hashable, Sequence
from sys import getrefcount
from typing import Any

from numpy import ndarray
from torch import Tensor, is_grad_enabled

from hwabs._frameworks.library import UNTYPED
from hwabs._frameworks.torch_memory import PLAIN_TYPES, layout_of, memory_at

Place = tuple[Any, ...]  # a storage's address and size; a tensor's offset, shape, strides and dtype
Cached = tuple[Any, Hashable, Place]  # a view, a key for its layout, and its own key
Loans = list[tuple[Cached, object]]  # each with its tensor's storage

_MAX_CACHED = 1024
_cache: dict[Place, Cached] = {}
_NOT_PLAIN: tuple[tuple[()], None, bool, Loans] = ((), None, False, [])
_UNLENT = (object(),)
_UNKEPT = getrefcount(_UNLENT[0])  # measured, since it depends on Python's version


def lend_views(arrays: Sequence[Any]) -> tuple[tuple[Any, ...], Hashable, bool, Loans]:
    """The arrays with a view for each tensor, a key for the layouts, whether any is a list, loans.

    It gives no arrays unless each is a NumPy array, a list, None, or a tensor that needs no
    gradients and whose values lie in host memory as they are.
    """
    views: tuple[Any, ...] = ()
    key: Hashable = None
    has_lists, loans = False, []
    for array in arrays:
        if array is None:
            key = (key,)
        elif type(array) in PLAIN_TYPES:
            try:
                storage = array.untyped_storage()
                place = (
                    storage.data_ptr(),
                    storage.nbytes(),
                    array.storage_offset(),
                    array.shape,
                    array.is_contiguous() or array.stride(),
                    array.dtype,
                )
            except RuntimeError:
                return _NOT_PLAIN
            if not array.is_cpu or array.is_neg() or (array.requires_grad and is_grad_enabled()):
                return _NOT_PLAIN
            if not (cached := _cache.get(place) or _new_view(place, array)):
                return _NOT_PLAIN
            loans.append((cached, storage))
            array, key = cached[0].view(), (key, cached[1])  # a kernel may reshape its own in place
        elif type(array) is ndarray:
            key = (key, array.shape, array.dtype, array.flags.num)
        elif not (has_lists := type(array) in UNTYPED):
            return _NOT_PLAIN
        views += (array,)
    return views, key, has_lists, loans


def take_back(loans: Loans) -> None:
    """End the loans. The caller has dropped its own references to the views."""
    for cached, storage in loans:
        if getrefcount(cached[0]) > _UNKEPT:
            cached[0].base.owner = storage
            _cache.pop(cached[2], None)


def _new_view(place: Place, tensor: Tensor) -> Cached | None:
    address, held, offset, shape, _, dtype = place
    layout = layout_of(shape, tensor.stride(), dtype)
    # A complex tensor may be lazily conjugated, which its place does not show.
    if layout is None or dtype.is_complex or not address or layout.bytes_needed(offset) > held:
        return None
    if len(_cache) >= _MAX_CACHED:
        _cache.clear()
    spec, size = layout.spec, dtype.itemsize
    view = ndarray(spec.shape, spec.dtype, memory_at(address), offset * size, layout.strides)
    _cache[place] = cached = (view, (layout, address % size), place)
    return cached
