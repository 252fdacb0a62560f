"""Finds the reasoning in a file of JSON rows, and puts shorter text in its place without touching anything else.

A row is parsed to see which of its strings hold reasoning. A parser does not say where a string lay, so the file is
also scanned for string literals. The two are walked in step: the nth string of the rows is the nth literal of the text.
"""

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

# The keys under which rows commonly hold reasoning, a reply, and chat messages.
_THINKING = ("thinking", "reasoning", "reasoning_content")
_REPLIES = ("response", "completion", "output", "text", "content", "answer")
_CHATS = ("messages", "conversations", "completion")
_SAMPLES = ("calls.samples", "trace.calls.samples", "steps.samples")
"""In the rows of `severa run`, of `severa eval` on examples, and of episodes."""
_OTHER_ROLES = ("user", "human", "system", "developer", "tool")
_MOST_KEYS_SHOWN = 20
"""Of the rows' keys, in the error for a file with no reasoning."""

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
# Up to three lines of text above the first row.
_TITLE = re.compile(r"(?:\s*+[^\[{\n]++\n){1,3}+(?=\s*[\[{])")
# A block of reasoning. One that is never closed runs to the end of the text.
_BLOCK = re.compile(r"<(think|thinking)>(.*?)(?:</\1>|\Z)|\[THINK\](.*?)(?:\[/THINK\]|\Z)", re.DOTALL | re.IGNORECASE)

JsonPath = tuple[str | int, ...]
"""The keys and indices that lead from a row to a value."""


@dataclass(frozen=True)
class ReasoningSpan:
    """One stretch of reasoning in a file, and where it lies."""

    line: int
    name: str
    """The row's `id`, if it has one."""
    field: str
    """The path to the string that holds it, with dots."""
    text: str
    answer: str
    """The reply that followed it, if one was found."""
    literal: tuple[int, int]
    """Where in the file the JSON string lies that holds it."""
    start: int
    """Where in that string's value it starts."""


@dataclass(frozen=True)
class TraceFile:
    """The text of a file of JSON rows, and the reasoning in it."""

    text: str
    rows: int
    spans: Sequence[ReasoningSpan]
    title: str
    """What stood above the first row. It is not in `text`."""

    def rewritten(self, texts: Mapping[int, str]) -> Iterator[str]:
        """The file in pieces, with other texts for some of the `spans`, by position."""
        changes_by_literal: dict[tuple[int, int], list[tuple[ReasoningSpan, str]]] = {}
        for position, span in enumerate(self.spans):
            if texts.get(position, span.text) != span.text:
                changes_by_literal.setdefault(span.literal, []).append((span, texts[position]))
        copied_to = 0
        for (start, end), changes in changes_by_literal.items():
            literal = self.text[start:end]
            value = json.loads(literal)
            for span, text in reversed(changes):  # from the end, so that the earlier offsets stay true
                value = value[: span.start] + text + value[span.start + len(span.text) :]
            yield self.text[copied_to:start] + json.dumps(value, ensure_ascii=literal.isascii())
            copied_to = end
        yield self.text[copied_to:]


def read_traces(path: Path, field: str | None = None) -> TraceFile:
    """Read a file of JSON rows, and find its reasoning: in `field`, or else wherever rows commonly have it."""
    text = _read_text(path)
    title_match = _TITLE.match(text)
    title = title_match[0] if title_match else ""
    text = text[len(title) :]
    title_lines = title.count("\n")

    literals = _STRING.finditer(text)
    spans: list[ReasoningSpan] = []
    row_count = 0
    has_row_without_reasoning = False
    keys: dict[str, None] = {}
    try:
        # Numbers are copied as they are written, so their values do not matter.
        for line, row in JsonReader(lambda _: Fraction(), MAX_DEPTH).records(text):
            spans += _spans_in_row(row, field, line + title_lines, literals)
            row_count += 1
            has_row_without_reasoning = has_row_without_reasoning or _is_without_reasoning(row, field)
            if isinstance(row, dict) and len(keys) < _MOST_KEYS_SHOWN:
                keys |= dict.fromkeys(row)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{path}:{error.lineno + title_lines}: "
            f"this is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}\n"
            "  help: each line must be one JSON object"
        ) from None
    if row_count and not spans and not has_row_without_reasoning:
        raise _no_reasoning_error(path, field, list(keys))
    return TraceFile(text, row_count, spans, title.strip())


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes\n  help: split it by lines")
        text = decode_text(path.read_bytes(), path, DataError)
        return text.replace("\n\ufeff", "\n")  # files that were joined end to end
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _no_reasoning_error(path: Path, field: str | None, keys: Sequence[str]) -> DataError:
    listed = ", ".join(f"`{key[:40]}`" for key in keys) or "none"
    help = suggestion(field or "thinking", keys, f"name the field with `--field`; the rows have {listed}")
    missing = f"text in a field `{field}`" if field else "text in a `thinking` field or a <think> block"
    return DataError(f"no row of {path} has {missing}\n  help: {help}")


