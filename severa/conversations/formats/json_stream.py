"""Reads a large JSON or JSON Lines file a row at a time, and goes on after a damaged row."""

from __future__ import annotations

import io
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import TextIO

from severa.errors import DataError
from severa.lang.source import encoding_of

MAX_ROW = 20_000_000
"""The most characters that a row may have."""
END = object()
"""Follows the last item of an array that was read item by item."""

_CHUNK = 1 << 20
_LINES_TO_SNIFF = 4
_MAX_RECOVERIES = 200
"""For one JSON document. Going on after each damaged place reads some of it again, which would take quadratic time."""
_TOO_LONG = f"this row has over {MAX_ROW:,} characters"
_NOT_SPACE = re.compile(r"\S")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
"""What `surrogateescape` makes of a byte that does not decode."""

JsonRow = tuple[int, object]
"""The line on which a value starts, and that value, a `DamagedRow` or `END`."""

SiblingCheck = Callable[[Mapping[str, object]], str | None]
"""Given the other fields of an object whose array was read, it says what is wrong with them, if anything."""


@dataclass(frozen=True)
class DamagedRow:
    """Stands for a row that could not be decoded."""

    cause: str


def read_json_rows(
    path: Path, containers: Container[str], check_siblings: SiblingCheck | None = None
) -> Iterator[JsonRow]:
    """Read the lines of JSON Lines, or the items of a JSON array. The path `-` is standard input.

    The array may be in an object, under one of the keys in `containers`. Any other object is one row.
    """
    is_stdin = str(path) == "-"
    try:
        with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as raw:
            file = io.TextIOWrapper(raw, encoding_of(raw.peek(4)), errors="surrogateescape")
            yield from _read_rows(file, containers, check_siblings)
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _read_rows(file: TextIO, containers: Container[str], check_siblings: SiblingCheck | None) -> Iterator[JsonRow]:
    """Look at the first lines, and read the whole file as JSON Lines or as a document."""
    lines = iter(lambda: file.readline(MAX_ROW), "")
    head: list[str] = []
    not_blank: list[str] = []
    for line in lines:
        head.append(line)
        if line.strip():
            not_blank.append(line)
        if len(not_blank) == _LINES_TO_SNIFF or not line.endswith("\n"):
            break
    if _is_json_lines(not_blank):
        return _read_lines(chain(head, lines))
    return _DocumentReader("".join(head), file).rows(containers, check_siblings)


def _is_json_lines(first_lines: list[str]) -> bool:
    """Tell JSON Lines from one document, by the first lines that are not blank."""
    if len(first_lines) < 2:
        return False
    is_row = [line.startswith(("[", "{")) and not isinstance(_decode_line(line), DamagedRow) for line in first_lines]
    # An array's last item may fill a line too, but only JSON Lines has two values running with no comma.
    if any(first and second for first, second in pairwise(is_row)):
        return True
    return any(is_row) and not first_lines[0].rstrip().endswith(("[", "{"))


# Decoding one value


