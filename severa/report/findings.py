"""What the formats for CI share: each finding of a verification, at a place in the user's own files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from severa.lang.source import NOWHERE, Diagnostic, Span, printable
from severa.proof.results import FileResult, Verification

NOTHING_PROVED = "no agent was proved: this is only a spec, and `severa synthesize` writes its agent"


@dataclass(frozen=True)
class FileRegion:
    """A stretch of one line of a file. By default, the file's first character."""

    path: Path
    line: int = 1
    column: int = 1
    end_column: int = 2


@dataclass(frozen=True)
class CiFinding:
    """A diagnostic as CI shows it: all of its text, at one place, with notes at related places."""

    code: str
    severity: str
    text: str
    place: FileRegion
    related: tuple[tuple[FileRegion, str], ...] = ()


def findings(verification: Verification, result: FileResult) -> Iterator[CiFinding]:
    """Yield the findings about one file. A result that fails the check always has at least one error."""
    for diagnostic in result.diagnostics:
        yield _finding(diagnostic, result.path)
    # CI shows only findings, so a failure that has no error of its own is given one.
    only_specs = all(other.verdict == "spec only" for other in verification.results)
    has_error = any(diagnostic.severity == "error" for diagnostic in result.diagnostics)
    if only_specs or (result.exit_status and not has_error):
        text = NOTHING_PROVED if only_specs else result.verdict
        yield CiFinding(result.verdict.replace(" ", "-"), "error", text, FileRegion(repository_path(result.path)))


def verdict_line(result: FileResult) -> str:
    """Word a file's verdict, with what it rests on."""
    trusted = ", ".join(item.name for item in result.trusted) or "nothing"
    dafny = f" (Dafny {result.dafny})" if result.dafny else ""
    return f"{result.verdict}{dafny}; trusted: {trusted}"


def repository_path(path: Path) -> Path:
    """Return a path from the root of the checkout, if it is under that: CI finds files by such paths."""
    root = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    absolute = Path(os.path.normpath(path.absolute()))
    return absolute.relative_to(root) if absolute.is_relative_to(root) else absolute


def _finding(diagnostic: Diagnostic, file: Path) -> CiFinding:
    place = _place(diagnostic.span)
    lines = [diagnostic.message]
    if place is None and diagnostic.span is not NOWHERE:
        lines.append(f"at {diagnostic.span}")  # it is shown at the top of the user's file
    related = []
    for span, note in diagnostic.related:
        lines.append(f"{span}: {note}: {' '.join(span.text.split())[:200]}")
        if related_place := _place(span):
            related.append((related_place, printable(note)))
    if diagnostic.help:
        lines.append(f"help: {diagnostic.help}")
    place = place or FileRegion(repository_path(file))
    return CiFinding(diagnostic.code, diagnostic.severity, printable("\n".join(lines)), place, tuple(related))


def _place(span: Span) -> FileRegion | None:
    """Where a span starts. None for one in severa's own library, or in no file."""
    path = Path(span.source.name)
    if span is NOWHERE or not path.is_file():
        return None
    width = max(1, len(span.text.partition("\n")[0]))
    return FileRegion(repository_path(path), span.line, span.column, span.column + width)
