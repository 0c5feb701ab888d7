"""Whether two contestants computed the same thing. Conformance, not this, judges accuracy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TOLERANCES = {"float64": 1e-9, "float32": 2e-4, "float16": 4e-3, "bfloat16": 3e-2}
_MOST_COMPARED = 500_000


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def agree(ours: Any, theirs: Any, dtype: str) -> bool:
    """Each is an array of any library, or several. Large ones are sampled from end to end."""
    ours, theirs = as_tuple(ours), as_tuple(theirs)
    return len(ours) == len(theirs) and all(
        _close(mine.reshape(-1), other.reshape(-1), _TOLERANCES[dtype])
        for mine, other in zip(ours, theirs, strict=True)
    )


def _close(ours: Any, theirs: Any, tolerance: float) -> bool:
    if len(ours) != len(theirs):
        return False
    # Random places, as a fixed step could land on the same few columns in every row.
    if len(ours) <= _MOST_COMPARED:
        places = np.arange(len(ours))
    else:
        places = np.sort(np.random.default_rng(0).integers(len(ours), size=_MOST_COMPARED))
    expected, found = _sample(ours, places), _sample(theirs, places)
    floor = tolerance * np.abs(expected).max()
    return np.allclose(found, expected, rtol=tolerance, atol=floor)


def _sample(flat: Any, places: NDArray[np.int64]) -> NDArray[np.float64]:
    is_tensor = hasattr(flat, "detach")
    chosen = flat[places].cpu().double() if is_tensor else np.asarray(flat)[places]
    return np.asarray(chosen, np.float64)
