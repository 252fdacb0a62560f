"""What an audit says: its findings, the result for each file, and the wording that its checks share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from severa.lang.source import Diagnostic, Span, one_line, printable, render
from severa.runtime.public import dumps, to_json
from severa.text import truncate

_LONGEST_VALUE = 400
_LONGEST_CLAUSE = 100
_EXIT_STATUS = {"no findings": 0, "findings": 1, "refused": 1, "unreadable": 2}


@dataclass(frozen=True)
class AuditFinding(Diagnostic):
    """A diagnostic with the values that show it, by name."""

    values: Mapping[str, Any] | None = field(default=None, compare=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"values": to_json(self.values)}


@dataclass(frozen=True)
class FileAudit:
    """The result of auditing one file."""

    path: Path
    verdict: str
    """One of: no findings (there may be warnings), findings, refused, unreadable."""
    diagnostics: tuple[Diagnostic, ...] = ()
    undecided: tuple[str, ...] = ()
    """The questions that neither testing nor Z3 could answer."""

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self.verdict]

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "verdict": self.verdict,
            "diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics],
            "undecided": list(self.undecided),
        }

    def __str__(self) -> str:
        errors = sum(diagnostic.severity == "error" for diagnostic in self.diagnostics)
        summary = _counted(errors, "finding") if self.verdict == "findings" else self.verdict
        if warnings := len(self.diagnostics) - errors:
            summary += f", {_counted(warnings, 'warning')}"
        lines = [f"{one_line(self.path)}: {summary}"]
        if self.diagnostics:
            lines.append(render(self.diagnostics))
        lines += [f"  not decided: {question}" for question in self.undecided]
        return printable("\n".join(lines))


@dataclass(frozen=True)
class Audit:
    """The result of `severa.audit`. It is true if there is no finding: warnings and open questions do not count."""

    results: tuple[FileAudit, ...]

    @property
    def exit_status(self) -> int:
        return max(result.exit_status for result in self.results)

    def __bool__(self) -> bool:
        return self.exit_status == 0

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(diagnostic for result in self.results for diagnostic in result.diagnostics)

    def to_json(self) -> dict[str, Any]:
        return {"ok": bool(self), "results": [result.to_json() for result in self.results]}

    def __str__(self) -> str:
        return "\n".join(map(str, self.results))


def shown(value: Any) -> str:
    """Write a public value, or several by name, as JSON for a message."""
    return truncate(dumps(to_json(value)), _LONGEST_VALUE)


def quoted(span: Span) -> str:
    """Write a piece of source on one line, in backticks."""
    return f"`{truncate(' '.join(span.text.split()), _LONGEST_CLAUSE)}`"


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
