"""The messages for text that the grammar does not accept: features outside the subset, and likely mistakes.

Only the wording is decided here. What a program may hold is decided by the grammar, the checker and admission.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from severa.lang.lexer import OPENING, Token
from severa.lang.source import SourceError, refusal

_NO_HEAP = "programs have no heap: use a `datatype` for a record and a `seq` for an array"
_PROVE = "write `assert`, or test the condition with `if`"
_VALUES = "use a type synonym, and state the constraint in `requires` and `ensures`"
_ORDINARY = "use an ordinary datatype, predicate or lemma"
_FLAT = "programs have one name space: declare it at the top level, and use `include` for other files"
# Dafny's words and symbols that are outside the subset, each with its help.
_REFUSED = {
    **dict.fromkeys(["class", "trait", "constructor", "new", "this", "null", "object", "object?", "array"], _NO_HEAP),
    **dict.fromkeys(["iterator", "yield", "yields", "extends", "static", "twostate"], _NO_HEAP),
    **dict.fromkeys(["old", "fresh", "allocated", "unchanged", "modify"], "programs have no heap: values never change"),
    **dict.fromkeys(["reads", "modifies"], "programs have no heap: remove the clause"),
    **dict.fromkeys(["module", "import", "export", "refines", "abstract", "opened", "provides", "reveals"], _FLAT),
    **dict.fromkeys(["replaceable", "replaces"], _FLAT),
    **dict.fromkeys(["newtype", "witness"], _VALUES),
    **dict.fromkeys(["codatatype", "copredicate", "colemma", "inductive"], _ORDINARY),
    **dict.fromkeys(["opaque", "reveal", "hide", "nameonly", "nonincreases", "assigned"], "remove it"),
    **dict.fromkeys(["iset", "imap"], "use `set` or `map`, or a predicate"),
    "assume": f"it would let the proof skip this fact; {_PROVE}",
    "expect": f"it would let the proof skip this fact; {_PROVE}",
    "print": "return the value instead; every run keeps a trace",
    "is": "test a constructor with `x.Name?`, or compare with a bound",
    "ORDINAL": "use `nat`",
    "~>": "use `->` or `-->`",
    ":-": "use `match` or `if` on the result",
}
# Dafny's numbered types, such as `bv32` and `array2`.
_FAMILY = re.compile(r"(?P<bits>bv(0|[1-9][0-9]*))|array([1-9][0-9]*)?\??")
_ARBITRARY_CHOICE = ("an arbitrary choice (`*`)", "give a definite condition")
# For two tokens in a row: what to call the feature, and the help.
_PAIRS = {
    ("decreases", "*"): ("`decreases *`", "a program must end: give a measure that falls"),
    ("function", "method"): ("`function method`", "in Dafny 4 write `function`; a ghost one is `ghost function`"),
    ("predicate", "method"): ("`predicate method`", "in Dafny 4 write `predicate`"),
    ("ghost", "method"): ("`ghost method`", "write `lemma`"),
    ("by", "method"): ("`by method`", "write a function or a method"),
    (":=", "*"): ("an arbitrary value (`*`)", "give a definite value"),
    ("if", "*"): _ARBITRARY_CHOICE,
    ("while", "*"): _ARBITRARY_CHOICE,
    ("(", "*"): _ARBITRARY_CHOICE,
    ("if", "case"): ("`if case`", "use `if` and `else if`"),
    ("while", "case"): ("`while case`", "use `while` with a condition"),
    ("least", "predicate"): ("`least predicate`", _ORDINARY),
    ("least", "lemma"): ("`least lemma`", _ORDINARY),
    ("greatest", "predicate"): ("`greatest predicate`", _ORDINARY),
    ("greatest", "lemma"): ("`greatest lemma`", _ORDINARY),
}


def refuse_unsupported(tokens: Sequence[Token]) -> None:
    """Raise a `SourceError` that names the first feature of Dafny here which severa does not read."""
    for i, token in enumerate(tokens):
        before = tokens[i - 1].text if i else ""
        after = tokens[i + 1].text if i + 1 < len(tokens) else ""
        if (token.text, after) in _PAIRS:
            feature, help = _PAIRS[token.text, after]
            raise refusal("unsupported", f"{feature} is not supported", token.span.to(tokens[i + 1].span), help)

        family = _FAMILY.fullmatch(token.text)
        if token.text not in _REFUSED and not family:
            continue
        if (before, token.text) == ("!", "new") or before == "{:":
            continue  # a type parameter's trait, or an attribute's name
        if after == ":" or before == ".":
            raise _reserved(token)  # It was meant as a name.
        is_bit_vector = family and family["bits"]
        help = "use `int`" if is_bit_vector else _REFUSED.get(token.text, _NO_HEAP)
        raise refusal("unsupported", f"`{token.text}` is not supported", token.span, help)


def _reserved(token: Token) -> SourceError:
    help = f'choose another name; on a field, `{{:json "{token.text}"}}` keeps this one in JSON'
    return refusal("syntax", f"`{token.text}` is a reserved word", token.span, help)


def syntax_error(tokens: Sequence[Token], at: int, expected: set[str]) -> SourceError:
    """Explain why the token at `at` (or the end, past the last) does not fit, given the texts that would."""
    if at == len(tokens):
        return _early_end(tokens, expected)
    token = tokens[at]
    previous = tokens[at - 1]
    following = tokens[at + 1].text if at + 1 < len(tokens) else ""
    keyword = tokens[0].text

    if keyword == "type" and token.text in (":", "|"):
        return refusal("unsupported", "subset types are not supported", tokens[0].span.to(tokens[-1].span), _VALUES)
    if keyword == "datatype" and token.text == "{":
        return refusal("unsupported", "a datatype cannot have members", token.span, "declare them at the top level")
    if at == 0:
        help = "start with `datatype`, `type`, `const`, `function`, `predicate`, `method`, `lemma` or `include`"
        return refusal("syntax", f"expected a declaration, found `{token.text[:40]}`", token.span, help)
    if token.kind == "NAME" and "a name" in expected and following == ":":
        return _reserved(token)
    if token.text == "case" and previous.text == "{" and "true" in expected:
        return refusal("unsupported", "guarded alternatives are not supported", token.span, "use `if`, or `match`")

    help = _help_for_habit(keyword, previous.text, token.text, following, expected)
    at_statement_end = token.text == "}" or token.span.line > previous.span.line
    if not help and at_statement_end and ";" in expected and "{:" not in expected:
        return refusal("syntax", "expected `;` after this", previous.span, "end the statement with `;`")
    return refusal("syntax", f"unexpected `{token.text[:40]}`", token.span, help or _listing(expected))


def _early_end(tokens: Sequence[Token], expected: set[str]) -> SourceError:
    """Explain why a declaration is not complete at its last token. The innermost open bracket is the likely cause."""
    last = tokens[-1]
    if tokens[0].text == "type" and "=" in expected:
        return refusal("unsupported", "abstract types are not supported", last.span, "add `= ` and what it stands for")
    for i, token in reversed(list(enumerate(tokens))):
        closes_here = 0 < token.partner < len(tokens) - i
        if token.text in OPENING and not closes_here:
            return refusal("syntax", f"this `{token.text}` is never closed", token.span, "close it")
    return refusal("syntax", "the declaration ends too early", last.span, _listing(expected))


def _help_for_habit(keyword: str, previous: str, text: str, following: str, expected: set[str]) -> str:
    """What to write instead, if `text` looks like a habit from another language; otherwise nothing."""
    if text == "=":
        return "assign with `:=`; compare with `==`"
    if text in ("[", ".") and ":=" in expected:
        return "values never change in place: write `s := s[i := v];` or `d := d.(field := v);`"
    if text == ":" and ".." in expected:
        return "a slice is written `s[low..high]`"
    if "elif" in (text, previous):
        return "write `else if`"
    if (text, following) == ("not", "in"):
        return "write `!in`"
    if text in ("and", "or", "not"):
        return "write `&&`, `||` or `!`"
    if text == "then" and "{" in expected:
        return "an `if` statement has braces and no `then`"
    if text == "{" and "then" in expected:
        return "an `if` expression is written `if c then a else b`"
    if text == "return" and keyword in ("function", "predicate"):
        return "a function's body is one expression, with no `return`"
    return ""


def _listing(expected: set[str]) -> str:
    """What could come next. A long list is known by a telling member, and given a name."""
    if "true" in expected and "[" in expected:
        return "expected an expression"
    if "nat" in expected:
        return "expected a type"
    if "while" in expected:
        return "expected a statement"
    operators = {"<==>", "==>", "<==", "&&", "||", "==", "!=", "<", "<=", ">", ">=", "in", "!in", "!!", "as"}
    if "%" in expected:
        expected = (expected - operators - set("+-*/%.[(")) | {"an operator"}
    # A description, such as "a name", has a space in it. A token goes in backticks.
    return "expected " + " or ".join(text if " " in text else f"`{text}`" for text in sorted(expected))
