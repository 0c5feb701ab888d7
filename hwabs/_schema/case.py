"""One named input for the conformance suite."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import field, frozen

from hwabs.errors import ArgumentError
from hwabs.protocols import Array
from hwabs.text import did_you_mean

LEVELS = ("quick", "standard", "thorough")

Arrays = Sequence[Array | None]


def check_level(level: str) -> None:
    if level not in LEVELS:
        raise ArgumentError(f"unknown level {level!r}. {did_you_mean(str(level), LEVELS)}")


@frozen(eq=False)
class Case:
    """An op's arrays, in the order of its signature, and its attributes.

    `arrays` may be a function of a random generator, which is called only if the case runs.
    `level` is the lowest that includes the case. A kernel must accept half of the `ordinary`
    cases; where an op marks none, all are. A case that is marked `once` tests something that does
    not depend on the dtype, so below the thorough level it runs in just one.
    """

    name: str
    arrays: Arrays | Callable[[Any], Arrays]
    attrs: Mapping[str, Any] = field(factory=dict)
    level: str = field(default="quick", kw_only=True)
    ordinary: bool = field(default=False, kw_only=True)
    once: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        check_level(self.level)
