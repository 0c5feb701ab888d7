"""The conformance suite, which holds every kernel to its op's reference."""

from hwabs._schema.precision import Precision
from hwabs.conformance._checking.check import check
from hwabs.conformance._reports.report import Report
from hwabs.conformance._reports.results import Result
from hwabs.conformance._running.pytest_tests import conformance_tests
from hwabs.conformance._running.suite import conform

__all__ = ["Precision", "Report", "Result", "check", "conform", "conformance_tests"]
