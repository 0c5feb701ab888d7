"""What the backend offers. Everything heavy is named by string, and imported on first use."""

from collections.abc import Sequence
from typing import Any

import hwabs
from hwabs_ascend_sim.chips import ASCEND_310P, ASCEND_950, PARTS_910B, TARGETS, AscendTarget

_WITHOUT_BFLOAT16 = ("float32", "float16")
_WITH_BFLOAT16 = (*_WITHOUT_BFLOAT16, "bfloat16")


def _kernel(op: str, targets: Sequence[AscendTarget], dtypes: Sequence[str]) -> hwabs.Kernel:
    return hwabs.Kernel(
        op,
        prepare=f"hwabs_ascend_sim.kernels:{op}.prepare",
        plan=f"hwabs_ascend_sim.kernels:{op}.plan",
        targets=targets,
        dtypes=dtypes,
    )


@hwabs.hookimpl
def hwabs_targets() -> list[AscendTarget]:
    return list(TARGETS)


@hwabs.hookimpl
def hwabs_kernels() -> list[hwabs.Kernel]:
    kernels = [_kernel("segsum", PARTS_910B, _WITH_BFLOAT16)]
    for op in ("normalize", "layer_norm"):
        kernels.append(_kernel(op, [*PARTS_910B, ASCEND_310P], _WITHOUT_BFLOAT16))
        kernels.append(_kernel(op, [ASCEND_950], _WITH_BFLOAT16))
    return kernels


@hwabs.hookimpl
def hwabs_cycles(
    target: hwabs.Target, instruction: str, shapes: Sequence[Sequence[int]], dtype: Any
) -> int | None:
    if not isinstance(target, AscendTarget):
        return None
    from hwabs_ascend_sim.cycle_model import instruction_cycles

    return instruction_cycles(instruction, shapes, dtype)
