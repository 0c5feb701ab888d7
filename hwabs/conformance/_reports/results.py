"""What the suite finds."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from attrs import field, frozen

from hwabs._schema.inputs import Inputs
from hwabs.conformance._cases.catalogue import Catalogue
from hwabs.conformance._cases.groups import Group
from hwabs.conformance._cases.narrowing import case_inputs
from hwabs.conformance._cases.saved import SavedCase, save_case
from hwabs.dtypes import is_float
from hwabs.errors import ArgumentError
from hwabs.files import StrPath
from hwabs.protocols import Array
from hwabs.text import plain, size_text

Status = Literal["passed", "failed", "known", "declined", "skipped", "unsupported", "unavailable"]

K = TypeVar("K")

KINDS = (
    "wrong value",
    "nan or inf",
    "unwritten",
    "reads output",
    "unrepeatable",
    "stale",
    "out of bounds",
    "input modified",
    "exception",
    "crash",
    "hang",
    "error",
)
RAN = ("passed", "failed", "known")
_MOST_VALUES_SHOWN = 24


class Element(NamedTuple):
    output: str
    at: tuple[int, ...]
    got: Any  # an int, a float or a complex number
    expected: Any
    allowed: float

    @classmethod
    def of(
        cls, output: str, at: tuple[int, ...], got: Any, expected: Any, allowed: Any
    ) -> "Element":
        kind = np.asarray(got).dtype.kind
        number = {"c": complex, "i": int, "u": int, "b": int}.get(kind, float)
        exact = number if np.asarray(expected).dtype.kind != "f" else float
        return cls(output, at, number(got), exact(expected), abs(complex(allowed)))

    def to_dict(self) -> dict[str, Any]:
        numbers = {name: _for_json(getattr(self, name)) for name in ("got", "expected", "allowed")}
        return {"output": self.output, "index": list(self.at), **numbers}

    def __str__(self) -> str:
        where = f"{self.output}{list(self.at)}" if self.at else self.output
        # Enough digits to tell the two apart.
        digits = 7 if f"{self.got:.7g}" != f"{self.expected:.7g}" else 17
        got, expected = (
            value if type(value) is int else f"{value:.{digits}g}"
            for value in (self.got, self.expected)
        )
        return f"{where}: got {got}, expected {expected}, allowed error {self.allowed:.2g}"


@frozen
class Fault:
    kind: str
    message: str
    worst: Element | None = None
    patterns: tuple[str, ...] = ()  # all that the wrong elements fit
    detail: str = ""  # a traceback
    is_refusal: bool = False  # the kernel raised NotImplementedError

    @property
    def excess(self) -> float:
        """How many times its bound the worst error is. Other faults are as plain as can be."""
        if self.kind != "wrong value" or self.worst is None or not self.worst.allowed > 0:
            return math.inf
        ratio = abs(self.worst.got - self.worst.expected) / self.worst.allowed
        return math.inf if math.isnan(ratio) else ratio


class Cause(NamedTuple):
    """Stands for the failures of one target and op that seem to have the same cause."""

    number: int
    condition: str  # what sets their cases apart from those that pass, if anything does


class Outcome(NamedTuple):
    """What a worker says of one case."""

    status: Status
    reason: str = ""
    used: float | None = None
    fault: Fault | None = None
    kernel: str | None = None
    relaxed: tuple[str, ...] = ()
    outranked: tuple[str, ...] = ()  # the tags of the target's kernels that another came before


@frozen(eq=False)
class Shrunk:
    """The smallest input found that still shows a fault."""

    names: tuple[str, ...]
    inputs: Inputs
    fault: Fault

    @property
    def arrays(self) -> dict[str, Array]:
        named = zip(self.names, self.inputs.arrays, strict=True)
        return {name: array for name, array in named if array is not None}

    def __str__(self) -> str:
        lines = [f"{name}: {_array_text(array)}" for name, array in self.arrays.items()]
        later = zip(self.names, self.inputs.fresh or (), strict=False)
        lines += [f"new {name}: {_array_text(new)}" for name, new in later if new is not None]
        lines += [f"{name} = {value!r}" for name, value in self.inputs.attrs.items()]
        if self.inputs.layout != "contiguous":
            lines.append(f"layout: {self.inputs.layout}")
        return "\n".join([*lines, str(self.fault.worst)] if self.fault.worst else lines)

    def to_dict(self) -> dict[str, Any]:
        arrays = {
            name: {"shape": list(array.shape), "dtype": array.dtype.name, "values": _values(array)}
            for name, array in self.arrays.items()
        }
        return {
            "arrays": arrays,
            "attrs": {name: _for_json(value) for name, value in self.inputs.attrs.items()},
            "layout": self.inputs.layout,
            "worst": self.fault.worst and self.fault.worst.to_dict(),
        }


@frozen(eq=False, repr=False)
class Result:
    """What became of one case, or of all those of a dtype, an op or a target.

    `used` is the largest share of its bound that any element took. Failures that seem to
    have one cause share a `cause`, and one of them has `shrunk`, as has any case that is replayed.
    """

    target: str
    op: str | None = None
    dtype: str | None = None
    case: str | None = None
    status: Status = field(kw_only=True)
    reason: str = field(default="", kw_only=True)  # for a case that did not run, or a known failure
    used: float | None = field(default=None, kw_only=True)
    seconds: float = field(default=0.0, kw_only=True)
    ordinary: bool = field(default=False, kw_only=True)
    kernel: str | None = field(default=None, kw_only=True)
    outranked: tuple[str, ...] = field(default=(), kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)  # what its group leaves untried
    pinned: str | None = field(default=None, kw_only=True)  # the tag of an outranked kernel
    relaxed: tuple[str, ...] = field(default=(), kw_only=True)
    printed: str = field(default="", kw_only=True)  # the end of what the kernel printed
    is_large: bool = field(default=False, kw_only=True)  # too large to shrink or to save
    cause: Cause | None = field(default=None, kw_only=True)
    fault: Fault | None = field(default=None, kw_only=True)
    pattern: str | None = field(default=None, kw_only=True)
    shrunk: Shrunk | None = field(default=None, kw_only=True)
    replay: str | None = field(default=None, kw_only=True)
    group: Group | None = field(default=None, kw_only=True)
    # `hwabs.check` unloads its plugin when it returns, and saving a case needs it again.
    loaded: Callable[[], AbstractContextManager[object]] = field(default=nullcontext, kw_only=True)

    @property
    def id(self) -> str:
        return "/".join(filter(None, (self.target, self.op, self.dtype, self.case)))

    @property
    def entry(self) -> str:
        """The case's name, without the mark of an outranked kernel."""
        return (self.case or "").removesuffix(f"@{self.pinned}")

    @property
    def kind(self) -> str | None:
        return self.fault.kind if self.fault else None

    @property
    def message(self) -> str:
        return self.fault.message if self.fault else self.reason

    @property
    def worst(self) -> Element | None:
        return self.fault.worst if self.fault else None

    def save(self, path: StrPath) -> Path:
        """Write the input, shrunk if it was, as an .npz file for `hwabs conform --replay`."""
        if self.group is None or self.case is None or self.is_large:
            raise ArgumentError(plain(f"{self.id} has no input that could be saved"))
        group, case = self.group, self.entry
        with self.loaded():
            inputs = self.shrunk.inputs if self.shrunk else case_inputs(Catalogue(group), case)
            if inputs is None:
                raise ArgumentError(plain(f"{self.id} has no input to save: {self.reason}"))
            return save_case(path, SavedCase(group.target, group.schema, group.dtype, case, inputs))

    def facts(self) -> list[tuple[str, str]]:
        """A failure's account, as labels and texts."""
        facts = {
            self.kind or self.status: self.message,
            "outranked": self.pinned and self.kernel,
            "fails when": self.cause and self.cause.condition,
            "pattern": self.pattern,
            "worst": self.worst,
            "input" if self.kind == "hang" else "shrunk to": self.shrunk and str(self.shrunk),
            "detail": self.fault and self.fault.detail.rstrip(),
            "printed": self.printed,
            "relaxed": ", ".join(self.relaxed),
            "known as": self.status == "known" and self.reason,
            "not excused": self.status == "failed" and self.reason,
            "replay": self.replay,
        }
        return [(label, plain(text)) for label, text in facts.items() if text]

    def to_dict(self) -> dict[str, Any]:
        names = ("id", "target", "op", "dtype", "case", "status", "reason", "used", "kernel")
        found = {name: getattr(self, name) for name in names}
        found["relaxed"] = list(self.relaxed)
        if self.fault is None:
            return found
        return found | {
            "kind": self.kind,
            "message": self.message,
            "worst": self.worst and self.worst.to_dict(),
            "pattern": self.pattern,
            "shrunk": self.shrunk and self.shrunk.to_dict(),
            "detail": self.fault.detail,
            "printed": self.printed,
            "fails_when": self.cause and self.cause.condition,
            "replay": self.replay,
        }

    def __str__(self) -> str:
        lines = [plain(f"{self.status.upper()} {self.id}")]
        for label, text in self.facts():
            lines.append(f"  {label:<15}" + text.replace("\n", "\n" + " " * 17))
        return "\n".join(lines)

    def __repr__(self) -> str:
        return plain(f"<{self.status} {self.id}{self.message and ': '}{self.message}>")


def grouped(results: Iterable[Result], key: Callable[[Result], K]) -> dict[K, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return dict(groups)


def _for_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so they go as text, like anything else that it lacks."""
    is_plain = math.isfinite(value) if isinstance(value, float) else isinstance(value, int | str)
    return value if is_plain or value is None else str(value)


def _values(array: Array) -> list[Any] | None:
    if array.size > _MOST_VALUES_SHOWN:
        return None
    return [_for_json(value) for value in array.ravel().tolist()]


def _array_text(array: Array) -> str:
    spec = f"{array.dtype.name} {size_text(array.shape)}"
    if array.size > _MOST_VALUES_SHOWN:
        return spec
    # Enough digits to give each value back; a 16-bit type's own text would be 2e+03 for 2000.
    is_half = is_float(array.dtype) and array.itemsize == 2
    text = (lambda value: f"{float(value):.6g}") if is_half else str
    values = np.array2string(array, separator=", ", formatter={"all": text})
    return f"{spec} {' '.join(values.split())}"