def _spans_in_row(
    row: object, field: str | None, line: int, literals: Iterator[re.Match[str]]
) -> Iterator[ReasoningSpan]:
    """The row's reasoning. This takes one of the file's string `literals` for each string of the row, keys too."""
    answers = dict(_strings_to_search(row, field))
    row_id = _get(row, "id")
    name = row_id if isinstance(row_id, str) else ""
    # The row's strings come first in `zip`, so that it takes no literal of the next row.
    for (path, value), literal in zip(_strings(row, ()), literals, strict=False):
        if path is None or path not in answers:
            continue
        for start, end, answer in _reasoning_in(value, answers[path]):
            yield ReasoningSpan(
                line=line,
                name=name,
                field=".".join(map(str, path)),
                text=value[start:end],
                answer=answer,
                literal=literal.span(),
                start=start,
            )


def _is_without_reasoning(row: object, field: str | None) -> bool:
    """Whether a row is of the right shape, and merely has no reasoning."""
    if field is None and any(_get(row, key) is not None for key in ("first_try_rate", "trace", "ended")):
        return True  # severa wrote it
    names = (field or "thinking").split(".")
    return any(value in (None, "") for _, _, value in _follow(row, names))


def _strings(value: object, path: JsonPath) -> Iterator[tuple[JsonPath | None, str]]:
    """Every string, in the order of the file. A key has no path."""
    if isinstance(value, str):
        yield path, value
    for key, child in _children(value):
        if isinstance(key, str):
            yield None, key
        yield from _strings(child, (*path, key))


def _children(value: object) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list):
        return enumerate(value)
    return ()


def _strings_to_search(row: object, field: str | None) -> Iterator[tuple[JsonPath, str | None]]:
    """The paths of the strings to look in, each with its answer; or with None, if only <think> blocks are reasoning."""
    if field is not None:
        # A key may have a dot in it, so the field is first tried whole.
        names = [field] if _get(row, field) is not None else field.split(".")
        for path, parent, value in _follow(row, names):
            if isinstance(value, str):
                yield path, _answer_beside(parent, value)
            else:
                yield from _strings_of_message(value, path)
        return

    samples: list[tuple[JsonPath, object, object]] = []
    for samples_field in _SAMPLES:
        samples += _follow(row, [*samples_field.split("."), "reasoning"])
    if samples:  # the rest of an agent's trace is what its contract checked
        for path, sample, value in samples:
            yield path, _answer_beside(sample, value)
        return

    yield from _strings_of_message(row, ())  # a row is read as an assistant's message is
    for name in _CHATS:
        for path, _, message in _follow(row, [name]):
            yield from _strings_of_message(message, path)


def _strings_of_message(message: object, path: JsonPath) -> Iterator[tuple[JsonPath, str | None]]:
    """As `_strings_to_search`, for a message: its first field of reasoning or, if it has none, its replies."""
    role = _get(message, "role") or _get(message, "from")
    if str(role).lower() in _OTHER_ROLES:
        return
    for name in (*_THINKING, "content.thinking"):
        texts = {at: text for at, _, text in _follow(message, name.split("."), path) if isinstance(text, str)}
        if any(texts.values()):
            for at, text in texts.items():
                yield at, _answer_beside(message, text)
            return
    for name in (*_REPLIES, "value", "content.text"):
        for at, _, _ in _follow(message, name.split("."), path):
            yield at, None


def _follow(
    value: object, names: Sequence[str], path: JsonPath = (), parent: object = None
) -> Iterator[tuple[JsonPath, object, object]]:
    """The path, parent object and value of all that the keys lead to, in any letter case and through any lists.

    >>> list(_follow({"Steps": [{"text": "a"}]}, ["steps", "text"]))
    [(('Steps', 0, 'text'), {'text': 'a'}, 'a')]
    """
    if not names and not isinstance(value, list):
        yield path, parent, value
        return
    for key, child in _children(value):
        if isinstance(key, int):
            yield from _follow(child, names, (*path, key), parent)
        elif key.lower() == names[0].lower():
            yield from _follow(child, names[1:], (*path, key), value)


def _get(row: object, name: str) -> object:
    """The value of a key in any letter case, or None."""
    return next((value for key, value in _children(row) if str(key).lower() == name.lower()), None)


def _answer_beside(parent: object, reasoning: object) -> str:
    """The reply that lies in the same object as the reasoning, or the empty string."""
    for name in _REPLIES:
        reply = _get(parent, name)
        if isinstance(reply, str) and reply and reply is not reasoning:
            return reply
    return ""


def _reasoning_in(text: str, answer: str | None) -> Iterator[tuple[int, int, str]]:
    """The start, end and answer of each <think> block; or, if there is none and `answer` is given, of the text."""
    blocks = []  # where each one's content starts and ends, and where its closing tag ends
    for block in _BLOCK.finditer(text):
        start, end = block.span(block.lastindex or 0)  # in both forms of tag, the content is the last group
        blocks.append((start, end, block.end()))
    if not blocks and "</think>" in text:  # some chat templates write the opening tag themselves
        end = text.index("</think>")
        blocks = [(0, end, end + len("</think>"))]
    for number, (start, end, after) in enumerate(blocks, 1):
        reply = text[after:].strip() if number == len(blocks) else ""
        # The space at the end of a block's text is part of its format, and stays.
        yield start, start + len(text[start:end].rstrip()), reply or answer or ""
    if not blocks and answer is not None:
        yield 0, len(text), answer
