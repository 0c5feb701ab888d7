"""Sums over an axis of length 1, which JAX 0.12 writes as reshapes.

The sum of a bag of one slot is such a reshape, and the matchers look for a `reduce`. The two have
the same value, so the name that JAX gave the operation only decides which spelling is used.
"""

import functools
import operator

import jax
import numpy as np

from hwabs_xla_cpu.fusion.graph import OPAQUE, Node
from hwabs_xla_cpu.fusion.jaxlib_api import Function


def nodes_with_unit_sums(function: Function) -> list[Node]:
    """The function's nodes, once each reshape made from a `sum` or an `any` is a reduce again."""
    nodes = function.nodes()
    sums = {
        node: axes
        for node in reversed(nodes)  # users first, so that their operands are still in place
        if (axes := _dropped_axes(node)) and function.origin(node) in ("reduce_sum", "reduce_or")
    }
    if not sums:
        return nodes
    for node, axes in sums.items():
        function.replace(node, functools.partial(_reduce, axes=axes), node.operands)
    function.tidy()
    return function.nodes()


def _dropped_axes(node: Node) -> list[int]:
    """The axes of length 1 that a reshape removes, or none if it does anything else."""
    if node.op != "reshape" or node.dtype == OPAQUE:
        return []
    shape, kept, dropped = node.operands[0].shape, list(node.shape), []
    for axis in reversed(range(len(shape))):  # from the end, so that a single column is kept
        if kept and kept[-1] == shape[axis]:
            kept.pop()
        else:
            dropped.append(axis)
    return sorted(dropped) if not kept and all(shape[axis] == 1 for axis in dropped) else []


def _reduce(array: jax.Array, axes: list[int]) -> jax.Array:
    # Given `lax.add` itself, JAX would see a sum, and write a reshape again.
    combine = operator.or_ if array.dtype == bool else operator.add
    total: jax.Array = jax.lax.reduce(array, np.zeros((), array.dtype), combine, axes)
    return total
