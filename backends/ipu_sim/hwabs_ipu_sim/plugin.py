"""The hooks. Every process loads this file, so the simulator itself is named, not imported."""

import hwabs
from hwabs_ipu_sim.target import TARGETS, IpuTarget

# Past this, a tile's cycles could overflow the 64 bits that a plan holds them in.
_MAX_BYTES = 1 << 56


@hwabs.hookimpl
def hwabs_targets() -> list[IpuTarget]:
    return list(TARGETS)


@hwabs.hookimpl
def hwabs_kernels() -> list[hwabs.Kernel]:
    return [
        hwabs.Kernel(
            op,
            prepare="hwabs_ipu_sim.simulator:prepare",
            plan=f"hwabs_ipu_sim.plans:plan_{op}",
            declines=declines,
            dtypes=["float16", "float32"],
        )
        for op, declines in (("layer_norm", _declines_size), ("norm_ce", _declines_training))
    ]


def _declines_size(target: IpuTarget, x: hwabs.ArraySpec, *_: object, eps: float) -> str | None:
    if max(x.nbytes, x.shape[-1]) > _MAX_BYTES:
        return f"x, of shape {x.shape}, is past the planner's limit of 2**56 bytes"
    return None


def _declines_training(target: IpuTarget, x: hwabs.ArraySpec, *_: object, eps: float) -> str | None:
    if target.ipu_tiles < 2:
        return "norm_ce keeps scale and bias on a tile each, so tiles_per_ipu must be 2 or more"
    return _declines_size(target, x, eps=eps)
