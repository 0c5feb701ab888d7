"""The timing routine behind `hwabs bench`, `hwabs compare` and the benchmarks.

Clocks drift and neighbours come and go, so only ratios from one `race` mean much.
"""

import gc
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat

import attrs

from hwabs.errors import ArgumentError

# Long enough to hide the clock's cost, or a device's wait; short enough to fall between interrupts.
_BATCH_SECONDS = {"host": 100e-6, "device": 2e-3}
# The kernel books another thread's CPU time once a tick, and a tick can be this long.
_TICK_SECONDS = 0.01
_LONGEST_SPIN_SECONDS = 0.5


@attrs.frozen
class Contestant:
    """A call that returns before its work is done, and the `wait` that blocks until it is."""

    call: Callable[[], object]
    wait: Callable[[], object] | None = None


@attrs.frozen
class Timing:
    """Seconds per call: the best and the median of the timed batches, which held `calls` in all."""

    best: float
    median: float
    calls: int


def race(
    contestants: Mapping[str, Callable[[], object] | Contestant],
    *,
    seconds: float = 0.1,
    rounds: int = 3,
) -> dict[str, Timing]:
    """Time the contestants in turn, `rounds` times over, giving each about `seconds` in all.

    Each is first called once off the clock, so compiling is not counted. A turn starts only when
    the last one's threads have stopped spinning, and holds at least one call, however slow.
    """
    if not (0 <= seconds < math.inf and rounds > 0):
        raise ArgumentError(f"a race needs a time and a round, got {seconds=} and {rounds=}")
    entrants = {
        name: entry if isinstance(entry, Contestant) else Contestant(entry)
        for name, entry in contestants.items()
    }
    for entrant in entrants.values():
        _time_batch(entrant, 1)
    batches: dict[str, list[tuple[int, float]]] = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, entrant in entrants.items():
            _wait_for_idle_threads()
            with _collector_paused():
                batches[name] += _take_turn(entrant, seconds / rounds)
    return {name: _summarise(timed) for name, timed in batches.items()}


def _take_turn(entrant: Contestant, seconds: float) -> list[tuple[int, float]]:
    """The size and duration of batches, which double until they are long enough."""
    long_enough = _BATCH_SECONDS["device" if entrant.wait else "host"]
    deadline = time.perf_counter() + seconds
    batches, size = [], 1
    while True:
        elapsed = _time_batch(entrant, size)
        time_is_up = time.perf_counter() >= deadline
        if elapsed >= long_enough or time_is_up:
            batches.append((size, elapsed))
        else:
            size *= 2
        if time_is_up:
            return batches


def _time_batch(entrant: Contestant, size: int) -> float:
    call = entrant.call
    start = time.perf_counter()
    for _ in repeat(None, size):
        call()
    if entrant.wait:
        entrant.wait()
    return time.perf_counter() - start


def _summarise(batches: list[tuple[int, float]]) -> Timing:
    per_call = [elapsed / size for size, elapsed in batches]
    return Timing(min(per_call), statistics.median(per_call), sum(size for size, _ in batches))


def _wait_for_idle_threads() -> None:
    """Thread pools spin for a while after their work, on cores that the next contestant needs."""
    deadline = time.perf_counter() + _LONGEST_SPIN_SECONDS
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(_TICK_SECONDS)
        if time.process_time() - used < _TICK_SECONDS / 10:
            return


@contextmanager
def _collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
