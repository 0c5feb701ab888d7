"""The thread pool, in compiled code: it needs no GIL and hands work over in under a microsecond.

Numba's own threading layers kill a forked child or abort under two callers. Here the caller
offers a job to some workers and starts on it. Each thread has a share of the range, the same on
every call so that its data stays in its cache, and then helps with the others' shares. Last, the
caller withdraws the offers not yet taken: it never waits for a worker that is asleep, has no
core or did not survive a fork. A second caller finds the pool busy and works alone.
"""

from collections.abc import Callable
from time import CLOCK_MONOTONIC

from hwabs.simd._pool import atomics, threads
from hwabs.simd._pool.atomics import call
from hwabs.simd._pool.jobs import BYTES_PER_THREAD
from hwabs.simd._pool.threads import (
    BLOCK,
    BURST_BYTES,
    BUSY,
    CURSOR,
    END,
    SEATS,
    STATE,
    WAKE_LOCK,
    WORKERS,
)
from hwabs.simd._toolchain.compiler import function
from hwabs.simd._toolchain.values import Pointer
from hwabs.simd._vectors.memory import address, pointer, stack
from hwabs.simd._vectors.modes import float_mode, set_float_mode

IDLE, OFFERED, WORKING, ASLEEP = range(4)
CHUNKS_PER_THREAD = 16
# A sleeping thread costs the caller some microseconds to wake, and takes tens more to start. So one
# is woken only once a burst of calls has done this much work, and one more for each further step.
FIRST_WAKE_BYTES, NEXT_WAKE_BYTES = 8 << 20, 1 << 20
BURST_GAP_NANOSECONDS = 200_000
# A waiting thread spins for some hundreds of microseconds, offering its core now and then.
SPINS, SPINS_PER_YIELD = 8192, 256
NAP_MICROSECONDS = 50


def share() -> Callable[..., None]:
    return _share


def serve() -> Callable[..., None]:
    return _serve


def _share(pool_at: int, task: int, frame: int, items: int, work: int, max_threads: int) -> None:
    pool = pointer(pool_at, "int64")
    count = pointer(pool[threads.LIMIT_AT], "int64")[0]
    for limit in (items, work // BYTES_PER_THREAD, max_threads if max_threads > 0 else count):
        count = limit if limit < count else count
    if count < 2 or not atomics.change(pool, BUSY, 0, 1):
        call(task, frame, 0, items)
        return
    count = _hire(pool, count)
    chunks = work // BYTES_PER_THREAD
    chunks = chunks if chunks < count * CHUNKS_PER_THREAD else count * CHUNKS_PER_THREAD
    chunk, mode = (items + chunks - 1) // chunks, float_mode()
    # Every share is in place before any thread starts, since one may help with another's.
    for index in range(count):
        seat = pool + SEATS + index * BLOCK
        seat[CURSOR], seat[END] = items * index // count, items * (index + 1) // count
        seat[threads.TASK], seat[threads.FRAME], seat[threads.CHUNK] = task, frame, chunk
        seat[threads.THREADS], seat[threads.FLOAT_MODE] = count, mode
    some_slept = _offer(pool, count, work)
    _work(pool, 0)
    for index in range(1, count):
        _dismiss(pool, pool + SEATS + index * BLOCK)
    if some_slept:
        pool[threads.BURST_END] = _nanoseconds()
    atomics.write(pool, BUSY, 0)


@function
def _offer(pool: Pointer, count: int, work: int) -> bool:
    """True if a worker was asleep."""
    some_slept = False
    for index in range(1, count):
        seat = pool + SEATS + index * BLOCK
        if atomics.change(seat, STATE, IDLE, OFFERED):
            continue
        if not some_slept:
            in_burst = _nanoseconds() - pool[threads.BURST_END] < BURST_GAP_NANOSECONDS
            pool[BURST_BYTES] = work + (pool[BURST_BYTES] if in_burst else 0)
            some_slept = True
        if pool[BURST_BYTES] >= FIRST_WAKE_BYTES:
            pool[BURST_BYTES] -= NEXT_WAKE_BYTES
            atomics.write(seat, STATE, OFFERED)
            call("PyThread_release_lock", seat[WAKE_LOCK])
    return some_slept


@function
def _dismiss(pool: Pointer, seat: Pointer) -> None:
    """Withdraw the offer, or else wait for the worker to finish its last chunk."""
    if not atomics.change(seat, STATE, OFFERED, IDLE):
        while not _spin_while(seat, WORKING):
            call("PyThread_acquire_lock_timed", pool[threads.NAP_LOCK], NAP_MICROSECONDS, 0)


@function
def _nanoseconds() -> int:
    now = stack("int64", 2)
    call("clock_gettime", CLOCK_MONOTONIC, address(now))
    return int(now[0] * 1_000_000_000 + now[1])


def _serve(seat_at: int) -> None:
    seat = pointer(seat_at, "int64")
    index = seat[threads.INDEX]
    pool = seat + -(SEATS + index * BLOCK)
    while seat[WAKE_LOCK]:
        if not _spin_while(seat, IDLE) and atomics.change(seat, STATE, IDLE, ASLEEP):
            call("PyThread_acquire_lock", seat[WAKE_LOCK], 1)
        elif atomics.change(seat, STATE, OFFERED, WORKING):
            # Results must not depend on which thread computes them.
            set_float_mode(seat[threads.FLOAT_MODE])
            _work(pool, index)
            atomics.update(seat, STATE, "xchg", IDLE)  # which also drains streaming stores


@function
def _hire(pool: Pointer, count: int) -> int:
    """Start workers until `count` threads can work, or the system refuses. Gives how many can."""
    while pool[WORKERS] + 1 < count:
        index = pool[WORKERS] + 1
        seat = pool + SEATS + index * BLOCK
        seat[threads.INDEX] = index
        if not (_hold_lock(pool + threads.NAP_LOCK) and _hold_lock(seat + WAKE_LOCK)):
            return int(index)
        if call("PyThread_start_new_thread", pool[threads.SERVE], address(seat)) == -1:
            return int(index)
        pool[WORKERS] = index
    return count


@function
def _hold_lock(word: Pointer) -> bool:
    """Make sure that the word has a lock that is held, for a thread to sleep on."""
    if word[0] == 0:
        word[0] = call("PyThread_allocate_lock")
        if word[0] != 0:
            call("PyThread_acquire_lock", word[0], 1)
    return bool(word[0])


@function
def _work(pool: Pointer, index: int) -> None:
    own = pool + SEATS + index * BLOCK
    task, frame = own[threads.TASK], own[threads.FRAME]
    count, chunk = own[threads.THREADS], own[threads.CHUNK]
    for step in range(count):
        seat = pool + SEATS + (index + step) % count * BLOCK
        end = seat[END]
        while atomics.read(seat, CURSOR) < end:
            start = atomics.update(seat, CURSOR, "add", chunk)
            if start < end:
                stop = start + chunk if start + chunk < end else end
                call(task, frame, start, stop)


@function
def _spin_while(seat: Pointer, state: int) -> bool:
    """Wait briefly for the seat to leave a state; false if it has not."""
    for spin in range(1, SPINS):
        if atomics.read(seat, STATE) != state:
            return True
        atomics.pause()
        if spin % SPINS_PER_YIELD == 0:
            call("sched_yield")
    return False
