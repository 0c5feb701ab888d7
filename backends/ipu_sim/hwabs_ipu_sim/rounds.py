"""The inference form's rounds: how many of its rows each tile does in each step.

A planner takes the row count of each block of tiles, and gives each round's rows for each block.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations, pairwise

from hwabs_ipu_sim.estimators import vendor_cycles, worker_aware_cycles
from hwabs_ipu_sim.target import WORKERS
from hwabs_ipu_sim.vertices import MAX_SPLIT_ROWS, Row, inference_vertex


def vendor_rounds(row: Row, counts: Sequence[int]) -> list[list[int]]:
    """Multiples of six rows first, then the rest in lots that the split vertex can take."""
    left = list(counts)
    most_left = max(left, default=0)
    rounds = []
    while any(left):
        taken, most_so_far = [0] * len(left), 0
        for block, rows in enumerate(left):
            if rows:
                taken[block] = _vendor_takes(rows, most_left)
                left[block] -= taken[block]
                # The vendor overwrites this within a round, so earlier tiles sway later ones.
                # Tiles of one block still choose alike: the first leaves it 0 or not 0 for good.
                most_left = most_so_far = max(most_so_far, left[block])
        rounds.append(taken)
    return rounds


def _vendor_takes(rows: int, most_left: int) -> int:
    if rows >= WORKERS:
        return rows - rows % WORKERS
    return rows if most_left % WORKERS == 0 else min(rows, MAX_SPLIT_ROWS)


def tuned_rounds(row: Row, counts: Sequence[int]) -> list[list[int]]:
    """Every tile keeps to the fullest tile's rounds, which are merged where that costs nothing.

    A vertex never costs more for having fewer rows, so the plan costs what the fullest tile does,
    and the vendor's plan costs at least that. Hence this one is no worse under either model.
    """
    if not counts:
        return []
    vendors = [taken for (taken,) in vendor_rounds(row, [max(counts)])]
    _, limit = _costs(row, vendors)
    no_worse = [lots for lots in _mergers(vendors) if _costs(row, lots)[1] <= limit]
    best = min(no_worse, key=lambda lots: (*_costs(row, lots), len(lots)))
    return [
        [min(rows, stop) - min(rows, start) for rows in counts]
        for start, stop in pairwise([0, *accumulate(best)])
    ]


def _costs(row: Row, lots: Sequence[int]) -> tuple[int, int]:
    vertices = [inference_vertex(row, rows) for rows in lots]
    return sum(map(vendor_cycles, vertices)), sum(map(worker_aware_cycles, vertices))


def _mergers(lots: Sequence[int]) -> Iterator[list[int]]:
    """Every way of joining neighbouring lots, leaving them all apart included."""
    *cuts, total = accumulate(lots)
    for count in range(len(lots)):
        for kept in combinations(cuts, count):
            yield [stop - start for start, stop in pairwise([0, *kept, total])]


ROUNDS: dict[str, Callable[[Row, Sequence[int]], list[list[int]]]] = {
    "vendor": vendor_rounds,
    "tuned": tuned_rounds,
}
