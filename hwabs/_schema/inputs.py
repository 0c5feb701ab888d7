"""The arrays and attributes of one call of an op."""

from collections.abc import Iterable, Mapping
from typing import Any

from attrs import frozen

from hwabs._schema.reference import run_reference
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
    try:
        call = inputs.call(schema)
        arrays = reference_arguments(call, inputs.arrays)
        results = run_reference(schema.op, *arrays, **call.attributes)
    except Exception:
        return False
    return [result.shape for result in results] == [spec.shape for spec in call.outputs]
