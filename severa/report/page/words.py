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
    """
    >>> [number(n) for n in (0.000867982, 1234567, 2.5e-7, 0.5)]
    ['0.000868', '1,234,567', '2.5e-7', '0.5']
    """
    if value is None:
        return NONE
    text = f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"
    return signed(text)


def signed(text: str) -> str:
    text = text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return _MINUS + text[1:] if text.startswith("-") else text


def percent(share: float | None) -> str:
    """A share that is not quite none, or not quite all, never reads as if it were.

    >>> [percent(share) for share in (0, 0.0001, 0.256, 0.9999, 1)]
    ['0%', '<0.1%', '25.6%', '>99.9%', '100%']
    """
    if share is None:
        return NONE
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{round(100 * share, 1):g}%"


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or f'{noun}s'}"


def clip(value: object, length: int) -> str:
    """A text as it is, or another value as JSON, and how much of it was cut."""
    text = value if isinstance(value, str) else dumps(value)
    return text if len(text) <= length + 40 else f"{text[:length]}… [{len(text) - length:,} more characters]"


def line(value: object, length: int = 160) -> str:
    text = " ".join(clip(value, 4 * length).split())
    return text if len(text) <= length else f"{text[: length - 1]}…"


def sentence(text: str) -> str:
    """
    >>> sentence("log in first"), sentence("item_ids is not empty")
    ('Log in first.', 'item_ids is not empty.')
    """
    first = text[:1].upper() if re.match(r"[a-z'-]+\b(?!\()", text) else text[:1]
    return first + text[1:] + "." * (text[-1:] not in ".!?…")


def as_float(value: object) -> float | None:
    """A number in any of its forms, if a chart can place it."""
    if isinstance(value, bool) or not isinstance(value, int | float | Fraction | str):
        return None
    try:
        if isinstance(value, str):
            above, below = map(int, value.split("/"))
            value = above / below
        found = float(value)
    except (ValueError, ArithmeticError):
        return None
    return found if math.isfinite(found) and abs(found) < 1e150 else None
