"""Small kernels for the toolkit's tests. Named by string, so that they are compiled only once."""

import os
import subprocess
import sys
from pathlib import Path

from hwabs import simd
from hwabs.simd import LANES


def native(name, *kinds):
    return simd.native(f"{__name__}:{name}", *kinds)


def run_python(code, cwd=Path(__file__).parents[2], **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@simd.function
def convert_vectors(start, stop, source, target):
    for at in range(start * LANES, stop * LANES, LANES):
        simd.store(target, at, simd.load(source, at))


@simd.function
def convert_scalars(start, stop, source, target):
    for at in range(start * LANES, stop * LANES):
        target[at] = source[at]


@simd.function
def exponentials(start, stop, x, y):
    for at in range(start * LANES, stop * LANES, LANES):
        simd.store(y, at, simd.exp(simd.load(x, at)))


@simd.function
def arithmetic(start, stop, x, y, out):
    a, b = simd.load(x, 0), simd.load(y, 0)
    results = (
        a * b + a,
        (2 - a) / -b,
        simd.sqrt(a * a),
        simd.where((a < b) & ~(a > 0), a, 7),
        simd.running_total(a, "up"),
        simd.running_total(a, "down"),
        simd.full(simd.total(a), a),
        simd.full(simd.count(a >= b), a),
        simd.convert(simd.convert(a, "float16"), a),
        simd.convert(simd.lanes() << 1 | 1, a),
    )
    for row in range(len(results)):
        simd.store(out, row * LANES, results[row])


@simd.function
def partial_copy(start, stop, count, source, loaded, stored):
    simd.store(loaded, 0, simd.load(source, 0, count))
    simd.store(stored, 0, simd.load(source, 0), count)


@simd.function
def keep_positive(start, stop, source, target):
    values = simd.load(source, 0)
    simd.store_selected(target, 0, values, values > 0)


@simd.function
def moments(start, stop, rows, width, x, singly, together):
    for row in range(rows):
        singly[row], singly[LANES + row] = simd.row_moments(x + row * width, width)
    means, variances = simd.group_moments(x, width, rows)
    simd.store(together, 0, means, rows)
    simd.store(together, LANES, variances, rows)


@simd.function
def _positions(first, start, count):
    return simd.convert(simd.lanes(), "float32") + (first + start)


@simd.function
def count_up(start, stop, offset, width, streaming, out):
    simd.write_row(out + offset, width, _positions, 1, streaming != 0)


@simd.function
def visit(start, stop, visits):
    for item in range(start, stop):
        visits[item] += 1


@simd.function
def note_threads(start, stop, microseconds, threads):
    for item in range(start, stop):
        simd.call("usleep", microseconds)
        threads[item] = simd.call("pthread_self")


@simd.function
def wait_for_flag(start, stop, flags):
    flags[0] = 1
    for _ in range(10_000):
        if flags[1]:
            flags[2] = 1
            return
        simd.call("usleep", 1000)


@simd.function
def fail_at(start, stop, item):
    if start <= item < stop:
        raise ValueError


@simd.function
def describe(start, stop, constant, array, out):
    out[0], out[1] = constant, array.ndim
    out[2], out[3] = array.shape[1], array.strides[1]
    out[4] = array.data[0]


def visitor(amount):
    @simd.function
    def task(start, stop, visits):
        for item in range(start, stop):
            visits[item] += amount

    def entry(address, items):
        simd.parallel(task, items, 1 << 20, (simd.pointer(address, "int64"),))
        return items

    return entry
