"""What lies outside the subset, by name, and likely causes of a syntax error."""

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
_FAMILY = re.compile(r"(?P<bits>bv(0|[1-9][0-9]*))|array([1-9][0-9]*)?\??")
_PAIRS = {
    ("decreases", "*"): ("`decreases *`", "a program must end: give a measure that falls"),
    ("function", "method"): ("`function method`", "in Dafny 4 write `function`; a ghost one is `ghost function`"),
    ("predicate", "method"): ("`predicate method`", "in Dafny 4 write `predicate`"),
    ("ghost", "method"): ("`ghost method`", "write `lemma`"),
    ("by", "method"): ("`by method`", "write a function or a method"),
    (":=", "*"): ("an arbitrary value (`*`)", "give a definite value"),
    **{(a, "*"): ("an arbitrary choice (`*`)", "give a definite condition") for a in ("if", "while", "(")},
    ("if", "case"): ("`if case`", "use `if` and `else if`"),
    ("while", "case"): ("`while case`", "use `while` with a condition"),
    **{(a, b): (f"`{a} {b}`", _ORDINARY) for a in ("least", "greatest") for b in ("predicate", "lemma")},
}


def refuse_unsupported(words: Sequence[Token]) -> None:
    for i, word in enumerate(words):
        before, after = words[i - 1].text if i else "", words[i + 1].text if i + 1 < len(words) else ""
        if found := _PAIRS.get((word.text, after)):
            raise refusal("unsupported", f"{found[0]} is not supported", word.span.to(words[i + 1].span), found[1])
        family = _FAMILY.fullmatch(word.text)
        if (word.text in _REFUSED or family) and (before, word.text) != ("!", "new") and before != "{:":
            if after == ":" or before == ".":
                raise _reserved(word)
            help = _REFUSED.get(word.text, "use `int`" if family and family["bits"] else _NO_HEAP)
            raise refusal("unsupported", f"`{word.text}` is not supported", word.span, help)


def _reserved(word: Token) -> SourceError:
    help = f'choose another name; on a field, `{{:json "{word.text}"}}` keeps this one in JSON'
    return refusal("syntax", f"`{word.text}` is a reserved word", word.span, help)


def syntax_error(words: Sequence[Token], at: int, expected: set[str]) -> SourceError:
    """Explain why the word at `at` (or the end, past the last) does not fit, given the words that would."""
    last = words[at - 1]
    if at == len(words) and words[0].text == "type" and "=" in expected:
        return refusal("unsupported", "abstract types are not supported", last.span, "add `= ` and what it stands for")
    if at == len(words):
        unclosed = [w for i, w in enumerate(words) if w.text in OPENING and not 0 < w.partner < len(words) - i]
        if unclosed:
            return refusal("syntax", f"this `{unclosed[-1].text}` is never closed", unclosed[-1].span, "close it")
        return refusal("syntax", "the declaration ends too early", last.span, _listing(expected))
    word, first = words[at], words[0].text
    if first == "type" and word.text in (":", "|"):
        return refusal("unsupported", "subset types are not supported", words[0].span.to(words[-1].span), _VALUES)
    if first == "datatype" and word.text == "{":
        return refusal("unsupported", "a datatype cannot have members", word.span, "declare them at the top level")
    if at == 0:
        help = "start with `datatype`, `type`, `const`, `function`, `predicate`, `method`, `lemma` or `include`"
        return refusal("syntax", f"expected a declaration, found `{word.text[:40]}`", word.span, help)
    if word.kind == "NAME" and "a name" in expected and at + 1 < len(words) and words[at + 1].text == ":":
        return _reserved(word)
    if word.text == "case" and last.text == "{" and "true" in expected:
        return refusal("unsupported", "guarded alternatives are not supported", word.span, "use `if`, or `match`")
    if word.text == "=":
        help = "assign with `:=`; compare with `==`"
    elif word.text in ("[", ".") and ":=" in expected:
        help = "values never change in place: write `s := s[i := v];` or `d := d.(field := v);`"
    elif word.text == ":" and ".." in expected:
        help = "a slice is written `s[low..high]`"
    elif "elif" in (word.text, last.text):
        help = "write `else if`"
    elif [one.text for one in words[at : at + 2]] == ["not", "in"]:
        help = "write `!in`"
    elif word.text in ("and", "or", "not"):
        help = "write `&&`, `||` or `!`"
    elif word.text == "then" and "{" in expected:
        help = "an `if` statement has braces and no `then`"
    elif word.text == "{" and "then" in expected:
        help = "an `if` expression is written `if c then a else b`"
    elif word.text == "return" and first in ("function", "predicate"):
        help = "a function's body is one expression, with no `return`"
    elif ";" in expected and "{:" not in expected and (word.text == "}" or word.span.line > last.span.line):
        return refusal("syntax", "expected `;` after this", last.span, "end the statement with `;`")
    else:
        help = _listing(expected)
    return refusal("syntax", f"unexpected `{word.text[:40]}`", word.span, help)


def _listing(expected: set[str]) -> str:
    if "true" in expected and "[" in expected:
        return "expected an expression"
    if "nat" in expected:
        return "expected a type"
    if "while" in expected:
        return "expected a statement"
    operators = {"<==>", "==>", "<==", "&&", "||", "==", "!=", "<", "<=", ">", ">=", "in", "!in", "!!", "as"}
    if "%" in expected:
        expected = expected - operators - set("+-*/%.[(") | {"an operator"}
    return "expected " + " or ".join(word if " " in word else f"`{word}`" for word in sorted(expected))
