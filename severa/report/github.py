"""A verification as GitHub's workflow commands, which appear on the lines of a pull request."""

from __future__ import annotations

from severa.proof.results import Verification
from severa.report.findings import findings, repository_path, verdict_line

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def report(verification: Verification) -> str:
    """Write a verification out. Every line is a command of our own, so that no file name or message can start one."""
    lines = []
    for result in verification.results:
        for finding in findings(verification, result):
            place = finding.place
            level = finding.severity if finding.severity in ("error", "warning") else "notice"
            where = {"line": place.line, "col": place.column, "endColumn": place.end_column}
            lines.append(command(level, finding.text, file=place.path, **where, title=f"severa {finding.code}"))
        lines.append(command("notice", verdict_line(result), file=repository_path(result.path), title="severa"))
    return "\n".join(dict.fromkeys(lines))  # an error in an included file is found once for each includer


def command(level: str, message: str, **properties: object) -> str:
    """Write one workflow command, with its message and properties escaped."""
    listed = ",".join(f"{name}={str(value).translate(_PROPERTY_ESCAPES)}" for name, value in properties.items())
    return f"::{level} {listed}::{message.translate(_MESSAGE_ESCAPES)}"
