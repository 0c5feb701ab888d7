"""The `cuda` target beside torch and torch.compile, on inputs far larger than a card's caches.

The peers and the cases are those of hwabs's own benchmarks, so run this from the root of the
repository: `python -m examples.hwabs-cuda.benchmark`.
"""

from collections.abc import Callable, Mapping
from functools import partial

import attrs
import click
import torch

import hwabs
from benchmarks.agreement import agree
from benchmarks.cases import OPS, Case
from benchmarks.limits import bytes_moved
from benchmarks.peers import torch_routes
from hwabs.bench import Contestant, race, seconds_text

_BAGS = ("sparse_embedding", "pooling", "embedding_pooling")
_SHAPES = {
    "norms": [(131072, 768), (32768, 4096), (8192, 12288), (100_000, 1001)],
    "segsum": [(32768, 64), (2048, 256), (2, 8192)],
    "bags": [(131072, 30, 16), (16384, 100, 64), (16384, 32, 256)],
}
_COPY_BYTES = 1 << 30
_LEAST_SHARE_OF_COPY = 0.85  # for the norms and segsum
_LEAST_SPEED_UP = {"segsum": 2, "embedding_pooling": 2}  # over torch.compile; 1 for the others
_ROW = "{:<44} {:>9} {:>9} {:>14} {:>8} {:>8}  {}"


@attrs.frozen
class Bench:
    """A target, and the place that torch calls its memory."""

    target: hwabs.Target
    device: hwabs.Device
    place: str

    def best(self, calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
        timings = race({name: Contestant(call, self.device.wait) for name, call in calls.items()})
        return {name: timing.best for name, timing in timings.items()}

    def copy_bandwidth(self, nbytes: int) -> float:
        """Bytes read and bytes written, per second."""
        source, destination = torch.ones(2, nbytes, dtype=torch.uint8, device=self.place)
        return 2 * nbytes / self.best({"copy": partial(destination.copy_, source)})["copy"]

    def row(self, case: Case, bandwidth: float) -> tuple[str, bool]:
        """A line of the table, and whether every contestant gave the result of `cpu`."""
        arrays = case.arrays()
        placed = [self.device.allocate(hwabs.ArraySpec.of(array)) for array in arrays]
        for destination, array in zip(placed, arrays, strict=True):
            self.device.copy_in(destination, array)
        function = getattr(hwabs, case.op)
        eager = torch_routes.eager(case.op, arrays, self.place)
        (compiled,) = torch_routes.compiled(case.op, arrays, self.place).values()
        peers = {**eager, "compiled": compiled}
        expected = function(*arrays, target="cpu")
        checked = [partial(function, *arrays, target=self.target), *peers.values()]
        agreed = all(agree(expected, call(), case.dtype) for call in checked)

        best = self.best({"hwabs": partial(function, *placed, target=self.target.name), **peers})
        share = bytes_moved(case.op, arrays, expected) / best["hwabs"] / bandwidth
        speed_up = best["compiled"] / best["hwabs"]
        met = speed_up >= _LEAST_SPEED_UP.get(case.op, 1)
        met &= case.op in _BAGS or share >= _LEAST_SHARE_OF_COPY
        times = best["hwabs"], min(best[name] for name in eager), best["compiled"]
        verdict = "DISAGREES" if not agreed else "met" if met else "NOT MET"
        cells = *map(seconds_text, times), f"{speed_up:.2f}x", f"{share:.0%}", verdict
        return _ROW.format(f"{case.call} {case.dtype}", *cells), agreed


@click.command(help=__doc__)
@click.option("--op", "ops", multiple=True, type=click.Choice(OPS), default=OPS)
@click.option("--dtype", "dtypes", multiple=True, default=["float32", "float16", "bfloat16"])
@click.option("--rehearse", is_flag=True, help="Try this script with no card, on tiny inputs.")
def main(ops: tuple[str, ...], dtypes: tuple[str, ...], rehearse: bool) -> None:
    target = hwabs.get_target("cuda_interpreter" if rehearse else "cuda")
    if reason := target.unavailable():
        raise click.ClickException(reason)
    bench = Bench(target, target.device, "cpu" if rehearse else "cuda")
    bandwidth = bench.copy_bandwidth(1 << 20 if rehearse else _COPY_BYTES)
    name = "A rehearsal, whose times mean nothing" if rehearse else torch.cuda.get_device_name()
    print(f"{name}: torch {torch.__version__}, copy bandwidth {bandwidth / 1e9:,.0f} GB/s")
    print(_ROW.format("case", "hwabs", "torch", "torch.compile", "speed-up", "of copy", "goals"))
    all_agreed = True
    for op in ops:
        shapes = _SHAPES["bags" if op in _BAGS else op if op == "segsum" else "norms"]
        for shape in [(4, 8, 16)[: len(shapes[0])]] if rehearse else shapes:
            table_rows = 100 if rehearse else (1 << 27) // shape[-1]
            settings = {"V": table_rows} if op in _BAGS else {}
            for dtype in dtypes:
                line, agreed = bench.row(Case(op, shape, dtype, settings=settings), bandwidth)
                print(line, flush=True)
                all_agreed &= agreed
    raise SystemExit(0 if all_agreed else 1)


if __name__ == "__main__":
    main()
