"""After Ctrl-C at any moment, the next call works.

A seeded count of Python's own events picks each moment, so that every run is the same.
"""

import faulthandler
import signal
import threading

import pytest

from hwabs._system import signals
from hwabs._system.signals import deliver_signals, holding_signals
from tests.simd.samples import run_python

PRELUDE = """
import faulthandler, os, random, signal, sys, threading, warnings
from inspect import CO_GENERATOR
faulthandler.dump_traceback_later(300, exit=True)
warnings.filterwarnings("ignore", ".*fork")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
random.seed(0)

def interrupted(call, after):
    '''Send Ctrl-C as the given number of functions have begun. False if the call ends first.'''
    def count(frame, event, argument):
        nonlocal after
        # Python also traces the closing of a generator, where no real signal is handled.
        if not frame.f_code.co_flags & CO_GENERATOR and (after := after - 1) < 0:
            sys.settrace(None)
            signal.raise_signal(signal.SIGINT)
    sys.settrace(count)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    assert after >= 0, "Ctrl-C was lost"
    return False

def works_in_a_thread_and_its_child(call):
    def run():
        assert call()
        if (child := os.fork()) == 0:
            signal.alarm(200)
            os._exit(not call())
        results.append(os.waitpid(child, 0)[1])
    results, thread = [], threading.Thread(target=run)
    thread.start()
    thread.join()
    return results == [0]

def norm(rows=1, dtype="float32"):
    x = numpy.tile(numpy.array([1, 3], dtype), (rows, 10))
    return bool((hwabs.layer_norm(x, eps=0) == x - 2).all())
"""


def run(code, **environment):
    patient = "import hwabs._system.forking as forking; forking._PATIENCE_SECONDS = 1000\n"
    return run_python(PRELUDE + patient + code, **environment)


def test_calls_with_new_signatures():
    code = """
import hwabs, numpy
norm()
rows = iter(range(2, 10_000))
count = 0
while interrupted(lambda: norm(next(rows)), count):  # at each function of the call in turn
    assert norm(next(rows))
    count += 1
print(count > 20, works_in_a_thread_and_its_child(lambda: norm(next(rows))))
"""
    assert run(code) == "True True"


def test_the_first_call_with_nothing_imported_or_compiled(tmp_path):
    code = """
import hwabs
call = lambda: hwabs.layer_norm([1.0, 3.0], eps=0)
# Each try gets further than the last, since what has been imported or lowered is kept.
count = sum(interrupted(call, random.randrange(min(2**n, 8000))) for n in range(24))
import numpy
print(count > 10, call(), works_in_a_thread_and_its_child(lambda: norm(20_000)))
"""
    assert run(code, HWABS_CACHE_DIR=tmp_path) == "True [-1.  1.] True"


def test_no_call_imports_anything_while_signals_can_interrupt_it():
    code = """
import contextlib, numpy, hwabs
from hwabs._system import signals
class Watch:
    def find_spec(self, name, *others):
        if not (signals._state.hold or any(map(name.startswith, unheld))):
            unheld.append(name)
unheld, x = [], numpy.ones((2, 20), "float32")
sys.meta_path.insert(0, Watch())
for target in ("cpu", "reference", "ipu_mk2", "ascend_910b1"):
    hwabs.layer_norm(x, target=target)
    hwabs.explain("layer_norm", x, target=target)
    with hwabs.profile():
        hwabs.layer_norm(x.tolist() if target == "cpu" else x, target=target)
hwabs.plan("layer_norm", hwabs.ArraySpec((2, 20), "bfloat16"), target="ascend_950")
with contextlib.suppress(hwabs.UnknownNameError):
    hwabs.get_target("cpv")
print(unheld)
"""
    assert run(code) == "[]"


