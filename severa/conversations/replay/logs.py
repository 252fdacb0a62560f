"""Finds the conversations in a log."""

from __future__ import annotations

import io
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from severa.conversations.replay.rows import read_row, unread_beside_rows
from severa.conversations.replay.stream import END, Damage, Remainder, Row, read_rows
from severa.conversations.replay.threads import Id, thread_ids, why_mixed
from severa.errors import DataError
from severa.lang.source import encoding_of

_CONTAINERS = ("simulations", "conversations")
_NO_CONVERSATION = "this is no conversation: expected an array of messages, or an object that has one as `messages`"


@dataclass(frozen=True)
class Unreadable:
    line: int
    cause: str


@dataclass(frozen=True)
class Logged:
    line: int
    messages: Sequence[object]
    labels: Mapping[str, Any]
    """The object that held the messages, if one did."""
    damage: Unreadable | None = None
    """What cut the messages short, or was left unread beside them."""


def read_log(path: Path) -> Iterator[Logged | Unreadable]:
    return conversations(read_json(path, _CONTAINERS, unread_beside_rows))


def read_json(path: Path, containers: Container[str], remainder: Remainder | None = None) -> Iterator[Row]:
    """The path `-` is standard input."""
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-") as raw:
            encoding = encoding_of(raw.peek(4))
            yield from read_rows(io.TextIOWrapper(raw, encoding, "surrogateescape"), containers, remainder)
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def conversations(rows: Iterable[Row]) -> Iterator[Logged | Unreadable]:
    """Rows that are themselves messages make up one conversation, unless they name several."""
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


def _gathered(loose: list[Row]) -> Iterator[Logged | Unreadable]:
    """A damaged row may belong to any of the conversations, so they all end there."""
    sound = [*takewhile(lambda row: not isinstance(row[1], Damage), loose)]
    damage = next((Unreadable(line, value.cause) for line, value in loose if isinstance(value, Damage)), None)
    ids = thread_ids([value for _, value in sound])
    names = set(ids) - {None}
    threads: dict[Id | None, list[Row]] = {}
    for id, row in zip(ids, sound, strict=True):
        threads.setdefault(id if len(names) > 1 else next(iter(names), None), []).append(row)
    for name, rows in threads.items():
        line, messages = rows[0][0], [value for _, value in rows]
        if name is None and names:
            yield Unreadable(line, "this message does not say which of the log's conversations it belongs to")
        elif cause := why_mixed(messages):
            yield Unreadable(line, cause)
        else:
            yield Logged(line, messages, {"id": name}, damage)


def _found(line: int, value: object) -> Iterator[Logged | Unreadable]:
    if isinstance(value, Mapping) and _messages(value) is None and (key := next(filter(value.get, _CONTAINERS), None)):
        if cause := unread_beside_rows({other: part for other, part in value.items() if other != key}):
            yield Unreadable(line, cause)
        value = value[key]
    for item in value if isinstance(value, list) and value and _messages(value) is None else [value]:
        if (messages := _messages(item)) is None:
            yield Unreadable(line, item.cause if isinstance(item, Damage) else _NO_CONVERSATION)
        elif cause := why_mixed(messages):
            yield Unreadable(line, cause)
        elif not isinstance(item, Mapping):
            yield Logged(line, messages, {})
        else:
            messages, cause = read_row(item)
            yield Logged(line, messages, item, Unreadable(line, cause) if cause else None)


def _is_message(value: object) -> bool:
    return isinstance(value, Mapping) and "role" in value and "messages" not in value


def _messages(value: object) -> Sequence[object] | None:
    if isinstance(value, Mapping):
        return value["messages"] if isinstance(value.get("messages"), list) else None
    return value if isinstance(value, list) and any(map(_is_message, value)) else None
