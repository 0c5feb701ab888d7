"""Every element is written once; a corrupted schedule is caught, and gives wrong values if run."""

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwabs
from hwabs_ipu_sim import plans, simulator
from hwabs_ipu_sim.checker import ScheduleError, check
from hwabs_ipu_sim.schedule import inference_schedule, training_schedule
from hwabs_ipu_sim.vertices import Kind
from tests.backends.ipu_sim.support import dtypes, machine, machines, planners, row_counts, widths

# Two tiles of 11 rows: rounds of 6 whole rows, 3 split rows and 2 split rows.
TARGET = machine(2)
X = np.random.default_rng(0).normal(size=(22, 48)).astype(np.float32)
WEIGHTS = np.ones(48, np.float32), np.zeros(48, np.float32)
SPECS = [hwabs.ArraySpec.of(array) for array in (X, *WEIGHTS)]
SCHEDULE = inference_schedule(TARGET, SPECS[0])


def with_run(round_, **changes):
    rounds = list(SCHEDULE.rounds)
    (run,) = rounds[round_].runs
    rounds[round_] = attrs.evolve(rounds[round_], runs=(run._replace(**changes),))
    return attrs.evolve(SCHEDULE, rounds=tuple(rounds))


def with_vertex(round_, **changes):
    return with_run(round_, vertex=attrs.evolve(SCHEDULE.rounds[round_].runs[0].vertex, **changes))


def run_unchecked(schedule):
    y = np.full_like(X, np.nan)
    simulator.launcher(schedule, *SPECS, eps=1e-5, stable=True)(X, *WEIGHTS, y)
    return y


CORRUPTIONS = {
    "a round dropped": (
        attrs.evolve(SCHEDULE, rounds=SCHEDULE.rounds[:2]),
        "row 9 of the output is never written",
    ),
    "a tile dropped": (with_run(0, tiles=1), "row 11 of the output is never written"),
    "a first row shifted": (with_run(1, first_row=5), "row 5 of the output is written twice"),
    "a worker's row dropped": (
        with_vertex(0, work_size=(1, 1, 1, 0, 1, 1)),
        "row 3 of celib::NormCEInfVertex<float,false> is never written",
    ),
    "a worker's row repeated": (
        with_vertex(0, work_offset=(0, 1, 2, 2, 4, 5)),
        "row 2 of .* is written twice",
    ),
    "a piece shifted": (
        with_vertex(1, work_offset=(0, 20, 48, 72, 96, 120)),
        "column 20 of row 0 of .* is written twice",
    ),
    "pieces swapped between teams": (
        with_vertex(1, work_offset=(0, 72, 48, 24, 96, 120)),
        "outside the 48 columns of row 0",
    ),
}


@pytest.mark.parametrize(("schedule", "message"), CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_a_corrupted_schedule_is_caught_and_would_give_wrong_values(schedule, message):
    with pytest.raises(ScheduleError, match=message):
        check(schedule, TARGET.tiles)
    right = hwabs.layer_norm(X, target="reference")
    assert np.allclose(run_unchecked(SCHEDULE), right, atol=1e-5)
    assert not np.allclose(run_unchecked(schedule), right, atol=1e-2)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (with_run(2, first_row=10), "outside the 22 rows of the output"),
        (with_run(0, tile=1), "a tile outside 0 to 1"),
        (with_run(0, first_row=11, row_stride=-11), "tile 0 reads another tile's rows"),
        (with_vertex(0, work_size=(6,), work_offset=(0,)), "must list 6 workers"),
        (with_vertex(1, rows=4), "equal teams"),
    ],
)
def test_a_schedule_that_no_tile_could_run_is_caught(schedule, message):
    with pytest.raises(ScheduleError, match=message):
        check(schedule, TARGET.tiles)


def test_two_vertices_on_one_tile_are_caught():
    first, second, third = SCHEDULE.rounds
    merged = attrs.evolve(first, runs=first.runs + second.runs)
    with pytest.raises(ScheduleError, match="two vertices on tile 0"):
        check(attrs.evolve(SCHEDULE, rounds=(merged, third)), TARGET.tiles)


def test_the_vendors_overshooting_statistics_are_caught():
    schedule = training_schedule(machine(4, 2), hwabs.ArraySpec((33, 8), "float16"))
    runs = [
        run._replace(first_row=run.first_row + 8 * (run.tile >= 2)) for run in schedule.convert.runs
    ]
    with pytest.raises(ScheduleError, match="outside the 33 rows of the statistics"):
        check(attrs.evolve(schedule, convert=attrs.evolve(schedule.convert, runs=tuple(runs))), 4)


def test_a_call_checks_its_schedule_before_it_runs(monkeypatch):
    monkeypatch.setattr(plans, "inference_schedule", lambda *_: with_run(0, tiles=1))
    with pytest.raises(ScheduleError):
        hwabs.layer_norm(X, eps=0.123, target=TARGET)


def writes(schedule):
    """How often each element is written, counted one worker at a time."""
    width = schedule.row.width
    counts = np.zeros(schedule.rows * width, int)
    for run in (run for compute_set in schedule.rounds for run in compute_set.runs):
        unit = 1 if run.vertex.kind is Kind.SPLIT_ROWS else width
        for at in range(run.tiles):
            base = (run.first_row + at * run.row_stride) * width
            for size, offset in zip(run.vertex.work_size, run.vertex.work_offset, strict=True):
                np.add.at(counts, base + offset * unit + np.arange(size * unit), 1)
    return counts


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    machines(planner=planners),
    row_counts,
    widths,
    dtypes,
    st.sampled_from([inference_schedule, training_schedule]),
)
def test_every_element_is_written_once(target, rows, width, dtype, make):
    schedule = make(target, hwabs.ArraySpec((rows, width), dtype))
    check(schedule, target.tiles)
    assert (writes(schedule) == 1).all()
