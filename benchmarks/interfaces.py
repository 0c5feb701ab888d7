"""Every way into hwabs, each beside what a user would otherwise run."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import click
import numpy as np

import hwabs
from benchmarks import processes
from benchmarks.cases import Case
from benchmarks.figures import Figure, timed_pair
from hwabs.bench import race

_CALLS = (
    Case("layer_norm", (1, 768)),
    Case("layer_norm", (4096, 768)),
    Case("embedding_pooling", (128, 30, 16)),
    Case("segsum", (48, 256)),
)


def dispatch() -> Iterator[Figure]:
    """A kernel that does nothing, with the checks and the result's allocation."""
    import torch

    class Idle:
        @hwabs.hookimpl
        def hwabs_targets(self) -> list[hwabs.Target]:
            return [hwabs.TargetSpec("idle")]

        @hwabs.hookimpl
        def hwabs_kernels(self) -> list[hwabs.Kernel]:
            return [hwabs.Kernel("layer_norm", lambda target, x, scale, bias, *, eps, out: None)]

    @torch.library.custom_op("benchmarks::idle", mutates_args=())
    def idle(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor, eps: float) -> torch.Tensor:
        return torch.empty_like(x)

    arrays = _CALLS[0].arrays()
    tensors = [torch.from_numpy(array) for array in arrays]
    custom_op = ("torch.library.custom_op", partial(idle, *tensors, 1e-5))
    hwabs.register(Idle(), name="idle")
    try:
        call = partial(hwabs.layer_norm, target="idle")
        yield timed_pair("idle kernel, NumPy arrays", partial(call, *arrays), *custom_op, 1 / 3)
        yield timed_pair("idle kernel, torch tensors", partial(call, *tensors), *custom_op)
        by_name = partial(hwabs.dispatch, "layer_norm", *arrays, target="idle")
        yield timed_pair("idle kernel, hwabs.dispatch", by_name, *custom_op)
    finally:
        hwabs.unregister("idle")


def arrays() -> Iterator[Figure]:
    """Each library's arrays, and `out=`, beside the same call on NumPy arrays."""
    import jax
    import torch

    for case in _CALLS:
        function, given = getattr(hwabs, case.op), case.arrays()
        on_jax = [jax.numpy.asarray(array) for array in given]
        timings = race(
            {
                "NumPy arrays": partial(function, *given),
                "out=": partial(function, *given, out=function(*given)),
                "torch tensors": partial(function, *map(torch.from_numpy, given)),
                "JAX arrays": partial(_blocking, function, *on_jax),
                "inside jax.jit": partial(_blocking, jax.jit(function), *on_jax),
            }
        )
        plain = timings.pop("NumPy arrays").best
        for name, timing in timings.items():
            yield Figure(f"{case.call}, {name}", timing.best, "NumPy arrays", plain)


def _blocking(function: Callable[..., Any], *arguments: Any) -> None:
    function(*arguments).block_until_ready()


def offload() -> Iterator[Figure]:
    """Unchanged torch modules. The time of entering `offload` is counted."""
    import torch

    from hwabs.torch import offload

    def inside(context: Callable[[], AbstractContextManager[Any]], call: Callable[[], Any]) -> None:
        with context():
            call()

    bag = torch.nn.EmbeddingBag(100_000, 64, padding_idx=0)
    ids = torch.from_numpy(Case("embedding_pooling", (2048, 100, 64)).arrays()[1])
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True).eval()
    models = {
        "LayerNorm 1x768": partial(torch.nn.LayerNorm(768), torch.randn(1, 768)),
        "LayerNorm 4096x768": partial(torch.nn.LayerNorm(768), torch.randn(4096, 768)),
        "Embedding 2048x100x64": partial(torch.nn.Embedding(100_000, 64), ids),
        "EmbeddingBag 2048x100x64": partial(bag, ids),
        "TransformerEncoderLayer 8x128x256": partial(layer, torch.randn(8, 128, 256)),
    }
    with torch.inference_mode():
        for name, model in models.items():
            yield timed_pair(f"{name}, offloaded", partial(inside, offload, model), "torch", model)


def shapes() -> Iterator[Figure]:
    """A shape that changes on every call: among a few, and among more than hwabs remembers."""
    import torch

    x, scale, bias = Case("layer_norm", (256, 768)).arrays()
    for count in (64, 40_000):
        widths = np.random.default_rng(0).permutation(np.arange(144, 769)).tolist()
        sizes = [(1 + n % 64, widths[n // 64]) for n in range(count)]
        calls = [(x.ravel()[: r * w].reshape(r, w), scale[:w], bias[:w]) for r, w in sizes]
        tensors = [tuple(map(torch.from_numpy, call)) for call in calls]
        ours = partial(_next_calls, hwabs.layer_norm, itertools.cycle(calls))
        theirs = partial(
            _next_calls,
            lambda x, scale, bias: torch.layer_norm(x, scale.shape, scale, bias),
            itertools.cycle(tensors),
        )
        timings = race({"hwabs": ours, "torch": theirs}, seconds=0.5)
        mine, other = (timing.median / _CALLS_IN_TURN for timing in timings.values())
        yield Figure(f"layer_norm, {count:,} shapes in turn (median)", mine, "torch", other)


_CALLS_IN_TURN = 64  # every number of rows once, so that all batches hold like work


def _next_calls(function: Callable[..., Any], calls: Iterator[tuple[Any, ...]]) -> None:
    for arguments in itertools.islice(calls, _CALLS_IN_TURN):
        function(*arguments)


def plan() -> Iterator[Figure]:
    """Each plan is of a new size, so no cache can answer."""
    for op, target, shape in (
        ("layer_norm", "ipu_mk2", (4096, 768)),
        ("layer_norm", "ipu_mk2", (1 << 24, 8192)),
        ("layer_norm", "ascend_910b1", (4096, 768)),
        ("layer_norm", "ascend_910b1", (1 << 24, 8192)),
        ("segsum", "ascend_910b1", (1 << 16, 256)),
    ):
        specs = (
            hwabs.ArraySpec((rows, shape[1]), np.float16) for rows in itertools.count(shape[0])
        )
        timing = race({"plan": partial(_plan_next, op, specs, target)})["plan"]
        yield Figure(f"plan {Case(op, shape).call} on {target}", timing.median, most=5e-3)


def _plan_next(op: str, specs: Iterator[hwabs.ArraySpec], target: str) -> int:
    return hwabs.plan(op, next(specs), target=target).cycles


PARTS: dict[str, Callable[[], Iterator[Figure]]] = {
    part.__name__: part
    for part in (
        dispatch,
        arrays,
        offload,
        shapes,
        plan,
        processes.start,
        processes.first_call,
        processes.conform,
        processes.scaling,
    )
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def command(parts: tuple[str, ...]) -> None:
    for name in parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}")
        for figure in PARTS[name]():
            print(f"  {figure}", flush=True)
