"""What a plugin's targets, ops and devices must look like. No base class is required."""

from collections.abc import Callable, Iterable
from inspect import Signature
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

if TYPE_CHECKING:
    from hwabs._specs import ArraySpec

__all__ = ["Device", "Op", "Placement", "Target"]

Array = NDArray[Any]
ArrayLike = Any  # a NumPy, torch, JAX or device array, or nested lists


@runtime_checkable
class Target(Protocol):
    """A machine. `TargetSpec` is a ready-made one, and documents the optional members."""

    @property
    def name(self) -> str: ...

    @property
    def tiles(self) -> int:
        """The processors that share a call's work."""

    @property
    def workers(self) -> int:
        """The threads on each tile."""

    @property
    def ub_size(self) -> int:
        """The usable bytes of local memory on each tile."""


@runtime_checkable
class Op(Protocol):
    """A piece of mathematics. `BaseOp` is a short way to write one, and documents the rest."""

    @property
    def name(self) -> str: ...

    @property
    def signature(self) -> Signature:
        """Positional parameters are the arrays; keyword-only ones are the attributes."""

    @property
    def outputs(self) -> Callable[..., Any]:
        """`(*specs, **attrs)`: the result's spec or a tuple of them, or an `ArgumentError`."""

    @property
    def reference(self) -> Callable[..., Any]:
        """`(*arrays, **attrs)`: the results in float64."""

    @property
    def cases(self) -> Callable[..., Iterable[Any]]:
        """`(target, dtype, rng)`: named inputs for the conformance suite."""


class Placement(NamedTuple):
    """Where an array lies in a device's memory."""

    spec: "ArraySpec"
    address: int
    strides: tuple[int, ...]  # in bytes


@runtime_checkable
class Device(Protocol):
    """Memory that is not the host's. A target that has some gives it as `target.device`.

    Its kernels then get the device's own arrays, which must slice and reshape as NumPy's do.
    Work may be queued: only `copy_out` and `wait` have to block.
    """

    def locate(self, array: object) -> Placement | None:
        """Where `array` lies, or None if it is anything but an array on this device."""

    def allocate(self, spec: "ArraySpec") -> Any:
        """A new contiguous array."""

    def copy_in(self, destination: Any, source: Any) -> None:
        """Fill a device array from a NumPy or device array, of any strides or a narrower dtype."""

    def copy_out(self, destination: Array, source: Any) -> None:
        """Fill a contiguous NumPy array from a device array of the same shape and dtype."""

    def wait(self) -> None:
        """Return once all queued work has ended."""
