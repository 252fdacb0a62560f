"""Source text, places in it, and the diagnostics that point at them."""

from __future__ import annotations

import codecs
import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from severa.errors import SeveraError, UsageError

MAX_SOURCE_BYTES = 2_000_000
MAX_SHOWN = 20
"""How many diagnostics a message shows."""
MAX_ERRORS = 100
"""How many errors a phase collects before it stops."""
_EXCERPT_WIDTH = 110

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}
_ENCODING_HELP = 'save it as UTF-8 text ("CSV UTF-8" in a spreadsheet), or convert it: `iconv -f ENCODING -t UTF-8`'

# Text with one of these errors could not be read as a program at all, which the command line tells from a refusal.
_UNREADABLE = frozenset({"syntax", "too-deep", "too-large", "empty", "include-cycle", "no-such-file"})


@dataclass(frozen=True, eq=False)
class Source:
    """A file's name and text. Every kind of line break is stored as a line feed."""

    name: str
    text: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", self.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def read_text(path: Path) -> str:
    """Read a source, prompt or settings file. Raises `UsageError`."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if len(raw) > MAX_SOURCE_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_SOURCE_BYTES:,} bytes")
    return decode_text(raw, path)


def encoding_of(start: bytes) -> str:
    """The encoding that a file's byte-order mark names, or else UTF-8. Nothing is guessed."""
    return next((encoding for encoding, marks in _MARKS.items() if start.startswith(marks)), "utf-8-sig")


def decode_text(raw: bytes, name: object, error_type: type[UsageError] = UsageError) -> str:
    """The text of the file called `name`. If it is not text, an `error_type` gives the line and the cure."""
    encoding = encoding_of(raw)
    cause = ""
    # On a problem, `text` is cut short just before it, so that its line breaks can be counted.
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        text = error.object[: error.start].decode(encoding, "replace")
        cause = "this is a binary file or not UTF-8 text"
    if "\0" in text:
        text = text[: text.index("\0")]
        cause = "this is binary data, or UTF-16 with no byte-order mark: it has a NUL"
    if not cause:
        return text
    line = Source("", text).text.count("\n") + 1
    raise error_type(f"{name}:{line}: {cause}\n  help: {_ENCODING_HELP}")


@dataclass(frozen=True, repr=False)
class Span:
    """A stretch of a source, by character offsets. Lines and columns count from 1."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def to(self, other: Span) -> Span:
        """The span from the start of this one to the end of `other`."""
        return Span(self.source, self.start, other.end)

    def __repr__(self) -> str:
        return f"{one_line(self.source.name)}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The span's first line, cut to fit a terminal, with the span underlined."""
        offset = self.column - 1
        line = self.source.text[self.start - offset :].partition("\n")[0]
        # Of a long line, a window round the start of the span is shown.
        skipped = max(0, offset - _EXCERPT_WIDTH // 2) if len(line) > _EXCERPT_WIDTH else 0
        shown = printable(line[skipped : skipped + _EXCERPT_WIDTH].replace("\t", " "))
        offset -= skipped
        carets = "^" * max(1, min(self.end - self.start, len(shown) - offset))
        return f"{self.line:>5} | {shown}\n{'':>5} | {' ' * offset}{carets}"

    def to_json(self) -> dict[str, object]:
        return {"file": self.source.name, "line": self.line, "column": self.column, "text": self.text[:200]}


NOWHERE = Span(Source("<generated>", ""), 0, 0)
"""The span of what has no place in any source."""


def one_line(name: object) -> str:
    """A file's name for a message. A line break in it could pass for another message, or for a command to CI."""
    return str(name).replace("\n", "\\n")


def printable(text: str) -> str:
    """Replace control characters, so that quoted text cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in text)


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning about a program. People, JSON output and planners all get this same record."""

    code: str
    message: str
    span: Span
    help: str = ""
    related: tuple[tuple[Span, str], ...] = ()
    """Other places that have to do with it, each with a note."""
    severity: str = "error"

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.message}"]
        if self.span is not NOWHERE:
            lines = [f"{self.span}: {lines[0]}", self.span.excerpt()]
        for span, note in self.related:
            lines += [f"  note: {span}: {note}", span.excerpt()]
        if self.help:
            lines.append(f"  help: {self.help}")
        return printable("\n".join(lines))

    def to_json(self) -> dict[str, object]:
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            **self.span.to_json(),
            "help": self.help,
            "related": [{"message": note, **span.to_json()} for span, note in self.related],
        }


def render(diagnostics: Iterable[Diagnostic]) -> str:
    """The first `MAX_SHOWN` diagnostics as text, and a count of the rest."""
    found = list(diagnostics)
    lines = [str(diagnostic) for diagnostic in found[:MAX_SHOWN]]
    if len(found) > MAX_SHOWN:
        lines.append(f"and {len(found) - MAX_SHOWN} more")
    return "\n".join(lines)


class SourceError(SeveraError):
    """A program was refused before it reached Dafny."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(dict.fromkeys(diagnostics))  # without repeats
        super().__init__(render(self.diagnostics))
        is_unreadable = any(diagnostic.code in _UNREADABLE for diagnostic in self.diagnostics)
        self.exit_status = 2 if is_unreadable else 1


def refusal(code: str, message: str, span: Span, help: str) -> SourceError:
    """A `SourceError` with one diagnostic, for the caller to raise."""
    return SourceError([Diagnostic(code, message, span, help)])


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    """A help line that offers the known name closest to a misspelt one, or `otherwise` if none is close."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"did you mean `{close[0]}`?" if close else otherwise
