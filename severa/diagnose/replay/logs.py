"""Finds the conversations in a log."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.diagnose.replay.stream import END, Damage, Row, read_rows
from severa.errors import DataError

_CONTAINERS = ("simulations", "conversations")
_NO_CONVERSATION = "this is no conversation: expected an array of messages, or an object that has one as `messages`"


@dataclass(frozen=True)
class Logged:
    line: int
    messages: Sequence[object]
    labels: Mapping[str, Any]
    """The object that held the messages, if one did."""


@dataclass(frozen=True)
class Unreadable:
    line: int
    cause: str


def read_log(path: Path) -> Iterator[Logged | Unreadable]:
    """The path `-` is standard input."""
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-") as raw:
            encoding = "utf-16" if raw.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            yield from conversations(read_rows(io.TextIOWrapper(raw, encoding, "surrogateescape"), _CONTAINERS))
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def conversations(rows: Iterable[Row]) -> Iterator[Logged | Unreadable]:
    """Rows that are themselves messages make up one conversation, which a fault in any of them spoils."""
    loose: list[Row] = []
    for line, value in rows:
        if _is_message(value) or (loose and value is not END and _messages(value) is None):
            loose.append((line, value))
            continue
        yield from _gathered(loose)
        loose.clear()
        if value is not END:
            yield from _found(line, value)
    yield from _gathered(loose)


def _gathered(loose: list[Row]) -> Sequence[Logged | Unreadable]:
    damaged = [Unreadable(line, value.cause) for line, value in loose if isinstance(value, Damage)]
    return damaged or [Logged(line, [value for _, value in loose], {}) for line, _ in loose[:1]]


def _found(line: int, value: object) -> Iterator[Logged | Unreadable]:
    if isinstance(value, Mapping) and _messages(value) is None:
        value = next((value[key] for key in _CONTAINERS if key in value), value)
    is_many = isinstance(value, list) and _messages(value) is None
    for item in value if is_many and isinstance(value, list) else [value]:
        if (messages := _messages(item)) is not None:
            yield Logged(line, messages, item if isinstance(item, Mapping) else {})
        else:
            yield Unreadable(line, item.cause if isinstance(item, Damage) else _NO_CONVERSATION)


def _is_message(value: object) -> bool:
    return isinstance(value, Mapping) and "role" in value and "messages" not in value


def _messages(value: object) -> Sequence[object] | None:
    if isinstance(value, Mapping):
        return value["messages"] if isinstance(value.get("messages"), list) else None
    return value if isinstance(value, list) and any(map(_is_message, value)) else None
