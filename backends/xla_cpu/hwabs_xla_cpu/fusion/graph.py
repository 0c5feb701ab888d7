"""A StableHLO function as plain Python values, which is all that a rewriter sees."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

#: The dtype of a token, a tuple, a tensor of unknown size or one whose elements NumPy lacks.
OPAQUE = np.dtype(object)


@attrs.frozen(eq=False, repr=False)
class Node:
    """One value, and the operation that computes it.

    `op` is a StableHLO name without its prefix, such as `"gather"`, or `"parameter"`.
    `attributes` holds the operation's own as numbers, tuples and strings, with dimension numbers
    spread out (`"offset_dims"`, ...). A constant has a `"value"` if all its elements are equal,
    and a reduce has a `"reducer"` if its body only applies one operation to its two parameters.
    """

    op: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    operands: tuple["Node", ...] = ()
    attributes: Mapping[str, Any] = attrs.Factory(dict)
    users: list["Node"] = attrs.Factory(list)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"{self.op} {self.dtype}[{','.join(map(str, self.shape))}]"
