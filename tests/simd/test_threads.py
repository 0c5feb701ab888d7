import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import hwabs
from hwabs import simd
from tests.simd.samples import native, run_python

LARGE = 1 << 20  # bytes for each item: enough to share any range out


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    simd.set_num_threads(None)


def visits_each_once(items):
    visits = np.zeros(items + 1, "int64")
    native("visit", "int64")(items, LARGE, visits)
    return visits.tolist() == [1] * items + [0]


def threads_used(item_bytes=LARGE, max_threads=0):
    threads = np.zeros(60, "int64")
    run = native("note_threads", int, "int64")
    run.bind(threads.size, item_bytes, 3000, max_threads=max_threads)(threads)
    return len(set(threads))


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_each_item_is_visited_once(threads):
    simd.set_num_threads(threads)
    assert all(map(visits_each_once, [*range(70), 1000, 4099] * 5))


def test_the_thread_count_is_respected():
    simd.set_num_threads(3)
    assert simd.get_num_threads() == 3
    assert 2 <= threads_used() <= 3
    assert threads_used(max_threads=1) == 1
    assert threads_used(item_bytes=8) == 1
    simd.set_num_threads(1)
    assert threads_used() == 1


def test_threadpoolctl_limits_the_threads_that_run():
    simd.set_num_threads(3)
    with threadpoolctl.threadpool_limits(1):
        assert threads_used() == 1
    assert 2 <= threads_used() <= 3


def test_workers_sleep_when_idle_and_wake_again():
    simd.set_num_threads(2)
    assert threads_used() == 2
    time.sleep(0.1)
    assert threads_used() == 2


def test_eight_callers_at_once():
    simd.set_num_threads(4)
    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(visits_each_once, range(1500)))


def test_a_long_call_releases_the_gil():
    flags = np.zeros(3, "int64")
    caller = threading.Thread(target=native("wait_for_flag", "int64"), args=(1, LARGE, flags))
    caller.start()
    while not flags[0]:
        time.sleep(0.001)
    flags[1] = 1
    caller.join()
    assert flags[2] == 1


FORK_WHILE_BUSY = """
import os, threading
from hwabs import simd
from tests.simd.test_threads import threads_used, visits_each_once
simd.set_num_threads(2)
assert threads_used() == 2 and visits_each_once(9)
threading.Thread(target=lambda: all(iter(threads_used, 0)), daemon=True).start()
if (child := os.fork()) == 0:
    os._exit(not (visits_each_once(999) and threads_used() == 2))
print(os.waitpid(child, 0)[1])
"""


def test_a_child_forked_during_a_job_has_threads_and_the_parent_exits_during_one():
    assert run_python(FORK_WHILE_BUSY) == "0"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_the_default_is_the_environment_or_else_the_affinity(monkeypatch):
    monkeypatch.setenv("HWABS_NUM_THREADS", " 5 ")
    simd.set_num_threads(None)
    assert simd.get_num_threads() == 5
    monkeypatch.delenv("HWABS_NUM_THREADS")
    pinned = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run_python(f"{pinned}; from hwabs import simd; print(simd.get_num_threads())") == "1"


@pytest.mark.parametrize("count", [0, -1, 257, 1.5, "two"])
def test_a_bad_count_is_refused(count, monkeypatch):
    with pytest.raises(hwabs.ArgumentError, match="expected 1 to 256 threads"):
        simd.set_num_threads(count)
    with monkeypatch.context() as patch:
        patch.setenv("HWABS_NUM_THREADS", str(count))
        with pytest.raises(hwabs.ConfigError, match="HWABS_NUM_THREADS: expected 1 to 256"):
            simd.set_num_threads(None)