def test_a_compilation_stops_at_its_next_step():
    code = """
import hwabs.simd._loading.entries
from hwabs import simd
from hwabs.simd._loading import linker
from hwabs.simd._toolchain import compiler
from tests.simd import samples
samples.native("visit", "int64")
lowered = len(compiler._lowered)
linker._assemble = None  # which would fail the test
print(interrupted(lambda: simd.native(samples.count_up, int, int, int, "float32"), 3000))
print(len(compiler._lowered) - lowered <= 1)
"""
    assert run(code).split() == ["True", "True"]


def test_ctrl_c_during_a_fork_leaves_other_threads_free():
    code = """
from concurrent.futures import ThreadPoolExecutor
def enter():
    with forking.no_fork:
        pass
def fork():
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
def ours(frame, event, argument):
    global after
    if frame.f_code.co_filename == forking.__file__ and (after := after - 1) < 0:
        raise KeyboardInterrupt
with ThreadPoolExecutor(1) as other:
    other.submit(enter).result()
    for after in range(12):
        sys.settrace(ours)
        fork()
        sys.settrace(None)
        other.submit(enter).result()
        with ThreadPoolExecutor(1) as new:
            new.submit(enter).result()
print(after > 0)  # so the last fork had no more functions to interrupt
"""
    assert run(code) == "True"


@pytest.fixture
def handled():
    """The numbers of the two user signals, in the order in which their handlers have run."""
    numbers = []
    before = {
        each: signal.signal(each, lambda number, frame: numbers.append(number))
        for each in (signal.SIGUSR1, signal.SIGUSR2)
    }
    yield numbers
    for number, handler in before.items():
        signal.signal(number, handler)


def test_every_handler_waits_for_the_outermost_block_and_is_then_put_back(handled):
    handler = signal.getsignal(signal.SIGUSR1)
    with holding_signals():
        with holding_signals():
            signal.raise_signal(signal.SIGUSR2)
            signal.raise_signal(signal.SIGUSR1)
        other = threading.Thread(target=deliver_signals)
        other.start()
        other.join()
        assert handled == []
    assert handled == [signal.SIGUSR2, signal.SIGUSR1]
    assert signal.getsignal(signal.SIGUSR1) is handler


def test_a_child_forked_in_the_block_gets_its_signals():
    code = """
from hwabs._system.signals import holding_signals
with holding_signals():
    if (child := os.fork()) == 0:
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            os._exit(0)
        os._exit(1)
print(os.waitpid(child, 0)[1])
"""
    assert run(code) == "0"


def test_a_handler_set_in_the_block_stays(handled):
    with holding_signals():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    assert signal.getsignal(signal.SIGUSR1) is signal.SIG_IGN


def test_a_repeated_signal_breaks_into_work_that_is_stuck(handled, monkeypatch):
    with holding_signals():
        signal.raise_signal(signal.SIGUSR1)
        monkeypatch.setattr(signals, "_PATIENCE_SECONDS", -1)
        signal.raise_signal(signal.SIGUSR1)
        assert handled == [signal.SIGUSR1]
    assert handled == [signal.SIGUSR1]


def test_a_librarys_own_c_handler_is_kept(handled, tmp_path):
    with (tmp_path / "log").open("w") as log:
        faulthandler.register(signal.SIGUSR1, log, chain=True)
        with holding_signals():
            pass
        signal.raise_signal(signal.SIGUSR1)
        faulthandler.unregister(signal.SIGUSR1)
    assert "most recent call first" in (tmp_path / "log").read_text()
    assert handled == [signal.SIGUSR1]


def test_ctrl_c_while_a_large_result_is_freed_is_not_lost():
    code = """
import hwabs, time
from hwabs import _allocation as allocation
class Interrupting(allocation.deque):
    def append(self, mapping):
        signal.raise_signal(signal.SIGINT)
allocation._idle = Interrupting()
try:
    allocation.allocator(hwabs.ArraySpec((40 << 20,), "uint8"))()
    while True:
        time.sleep(0.001)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run(code) == "interrupted"
