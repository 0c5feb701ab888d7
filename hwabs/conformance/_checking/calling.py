"""Calling a user's function on the arrays of its own framework, from NumPy's."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from hwabs._dispatch.plain_functions import full_precision
from hwabs._frameworks.conversion import to_framework, to_numpy
from hwabs._schema.reference import as_tuple
from hwabs.errors import PluginError


def on_numpy(function: Callable[..., Any], framework: str, device: Any) -> Callable[..., Any]:
    """A function with the same signature, which takes NumPy arrays and returns a tuple of them."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> tuple[Any, ...] | None:
        given = dict(enumerate(arguments)) | keywords
        arrays = {key: value for key, value in given.items() if isinstance(value, np.ndarray)}
        with full_precision(framework, [array.dtype for array in arrays.values()]):
            given |= {key: to_framework(a, framework, device) for key, a in arrays.items()}
            positional = [given[position] for position in range(len(arguments))]
            returned = function(*positional, **{name: given[name] for name in keywords})
        if returned is None:
            return None
        results = as_tuple(returned)
        found = tuple(r if type(r) in (int, float, bool) else to_numpy(r) for r in results)
        for key, array in arrays.items() if device is not None else ():  # copies have no guards
            if to_numpy(given[key]).tobytes() != array.tobytes():
                raise PluginError(f"the function changed its argument {key}")
        return found

    return call
