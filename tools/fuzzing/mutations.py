"""Changes to JSON values and to whole files, which the data and log targets share."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any

COUNTS = (2, 2, 2, 3, 3, 5, 10, 30, 99, 101, 199, 600, 1_001, 5_000, 40_000)
NUMERALS = (
    *("0", "-0", "-1", "1.0", "0.1", "1e400", "1e-400", "1E300", "1e-1000", "1e19999", "1e-19999", "1e99999999999"),
    *("9" * 400, "9" * 5_000, "0." + "3" * 900, "NaN", "Infinity", "-Infinity", "0e999", "18446744073709551616"),
)
TEXTS = (
    *("", " ", "\n", "\0", "\ud800", "\udc80", "é", "e\u0301", "😀", "\u2028", "\x1b[2J", "\ufeff", "²", "\u0663", "İ"),
    *("1/3", "1/0", "1,234", "1.234,5", "1 234", "\u22121", "\uff11", "1_0", "Total", "n/a", "null", "None", "Some"),
    *("{", "[", '"', "{}", "[]", "[[1, 2]]", '{"kind": 1}', "Error: no", "yes", "kind", "```"),
)
_MARKS = (*'{}[],:;"\\\t|\r ', "\n", "\r\n", "//", '""', "\n```\n", "\\u", "\\ud800")
_ENCODINGS = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_RAW = re.compile(r'"<raw (.*?)>"')


def count(chance: Random, each: int) -> int:
    """How often to repeat something of that length: usually a few times, sometimes around a limit."""
    return max(1, min(chance.choice(COUNTS), 40_000 // max(each, 1)))


def write(value: object, **layout: Any) -> str:
    """`<raw X>` stands for text that Python's own values cannot give."""
    return _RAW.sub(r"\1", json.dumps(value, **layout))


def values_of(text: str) -> list[Any]:
    """The value of a JSON text, or those of its lines that are JSON."""
    with suppress(ValueError, RecursionError):
        return [json.loads(text)]
    found = []
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            found.append(json.loads(line))
    return found


def places(root: Any) -> Iterator[tuple[Any, Any]]:
    """Each container, with each of its keys."""
    stack = [root]
    while stack:
        holder = stack.pop()
        if not isinstance(holder, list | dict):
            continue
        keys = range(len(holder)) if isinstance(holder, list) else holder
        for key in keys:
            yield holder, key
            stack.append(holder[key])


def change_json(roots: list[Any], donors: list[Any], keys: Sequence[str], chance: Random) -> None:
    """Change one place, which may be inside a string that itself holds JSON."""
    holder, key = chance.choice([*places(roots)] or [([None], 0)])
    old = holder[key]
    offered = [*places(donors)] or [([None], 0)]
    if isinstance(old, str) and old.startswith(("{", "[")) and (inner := values_of(old)) and chance.random() < 0.8:
        change_json(inner, donors, keys, chance)
        holder[key] = write(inner[0]) if inner else ""
        return
    # Crossover: the new value is a donor's, most often one under the same key, which is likely to have the right type.
    choices = [other[name] for other, name in offered if name == key]
    if not (choices and chance.random() < 0.6):
        choices = [other[name] for other, name in offered]
    new = json.loads(json.dumps(chance.choice(choices)))
    size = count(chance, len(json.dumps(old)))
    match chance.randrange(9):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, dict):
            holder[chance.choice([*keys, key.upper(), key + " "])] = chance.choice([old, new])
        case 1:
            holder.insert(key, new)
        case 2 if isinstance(holder, list):
            holder[key : key + 2] = holder[key : key + 2][:: chance.choice([1, -1])] * max(1, size // 2)
        case 2:
            holder[chance.choice(keys)] = holder.pop(key)
        case 3:
            holder[key] = chance.choice([None, True, False, [], {}, [old], {key: old}, json.dumps(old)])
        case 4:
            holder[key] = chance.choice([f"<raw {chance.choice(NUMERALS)}>", chance.choice(NUMERALS)])
        case 5:
            holder[key] = change_text(old if isinstance(old, str) else "", chance)
        case 6 if chance.random() < 0.3:
            depth = count(chance, 2)
            holder[key] = f"<raw {'[' * depth}{']' * depth}>"
        case _:
            holder[key] = new


def change_text(text: str, chance: Random) -> str:
    """Replace, extend, cut or stretch a string, with something that readers often get wrong."""
    odd = chance.choice(chance.choice([TEXTS, TEXTS, NUMERALS, _MARKS]))
    at = chance.randint(0, len(text))
    part = text[at : at + 2] or odd
    repeated = text[:at] + part * count(chance, len(part)) + text[at:] + odd
    return chance.choice([odd, odd, text[:at] + odd + text[at:], text.swapcase(), text[:at], repeated])


def change_file(text: str, donor: str, chance: Random) -> bytes:
    """Damage that knows only of lines, punctuation and encodings."""
    at = chance.randint(0, len(text))
    lines = text.split("\n")
    line = chance.randrange(len(lines))
    match chance.randrange(7):
        case 0:
            return text.encode(chance.choice(_ENCODINGS), "replace")
        case 1:
            text = text[:at] + chance.choice(["", donor, donor[chance.randint(0, len(donor)) :]])
        case 2:
            lines[line : line + 1] = [lines[line]] * chance.choice([0, count(chance, len(lines[line]) + 1)])
            text = "\n".join(lines)
        case 3:
            lines.insert(line, chance.choice([*donor.split("\n"), *TEXTS]))
            text = "\n".join(lines)
        case 4:
            part = text[at : at + chance.randint(1, 9)]
            text = text[:at] + part * count(chance, len(part)) + text[at:]
        case 5:
            text = text.replace(chance.choice(_MARKS), chance.choice(_MARKS), chance.choice([1, -1]))
        case _:
            text = text[:at] + chance.choice(_MARKS) + text[at + chance.randint(0, 2) :]
    return as_bytes(text)


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
