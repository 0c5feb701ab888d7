"""The thread pool, in compiled code: it needs no GIL and hands work over in under a microsecond.

Numba's own threading layers kill a forked child or abort under two callers. Here the caller
offers a job to some workers and starts on it. Each thread has a share of the range, the same on
every call so that its data stays in its cache, and then helps with the others' shares. Last, the
caller withdraws the offers not yet taken: it never waits for a worker that is asleep, has no
core or did not survive a fork. A second caller finds the pool busy and works alone.
"""

from collections.abc import Callable

from hwabs.simd import atomics, threads
from hwabs.simd.atomics import call
from hwabs.simd.compiler import function
from hwabs.simd.memory import address, pointer
from hwabs.simd.modes import float_mode, set_float_mode
from hwabs.simd.tasks import BYTES_PER_THREAD
from hwabs.simd.threads import BLOCK, BUSY, CURSOR, END, SEATS, STATE, WAKE_LOCK, WORKERS
from hwabs.simd.values import Pointer

IDLE, OFFERED, WORKING, ASLEEP = range(4)
CHUNKS_PER_THREAD = 16
# Waking a thread costs the caller microseconds, so a job wakes one, and one more for each of these.
BYTES_PER_WAKE = 512 * 1024
# A waiting thread spins for some hundreds of microseconds, offering its core now and then.
SPINS, SPINS_PER_YIELD = 8192, 256
NAP_MICROSECONDS = 50


def share() -> Callable[..., None]:
    return _share


def serve() -> Callable[..., None]:
    return _serve


def _share(pool_at: int, task: int, frame: int, items: int, work: int, max_threads: int) -> None:
    pool = pointer(pool_at, "int64")
    count = pool[threads.LIMIT]
    for limit in (items, work // BYTES_PER_THREAD, max_threads if max_threads > 0 else count):
        count = limit if limit < count else count
    if count < 2 or not atomics.change(pool, BUSY, 0, 1):
        call(task, frame, 0, items)
        return
    count = _hire(pool, count)
    pool[threads.TASK] = task
    pool[threads.FRAME] = frame
    pool[threads.THREADS] = count
    chunks = work // BYTES_PER_THREAD
    chunks = chunks if chunks < count * CHUNKS_PER_THREAD else count * CHUNKS_PER_THREAD
    pool[threads.CHUNK] = (items + chunks - 1) // chunks
    pool[threads.FLOAT_MODE] = float_mode()
    for index in range(count):
        pool[SEATS + index * BLOCK + CURSOR] = items * index // count
        pool[SEATS + index * BLOCK + END] = items * (index + 1) // count

    wakes = 1 + work // BYTES_PER_WAKE
    for index in range(1, count):
        seat = pool + SEATS + index * BLOCK
        if not atomics.change(seat, STATE, IDLE, OFFERED) and wakes > 0:
            atomics.write(seat, STATE, OFFERED)
            call("PyThread_release_lock", seat[WAKE_LOCK])
            wakes -= 1
    _work(pool, 0)
    for index in range(1, count):
        seat = pool + SEATS + index * BLOCK
        if not atomics.change(seat, STATE, OFFERED, IDLE):
            while not _spin_while(seat, WORKING):
                call("PyThread_acquire_lock_timed", pool[threads.NAP_LOCK], NAP_MICROSECONDS, 0)
    atomics.write(pool, BUSY, 0)


def _serve(seat_at: int) -> None:
    seat = pointer(seat_at, "int64")
    index = seat[threads.INDEX]
    pool = seat + -(SEATS + index * BLOCK)
    while seat[WAKE_LOCK]:
        if not _spin_while(seat, IDLE) and atomics.change(seat, STATE, IDLE, ASLEEP):
            call("PyThread_acquire_lock", seat[WAKE_LOCK], 1)
        elif atomics.change(seat, STATE, OFFERED, WORKING):
            # Results must not depend on which thread computes them.
            set_float_mode(pool[threads.FLOAT_MODE])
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
    count, chunk = pool[threads.THREADS], pool[threads.CHUNK]
    for step in range(count):
        seat = pool + SEATS + (index + step) % count * BLOCK
        end = seat[END]
        while atomics.read(seat, CURSOR) < end:
            start = atomics.update(seat, CURSOR, "add", chunk)
            if start < end:
                stop = start + chunk if start + chunk < end else end
                call(pool[threads.TASK], pool[threads.FRAME], start, stop)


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
