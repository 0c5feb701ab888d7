"""The Ascend simulator: its own speed, the tuned planner's gain, and its time model's error."""

import statistics
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import hwabs
from benchmarks import ascend_timings
from hwabs.bench import race, seconds_text
from hwabs.cli.output import print_table
from hwabs.dtypes import as_dtype
from hwabs.text import size_text
from hwabs_ascend_sim import kernels

PLANNERS = ("vendor", "tuned")
PLAN_LIMIT_SECONDS = 5e-3
RUN_LIMIT = 20
PLANS = [
    ("segsum", (24, 8, 256), "float32"),
    ("segsum", (8, 80, 16, 256), "bfloat16"),
    ("segsum", (1, 32769, 256), "float32"),
    ("segsum", (100, 30000), "float16"),
    ("normalize", (4096, 768), "float16"),
    ("layer_norm", (1_000_000, 4096), "float32"),
]
RUNS = [
    ("segsum", (48, 256), "float32"),
    ("segsum", (24, 8, 256), "float32"),
    ("segsum", (24, 8, 256), "float16"),
    ("segsum", (2, 32, 64, 64), "float32"),
    ("segsum", (32, 32, 128), "bfloat16"),
    ("segsum", (4096,), "float32"),
    ("normalize", (4096, 768), "float32"),
    ("normalize", (4096, 768), "float16"),
    ("layer_norm", (4096, 768), "float32"),
    ("layer_norm", (4096, 768), "float16"),
    ("layer_norm", (65536, 64), "float32"),
    ("layer_norm", (2048, 4096), "float32"),
]
# Batch, heads and sequence length, with the heads of the 130M, 1.3B and 2.7B models.
MAMBA_2_CALLS = list(product([1, 8], [24, 64, 80], [256, 2048, 8192]))
CHUNK_SIZES = (64, 128, 256)


def _target(planner: str) -> Any:
    return hwabs.get_target("ascend_910b1", planner=planner)


def _arrays(op: str, shape: tuple[int, ...], dtype: str) -> list[Any]:
    uniform: Any = partial(np.random.default_rng(0).random, dtype=np.float32)
    x = (-uniform(shape) / 10).astype(as_dtype(dtype))
    row_statistics = [uniform(shape[:-1]) for _ in range(2 if op == "normalize" else 0)]
    weights = [uniform(shape[-1:]).astype(x.dtype) for _ in range(0 if op == "segsum" else 2)]
    return [x, *row_statistics, *weights]


def _plan_row(op: str, shape: tuple[int, ...], dtype: str) -> list[str]:
    """The planner is called directly, because `hwabs.plan` would answer from its cache."""
    specs, attrs = [hwabs.ArraySpec(shape, dtype)], {}
    if op != "segsum":
        specs += [hwabs.ArraySpec(shape[:-1], "float32")] * (2 if op == "normalize" else 0)
        specs += [hwabs.ArraySpec(shape[-1:], dtype)] * 2
        attrs = {"eps": 1e-5}
    plan = getattr(kernels, op).plan
    times = race({name: partial(plan, _target(name), *specs, **attrs) for name in PLANNERS})
    return [op, size_text(shape), dtype, *(seconds_text(times[name].best) for name in PLANNERS)]


def _run_row(op: str, shape: tuple[int, ...], dtype: str) -> list[str]:
    call = partial(getattr(hwabs, op), *_arrays(op, shape, dtype))
    targets = {"cpu": "cpu", **{name: _target(name) for name in PLANNERS}}
    times = race({name: partial(call, target=target) for name, target in targets.items()})
    ratios = (f"{times[name].best / times['cpu'].best:.1f}x" for name in PLANNERS)
    return [op, size_text(shape), dtype, seconds_text(times["cpu"].best), *ratios]


def _gain_row(chunk: int) -> list[str]:
    plans = [
        [hwabs.plan("segsum", x, target=_target(name)) for name in PLANNERS]
        for (batch, heads, length), dtype in product(MAMBA_2_CALLS, ["float32", "bfloat16"])
        for x in [hwabs.ArraySpec((batch, heads, length // chunk, chunk), dtype)]
    ]
    compute = [vendor.compute_cycles / tuned.compute_cycles for vendor, tuned in plans]
    time = [vendor.seconds / tuned.seconds for vendor, tuned in plans]
    figures = statistics.geometric_mean(compute), min(compute), statistics.geometric_mean(time)
    return [str(chunk), *(f"{figure:.2f}x" for figure in figures)]


def main() -> None:
    call = ["op", "size", "dtype"]
    print(f"Making a plan (limit {seconds_text(PLAN_LIMIT_SECONDS)})")
    print_table([*call, ">vendor", ">tuned"], [_plan_row(*case) for case in PLANS])
    print(f"\nSimulating a call, over the cpu target's time (limit {RUN_LIMIT}x)")
    print_table([*call, ">cpu", ">vendor", ">tuned"], [_run_row(*case) for case in RUNS])
    print("\nsegsum on Mamba-2 shapes, vendor over tuned, estimated (goal 2x in compute cycles)")
    print_table(["T", ">compute cycles", ">least", ">time"], map(_gain_row, CHUNK_SIZES))
    print("\nThe time model beside published timings")
    ascend_timings.main()
