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
class Place:
    path: Path
    line: int = 1
    column: int = 1
    end_column: int = 2


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    text: str
    place: Place
    related: tuple[tuple[Place, str], ...] = ()


def findings(done: Verification, result: FileResult) -> Iterator[Finding]:
    """A result that fails the check always has at least one error."""
    for diagnostic in result.diagnostics:
        yield _finding(diagnostic, result.path)
    only_specs = all(other.verdict == "spec only" for other in done.results)
    if only_specs or (result.exit_status and all(d.severity != "error" for d in result.diagnostics)):
        text = NOTHING_PROVED if only_specs else result.verdict
        yield Finding(result.verdict.replace(" ", "-"), "error", text, Place(relative(result.path)))


def basis(result: FileResult) -> str:
    """The verdict, with what it rests on."""
    trusted = ", ".join(item.name for item in result.trusted) or "nothing"
    return f"{result.verdict}{f' (Dafny {result.dafny})' if result.dafny else ''}; trusted: {trusted}"


def relative(path: Path) -> Path:
    """From the root of the checkout, where it is under that: CI finds files by such paths."""
    root, whole = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd()), Path(os.path.normpath(path.absolute()))
    return whole.relative_to(root) if whole.is_relative_to(root) else whole


def _finding(diagnostic: Diagnostic, file: Path) -> Finding:
    place = _place(diagnostic.span)
    lines = [diagnostic.message] + [f"at {diagnostic.span}"] * (place is None and diagnostic.span is not NOWHERE)
    lines += [f"{span}: {note}: {' '.join(span.text.split())[:200]}" for span, note in diagnostic.related]
    lines += [f"help: {diagnostic.help}"] * bool(diagnostic.help)
    related = tuple((at, printable(note)) for span, note in diagnostic.related if (at := _place(span)))
    place = place or Place(relative(file))
    return Finding(diagnostic.code, diagnostic.severity, printable("\n".join(lines)), place, related)


def _place(span: Span) -> Place | None:
    """None for a span in severa's own library, or in no file."""
    if span is NOWHERE or not (path := Path(span.source.name)).is_file():
        return None
    width = max(1, len(span.text.partition("\n")[0]))
    return Place(relative(path), span.line, span.column, span.column + width)
