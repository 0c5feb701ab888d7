"""A report as JUnit XML."""

from xml.etree import ElementTree

from hwabs.conformance._reports.report import Report
from hwabs.conformance._reports.results import Result, grouped
from hwabs.text import plain


def junit(report: Report) -> str:
    root = ElementTree.Element("testsuites", name="hwabs conform", time=f"{report.seconds:.3f}")
    root.attrib |= _counts(list(report.results))
    for target, results in grouped(report.results, lambda result: result.target).items():
        seconds = sum(result.seconds for result in results)
        suite = ElementTree.SubElement(root, "testsuite", name=plain(target), time=f"{seconds:.3f}")
        suite.attrib |= _counts(results)
        suite.extend(map(_test_case, results))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _counts(results: list[Result]) -> dict[str, str]:
    failed, passed = (sum(r.status == status for r in results) for status in ("failed", "passed"))
    counts = {"tests": len(results), "failures": failed, "errors": 0}
    return {
        name: str(n) for name, n in {**counts, "skipped": len(results) - failed - passed}.items()
    }


def _test_case(result: Result) -> ElementTree.Element:
    case = ElementTree.Element(
        "testcase",
        classname=plain(".".join(filter(None, (result.target, result.op)))),
        name=plain("/".join(filter(None, (result.dtype, result.case or result.kind or "all")))),
        time=f"{result.seconds:.3f}",
    )
    if result.relaxed:
        properties = ElementTree.SubElement(case, "properties")
        ElementTree.SubElement(
            properties, "property", name="relaxed", value=", ".join(result.relaxed)
        )
    if result.status == "failed":
        attributes = {"type": result.kind or "", "message": plain(result.message)}
        ElementTree.SubElement(case, "failure", attributes).text = str(result)
    elif result.status != "passed":
        ElementTree.SubElement(case, "skipped", message=plain(f"{result.status}: {result.reason}"))
    return case
