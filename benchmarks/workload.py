"""What a module in `families/` says about each of its ops."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Settings = Mapping[str, Any]
Route = Callable[..., Any]


class Draws(random.Random):
    def between(self, low: float, high: float) -> int:
        """A whole number that is as likely to be small as large."""
        return round(math.exp(self.uniform(math.log(low), math.log(high))))


@attrs.frozen
class Kind:
    """A kind of work, from which a seed draws sizes.

    Attributes:
        ranges: The least and the greatest length of each axis.
        elements: The range of the call's whole size. An axis with no range of its own is made as
            long as this needs, but at least 1.
        multiple: The last axis in `ranges` is rounded up to a multiple of this.
        odd: That axis is then made odd.
        settings: Passed to the workload's `special_values`.
    """

    name: str
    ranges: Mapping[str, tuple[int, int]]
    elements: tuple[float, float] = (1, 1)
    multiple: int = 1
    odd: bool = False
    settings: Settings = attrs.Factory(dict)


class Fixed(NamedTuple):
    """A size that every run includes."""

    shape: Shape
    dtype: str = "float32"


@attrs.frozen
class Workload:
    """How to benchmark one op. With the defaults, it runs at its usual size and has no peers.

    Attributes:
        goal: The geometric mean of its speed-ups over the fastest peer must reach this.
        axes: The op's axes whose lengths make up a case's shape. The rest have their usual lengths.
        batch_axes: Those of `axes` that together stand for the op's `...`.
        optional_arrays: Whether a call gets the op's optional arrays too.
        scaling: The shape that the interface suite sets beside one with ten times its first axis.
        draw_settings: Gives more settings for a drawn shape. A setting that is named after one
            of the op's axes is that axis's length.
        special_values: Given the op, its random arrays by name, a NumPy generator and a case's
            settings as keywords, it returns the arrays that are to differ.
        peer_attributes: The op's attributes that the peers' routes assume, if not the defaults.
        torch_routes: Gives the op's routes, as functions of its arrays. The first is compiled too.
        jax_routes: The same for JAX. Each of these two imports its library only when it is called.
        onnx_nodes: Given the op and a dtype, the nodes of a graph; see `peers.onnx_routes`.
    """

    op: str
    goal: float | None = None
    axes: tuple[str, ...] = ()
    batch_axes: tuple[str, ...] = ("...",)
    optional_arrays: bool = False
    fixed: Sequence[Fixed] = (Fixed(()),)
    kinds: Sequence[Kind] = ()
    scaling: Shape | None = None
    draw_settings: Callable[[Draws, Shape], Settings] = lambda draws, shape: {}
    special_values: Callable[..., Mapping[str, Array]] = lambda op, arrays, rng, **settings: {}
    peer_attributes: Settings = attrs.Factory(dict)
    torch_routes: Callable[[str], Sequence[Route]] = lambda op: ()
    jax_routes: Callable[[str], Sequence[Route]] = lambda op: ()
    onnx_nodes: Callable[[str, str], str | None] = lambda op, dtype: None


def wide_tensor(x: Any) -> Any:
    """For torch routes: float32 in place of a 16-bit float, as hwabs keeps its sums."""
    return x.float() if x.dtype.itemsize < 4 else x


def wide_array(x: Any) -> Any:
    """The same for JAX routes."""
    return x.astype("float32") if x.dtype.itemsize < 4 else x
