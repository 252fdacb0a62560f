"""Finds the reasoning in a file of JSON rows, and puts shorter text in its place without touching anything else."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from severa.errors import DataError
from severa.lang.source import decode_text, suggestion
from severa.runtime.jsontext import JsonReader

MAX_BYTES = 1_000_000_000
MAX_DEPTH = 200

_THINKING = ("thinking", "reasoning", "reasoning_content")
_REPLIES = ("response", "completion", "output", "text", "content", "answer")
_CHATS = ("messages", "conversations", "completion")
_SAMPLES = ("calls.samples", "trace.calls.samples", "steps.samples")
"""In the rows of `severa run`, of `severa eval` on examples, and of episodes."""
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_TITLE = re.compile(r"(?:\s*+[^\[{\n]++\n){1,3}+(?=\s*[\[{])")
_BLOCK = re.compile(r"<(think|thinking)>(.*?)(?:</\1>|\Z)|\[THINK\](.*?)(?:\[/THINK\]|\Z)", re.DOTALL | re.IGNORECASE)

Place = tuple[str | int, ...]
"""The keys and indices that lead from a row to a value."""


@dataclass(frozen=True)
class Thought:
    """One stretch of reasoning."""

    line: int
    name: str
    """The row's `id`, if it has one."""
    field: str
    text: str
    answer: str
    literal: tuple[int, int]
    """Where in the file the JSON string lies that holds it."""
    start: int
    """Where in that string's value it starts."""


@dataclass(frozen=True)
class TraceFile:
    text: str
    rows: int
    thoughts: Sequence[Thought]
    title: str
    """What stood above the first row. It is not in `text`."""

    def rewritten(self, texts: Mapping[int, str]) -> Iterator[str]:
        """The file in pieces, with other texts for some of the thoughts, by position."""
        changes: dict[tuple[int, int], list[tuple[Thought, str]]] = {}
        for position, thought in enumerate(self.thoughts):
            if texts.get(position, thought.text) != thought.text:
                changes.setdefault(thought.literal, []).append((thought, texts[position]))
        reached = 0
        for (start, end), own in changes.items():
            value = json.loads(literal := self.text[start:end])
            for thought, text in reversed(own):
                value = value[: thought.start] + text + value[thought.start + len(thought.text) :]
            yield self.text[reached:start] + json.dumps(value, ensure_ascii=literal.isascii())
            reached = end
        yield self.text[reached:]


def read_traces(path: Path, field: str | None = None) -> TraceFile:
    text = _text(path)
    title = found[0] if (found := _TITLE.match(text)) else ""
    text, above = text[len(title) :], title.count("\n")
    literals, thoughts, rows, keys = _STRING.finditer(text), [], 0, dict[str, None]()
    fits = False
    try:
        # Numbers are copied as they are written, so their values do not matter.
        for line, row in JsonReader(lambda _: Fraction(), MAX_DEPTH).records(text):
            wanted, name = dict(_reasoning(row, field)), _get(row, "id")
            for (place, value), literal in zip(_strings(row, ()), literals, strict=False):
                for start, end, answer in _stretches(value, wanted[place]) if place in wanted else ():
                    where = line + above, name if isinstance(name, str) else "", ".".join(map(str, place or ()))
                    thoughts.append(Thought(*where, value[start:end], answer, literal.span(), start))
            rows, fits = rows + 1, fits or _is_without_reasoning(row, field)
            keys |= dict.fromkeys(row if isinstance(row, dict) and len(keys) < 20 else ())
    except json.JSONDecodeError as error:
        cause = f"this is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise DataError(f"{path}:{error.lineno + above}: {cause}\n  help: each line must be one JSON object") from None
    if rows and not (thoughts or fits):
        known = f"name the field with `--field`; the rows have {', '.join(f'`{key[:40]}`' for key in keys) or 'none'}"
        missing = f"text in a field `{field}`" if field else "text in a `thinking` field or a <think> block"
        raise DataError(f"no row of {path} has {missing}\n  help: {suggestion(field or 'thinking', keys, known)}")
    return TraceFile(text, rows, thoughts, title.strip())


