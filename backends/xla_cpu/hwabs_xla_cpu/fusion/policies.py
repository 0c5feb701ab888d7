"""What a match has proven of a program's ids and its mask."""

import enum

import attrs
import numpy as np

from hwabs_xla_cpu.fusion.views import View


class Slot(enum.IntEnum):
    """What a slot holds."""

    ROW = 0
    ZERO = 1
    NAN = 2
    TIMES_ZERO = 3  # 0 * row, which is NaN wherever the row is not finite


@attrs.frozen
class Ids:
    """The ids of a lookup, and what a bad one gives: the nearest row, 0, NaN or 0 * row 0."""

    view: View
    wraps: bool  # a negative id first counts from the end
    bad: Slot

    def __str__(self) -> str:
        gives = ("the nearest row", "zeros", "NaN", "0 * row 0")[self.bad]
        return f"{'negative ids wrap, ' * self.wraps}bad ids give {gives}"


@attrs.frozen
class Mask:
    """Keeps the slots where `low <= view <= high`, or all the others if `inverted`."""

    view: View
    low: int
    high: int
    inverted: bool
    masked: Slot = Slot.ZERO

    def __str__(self) -> str:
        dtype = self.view.node.dtype
        test = f"from {self.low} to {self.high}"
        if dtype.kind == "b":
            test = "true" if self.low else "false"
        elif self.low == self.high:
            test = str(self.low)
        elif self.high == np.iinfo(dtype).max:
            test = f"at least {self.low}"
        form = " (the others times 0)" * (self.masked == Slot.TIMES_ZERO)
        return f"slots kept if {'not ' * self.inverted}{test}{form}"
