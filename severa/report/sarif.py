"""A verification as SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from severa.proof.results import FileResult, Verification
from severa.report.findings import CiFinding, FileRegion, findings, repository_path, verdict_line
from severa.version import __version__


def report(verification: Verification) -> str:
    """Write a verification out. Findings are results; a file's verdict, trusted list and Dafny are in its artifact."""
    found = [finding for result in verification.results for finding in findings(verification, result)]
    codes = sorted({finding.code for finding in found})
    rules = [{"id": code, "shortDescription": {"text": code.replace("-", " ")}} for code in codes]
    versions = sorted({result.dafny for result in verification.results if result.dafny})
    run = {
        "tool": {
            "driver": {"name": "severa", "version": __version__, "rules": rules},
            "extensions": [{"name": "Dafny", "version": version} for version in versions],
        },
        "invocations": [{"executionSuccessful": verification.exit_status != 3, "exitCode": verification.exit_status}],
        "columnKind": "unicodeCodePoints",
        "artifacts": [_artifact(result) for result in verification.results],
        "results": [_result(finding) for finding in found],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _artifact(result: FileResult) -> dict[str, Any]:
    trusted = [item.to_json() for item in result.trusted]
    return {
        "location": _file(repository_path(result.path)),
        "description": _message(verdict_line(result)),
        "properties": {"verdict": result.verdict, "trusted": trusted, "dafny": result.dafny},
    }


def _result(finding: CiFinding) -> dict[str, Any]:
    related = [
        {"id": i, "message": _message(note), **_location(place)} for i, (place, note) in enumerate(finding.related)
    ]
    return {
        "ruleId": finding.code,
        "level": finding.severity if finding.severity in ("error", "warning") else "note",
        "message": _message(finding.text),
        "locations": [_location(finding.place)],
        "relatedLocations": related,
    }


def _location(place: FileRegion) -> dict[str, Any]:
    region = {"startLine": place.line, "startColumn": place.column, "endColumn": place.end_column}
    return {"physicalLocation": {"artifactLocation": _file(place.path), "region": region}}


def _file(path: Path) -> dict[str, str]:
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path))}


def _message(text: str) -> dict[str, str]:
    """A message with its text escaped. SARIF reads `{0}` as a placeholder, and `[text](target)` as a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
