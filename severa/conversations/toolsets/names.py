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
from severa.text import truncate

_MAX_NAME_CHARS = 50
_MAX_COMMENT_CHARS = 1_500
_WIDTH = 116
# Dafny 4 gives these a meaning in some places, though severa reads them as names.
_DOUBTFUL = ("least", "greatest", "older", "fp32", "fp64")


def capitalised(text: str) -> str:
    """Return a name for a type or a constructor.

    >>> capitalised("get_order-détails"), capitalised("2fa")
    ('GetOrderDetails', 'N2fa')
    """
    name = "".join(word[0].upper() + word[1:] for word in _words(text)) or "Unnamed"
    prefix = "N" if name[0].isdigit() else ""
    return prefix + name[:_MAX_NAME_CHARS]


def field_name(text: str) -> str:
    """Return a name for a field."""
    name = "_".join(_words(text)) or "unnamed"
    prefix = "n" if name[0].isdigit() else ""
    return prefix + name[0].lower() + name[1:_MAX_NAME_CHARS]


def unused_name(name: str, is_free: Callable[[str], bool]) -> str:
    """Return the name, or one like it that is free and no keyword."""
    first_choice = f"{name}_" if _is_reserved(name) else name
    options = chain([first_choice], (f"{name}_{n}" for n in count(2)))
    return next(option for option in options if is_free(option) and not _is_reserved(option))


def with_json_name(name: str, json_name: str) -> str:
    """Write a name for its declaration, with a `{:json}` attribute if it goes by another in JSON."""
    if name == json_name:
        return name
    return f"{{:json {show(t.Literal('string', json_name))}}} {name}"


def comment(text: str, indent: str = "") -> list[str]:
    """Return the lines of a comment. One ends only at a line break, and the text is left with none."""
    text = truncate(printable(" ".join(text.split())), _MAX_COMMENT_CHARS)
    return textwrap.wrap(text, _WIDTH, initial_indent=f"{indent}// ", subsequent_indent=f"{indent}// ")


def _words(text: str) -> list[str]:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.findall(r"[A-Za-z0-9]+", letters)


@cache
def _is_reserved(name: str) -> bool:
    """Whether a name is a keyword. The parser is asked, so that there is no second list of them."""
    try:
        parse(Source("name", f"datatype D = D({name}: int)"))
    except SourceError:
        return True
    return name in _DOUBTFUL
