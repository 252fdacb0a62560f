"""All that differs in the text for Dafny 2.3: the `function` keywords, character escapes, and rule 11.

Both versions get every other rule, even one that only 2.3 is known to need, so that what is proved on one is what the
other will see. How 2.3 is run is in `severa.proof.dafny2`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from severa.lang import tree as t
from severa.lang.types import CHAR

RESERVED_WORDS = ("comethod", "free", "parallel", "protected", "where")
"""Names that only 2.3 reserves. They are renamed for both versions."""

# Rule 11: 2.3 has 16-bit characters, and proves `c as int < 65536`. So it must know nothing of those from U+D800 up.
_FIRST_WIDE = "\ud800"
CHARACTER_HELPERS = {
    "Code": """$function {:axiom} $name(c: char): (n: int)
  ensures if (c as int) < 0xD800 then n == c as int else n >= 0xD800""",
    "Character": "$function $name(n: int): char requires 0 <= n < 0xD800 { n as char }",
    "Forward": "$function $name(a: char, b: char): char requires (a as int) + (b as int) < 0xD800 { a + b }",
    "Back": "$function $name(a: char, b: char): char requires b <= a && (a as int) < 0xD800 { a - b }",
}


def keyword(kind: str, *, ghost: bool) -> str:
    """How a function or a predicate is declared. In 2.3 it is ghost unless it says `method`."""
    return kind if ghost else f"{kind} method"


def escape(character: str) -> str:
    """A character that is not plain ASCII, as it is written in a literal."""
    return f"\\u{ord(character):04X}"


def must_hide(text: str) -> bool:
    """Rule 11: whether a literal holds a character that 2.3 must not see."""
    return max(text, default="") >= _FIRST_WIDE


def lower_characters(e: t.Expr, call_helper: Callable[[str, Sequence[t.Expr], t.Expr], t.Expr]) -> t.Expr | None:
    """Rule 11: arithmetic on characters, or a conversion to or from one, as a call. None for any other expression.

    `call_helper` takes a name from `CHARACTER_HELPERS`, the arguments, and the expression that the call replaces.
    """
    match e:
        case t.Binary("+" | "-" as op, left, right) if e.type == CHAR:
            return call_helper("Forward" if op == "+" else "Back", [left, right], e)
        case t.Convert(operand, to) if CHAR in (operand.type, to):
            if operand.type == to:
                return operand
            return call_helper("Character" if to == CHAR else "Code", [operand], e)
    return None