class _RepeatedKeyError(ValueError):
    """An object has the key that is this error's message twice."""


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Make an object. Python's decoder would keep the last value of a key, and drop the others unseen."""
    found = dict(pairs)
    if len(found) < len(pairs):
        [(commonest, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _RepeatedKeyError(commonest)
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _unless_garbled(value: object, text: str) -> object:
    """The value that was decoded from `text`, unless that holds bytes that were not UTF-8."""
    if text.isascii() or not _BAD_BYTE.search(text):
        return value
    return DamagedRow("this is not UTF-8 text; save the file as UTF-8")


def _damage_from(error: Exception) -> DamagedRow:
    """Put into words what the decoder raised. Its only plain `ValueError` is for Python's limit on digits."""
    if isinstance(error, json.JSONDecodeError):
        return DamagedRow(f"this is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    if isinstance(error, _RepeatedKeyError):
        return DamagedRow(f"the key {json.dumps(str(error)[:40])} occurs twice in one object")
    if isinstance(error, RecursionError):
        return DamagedRow("this is nested too deep")
    return DamagedRow("a number here is too long")


# JSON Lines


def _read_lines(lines: Iterator[str]) -> Iterator[JsonRow]:
    """Decode each line that is not blank, by itself, so that damage to one leaves the others readable."""
    for number, line in enumerate(lines, 1):
        if len(line) == MAX_ROW and not line.endswith("\n"):
            yield number, DamagedRow(_TOO_LONG)
            for rest in lines:  # the line comes in pieces of `MAX_ROW` characters
                if rest.endswith("\n"):
                    break
        elif text := line.lstrip("\ufeff").strip():
            yield number, _decode_line(text)


def _decode_line(line: str) -> object:
    try:
        return _unless_garbled(_DECODER.decode(line), line)
    except (ValueError, RecursionError) as error:
        return _damage_from(error)


# One JSON document


class _SyntaxError(Exception):
    """The document cannot be parsed further from the place reached."""

    def __init__(self, line: int, damage: DamagedRow) -> None:
        self.line = line
        self.damage = damage


class _DocumentReader:
    """Parses a document's outer arrays and objects by hand, and leaves each item to `json`.

    It holds only a window on the file, which starts at about the place reached.
    """

    def __init__(self, head: str, file: TextIO) -> None:
        self._file = file
        self._window = head
        self._at = 0
        """The place reached, as an index into the window."""
        self._line = 1
        self._column = 0
        self._recoveries = 0

    def rows(self, containers: Container[str], check_siblings: SiblingCheck | None) -> Iterator[JsonRow]:
        """Yield the rows of each value in the file. Several documents may follow one another."""
        while self._recoveries <= _MAX_RECOVERIES and (first := self._peek()):
            try:
                if first == "[":
                    yield from self._array()
                elif first == "{":
                    yield from self._object(containers, check_siblings)
                else:
                    yield self._line, self._value()
            except _SyntaxError as error:
                yield error.line, error.damage
                yield self._line, END
                self._recover_at(column=0)
        if self._recoveries > _MAX_RECOVERIES:
            cause = f"the file is damaged in over {_MAX_RECOVERIES} places, so the rest was not read"
            yield self._line, DamagedRow(cause)

    def _object(self, containers: Container[str], check_siblings: SiblingCheck | None) -> Iterator[JsonRow]:
        """Yield the items of an object's arrays under `containers`, or if it has none, the object as one row."""
        line = self._line
        fields: dict[str, object] = {}
        has_container = False
        more = self._open("{", "}")
        while more:
            if self._peek() != '"':
                raise self._expecting('"')
            key = str(self._value())
            self._take(":")
            if self._peek() == "[" and key in containers:
                has_container = True
                yield from self._array()
            else:
                value = self._value()
                fields[key] = _damage_from(_RepeatedKeyError(key)) if key in fields else value
            more = self._take(",}") == ","
        if not has_container:
            damage = next((value for value in fields.values() if isinstance(value, DamagedRow)), None)
            yield line, damage or fields
        elif check_siblings and (cause := check_siblings(fields)):
            yield line, DamagedRow(cause)

    def _array(self) -> Iterator[JsonRow]:
        """Yield an array's items one at a time, and then `END`."""
        more = self._open("[", "]")
        while more:
            self._peek()  # to the item's first character
            line, column = self._line, self._column
            try:
                yield line, self._value()
                more = self._take(",]") == ","
            except _SyntaxError as error:
                # In a file laid out in lines, the next item is as far indented as this one.
                if not self._recover_at(column):
                    cause = f"{error.damage.cause}; nothing after it could be read"
                    raise _SyntaxError(error.line, DamagedRow(cause)) from None
                yield error.line, error.damage
        yield self._line, END

    def _value(self) -> object:
        """Decode the next whole value, and widen the window until it holds all of that."""
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:
                # No token spans lines, so only an error on the window's last line can come from its edge.
                if self._window.find("\n", error.pos) < 0 and self._extend():
                    continue
                line = self._line + self._window.count("\n", self._at, error.pos)
                raise _SyntaxError(line, DamagedRow(f"this is not JSON: {error.msg.removesuffix(' at')}")) from None
            except (ValueError, RecursionError) as error:
                raise _SyntaxError(self._line, _damage_from(error)) from None
            # A number at the window's edge may go on beyond it, even after two more characters, as in `1e+`.
            if end + 2 < len(self._window) or not self._extend():
                return _unless_garbled(value, self._advance(end))

    def _open(self, opening: str, closing: str) -> bool:
        """Enter an array or an object, and return whether it holds anything. An empty one is passed."""
        self._take(opening)
        if self._peek() != closing:
            return True
        self._take(closing)
        return False

    def _take(self, marks: str) -> str:
        """Pass the next character, which must be one of `marks`, and return it."""
        mark = self._peek()
        if not mark or mark not in marks:
            raise self._expecting(marks)
        return self._advance(self._at + 1)

    def _expecting(self, marks: str) -> _SyntaxError:
        expected = " or ".join(f"`{mark}`" for mark in marks)
        return _SyntaxError(self._line, DamagedRow(f"this is not JSON: Expecting {expected}"))

    def _peek(self) -> str:
        """Pass any space, and return the next character, or "" at the end."""
        while not (found := _NOT_SPACE.search(self._window, self._at)):
            self._advance(len(self._window))
            if not self._extend():
                return ""
        self._advance(found.start())
        return found[0]

    def _recover_at(self, column: int) -> bool:
        """Go to the next line that opens an object or an array at that column. With none, go to the end, and fail."""
        self._recoveries += 1
        if self._recoveries > _MAX_RECOVERIES:
            return False
        opening = re.compile(rf"\n[ \t]{{{column}}}(?=[\[{{])")
        while not (found := opening.search(self._window, self._at)):
            overlap = min(column + 1, _CHUNK)  # a match may lie across the window's edge
            self._advance(max(self._at, len(self._window) - overlap))
            if not self._extend():
                self._advance(len(self._window))
                return False
        self._advance(found.end())
        return True

    def _advance(self, end: int) -> str:
        """Go to that index of the window, and return the text that was passed."""
        passed = self._window[self._at : end]
        self._at = end
        if line_breaks := passed.count("\n"):
            self._line += line_breaks
            self._column = len(passed) - 1 - passed.rfind("\n")
        else:
            self._column += len(passed)
        return passed

    def _extend(self) -> bool:
        """Double the window, so that a long value is decoded only a few times. At the file's end, change nothing."""
        held = len(self._window) - self._at
        if held > MAX_ROW:
            raise _SyntaxError(self._line, DamagedRow(_TOO_LONG))
        more = self._file.read(max(_CHUNK, held))
        if more:
            self._window = self._window[self._at :] + more
            self._at = 0
        return bool(more)
