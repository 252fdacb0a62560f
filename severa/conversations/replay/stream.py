"""Reads a large JSON or JSON Lines file a row at a time, and goes on after a damaged row."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TextIO

MAX_ROW = 20_000_000
"""In characters."""
END = object()
"""Follows the last item of an array that was read item by item."""

_CHUNK = 1 << 20
_MOST_BREAKS = 200
"""In one JSON document. Going on after each reads some of it again, which would add up to a square."""
_TOO_LONG = f"this row has over {MAX_ROW:,} characters"
_FILLED = re.compile(r"\S")
_BAD_BYTE = re.compile("[\udc80-\udcff]")

Row = tuple[int, object]
"""The line on which a value starts, and that value, a `Damage` or `END`."""


@dataclass(frozen=True)
class Damage:
    cause: str


Remainder = Callable[[Mapping[str, object]], str | None]
"""Given the other fields of an object whose array was read, it says what is wrong with them, if anything."""


class _RepeatedKeyError(ValueError):
    pass


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Python's decoder would keep the last value of a key, and drop the others unseen."""
    if len(found := dict(pairs)) < len(pairs):
        raise _RepeatedKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def read_rows(file: TextIO, containers: Container[str], remainder: Remainder | None = None) -> Iterator[Row]:
    """The lines of JSON Lines; or the items of a JSON array, which may be in an object under one of `containers`.

    Any other object is one row. The file must be opened with `errors="surrogateescape"`.
    """
    lines = iter(lambda: file.readline(MAX_ROW), "")
    head: list[str] = []
    filled: list[str] = []
    while len(filled) < 4 and (line := next(lines, "")):
        head.append(line)
        filled += [line] * bool(line.strip())
        if not line.endswith("\n"):
            break
    whole = [_is_row(line) for line in filled] if len(filled) > 1 else []
    # An array's last item may fill a line too, but only JSON Lines has two values running with no comma.
    if any(map(all, pairwise(whole))) or (any(whole) and not filled[0].rstrip().endswith(("[", "{"))):
        return _lines(chain(head, lines))
    return _Document("".join(head), file).rows(containers, remainder)


def _is_row(line: str) -> bool:
    return line.startswith(("[", "{")) and not isinstance(_line(line), Damage)


def _lines(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if len(line) == MAX_ROW and not line.endswith("\n"):
            yield number, Damage(_TOO_LONG)
            next((rest for rest in lines if rest.endswith("\n")), None)
        elif line := line.lstrip("\ufeff").strip():
            yield number, _line(line)


def _line(line: str) -> object:
    try:
        return _unless_garbled(_DECODER.decode(line), line)
    except (ValueError, RecursionError) as error:
        return _damage(error)


def _unless_garbled(value: object, text: str) -> object:
    return (
        value
        if text.isascii() or not _BAD_BYTE.search(text)
        else Damage("this is not UTF-8 text; save the file as UTF-8")
    )


def _damage(error: Exception) -> Damage:
    if isinstance(error, json.JSONDecodeError):
        return Damage(f"this is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    if isinstance(error, _RepeatedKeyError):
        return Damage(f"the key {json.dumps(str(error)[:40])} occurs twice in one object")
    return Damage("this is nested too deep" if isinstance(error, RecursionError) else "a number here is too long")


class _BrokenError(Exception):
    def __init__(self, line: int, damage: Damage) -> None:
        self.row = line, damage


class _Document:
    """A window on the file, which starts at the place reached."""

    def __init__(self, head: str, file: TextIO) -> None:
        self._text, self._at, self._file = head, 0, file
        self._line, self._column, self._breaks = 1, 0, 0

    def rows(self, containers: Container[str], remainder: Remainder | None) -> Iterator[Row]:
        while self._breaks <= _MOST_BREAKS and (first := self._peek()):
            try:
                if first == "[":
                    yield from self._items()
                elif first == "{":
                    yield from self._object(containers, remainder)
                else:
                    yield self._line, self._value()
            except _BrokenError as broken:
                yield from (broken.row, (self._line, END))
                self._skip_to(0)
        if self._breaks > _MOST_BREAKS:
            yield self._line, Damage(f"the file is damaged in over {_MOST_BREAKS} places, so the rest was not read")

    def _object(self, containers: Container[str], remainder: Remainder | None) -> Iterator[Row]:
        line, fields, opened = self._line, dict[str, object](), False
        self._take("{")
        more = self._peek() != "}" or not self._take("}")
        while more:
            key = str(self._value() if self._peek() == '"' else self._take('"'))
            self._take(":")
            if self._peek() == "[" and key in containers:
                opened = True
                yield from self._items()
            else:
                value = self._value()
                fields[key] = _damage(_RepeatedKeyError(key)) if key in fields else value
            more = self._take(",}") == ","
        if not opened:
            yield line, next((value for value in fields.values() if isinstance(value, Damage)), fields)
        elif remainder and (cause := remainder(fields)):
            yield line, Damage(cause)

    def _items(self) -> Iterator[Row]:
        self._take("[")
        more = self._peek() != "]" or not self._take("]")
        while more:
            self._peek()
            line, column = self._line, self._column
            try:
                yield line, self._value()
                more = self._take(",]") == ","
            except _BrokenError as broken:
                # In a file laid out in lines, the next item is as far indented as this one.
                if not self._skip_to(column):
                    at, damage = broken.row
                    raise _BrokenError(at, Damage(f"{damage.cause}; nothing after it could be read")) from None
                yield broken.row
        yield self._line, END

    def _value(self) -> object:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # No token spans lines, so only a fault on the window's last line can come from its edge.
                if self._text.find("\n", error.pos) < 0 and self._extend():
                    continue
                line = self._line + self._text.count("\n", self._at, error.pos)
                raise _BrokenError(line, Damage(f"this is not JSON: {error.msg.removesuffix(' at')}")) from None
            except (ValueError, RecursionError) as error:
                raise _BrokenError(self._line, _damage(error)) from None
            if end + 2 < len(self._text) or not self._extend():  # a number may go on
                return _unless_garbled(value, self._advance(end))

    def _take(self, marks: str) -> str:
        if not (mark := self._peek()) or mark not in marks:
            expected = " or ".join(f"`{mark}`" for mark in marks)
            raise _BrokenError(self._line, Damage(f"this is not JSON: Expecting {expected}"))
        return self._advance(self._at + 1)

    def _peek(self) -> str:
        """The next character after any space, or "" at the end."""
        while not (found := _FILLED.search(self._text, self._at)):
            self._advance(len(self._text))
            if not self._extend():
                return ""
        self._advance(found.start())
        return found[0]

    def _skip_to(self, column: int) -> bool:
        """Go to the next line that opens an object or an array at that column, or else to the end."""
        self._breaks += 1
        if self._breaks > _MOST_BREAKS:
            return False
        opening = re.compile(rf"\n[ \t]{{{column}}}(?=[\[{{])")
        while not (found := opening.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - min(column + 1, _CHUNK)))
            if not self._extend():
                self._advance(len(self._text))
                return False
        self._advance(found.end())
        return True

    def _advance(self, end: int) -> str:
        passed, self._at = self._text[self._at : end], end
        self._line += (breaks := passed.count("\n"))
        self._column = len(passed) - 1 - passed.rfind("\n") if breaks else self._column + len(passed)
        return passed

    def _extend(self) -> bool:
        """Double the window, so that a long value is decoded only a few times. At the file's end, change nothing."""
        held = len(self._text) - self._at
        if held > MAX_ROW:
            raise _BrokenError(self._line, Damage(_TOO_LONG))
        if more := self._file.read(max(_CHUNK, held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
