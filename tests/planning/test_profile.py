"""Profiles and traces."""

import json
from collections import defaultdict
from itertools import pairwise

import numpy as np

import hwabs
from hwabs.planning._profile import Call, Profile

X = np.ones((10, 8), np.float32)
SPECS = (hwabs.ArraySpec.of(X),)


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


def recorded():
    with hwabs.profile() as calls:
        for target in ("toy", "toy", "reference"):
            hwabs.layer_norm(X, target=target)
    return calls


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


def test_a_profiles_trace_keeps_measured_and_estimated_time_apart():
    found = tracks(recorded().to_trace())
    measured = [name for name, *_ in found["this machine, measured", "calls"]]
    assert measured == ["layer_norm on toy", "layer_norm on toy", "layer_norm on reference"]
    assert [s[1:] for s in found["toy, estimated", "calls"]] == [(0, 130), (130, 130)]


def test_calls_that_overlap_get_tracks_of_their_own():
    calls = Profile()
    for start in (5.0, 5.5, 6.0):
        calls.record(Call("segsum", hwabs.get_target("toy"), SPECS, start, 1.0))
    assert [len(slices) for slices in tracks(calls.to_trace()).values()] == [2, 1]


def test_like_calls_share_a_line_with_their_totals():
    lines = [" ".join(line.split()) for line in str(recorded()).splitlines()]
    assert any(
        line.startswith("layer_norm 10x8 float32 toy 2 yes 112 B 260 260 µs") for line in lines
    )
    assert any(line.startswith("reference 1") for line in lines)


def test_a_call_left_to_torch_is_listed_with_its_reason():
    calls = recorded()
    calls.record(Call("layer_norm", None, SPECS, 0.0, 0.0, reason="it needs <gradients>"))
    assert "it needs <gradients>" in str(calls)
    assert "it needs &lt;gradients&gt;" in calls._repr_html_()
    data = json.loads(json.dumps(calls.to_dict()))
    assert [call["target"] for call in data["calls"]] == ["toy", "toy", "reference", None]
    assert data["calls"][0]["plan"]["cycles"] == 130


def test_an_empty_profile_shows():
    assert str(Profile()).split() == ["Profile", "Calls", "0"]
    assert Profile().to_trace()["traceEvents"] == []
    assert "Calls" in Profile().to_html()
