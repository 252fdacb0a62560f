"""Numbers and values as short text."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from severa.runtime.public import dumps

Json = Mapping[str, Any]

NONE = "\N{EN DASH}"
_MINUS = "\N{MINUS SIGN}"


def number(value: float | None) -> str:
    """Write a number to three significant figures, or whole if it is a thousand or more.

    >>> [number(n) for n in (0.000867982, 1234567, 2.5e-7, 0.5)]
    ['0.000868', '1,234,567', '2.5e-7', '0.5']
    """
    if value is None:
        return NONE
    # Adding 0.0 turns -0.0 into 0.0.
    text = f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"
    return typeset_number(text)


def typeset_number(text: str) -> str:
    """Give a formatted number a real minus sign, and a short exponent."""
    text = text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return _MINUS + text[1:] if text.startswith("-") else text


def percent(share: float | None) -> str:
    """Write a share in per cent. One that is not quite none, or not quite all, never reads as if it were.

    >>> [percent(share) for share in (0, 0.0001, 0.256, 0.9999, 1)]
    ['0%', '<0.1%', '25.6%', '>99.9%', '100%']
    """
    if share is None:
        return NONE
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{round(100 * share, 1):g}%"


def count(amount: int, noun: str) -> str:
    """Write an amount with its noun, which takes an `s` unless there is one."""
    return f"{amount:,} {noun}" if amount == 1 else f"{amount:,} {noun}s"


def clip(value: object, length: int) -> str:
    """Write a text as it is, or another value as JSON. If it is much over `length`, cut it, and say by how much."""
    text = value if isinstance(value, str) else dumps(value)
    return text if len(text) <= length + 40 else f"{text[:length]}… [{len(text) - length:,} more characters]"


def line(value: object, length: int = 160) -> str:
    """Write a value as one line of at most `length` characters."""
    text = " ".join(clip(value, 4 * length).split())
    return text if len(text) <= length else f"{text[: length - 1]}…"


def sentence(text: str) -> str:
    """Give a text a full stop, and a capital unless it starts with a name from the code.

    >>> sentence("log in first"), sentence("item_ids is not empty")
    ('Log in first.', 'item_ids is not empty.')
    """
    if re.match(r"[a-z'-]+\b(?!\()", text):
        text = text[0].upper() + text[1:]
    return text if text[-1:] in ".!?…" else f"{text}."


def as_float(value: object) -> float | None:
    """Read a number in any of its forms, such as `"1/3"`. None unless a chart can place it."""
    if isinstance(value, bool) or not isinstance(value, int | float | Fraction | str):
        return None
    try:
        if isinstance(value, str):
            numerator, denominator = map(int, value.split("/"))
            value = numerator / denominator
        found = float(value)
    except (ValueError, ArithmeticError):
        return None
    return found if math.isfinite(found) and abs(found) < 1e150 else None
