"""segsum. A shape is sequences x length.

No route takes differences of prefix sums, because one -inf, or one large step, would ruin all that
follow it.
"""

from collections.abc import Sequence

import numpy as np

from benchmarks.workload import (
    Array,
    Fixed,
    Kind,
    Route,
    Workload,
    wide_array,
    wide_tensor,
)

# The range of each step. Fast decays reach the subnormals within a few dozen steps.
_STEPS = {"slow": (-0.02, 0.0), "fast": (-6.0, -1.0), "mixed": (-0.1, 0.1)}
_KINDS = (
    Kind("one-row", {"T": (16, 128)}, multiple=8),
    Kind("short", {"T": (3, 24)}, (3e4, 1e6)),
    Kind("slow-decay", {"T": (64, 256)}, (3e5, 6e6), multiple=32),
    Kind("fast-decay", {"T": (64, 256)}, (3e5, 6e6), multiple=32, settings={"decay": "fast"}),
    Kind("odd-mixed-signs", {"T": (33, 400)}, (1e5, 3e6), odd=True, settings={"decay": "mixed"}),
    Kind("one-long", {"T": (1500, 4096)}),
    Kind("huge", {"T": (128, 256)}, (2.5e7, 4e7), multiple=128),
)


def _steps(
    op: str, arrays: dict[str, Array], rng: np.random.Generator, decay: str = "slow"
) -> dict[str, Array]:
    return {"x": rng.uniform(*_STEPS[decay], arrays["x"].shape).astype(arrays["x"].dtype)}


def _torch_routes(op: str) -> Sequence[Route]:
    from torch import Tensor

    def scan_columns(x: Tensor) -> Tensor:
        length = x.shape[-1]
        steps = wide_tensor(x)[:, :, None].expand(-1, -1, length).tril(-1)
        return steps.cumsum_(-2).exp_().tril_().to(x.dtype)

    def scan_rows(x: Tensor) -> Tensor:
        """The scan runs along memory, which is quicker, and the result is then transposed."""
        length = x.shape[-1]
        steps = wide_tensor(x)[:, None, :].expand(-1, length, -1).triu(1)
        return steps.cumsum_(-1).exp_().triu_().to(x.dtype).mT.contiguous()

    return [scan_columns, scan_rows]


def _jax_routes(op: str) -> Sequence[Route]:
    import jax
    import jax.numpy as jnp

    def scan_columns(x: jax.Array) -> jax.Array:
        steps = jnp.where(jnp.tri(x.shape[-1], k=-1, dtype=bool), wide_array(x)[:, :, None], 0)
        return jnp.tril(jnp.exp(jnp.cumsum(steps, -2))).astype(x.dtype)

    return [scan_columns]


_ONNX_NODES = """
    wide = Cast<to = $wide>(x)
    column = Unsqueeze(wide, last)
    length = Shape<start = -1>(x)
    square = Expand(column, length)
    below = Squeeze(last)
    steps = Trilu<upper = 0>(square, below)
    down = Squeeze(second_last)
    sums = CumSum(steps, down)
    decays = Exp(sums)
    lower = Trilu<upper = 0>(decays)
    y = CastLike(lower, x)
"""

WORKLOADS = [
    Workload(
        "segsum",
        goal=15,
        axes=("...", "T"),
        fixed=[Fixed((24, 64)), Fixed((48, 256))],
        kinds=_KINDS,
        scaling=(200, 256),
        special_values=_steps,
        torch_routes=_torch_routes,
        jax_routes=_jax_routes,
        onnx_nodes=lambda op, dtype: _ONNX_NODES,
    )
]
