"""The `cpu` target, its kernels and the `fuse` command."""

from pathlib import Path

import hwabs
from hwabs import simd
from hwabs.dtypes import FLOATS

_USUAL_L2_BYTES = 1 << 20

# Narrower ids are widened beforehand, which spares a compilation for each of their types.
_IDS = ("int32", "int64", "uint64")
_DTYPES: dict[str, dict[str, tuple[str, ...]]] = {
    "layer_norm": {"x": FLOATS},
    "norm_ce": {"x": FLOATS},
    "normalize": {"x": FLOATS},
    "segsum": {"x": FLOATS},
    "sparse_embedding": {"table": FLOATS, "ids": _IDS},
    "pooling": {"values": FLOATS, "ids": ("bool", *_IDS)},
    "embedding_pooling": {"table": FLOATS, "ids": _IDS},
}
# These are read where they lie, whatever their strides.
_STRIDED = ("table", "values")


@hwabs.hookimpl
def hwabs_targets() -> list[hwabs.TargetSpec]:
    description = "this machine's processor, with vector instructions and threads"
    return [hwabs.TargetSpec("cpu", simd.usable_cores(), 1, _l2_bytes(), description=description)]


@hwabs.hookimpl
def hwabs_kernels() -> list[hwabs.Kernel]:
    return [
        hwabs.Kernel(
            op,
            prepare=f"hwabs_xla_cpu.launches:{op}",
            dtypes=dtypes,
            strided=[name for name in dtypes if name in _STRIDED],
            unaligned=True,
        )
        for op, dtypes in _DTYPES.items()
    ]


@hwabs.hookimpl
def hwabs_commands() -> dict[str, str]:
    return {"fuse": "hwabs_xla_cpu.fusion.command:command"}


def _l2_bytes() -> int:
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return int(size.strip().removesuffix("K")) * 1024 or _USUAL_L2_BYTES
    except (OSError, ValueError):
        return _USUAL_L2_BYTES
