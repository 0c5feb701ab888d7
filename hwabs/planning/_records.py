"""Pieces of the JSON forms."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hwabs._specs import ArraySpec


def as_json(record: Any) -> Any:
    """A backend's record as plain data, whatever NumPy values and mappings it is made of."""

    def plainer(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return dict(value) if isinstance(value, Mapping) else str(value)

    return json.loads(json.dumps(record, default=plainer))


def describe(specs: Iterable[ArraySpec]) -> list[dict[str, Any]]:
    """A call's arrays as JSON data."""
    return [{"shape": list(spec.shape), "dtype": str(spec.dtype)} for spec in specs]
