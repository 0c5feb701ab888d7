"""The IPU simulator: the time to plan, and the time to run against the cpu target's."""

import tracemalloc
from functools import partial

import numpy as np

import hwabs
from hwabs.bench import race, seconds_text
from hwabs.text import bytes_text

OPS = ("layer_norm", "norm_ce")
PLANS = [(128, 1), (17_663, 1), (10_000_000, 1), (10_000_000, 4), (10_000_000, 33)]  # rows, IPUs
RUNS = [(1472, 4096), (4096, 768), (17_663, 768), (50_000, 100), (8192, 4096)]


def main() -> None:
    print("Planning, float16 (goal: under 5 ms, and no tensor allocated)")
    for op in OPS:
        for rows, ipus in PLANS:
            _time_planning(op, rows, ipus)
    print("\nRunning, as a multiple of the cpu target's time (goal: 5 at most)")
    for op in OPS:
        for dtype in ("float16", "float32"):
            for shape in RUNS:
                _time_running(op, shape, dtype)


def _time_planning(op: str, rows: int, ipus: int) -> None:
    target = hwabs.get_target("ipu_mk2", tiles=1472 * ipus)
    plan = partial(hwabs.plan, op, hwabs.ArraySpec((rows, 768), "float16"), target=target)
    seconds = race({"plan": plan}, seconds=0.05, rounds=1)["plan"].best
    tracemalloc.start()
    plan()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(
        f"  {op:11}{rows:>9}x768 {ipus:>3} IPUs {seconds_text(seconds):>9} {bytes_text(peak):>11}"
    )


def _time_running(op: str, shape: tuple[int, int], dtype: str) -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32).astype(dtype)
    scale, bias = rng.standard_normal((2, shape[1])).astype(dtype)
    targets = {
        "cpu": hwabs.get_target("cpu"),
        "stable": hwabs.get_target("ipu_mk2"),
        "vendor": hwabs.get_target("ipu_mk2", stable_algo=False),
    }
    call = partial(hwabs.dispatch, op, x, scale, bias)
    timings = race({name: partial(call, target=target) for name, target in targets.items()})
    cpu = timings.pop("cpu").best
    ratios = "  ".join(f"{name} {timing.best / cpu:4.1f}x" for name, timing in timings.items())
    print(f"  {op:11}{hwabs.ArraySpec.of(x)!s:>18}  cpu {seconds_text(cpu):>8}  {ratios}")


if __name__ == "__main__":
    main()
