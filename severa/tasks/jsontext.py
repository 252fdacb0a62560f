"""Reads the JSON in data files: reals exactly, nesting bounded, and no key twice. Faults are JSONDecodeErrors."""

import json
import re
from collections.abc import Iterator

from severa.tasks.numerals import read_decimal

MAX_NESTING = 100

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)
_SPACE = re.compile(r"\s*")


def read_value(text: str) -> object:
    """The one JSON value that `text` holds."""
    _check_nesting(text)
    value, end = _value_at(text, _skip_space(text, 0))
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def read_records(text: str) -> Iterator[tuple[int, object]]:
    """The items of a JSON array, or the values of a JSON Lines text, each with the line on which it starts."""
    _check_nesting(text)
    line, counted = 1, 0
    for start, value in _records(text):
        line, counted = line + text.count("\n", counted, start), start
        yield line, value


def _records(text: str) -> Iterator[tuple[int, object]]:
    position = _skip_space(text, 0)
    in_array = text.startswith("[", position)
    if in_array:
        position = _skip_space(text, position + 1)
    while position < len(text) and not (in_array and text[position] == "]"):
        value, end = _value_at(text, position)
        yield position, value
        if in_array and not text.startswith((",", "]"), end):
            raise json.JSONDecodeError("Expecting ',' or ']'", text, end)
        position = _skip_space(text, end + text.startswith(",", end))
    if in_array and text[position:].rstrip() != "]":
        raise json.JSONDecodeError("Expecting the array, and the file, to end with ']'", text, position)


def _value_at(text: str, start: int) -> tuple[object, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError:
        raise
    except ValueError as error:  # from the hooks below, which do not know their place
        raise json.JSONDecodeError(str(error), text, start) from None
    return value, _skip_space(text, end)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _check_nesting(text: str) -> None:
    """Done before decoding, because the decoder recurses on the C stack."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token.lastindex:
            depth += 1 if token[1] else -1
            if depth > MAX_NESTING:
                raise json.JSONDecodeError(f"Nested more than {MAX_NESTING} deep", text, token.start())


def _number(text: str) -> object:
    try:
        number = read_decimal(text)
    except ValueError as error:
        raise ValueError(f"`{text[:20]}` {error}") from None
    return number.numerator if number.denominator == 1 else number


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"The key `{key[:40]}` occurs twice in one object")
        found[key] = value
    return found


_DECODER = json.JSONDecoder(parse_float=_number, parse_int=_number, object_pairs_hook=_object)
