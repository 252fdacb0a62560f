"""A verification as JUnit XML: one test case for each file."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from severa.lang.source import printable, render
from severa.proof.results import FileResult, Verification
from severa.report.findings import findings, repository_path, verdict_line

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def report(verification: Verification) -> str:
    """Write a verification out."""
    cases = [_case(verification, result) for result in verification.results]
    counts = {}
    for attribute, tag in _COUNTED.items():
        counts[attribute] = str(sum(case.find(tag) is not None for case in cases))
    suites = Element("testsuites", counts, name="severa", tests=str(len(cases)))
    SubElement(suites, "testsuite", counts, name="severa verify", tests=str(len(cases))).extend(cases)
    indent(suites)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(suites).decode("ascii")


def _case(verification: Verification, result: FileResult) -> Element:
    """One file's test case. All text is made printable: XML cannot hold control characters, even as references."""
    path = printable(str(repository_path(result.path)))
    case = Element("testcase", classname="severa", name=path, file=path)
    errors = [finding for finding in findings(verification, result) if finding.severity == "error"]
    if errors:
        # In JUnit a failure is a check that said no, and an error is one that could not be made.
        tag = "error" if result.exit_status > 1 else "failure"
        case.attrib |= {"file": printable(str(errors[0].place.path)), "line": str(errors[0].place.line)}
        outcome = SubElement(case, tag, type=result.verdict, message=errors[0].text)
        outcome.text = render(result.diagnostics)
    elif result.verdict == "spec only":
        SubElement(case, "skipped", message="spec only: its agent has no body")
    SubElement(case, "system-out").text = printable(verdict_line(result))
    return case
