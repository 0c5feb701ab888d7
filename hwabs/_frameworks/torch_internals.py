"""Every private name of torch's that hwabs uses. None of them has a public equal."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

_C: Any = torch._C
_MODE_KEYS = (_C._TorchDispatchModeKey.PROXY, _C._TorchDispatchModeKey.FAKE)
_PRE_DISPATCH = _C.DispatchKey.PreDispatch

is_transformed: Callable[[], bool] = _C._are_functorch_transforms_active  # by torch.func
without_function_modes = _C.DisableTorchFunction
without_dispatch_modes = _C._DisableTorchDispatch
below_autograd = _C._AutoDispatchBelowAutograd
fused_transformer_layer = torch._transformer_encoder_layer_fwd

_count_dispatch_modes = _C._len_torch_dispatch_stack
has_function_mode: Callable[[], bool] = _C._is_torch_function_mode_enabled
_is_jit_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]


def is_plain_eager() -> bool:
    """Whether no mode, trace, transform or forward-mode gradient is watching torch's calls."""
    return not (
        _count_dispatch_modes()
        or has_function_mode()
        or is_transformed()
        or _is_jit_tracing()
        or forward_ad._current_level >= 0
    )


def is_tracing() -> bool:
    """Whether torch is recording its calls, or running them on fake tensors."""
    return bool(
        _is_jit_tracing()
        or (_count_dispatch_modes() and any(map(_C._get_dispatch_mode, _MODE_KEYS)))
        or _C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
    )
