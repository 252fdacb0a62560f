"""Reads JSON with reals exact, nesting bounded, and no key twice. Every error is a `json.JSONDecodeError`."""

import json
import re
from collections.abc import Callable, Iterator
from fractions import Fraction

from severa.runtime.boundary import MAX_DEPTH, exact_number

# A string is matched whole, so that its brackets are not counted. Group 1 opens a level, and group 2 closes one.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)
_SPACE = re.compile(r"\s*")


class JsonReader:
    """Reads JSON text. `number` gives a numeral's value, or raises a ValueError that says why it will not."""

    def __init__(self, number: Callable[[str], Fraction], max_depth: int) -> None:
        def parse(text: str) -> Fraction | int:
            value = number(text)
            return value.numerator if value.denominator == 1 else value

        self._decoder = json.JSONDecoder(parse_float=parse, parse_int=parse, object_pairs_hook=_object)
        self._max_depth = max_depth

    def value(self, text: str) -> object:
        """The one JSON value that `text` holds."""
        self._check_nesting(text)
        value, end = self._value_at(text, _skip_space(text, 0))
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
        return value

    def records(self, text: str) -> Iterator[tuple[int, object]]:
        """The items of a JSON array, or the values of a JSON Lines text, each with the line on which it starts."""
        self._check_nesting(text)
        line = 1
        counted_to = 0
        for start, value in self._records(text):
            line += text.count("\n", counted_to, start)
            counted_to = start
            yield line, value

    def _records(self, text: str) -> Iterator[tuple[int, object]]:
        """Each record with its offset. In an array, commas lie between them, and a bracket ends them."""
        position = _skip_space(text, 0)
        in_array = text.startswith("[", position)
        if in_array:
            position = _skip_space(text, position + 1)
        while position < len(text) and not (in_array and text[position] == "]"):
            value, end = self._value_at(text, position)
            yield position, value
            if in_array and not text.startswith((",", "]"), end):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, end)
            position = _skip_space(text, end + 1) if text.startswith(",", end) else end
        if in_array and text[position:].rstrip() != "]":
            raise json.JSONDecodeError("Expecting the array, and the file, to end with ']'", text, position)

    def _value_at(self, text: str, start: int) -> tuple[object, int]:
        """The value that starts at a position, and the position after it and any space."""
        try:
            value, end = self._decoder.raw_decode(text, start)
        except json.JSONDecodeError:
            raise
        except ValueError as error:  # from the hooks, which do not know their place
            raise json.JSONDecodeError(str(error), text, start) from None
        except RecursionError:
            raise json.JSONDecodeError("Nested too deep", text, start) from None
        return value, _skip_space(text, end)

    def _check_nesting(self, text: str) -> None:
        """Refuse deep nesting before decoding, because the decoder recurses on the C stack."""
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(text):
            if token.lastindex:  # a bracket, and not a string
                depth += 1 if token[1] else -1
                if depth > self._max_depth:
                    raise json.JSONDecodeError(f"Nested more than {self._max_depth} deep", text, token.start())


def read_value(text: str) -> object:
    """The one JSON value that `text` holds, within the limits on what an agent can be given."""
    return JsonReader(exact_number, MAX_DEPTH).value(text)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Build a JSON object. `json` itself would silently keep the last of two equal keys."""
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"The key `{key[:40]}` occurs twice in one object")
        found[key] = value
    return found
