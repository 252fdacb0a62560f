"""Dafny names and comments for text from outside, none of which can become code."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import chain, count

from severa.lang import tree as t
from severa.lang.parser import parse
from severa.lang.printer import show
from severa.lang.source import Source, SourceError, printable

_LONGEST_NAME = 50
_LONGEST_COMMENT = 1_500
_WIDTH = 116
# Dafny 4 gives these a meaning in some places, though severa reads them as names.
_DOUBTFUL = ("least", "greatest", "older", "fp32", "fp64")


def capitalised(text: str) -> str:
    """
    >>> capitalised("get_order-détails"), capitalised("2fa")
    ('GetOrderDetails', 'N2fa')
    """
    name = "".join(word[0].upper() + word[1:] for word in _words(text)) or "Unnamed"
    return "N" * name[0].isdigit() + name[:_LONGEST_NAME]


def field_name(text: str) -> str:
    name = "_".join(_words(text)) or "unnamed"
    return "n" * name[0].isdigit() + name[0].lower() + name[1:_LONGEST_NAME]


def unused(name: str, is_free: Callable[[str], bool]) -> str:
    """The name, or one like it that is free and no keyword."""
    options = chain([name], [f"{name}_"] * _is_reserved(name), (f"{name}_{n}" for n in count(2)))
    return next(option for option in options if is_free(option) and not _is_reserved(option))


def named(name: str, outside: str) -> str:
    return name if name == outside else f"{{:json {show(t.Literal('string', outside))}}} {name}"


def comment(text: str, indent: str = "") -> list[str]:
    """Line comments end only at a line break, and the text is left with none."""
    text = printable(" ".join(text.split()))
    text = text[:_LONGEST_COMMENT] + "..." * (len(text) > _LONGEST_COMMENT)
    return textwrap.wrap(text, _WIDTH, initial_indent=f"{indent}// ", subsequent_indent=f"{indent}// ")


def _words(text: str) -> list[str]:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.findall(r"[A-Za-z0-9]+", letters)


@cache
def _is_reserved(name: str) -> bool:
    try:
        parse(Source("name", f"datatype D = D({name}: int)"))
    except SourceError:
        return True
    return name in _DOUBTFUL
