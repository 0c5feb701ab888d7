"""The entry point. Every process that uses hwabs loads it, so it imports no torch or Triton."""

import hwabs
from hwabs_cuda.targets import CudaTarget, InterpreterTarget

_DTYPES = ("float32", "float16", "bfloat16")
_MODULES = {
    "layer_norm": "norms",
    "norm_ce": "norms",
    "normalize": "norms",
    "segsum": "segsum",
    "sparse_embedding": "embedding",
    "pooling": "embedding",
    "embedding_pooling": "embedding",
}
_WIDEST_ROW = 1 << 30


@hwabs.hookimpl
def hwabs_targets() -> list[hwabs.Target]:
    return [CudaTarget(), InterpreterTarget()]


@hwabs.hookimpl
def hwabs_kernels() -> list[hwabs.Kernel]:
    return [
        hwabs.Kernel(
            op, prepare=f"hwabs_cuda.kernels.{module}:{op}", dtypes=_DTYPES, declines=_too_wide
        )
        for op, module in _MODULES.items()
    ]


def _too_wide(target: hwabs.Target, first: hwabs.ArraySpec, *_: object, **__: object) -> str | None:
    """Offsets are int64, but a row's own width is an int32 in the kernels."""
    if first.shape[-1] > _WIDEST_ROW:
        return f"a row may have {_WIDEST_ROW:,} values at most, got {first.shape[-1]:,}"
    return None
