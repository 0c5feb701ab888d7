"""The conformance suite, which holds every kernel to its op's reference."""

from hwabs.conformance.pytest_tests import conformance_tests
from hwabs.conformance.report import Report
from hwabs.conformance.results import Result
from hwabs.conformance.suite import conform
from hwabs.ops.precision import Precision

__all__ = ["Precision", "Report", "Result", "conform", "conformance_tests"]
