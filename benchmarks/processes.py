"""The parts of the interface suite that need a new process."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import attrs
import numpy as np
import psutil

import hwabs
from benchmarks.agreement import as_tuple
from benchmarks.cases import OPS, Case
from benchmarks.families import workload_of
from benchmarks.figures import Figure, timed_pair
from benchmarks.schemas import SCHEMAS
from benchmarks.workload import Array
from hwabs._schema.sample_calls import random_arrays, specs_from_axes
from hwabs._schema.shapes import BATCH
from hwabs.text import bytes_text

_FIRST_CALL = """
import hwabs, pickle, sys
with open(sys.argv[2], "rb") as file:
    getattr(hwabs, sys.argv[1])(*pickle.load(file))
"""
_SMALL_BATCH, _SHORT_AXIS = 8, 64


def _python(*arguments: str, **environment: str) -> Callable[[], object]:
    # An installed package has its bytecode, so let a checkout have it too.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    command = [sys.executable, *arguments]
    return partial(subprocess.run, command, env=env, check=True, stdout=subprocess.DEVNULL)


def _once(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def start() -> Iterator[Figure]:
    """Whole processes, Python's own start included."""
    numpy = ("import numpy", _python("-c", "import numpy"))
    # `import hwabs` alone defers its work to the first name that is used.
    for code in ("import hwabs", "from hwabs import layer_norm"):
        yield timed_pair(code, _python("-c", code), *numpy, 1.5, rounds=7)
    for words in ("--version", "--help", "targets", "plan layer_norm 4096x768 --target ipu_mk2"):
        yield timed_pair(f"hwabs {words}", _python("-m", "hwabs", *words.split()), *numpy)


def first_call() -> Iterator[Figure]:
    """A whole process that makes one call."""
    for op in OPS:
        with tempfile.TemporaryDirectory() as cache, tempfile.NamedTemporaryFile() as inputs:
            Path(inputs.name).write_bytes(pickle.dumps(_small_arrays(op)))
            run = _python("-c", _FIRST_CALL, op, inputs.name, HWABS_CACHE_DIR=cache)
            cold = _once(run)
            if not any(Path(cache).iterdir()):
                raise RuntimeError(f"{op} cached nothing in {cache}, so its start was not cold")
            yield Figure(f"{op}, empty compile cache", cold, most=3)
            yield Figure(f"{op}, warm compile cache", min(_once(run), _once(run)), most=0.7)


def _small_arrays(op: str) -> list[Array]:
    schema = SCHEMAS[op]
    sizes = {
        axis: _SMALL_BATCH if axis == BATCH else min(length, _SHORT_AXIS)
        for axis, length in schema.op.usual_sizes.items()
    }
    return random_arrays(schema, specs_from_axes(schema, sizes, np.dtype(np.float32), {}), {})


def conform() -> Iterator[Figure]:
    """The whole command, with a warm compile cache."""
    for level in ("quick", "standard"):
        words = f"conform --target cpu --level {level}"
        run = _python("-m", "hwabs", *words.split())
        yield Figure(f"hwabs {words}", min(_once(run), _once(run)))


def scaling() -> Iterator[Figure]:
    """Time and memory at ten times the size. A plain copy shows what this machine adds."""
    source, target = np.ones((2, 163840, 768), np.float32)
    copies = (partial(np.copyto, target[:rows], source[:rows]) for rows in (163840, 16384))
    yield timed_pair("numpy.copyto 163840x768", next(copies), "a tenth of it", next(copies))
    del source, target, copies
    for op in OPS:
        if (shape := workload_of(op).scaling) is None:
            continue
        usual = Case(op, shape)
        larger = attrs.evolve(usual, shape=(shape[0] * 10, *shape[1:]))
        function = getattr(hwabs, op)
        calls = (partial(function, *case.arrays()) for case in (larger, usual))
        # Turns of several calls, so that both sizes get to reuse their results' memory.
        yield timed_pair(larger.call, next(calls), "a tenth of it", next(calls), seconds=0.6)
        with ProcessPoolExecutor(1, get_context("spawn")) as child:
            growth, results = child.submit(_memory_of, larger).result()
        yield Figure("  peak memory", growth, "its results", results, text=bytes_text)


def _memory_of(case: Case) -> tuple[int, int]:
    """How far a call raises the process's peak memory, and the size of its results. Linux only."""
    function = getattr(hwabs, case.op)
    function(*attrs.evolve(case, shape=(case.shape[0] // 100, *case.shape[1:])).arrays())
    arrays = case.arrays()
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present size
    before = psutil.Process().memory_info().rss
    results = as_tuple(function(*arrays))
    peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(peak_kib) * 1024 - before, sum(result.nbytes for result in results)