def _is_without_reasoning(row: object, field: str | None) -> bool:
    """Whether it is of the right shape, and merely has none."""
    if field is None and any(_get(row, key) is not None for key in ("first_try_rate", "trace", "ended")):
        return True
    return any(value in (None, "") for _, _, value in _follow(row, (field or "thinking").split(".")))


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes\n  help: split it by lines")
        text = decode_text(path.read_bytes(), path, DataError)
        return text.replace("\n\ufeff", "\n")  # files that were joined end to end
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _strings(value: object, place: Place) -> Iterator[tuple[Place | None, str]]:
    """Every string, in the order of the file. A key has no place."""
    if isinstance(value, str):
        yield place, value
    for key, inner in _children(value):
        if isinstance(key, str):
            yield None, key
        yield from _strings(inner, (*place, key))


def _children(value: object) -> Iterable[tuple[Any, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def _reasoning(row: object, field: str | None) -> Iterator[tuple[Place | None, str | None]]:
    """The strings to look in, each with its answer; or with None, if only its <think> blocks are reasoning."""
    if field is not None:
        names = [field] if _get(row, field) is not None else field.split(".")
        for place, holder, value in _follow(row, names):
            if isinstance(value, str):
                yield place, _answer(holder, value)
            else:
                yield from _message(value, place)
        return
    samples = [found for path in _SAMPLES for found in _follow(row, [*path.split("."), "reasoning"])]
    if samples:  # the rest of an agent's trace is what its contract checked
        yield from ((place, _answer(sample, value)) for place, sample, value in samples)
        return
    yield from _message(row, ())
    for name in _CHATS:
        for place, _, message in _follow(row, [name]):
            yield from _message(message, place)


def _message(message: object, place: Place) -> Iterator[tuple[Place, str | None]]:
    """A row is read as an assistant's message is."""
    if str(_get(message, "role") or _get(message, "from")).lower() in ("user", "human", "system", "developer", "tool"):
        return
    for name in (*_THINKING, "content.thinking"):
        found = [(at, text) for at, _, text in _follow(message, name.split("."), place) if isinstance(text, str)]
        if any(text for _, text in found):
            yield from ((at, _answer(message, text)) for at, text in found)
            return
    for name in (*_REPLIES, "value", "content.text"):
        yield from ((at, None) for at, _, _ in _follow(message, name.split("."), place))


def _follow(
    value: object, names: Sequence[str], place: Place = (), holder: object = None
) -> Iterator[tuple[Place, object, object]]:
    """What the keys lead to, through any lists on the way, each with the object that holds it."""
    if not names and not isinstance(value, list):
        yield place, holder, value
        return
    for key, inner in _children(value):
        if isinstance(key, int):
            yield from _follow(inner, names, (*place, key), holder)
        elif key.lower() == names[0].lower():
            yield from _follow(inner, names[1:], (*place, key), value)


def _get(row: object, name: str) -> object:
    return next((value for key, value in _children(row) if str(key).lower() == name.lower()), None)


def _answer(holder: object, reasoning: object) -> str:
    replies = (_get(holder, name) for name in _REPLIES)
    return next((reply for reply in replies if isinstance(reply, str) and reply and reply is not reasoning), "")


def _stretches(text: str, answer: str | None) -> Iterator[tuple[int, int, str]]:
    """Each with its answer. The space around a block's text is part of its format, and stays."""
    blocks = [(*block.span(block.lastindex or 0), block.end()) for block in _BLOCK.finditer(text)]
    if not blocks and (end := text.find("</think>")) >= 0:  # some chat templates write the opening tag themselves
        blocks = [(0, end, end + len("</think>"))]
    for number, (start, end, after) in enumerate(blocks, 1):
        reply = text[after:].strip() if number == len(blocks) else ""
        yield start, start + len(text[start:end].rstrip()), reply or answer or ""
    if not blocks and answer is not None:
        yield 0, len(text), answer
