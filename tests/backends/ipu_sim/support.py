import json
from pathlib import Path

from hypothesis import strategies as st

import hwabs

CHIPS = ["ipu_mk2", "ipu_mk1", "ipu_bow", "ipu_c600"]


def vectors(name):
    """Rows recorded from the vendor's own planner and estimators."""
    lines = (Path(__file__).parent / "vectors" / name).read_text().splitlines()
    return [json.loads(line) for line in lines]


def machine(tiles, tiles_per_ipu=None, **fields):
    return hwabs.get_target("ipu_mk2", tiles=tiles, tiles_per_ipu=tiles_per_ipu or tiles, **fields)


def plan(rows, width, dtype="float16", op="layer_norm", target="ipu_mk2"):
    return hwabs.plan(op, hwabs.ArraySpec((rows, width), dtype), target=target)


def machines(least_tiles_per_ipu=1, **fields):
    return st.builds(
        lambda ipus, per_ipu, **drawn: machine(ipus * per_ipu, per_ipu, **drawn),
        st.integers(1, 5),
        st.integers(least_tiles_per_ipu, 7),
        **fields,
    )


row_counts = st.integers(0, 40) | st.integers(0, 700)
widths = st.integers(1, 40) | st.integers(560, 600) | st.sampled_from([576, 768, 1152])
dtypes = st.sampled_from(["float16", "float32"])
planners = st.sampled_from(["vendor", "tuned"])
