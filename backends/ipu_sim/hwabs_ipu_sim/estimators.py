"""Two models of what a vertex costs: the vendor's, and one that knows about workers."""

import math

from hwabs_ipu_sim.target import WORKERS
from hwabs_ipu_sim.vertices import Kind, Vertex


def flops(vertex: Vertex) -> int:
    return vertex.rows * (1 if vertex.kind is Kind.CONVERT else 7 * vertex.row.width)


def vendor_cycles(vertex: Vertex) -> int:
    """The vendor's estimate. It is linear in rows, however many workers share them."""
    if not vertex.row.half:
        return flops(vertex)
    if vertex.kind is Kind.CONVERT:
        return 20 + 6 * (vertex.rows // 2)
    return 120 + vertex.rows * (2 * _reduction_cycles(vertex) + 4 * vertex.row.width)


def _reduction_cycles(vertex: Vertex) -> int:
    """One sum over one row: a loop over full loads, the leftover elements, and a final fold."""
    lanes = 8 if vertex.interleave else 4
    loads, leftovers = divmod(vertex.row.width, lanes)
    per_load = 2 if vertex.interleave and vertex.kind is Kind.SPLIT_ROWS else lanes
    per_leftover = 3 if vertex.kind is Kind.TRAINING else 4
    return per_load * loads + per_leftover * leftovers + lanes


def worker_aware_cycles(vertex: Vertex) -> int:
    """The busiest worker's issue slots in the inner loops; it gets one slot in six cycles."""
    if vertex.kind is Kind.CONVERT:
        return WORKERS * vendor_cycles(vertex)
    elements = max(vertex.work_size) * (1 if vertex.kind is Kind.SPLIT_ROWS else vertex.row.width)
    slots_per_element = 1.25 if vertex.interleave else 1.5
    return math.ceil(WORKERS * slots_per_element * elements)
