"""Finds the parts of what a model wrote: its reasoning, the JSON that it offers, and its tool calls."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from severa.models.chat import Call
from severa.runtime.jsontext import read_value
from severa.runtime.public import dumps, to_json
from severa.text import code_blocks

OPEN = "<think>"
CLOSE = "</think>"

_TAGS = r"think|thinking|reasoning|thought"
# A block of reasoning: `<think>...</think>` and its like (group 2), or `[THINK]...[/THINK]` (group 3).
_BLOCK = re.compile(
    rf"\s*(?:<({_TAGS})>(.*?)(?:</\1>|\Z)|\[THINK\](.*?)(?:\[/THINK\]|\Z))\s*", re.DOTALL | re.IGNORECASE
)
# All before a closing tag that has no opening one, and that starts or ends its line.
_LONE_END = re.compile(r"\A((?:(?!<think>).)*?)(?:^</think>|</think>$)\s*", re.DOTALL | re.MULTILINE)
# These use possessive quantifiers, so that no reply can make them backtrack for long.
_OPENING = re.compile(r'\{\s*+["}]|\[')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(?P<opening>[\[{])|(?P<closing>[\]}])', re.DOTALL)
_WORD = re.compile(r"[*`']*+([\w/+-]++(?:\.\d++)?)[*`'.]*+")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}


def split_reasoning(text: str) -> tuple[str, str]:
    """Split a reply into its reasoning and its answer.

    Only blocks that open the reply are reasoning, and the last may be cut off. The opening tag may be missing, since
    some chat templates write it themselves.

    >>> split_reasoning("<think>2 + 2</think> 4"), split_reasoning("2 + 2\\n</think>\\n4")
    (('2 + 2', '4'), ('2 + 2', '4'))
    """
    start = 0
    thoughts = []
    while block := _BLOCK.match(text, start):
        start = block.end()
        thoughts.append((block[2] or block[3] or "").strip())
    if not thoughts and CLOSE in text:
        unopened = _LONE_END.match(text)
        if unopened:
            return unopened[1].strip(), text[unopened.end() :]
    return "\n\n".join(filter(None, thoughts)), text[start:]


def without_reasoning(text: str) -> str:
    """The answer in a reply."""
    return split_reasoning(text)[1]


def json_values(text: str) -> Iterator[object]:
    """Yield what the text may be offering as JSON, likeliest first: all of it, code blocks, then brackets among prose.

    Later ones come before earlier ones, since a model drafts before it answers.

    >>> list(json_values('Not {"a": 1} but {"a": 2}.'))
    [{'a': 2}, {'a': 1}]
    """
    fenced = code_blocks(text)
    bracketed = list(_bracketed(text))
    for part in dict.fromkeys([text, *reversed(fenced), *reversed(bracketed)]):
        with suppress(ValueError):
            yield read_value(part)


def lone_word(text: str) -> Iterator[object]:
    """Yield the readings of a reply such as `Escalate.`, `True` or `1/3`, which is not JSON but leaves no doubt."""
    if found := _WORD.fullmatch(text.strip()):
        word = found[1]
        if word.lower() in _CONSTANTS:
            yield _CONSTANTS[word.lower()]
        yield from json_values(word)
        yield word


def written_call(text: str) -> Call | None:
    """The first of `written_calls`."""
    return next(_written_calls(text), None)


def written_calls(text: str) -> list[Call]:
    """The tool calls that a model wrote into its text, as `{"name": ..., "arguments": ...}` or a list of such."""
    return [*_written_calls(text)]


def call_of(name: str, arguments: object) -> Call:
    """Make a call from arguments that are given as an object, as its text or, if there are none, as nothing."""
    if isinstance(arguments, str):
        return Call(name, arguments.strip() or "{}")
    return Call(name, dumps(to_json(arguments or {})))


def _written_calls(text: str) -> Iterator[Call]:
    for part in _bracketed(text):
        with suppress(ValueError):
            value = read_value(part)
            for entry in value if isinstance(value, list) else [value]:
                match entry:
                    case {"name": str(name), "arguments": given} | {"name": str(name), "parameters": given}:
                        yield call_of(name, given)


def _bracketed(text: str) -> Iterator[str]:
    """Yield the outermost bracketed spans. A well-formed part of a broken value is not what the model meant.

    >>> list(_bracketed('[1, [2]] or {"a": "}"} or [[3], '))
    ['[1, [2]]', '{"a": "}"}']
    """
    position = 0
    while opening := _OPENING.search(text, position):
        depth = 0
        # Strings are matched whole, so that the brackets in them do not count.
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            if token["opening"]:
                depth += 1
            elif token["closing"]:
                depth -= 1
            if depth == 0:
                position = token.end()
                yield text[opening.start() : position]
                break
        else:  # it is never closed
            return
