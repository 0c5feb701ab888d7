"""Elementwise arithmetic on ids and counts, read as a function so that its meaning can be compared.

`ids > 0`, `0 < ids` and `~(ids <= 0)` are one mask. Rather than list spellings, the matcher
evaluates a formula wherever it could change course, which settles its value for every input.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from hwabs import dtypes
from hwabs_xla_cpu.fusion.graph import OPAQUE, Node
from hwabs_xla_cpu.fusion.views import View

Values = NDArray[Any]

_DEEPEST = 24  # anything deeper is a variable, which XLA computes
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "GE": np.greater_equal,
    "GT": np.greater,
    "LE": np.less_equal,
    "LT": np.less,
    "add": np.add,
    "and": np.bitwise_and,
    "clamp": lambda low, value, high: np.minimum(np.maximum(value, low), high),
    "convert": np.asarray,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": np.multiply,
    "not": np.invert,
    "or": np.bitwise_or,
    "select": np.where,
    "subtract": np.subtract,
    "xor": np.bitwise_xor,
}


@attrs.frozen(eq=False)
class Formula:
    """An operation on other formulas or, with no operands, a constant or a variable."""

    view: View
    operands: tuple["Formula", ...] = ()
    variables: frozenset[View] = frozenset()
    stepwise: bool = False  # constant between turning points, where others may have a slope

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.view.node.dtype

    def parts(self, given: Iterable[View] = ()) -> list["Formula"]:
        """The formulas within, operands first, without looking inside those `given`."""
        stops = set(given)
        found: dict[View, Formula] = {}

        def visit(part: Formula) -> None:
            if part.view not in found:
                for operand in () if part.view in stops else part.operands:
                    visit(operand)
                found[part.view] = part

        visit(self)
        return list(found.values())

    def inputs(self) -> list[View]:
        """The integer or boolean values that could each be taken as its input, earliest first."""
        return [
            part.view
            for part in self.parts()
            if part.variables
            and (part.dtype == bool or (part.dtype.kind in "iu" and not part.stepwise))
        ]

    def follows_from(self, variable: View) -> bool:
        leaves = (part for part in self.parts([variable]) if not part.operands)
        return all(leaf.view == variable or not leaf.variables for leaf in leaves)

    def __call__(self, given: Mapping[View, Values]) -> Values:
        return self.trace(given)[self.view]

    def trace(self, given: Mapping[View, Values]) -> dict[View, Values]:
        """The value of every part, in its own dtype and so with XLA's rounding and overflow."""
        values = dict(given)
        for part in self.parts(given):
            if part.view in given:
                continue
            node, operands = part.view.node, [values[each.view] for each in part.operands]
            with np.errstate(all="ignore"):
                value = _function(node)(*operands) if operands else node.attributes["value"]
                values[part.view] = np.asarray(value).astype(node.dtype)
        return values


def formula_of(view: View, *, piecewise: bool = True) -> Formula:
    """The formula that computes `view`.

    A `piecewise` one has one variable at most, and a slope of 0 or 1 between turning points:
    any step that would spoil this, such as a hash, is itself taken as the variable.
    """
    built: dict[View, Formula] = {}

    def build(view: View, depth: int) -> Formula:
        if view not in built:
            arity = len(view.node.operands) if depth and _is_known(view.node) else 0
            operands = tuple(build(view.operand(i), depth - 1) for i in range(arity))
            built[view] = _combined(view, operands, piecewise)
        return built[view]

    return build(view.resolved(), _DEEPEST)


def constant_of(view: View) -> float | None:
    """The one value that `view` has in every turn, if it is known."""
    formula = formula_of(view)
    return None if formula.variables else float(formula({}))


