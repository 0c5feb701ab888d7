import json
import pickle

import numpy as np
import pytest

import hwabs


@pytest.mark.parametrize(
    ("name", "tiles", "ub_size", "clock_hz", "sync_cycles"),
    [
        ("ipu_mk2", 1472, 638976, 1.33e9, 90),
        ("ipu_mk1", 1216, 262144, 1.6e9, 90),
        ("ipu_bow", 1472, 638976, 1.85e9, 90),
        ("ipu_c600", 1472, 638976, 1.5e9, 126),
    ],
)
def test_the_chips(name, tiles, ub_size, clock_hz, sync_cycles):
    chip = hwabs.get_target(name)
    assert (chip.tiles, chip.tiles_per_ipu, chip.workers) == (tiles, tiles, 6)
    assert (chip.ub_size, chip.clock_hz, chip.sync_cycles) == (ub_size, clock_hz, sync_cycles)
    assert (chip.planner, chip.stable_algo, chip.reserved_bytes) == ("vendor", True, 0)


def test_the_backends_name_selects_the_mk2():
    assert hwabs.get_target("ipu_sim").name == "ipu_mk2"


@pytest.mark.parametrize(
    ("fields", "ipus", "ipu_tiles"),
    [({"tiles": 4}, 1, 4), ({"tiles": 2944}, 2, 1472), ({"tiles": 6, "tiles_per_ipu": 2}, 3, 2)],
)
def test_toy_and_multi_ipu_machines(fields, ipus, ipu_tiles):
    target = pickle.loads(pickle.dumps(hwabs.get_target("ipu_mk2", **fields)))
    assert (target.ipus, target.ipu_tiles) == (ipus, ipu_tiles)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"workers": 4}, "workers .* must be 6"),
        ({"tiles": 2000}, "multiple of tiles_per_ipu, which is 1472; got 2000"),
        ({"tiles": 5, "tiles_per_ipu": 2}, "multiple of tiles_per_ipu"),
        ({"tiles": 2, "tiles_per_ipu": 4}, "multiple of tiles_per_ipu"),
        ({"tiles_per_ipu": 0}, "tiles_per_ipu .* an integer from 1"),
        ({"tiles": 1472 * 10**6}, "an integer from 1 to 1048576"),
        ({"tiles": 5000, "tiles_per_ipu": 1}, "at most 4096 IPUs"),
        ({"planner": "best"}, "'vendor' or 'tuned'; got 'best'"),
        ({"stable_algo": "false"}, "true or false"),
        ({"reserved_bytes": -1}, "reserved_bytes .* from 0 to 638975"),
        ({"reserved_bytes": 638976}, "reserved_bytes"),
        ({"sync_cycles": 1.5}, "an integer"),
        ({"clock_hz": float("nan")}, "clock_hz"),
        ({"exchange_bytes_per_cycle": 0}, "exchange_bytes_per_cycle"),
        ({"num_groups": 1}, "no field 'num_groups'"),
    ],
)
def test_an_impossible_machine_is_refused(fields, message):
    with pytest.raises(hwabs.ArgumentError, match=message):
        hwabs.get_target("ipu_mk2", **fields)


def test_numpy_integers_as_fields():
    def planned(number):
        target = hwabs.get_target("ipu_mk2", tiles=number(4), ub_size=number(30000))
        return hwabs.plan("layer_norm", hwabs.ArraySpec((10**6, 64), "float16"), target=target)

    as_numpy, as_python = (json.loads(json.dumps(planned(n).to_dict())) for n in (np.int16, int))
    assert as_numpy | {"target": ""} == as_python | {"target": ""}


def test_other_ops_and_dtypes_are_refused_with_the_reason():
    with pytest.raises(hwabs.UnsupportedError, match="models only normCE"):
        hwabs.segsum([1.0, 2.0], target="ipu_mk2")
    with pytest.raises(hwabs.UnsupportedError, match="float16 or float32"):
        hwabs.plan("layer_norm", hwabs.ArraySpec((4, 8), "float64"), target="ipu_mk2")
