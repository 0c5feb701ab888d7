"""Ops as a stranger would write them: a plain reference, a randn case or two, and no bound."""

from tests.zoo.plugin_ops import backward, elementwise, integers, products, rows  # noqa: F401
from tests.zoo.plugin_ops.defining import OPS

__all__ = ["OPS"]