def turning_points(
    formulas: Sequence[Formula], variable: View, levels: Iterable[int]
) -> Values | None:
    """Values of `variable` such that, between neighbours, each piecewise formula is a line
    and no part of it crosses one of the `levels`.

    Operands come first, so each is a line already when its user is considered. Two lines that are
    in the same order at both ends of a gap do not cross inside it, and an overflow changes the
    order of a result and its operand. Gaps where any order changes are halved until they close.
    A narrowing that loses bits overflows too often to be followed, and gives None.
    """
    dtype = variable.node.dtype
    if dtype.kind == "b":
        return np.array([False, True])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    levels = {0, *levels}
    guesses = itertools.product((low, 0, high), levels, (-1, 1), (-1, 0, 1))
    points = {low, high} | {base + level * sign + near for base, level, sign, near in guesses}
    while True:
        ordered = np.array(sorted(point for point in points if low <= point <= high), dtype)
        if any(_loses_bits(formula, variable, ordered) for formula in formulas):
            return None
        orders = np.array(np.broadcast_arrays(*_orders(formulas, variable, ordered, levels)))
        changes = (orders[:, 1:] != orders[:, :-1]).any(axis=0)
        gaps = list(itertools.compress(itertools.pairwise(ordered.tolist()), changes))
        middles = {(left + right) // 2 for left, right in gaps if right - left > 1}
        if not middles:
            return np.array(sorted({low, high, *itertools.chain(*gaps)}), dtype)
        points |= middles


def _orders(
    formulas: Sequence[Formula], variable: View, points: Values, levels: set[int]
) -> Iterator[Values]:
    pairs: list[tuple[Any, Any]] = [(points, level) for level in levels]
    for formula in formulas:
        values = formula.trace({variable: points})
        pairs += [(values[formula.view], level) for level in levels if not formula.stepwise]
        for part in formula.parts([variable]):
            sides = (part, *part.operands) if part.view != variable else ()
            integers = [values[side.view] for side in sides if side.dtype.kind in "iu"]
            pairs += itertools.combinations([*integers, 0], 2)
    for left, right in pairs:
        yield left < right
        yield left > right


def _loses_bits(formula: Formula, variable: View, points: Values) -> bool:
    values = formula.trace({variable: points})
    return any(
        part.dtype.itemsize < source.dtype.itemsize
        and (values[part.view] != values[source.view]).any()
        for part in formula.parts([variable])
        if part.view.node.op == "convert" and part.view != variable and not part.stepwise
        for source in part.operands
    )


def _function(node: Node) -> Callable[..., Any]:
    return _FUNCTIONS[node.attributes.get("comparison_direction", node.op)]


def _is_known(node: Node) -> bool:
    """Whether NumPy gives this operation the meaning that XLA does."""
    if any(value.dtype == OPAQUE for value in (node, *node.operands)):
        return False
    if node.op == "compare":
        natural = {"i": "SIGNED", "u": "UNSIGNED", "b": "UNSIGNED"}
        expected = natural.get(node.operands[0].dtype.kind, "FLOAT")
        return node.attributes.get("compare_type", "NOTYPE") in ("NOTYPE", expected)
    if node.op == "convert":  # XLA saturates a float that does not fit an integer
        return dtypes.is_float(node.dtype) or not dtypes.is_float(node.operands[0].dtype)
    return node.op in _FUNCTIONS and not (node.op in ("add", "subtract") and node.dtype == bool)


def _combined(view: View, operands: tuple[Formula, ...], piecewise: bool) -> Formula:
    node = view.node
    if node.op == "constant" and "value" in node.attributes:
        return Formula(view, stepwise=True)
    variables = frozenset[View]().union(*(operand.variables for operand in operands))
    if operands and (not piecewise or (len(variables) < 2 and _keeps_lines(node, operands))):
        stepwise = node.dtype == bool or all(operand.stepwise for operand in operands)
        return Formula(view, operands, variables, stepwise)
    return Formula(view, variables=frozenset([view]), stepwise=node.dtype == bool)


def _keeps_lines(node: Node, operands: tuple[Formula, ...]) -> bool:
    sloping = [operand for operand in operands if not operand.stepwise]
    if not sloping:
        return True
    if any(operand.dtype.kind not in "iu" for operand in sloping):
        return False
    if node.op == "convert":
        return node.dtype.kind in "iub"
    if node.op == "add":
        return len(sloping) == 1
    if node.op == "multiply":  # `ids * valid`; any other factor would change the slope
        return any(map(_is_zero_or_one, operands))
    if node.op == "subtract":
        return operands[1].stepwise
    return node.op in ("compare", "select", "maximum", "minimum", "clamp")


def _is_zero_or_one(formula: Formula) -> bool:
    node = formula.view.node
    return formula.stepwise and node.op == "convert" and node.operands[0].dtype == bool
