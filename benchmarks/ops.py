"""The public functions beside torch, torch.compile, JAX and ONNX Runtime."""

import json
import random
import statistics
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import attrs
import click
import psutil

import hwabs
from benchmarks import peers
from benchmarks.agreement import agree
from benchmarks.cases import DTYPES, OPS, SIZES, Case, draw_cases, fixed_cases
from benchmarks.families import workload_of
from hwabs.bench import race, seconds_text
from hwabs.cli.options import parse_size
from hwabs.files import write_text

# Above this, a peer whose threads wait for each other can take fifty times as long.
_MOST_CORES_LOST = 0.25
_ROW = "{:<57} {:>8} {:>8} {:<13} {:>7} {:>13} {:>6}"


@attrs.frozen
class Result:
    """Best seconds per call, for hwabs and for each route of the peers and of the memory limit."""

    case: Case
    seconds: float
    peers: dict[str, float]
    limits: dict[str, float]
    disagreeing: list[str]
    disturbed: bool = False

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.seconds if self.peers else None

    @property
    def share_of_limit(self) -> float | None:
        return min(self.limits.values()) / self.seconds if self.limits else None


def measure(case: Case, peer_names: Iterable[str], *, seconds: float, limit: bool) -> Result:
    arrays = case.arrays()
    ours = partial(getattr(hwabs, case.op), *arrays)
    theirs: peers.Routes = {}
    for peer in peer_names:
        theirs |= peers.routes(peer, case.op, arrays)
    expected = ours(**workload_of(case.op).peer_attributes)
    disagreeing = [name for name, call in theirs.items() if not agree(expected, call(), case.dtype)]
    moves: peers.Routes = {}
    if limit:
        from benchmarks import limits  # needs torch, which a run without peers can do without

        moves = limits.routes(case.op, arrays, expected)
    del expected
    began, used = time.perf_counter(), _others_cpu_seconds()
    timings = race({"hwabs": ours, **theirs, **moves}, seconds=seconds)
    return Result(
        case,
        timings["hwabs"].best,
        {name: timings[name].best for name in theirs},
        {name: timings[name].best for name in moves},
        disagreeing,
        _others_cpu_seconds() - used > _MOST_CORES_LOST * (time.perf_counter() - began),
    )


def _others_cpu_seconds() -> float:
    """Since boot: in every other process, and in the other guests of a shared host."""
    spent = psutil.cpu_times()
    return float(spent.user + spent.system + getattr(spent, "steal", 0) - time.process_time())


def row(result: Result) -> str:
    peer_time = peer = ratio = limit = share = ""
    if result.peers:
        route = min(result.peers, key=result.peers.__getitem__)
        peer_time, peer = seconds_text(result.peers[route]), route.partition("/")[0]
        ratio = f"{result.ratio:.2f}x"
    if result.limits:
        route = min(result.limits, key=result.limits.__getitem__)
        limit = f"{route.partition('/')[0]} {seconds_text(result.limits[route])}"
        share = f"{result.share_of_limit:.0%}"
    ours = seconds_text(result.seconds)
    line = _ROW.format(str(result.case), ours, peer_time, peer, ratio, limit, share)
    if result.disagreeing:
        return f"{line}  DISAGREES with {', '.join(result.disagreeing)}"
    if result.disturbed:
        return f"{line}  disturbed"
    return f"{line}  SLOWER" if result.ratio and result.ratio < 1 else line


def summary(results: Sequence[Result]) -> Iterable[str]:
    for op in OPS:
        ratios = [result.ratio for result in results if result.case.op == op and result.ratio]
        if ratios and (goal := workload_of(op).goal):
            mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
            verdict = "met" if mean >= goal and not slower else "NOT MET"
            yield (
                f"{op:<18} geometric mean {mean:6.2f}x, goal {goal:2}x; worst {min(ratios):5.2f}x; "
                f"{slower} of {len(ratios)} slower than a peer: {verdict}"
            )
    if disturbed := sum(result.disturbed for result in results):
        yield f"Other processes disturbed {disturbed} cases, so do not rely on these figures."


def _given_cases(ops: Sequence[str], dtypes: Sequence[str], sizes: Sequence[str]) -> list[Case]:
    shapes = [parse_size(size) for size in sizes]
    return [
        Case(op, shape, dtype, "given")
        for op in ops
        for shape in shapes
        if len(shape) == len(workload_of(op).axes)
        for dtype in dtypes
    ]


def _usual_cases(ops: Sequence[str], dtypes: tuple[str, ...], seed: int, draws: int) -> list[Case]:
    return [
        case
        for op in ops
        for case in (*fixed_cases(op), *draw_cases(op, seed, dtypes, draws))
        if case.dtype in dtypes
    ]


@click.command(help=__doc__)
@click.option("--op", "ops", multiple=True, type=click.Choice(OPS), default=OPS)
@click.option("--dtype", "dtypes", multiple=True, type=click.Choice(DTYPES), default=DTYPES)
@click.option(
    "--size",
    "sizes",
    multiple=True,
    type=click.Choice(list(SIZES)),
    default=list(SIZES),
    help="Small is up to 256 KiB, medium up to 16 MiB.",
)
@click.option("--match", "-k", default="", help="Only cases with this in their name: narrow, huge.")
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    help="Run this instead: a length for each axis, in the order that the op's cases print.",
)
@click.option(
    "--peer",
    "peer_names",
    multiple=True,
    type=click.Choice([*peers.PEERS, "none"]),
    default=list(peers.PEERS),
)
@click.option("--limit/--no-limit", default=True, help="Time the memory limit too.")
@click.option("--seed", type=int, default=lambda: random.randrange(10_000), help="Default: fresh.")
@click.option("--draws", type=click.IntRange(0), default=1, help="Cases of each kind of work.")
@click.option("--seconds", type=click.FloatRange(0), default=0.06, help="For each contestant.")
@click.option("--routes", is_flag=True, help="Print every route's time.")
@click.option("--json", "report", type=click.Path(dir_okay=False, path_type=Path))
def command(
    ops: tuple[str, ...],
    dtypes: tuple[str, ...],
    sizes: tuple[str, ...],
    match: str,
    shapes: tuple[str, ...],
    peer_names: tuple[str, ...],
    limit: bool,
    seed: int,
    draws: int,
    seconds: float,
    routes: bool,
    report: Path | None,
) -> None:
    cases = _given_cases(ops, dtypes, shapes) if shapes else _usual_cases(ops, dtypes, seed, draws)
    cases = [case for case in cases if case.size in sizes and match in str(case)]
    if not cases:
        raise click.UsageError("no case passes all of the filters")
    print(f"{len(cases)} cases, --seed {seed}, on {hwabs.get_target()!r}; best times")
    print(_ROW.format("case", "hwabs", "peer", "", "ratio", "memory limit", "share"))
    results = []
    for case in cases:
        rivals = [name for name in peer_names if name != "none"]
        result = measure(case, rivals, seconds=seconds, limit=limit)
        results.append(result)
        print(row(result), flush=True)
        if routes:
            for name, best in (result.peers | result.limits).items():
                print(f"    {name:<53} {seconds_text(best):>17}")
    print("", *summary(results), sep="\n")
    if report:
        listed = [attrs.asdict(result) for result in results]
        write_text(report, json.dumps({"seed": seed, "results": listed}, indent=2))
    if any(result.disagreeing for result in results):
        raise SystemExit(1)
