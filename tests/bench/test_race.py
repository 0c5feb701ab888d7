"""The routine is run against a clock that the contestants advance, so nothing here is timed."""

import gc

import pytest

from hwabs.bench import Contestant, race, seconds_text
from hwabs.bench import _race as bench


class Clock:
    def __init__(self):
        self.now = self.spinning_until = self.cpu = 0.0

    def perf_counter(self):
        self.now += 1e-9
        return self.now

    def process_time(self):
        return self.cpu

    def sleep(self, seconds):
        self.cpu += min(max(self.spinning_until - self.now, 0), seconds)
        self.now += seconds

    def spend(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(bench, "time", Clock())
    return bench.time


def test_times_are_per_call_whether_short_or_long(clock):
    timings = race({"short": lambda: clock.spend(3e-6), "long": lambda: clock.spend(5)})
    assert timings["short"].best == pytest.approx(3e-6, rel=1e-3)
    assert timings["short"].calls == pytest.approx(0.1 / 3e-6, rel=0.05)
    assert (timings["long"].median, timings["long"].calls) == (pytest.approx(5), 3)


def test_the_first_call_is_not_counted(clock):
    costs = iter([60, 1])
    timing = race({"compiles": lambda: clock.spend(next(costs))}, rounds=1)["compiles"]
    assert timing.median == pytest.approx(1)


def test_contestants_take_turns(clock):
    order = []
    race({name: lambda name=name: order.append(name) for name in "ab"}, seconds=0, rounds=2)
    assert "".join(order) == "ababab"


def test_queued_work_is_waited_for(clock):
    queue = []

    def launch():
        clock.spend(1e-6)
        queue.append(1e-3)

    def wait():
        clock.spend(sum(queue))
        queue.clear()

    assert race({"gpu": Contestant(launch, wait)})["gpu"].best == pytest.approx(1e-3, rel=0.01)


def test_a_turn_waits_for_the_last_ones_threads_to_stop_spinning(clock):
    def spinner():
        clock.spend(1e-3)
        clock.spinning_until = clock.now + 0.2

    def victim():
        clock.spend(2e-3 if clock.now < clock.spinning_until else 1e-3)

    assert race({"spinner": spinner, "victim": victim})["victim"].median == pytest.approx(1e-3)


def test_a_thread_that_never_rests_does_not_hang_the_race(clock):
    clock.spinning_until = float("inf")
    assert race({"call": lambda: clock.spend(1)})["call"].calls == 3


def test_the_collector_is_back_on_after_an_error(clock):
    with pytest.raises(StopIteration):
        race({"fails": iter([1]).__next__})
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("seconds", "text"), [(13.62e-6, "13.6 µs"), (999.9e-6, "1 ms"), (2e-8, "20 ns"), (75, "75 s")]
)
def test_seconds_text(seconds, text):
    assert seconds_text(seconds) == text
