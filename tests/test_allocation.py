import os

import numpy as np
import pytest

from hwabs import ArraySpec
from hwabs import _allocation as allocation

MIB = 1 << 20


def allocate(nbytes):
    return allocation.allocator(ArraySpec((nbytes // 8, 2), "float32"))()


@pytest.fixture(autouse=True)
def _nothing_idle():
    allocation._idle.clear()


@pytest.mark.parametrize("nbytes", [32 << 10, MIB + 8, 40 * MIB + 8])
def test_results_are_aligned_writable_and_distinct(nbytes):
    first, second = allocate(nbytes), allocate(nbytes)
    assert (first.shape, first.dtype, first.flags.carray) == ((nbytes // 8, 2), "float32", True)
    assert first.ctypes.data % 64 == second.ctypes.data % 64 == 0
    assert not np.shares_memory(first, second)


@pytest.mark.parametrize("hold", [lambda a: a[5:].T.view("int32"), memoryview, np.from_dlpack])
def test_large_memory_is_reused_only_when_no_view_is_left(hold):
    result = allocate(40 * MIB)
    address, view = result.ctypes.data, hold(result)
    del result
    other = allocate(40 * MIB)
    assert other.ctypes.data != address
    del view
    assert len(allocation._idle) == 1
    assert allocate(39 * MIB).ctypes.data == address


def test_idle_memory_is_bounded_and_dropped_for_another_size():
    results = [allocate(200 * MIB) for _ in range(4)] + [allocate(600 * MIB)]
    results.clear()
    assert sum(map(len, allocation._idle)) == 400 * MIB
    kept = allocate(40 * MIB)
    assert not allocation._idle
    assert kept.nbytes == 40 * MIB


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_writes_to_its_own_copy():
    result = allocate(40 * MIB)
    result[0] = 1
    if (child := os.fork()) == 0:
        result[0] = 2
        os._exit(0)
    os.waitpid(child, 0)
    assert result[0].tolist() == [1, 1]
