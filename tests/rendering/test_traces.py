"""Plans and profiles as traces."""

import json
from collections import defaultdict
from itertools import pairwise

import hwabs
from hwabs.planning import Call, Profile

SPECS = (hwabs.ArraySpec((10, 8), "float32"),)


def tracks(trace):
    """Each track's (name, start, length) slices, in microseconds, by group and track name."""
    events = json.loads(json.dumps(trace))["traceEvents"]
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if e["ph"] == "M"}
    found = defaultdict(list)
    for e in events:
        if e["ph"] == "X":
            place = names[e["pid"], None], names[e["pid"], e["tid"]]
            found[place].append((e["name"], e["ts"], e["dur"]))
    for slices in found.values():
        assert all(a[1] + a[2] <= b[1] + 1e-6 for a, b in pairwise(slices))
    return found


def test_a_plans_trace_has_a_track_for_each_stretch_of_like_tiles(toy_plan):
    found = {
        track: [s[1:] for s in slices]
        for (_, track), slices in tracks(toy_plan(10).to_trace()).items()
    }
    assert found == {
        "calls": [(0, 130)],
        "steps": [(0, 30), (30, 100)],
        "tiles 0-1": [(0, 30), (30, 24)],
        "tiles 2-3": [(0, 20), (30, 16)],
    }


def test_a_profiles_trace_keeps_measured_and_estimated_time_apart(toy_profile):
    found = tracks(toy_profile.to_trace())
    measured = [name for name, *_ in found["this machine, measured", "calls"]]
    assert measured == ["layer_norm on toy", "layer_norm on toy", "layer_norm on reference"]
    assert [s[1:] for s in found["toy, estimated", "calls"]] == [(0, 130), (130, 130)]


def test_calls_that_overlap_get_tracks_of_their_own(toy_backend):
    calls = Profile()
    for start in (5.0, 5.5, 6.0):
        calls.record(Call("segsum", hwabs.get_target("toy"), SPECS, start, 1.0))
    assert [len(slices) for slices in tracks(calls.to_trace()).values()] == [2, 1]
