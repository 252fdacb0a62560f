"""A verification as GitHub's workflow commands, which appear on the lines of a pull request."""

from __future__ import annotations

from severa.proof.results import Verification
from severa.report.findings import basis, findings, relative

_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY = _MESSAGE | {":": "%3A", ",": "%2C"}


def report(done: Verification) -> str:
    """Every line is a command of our own, so that no file name or message can start one."""
    lines = []
    for result in done.results:
        for finding in findings(done, result):
            place = finding.place
            level = finding.severity if finding.severity in ("error", "warning") else "notice"
            where = {"line": place.line, "col": place.column, "endColumn": place.end_column}
            lines.append(command(level, finding.text, file=place.path, **where, title=f"severa {finding.code}"))
        lines.append(command("notice", basis(result), file=relative(result.path), title="severa"))
    return "\n".join(dict.fromkeys(lines))  # a fault in an included file is found once for each includer


def command(level: str, message: str, **properties: object) -> str:
    listed = ",".join(f"{name}={str(value).translate(str.maketrans(_PROPERTY))}" for name, value in properties.items())
    return f"::{level} {listed}::{message.translate(str.maketrans(_MESSAGE))}"
