"""Rewriting XLA programs. These names are for writing a rewriter; none of them imports JAX."""

from hwabs_xla_cpu.fusion.graph import Node
from hwabs_xla_cpu.fusion.report import Finding, Report
from hwabs_xla_cpu.fusion.rewriter import Match, NearMiss, Rewriter

__all__ = ["Finding", "Match", "NearMiss", "Node", "Report", "Rewriter"]
