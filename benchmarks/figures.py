"""One line of the interface suite."""

from collections.abc import Callable
from typing import Any

import attrs

from hwabs.bench import race, seconds_text


@attrs.frozen
class Figure:
    """`most` is the goal: a multiple of the other value if there is one, or else a value."""

    name: str
    value: float
    other: str = ""
    other_value: float | None = None
    most: float | None = None
    text: Callable[[float], str] = seconds_text

    def __str__(self) -> str:
        line, judged = f"{self.name:<60} {self.text(self.value):>10}", self.value
        if self.other_value is not None:
            judged = self.value / self.other_value
            line += f"  {judged:.2f} times {self.other} ({self.text(self.other_value)})"
        if self.most is None:
            return line
        goal = self.text(self.most) if self.other_value is None else f"{self.most:.3g} times"
        return f"{line}  goal {goal} at most: {'met' if judged <= self.most else 'NOT MET'}"


def timed_pair(
    name: str,
    ours: Callable[[], object],
    other: str,
    theirs: Callable[[], object],
    most: float | None = None,
    **racing: Any,
) -> Figure:
    timings = race({"ours": ours, "theirs": theirs}, **racing)
    return Figure(name, timings["ours"].best, other, timings["theirs"].best, most)
