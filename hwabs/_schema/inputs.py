"""The arrays and attributes of one call of an op."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from attrs import evolve, frozen

from hwabs._schema.reference import run_reference, widened
from hwabs._schema.schema import CallSpec, Schema, Specs, specs_of
from hwabs._specs import ArraySpec
from hwabs.dtypes import is_float, name_of
from hwabs.protocols import Array

Arrays = tuple[Array | None, ...]


@frozen(eq=False)
class Inputs:
    arrays: Arrays
    attrs: Mapping[str, Any]
    layout: str = "contiguous"
    fresh: Arrays | None = None  # other values for a later call, in the same shapes

    def replacing(self, arrays: Mapping[int, Array | None]) -> "Inputs":
        """These inputs with other arrays at some positions."""
        return evolve(self, arrays=tuple(arrays.get(at, a) for at, a in enumerate(self.arrays)))

    def call(self, schema: Schema, specs: Specs | None = None) -> CallSpec:
        """The call, checked by its op."""
        return schema.check(*schema.bind(specs or specs_of(self.arrays), self.attrs))


def first_float(arrays: Iterable[Array | ArraySpec | None]) -> str | None:
    """The dtype of the first float array, which is the dtype that a case is filed under."""
    return next((name_of(a.dtype) for a in arrays if a is not None and is_float(a.dtype)), None)


def reference_arguments(call: CallSpec, arrays: Arrays) -> Arrays:
    """The arrays with the omitted ones filled in, as a kernel gets them."""
    return tuple(call.fillers.get(position, array) for position, array in enumerate(arrays))


def is_valid(schema: Schema, inputs: Inputs) -> bool:
    """Whether the op takes these inputs. An op's checks may be lax, so its reference is tried."""
    return results_of(schema, inputs) is not None


def results_of(schema: Schema, inputs: Inputs) -> tuple[Array, ...] | None:
    """The reference's results, or None if the op does not take these inputs."""
    try:
        call = inputs.call(schema)
        arrays = reference_arguments(call, inputs.arrays)
        with warnings.catch_warnings(action="ignore"):  # such as that of a mean of nothing
            results = run_reference(schema.op, *arrays, **call.attributes)
    except Exception:
        return None
    is_as_promised = [result.shape for result in results] == [spec.shape for spec in call.outputs]
    return results if is_as_promised else None


def agree(one: tuple[Array, ...] | None, other: tuple[Array, ...] | None) -> bool:
    """Whether two runs of a reference gave the same values, in whatever shapes."""
    return bool(one and other) and all(
        a.size == b.size and np.allclose(widened(a).ravel(), widened(b).ravel(), 1e-6, 1e-9, True)
        for a, b in zip(one or (), other or (), strict=True)
    )
