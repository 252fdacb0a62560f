"""Whether one program is another plus annotations, none of which is an escape hatch.

Both are read into outlines, and the outlines must be equal but for whole inserted parts. Comparing tokens alone would
not do: with every token kept, an insertion can still lengthen a clause, take a label, or cut a loop from its body.
"""

from collections.abc import Iterator
from itertools import pairwise

from severa.library.dafny.outline import OutlinePart
from severa.library.dafny.scanner import DafnyToken, UnreadableDafnyError, scan
from severa.library.dafny.statements import outline

# What may be inserted directly into each kind of part. A `result` is an expression that a function's body consists of.
_INSERTABLE = {
    "block": ("assert",),
    "result": ("assert",),
    "calc": ("block",),
    "loop": ("invariant", "decreases"),
    "method": ("decreases",),
    "lemma": ("decreases",),
    "function": ("decreases",),
}
# All that an inserted part may be made of. No statement here changes a variable from outside it, or leaves it early.
_PROOF_PARTS = frozenset(
    {"assert", "invariant", "decreases", "block", "calc", "reveal", "call", "forall", "ensures", "if", "match", "var"}
    | {"expression", "brackets", "let", "lambda", "pattern", "attribute"}
)
# Each of these can make Dafny take a fact without proof, or changes the state that the proof is about.
_FORBIDDEN_WORDS = ("assume", "expect", "hide", "new", ":-")
# These only steer the search for a proof.
_HINT_ATTRIBUTES = ("trigger", "autotriggers", "nowarn", "induction", "split_here")
# Under these, an inserted assertion is believed, or becomes a precondition.
_UNCHECKED_ATTRIBUTES = ("only", "VerifyOnly", "selective_checking", "autoReq", "AutoRequires")


def annotation_fault(original: str, annotated: str) -> str:
    """Say why `annotated` is not `original` plus honest annotations, or return "" if it is. Equal texts always pass.

    >>> annotation_fault("method M() { }", "method M() { assert 1 < 2; }")
    ''
    >>> annotation_fault("method M() { }", "method M() { assert false by { assume false; } }")
    'line 1: an annotation may not use `assume`'
    """
    if annotated == original:
        return ""
    outlines = []
    for role, text in (("original", original), ("annotated", annotated)):
        try:
            outlines.append(outline(scan(text)))
        except (UnreadableDafnyError, RecursionError) as error:
            return f"the {role} program cannot be read: {error}"
    before, after = outlines
    return _Comparison(before).difference(before, after, after.kind)


class _Comparison:
    """Compares outlines with that of one original program. Each method returns an objection, or "" for none."""

    def __init__(self, program: OutlinePart) -> None:
        words = [token.text for token in program.tokens()]
        self.unchecked_attributes = [
            name for mark, name in pairwise(words) if mark in ("{:", "@") and name in _UNCHECKED_ATTRIBUTES
        ]
        # Names are not resolved, so one that might be a method's is not a lemma's. An iterator has a `MoveNext`.
        self.methods = {*_names(program, "method"), "MoveNext"}
        self.lemmas = set(_names(program, "lemma")) - self.methods
        if "include" in words:
            self.lemmas = set()  # An included file could have a method of any name.

    def difference(self, before: OutlinePart, after: OutlinePart, place: str) -> str:
        """Compare two parts: each item of `after` must be the next one of `before`, or an annotation.

        `place` is a key of `_INSERTABLE`, or else nothing may be inserted. This is the greedy test for a subsequence:
        an item that can be the original's next one is taken for it, and matching early never does harm.
        """
        kept = 0  # how many of the original's items have been found
        for item in after.items:
            wanted = before.items[kept] if kept < len(before.items) else None
            change = self._change(wanted, item, place)
            if not change:
                kept += 1
                continue
            # It was inserted, so it must be an annotation, and an honest one.
            if isinstance(item, DafnyToken) or item.kind not in _INSERTABLE.get(place, ()):
                return change
            hatch = next(self._escape_hatches(item), "")
            if hatch:
                return hatch

        if kept < len(before.items):
            missing = before.items[kept]
            return f"{_describe(missing)} from line {missing.line} of the original is missing"
        return ""

    def _change(self, wanted: OutlinePart | DafnyToken | None, item: OutlinePart | DafnyToken, place: str) -> str:
        """Say how `item` differs from the original's next item, other than by annotations inside it."""
        if isinstance(wanted, DafnyToken) and isinstance(item, DafnyToken) and wanted.text == item.text:
            return ""
        if isinstance(wanted, OutlinePart) and isinstance(item, OutlinePart) and wanted.kind == item.kind:
            # An assertion may go before a function's value or a branch of it, but not into a clause or an operand.
            is_result = item.kind == "expression" and place in ("function body", "result")
            return self.difference(wanted, item, "result" if is_result else item.kind)
        instead = f"; the original has {_describe(wanted)} on line {wanted.line}" if wanted else ""
        return f"line {item.line}: {_describe(item)} is not an annotation that may stand here{instead}"

    def _escape_hatches(self, inserted: OutlinePart) -> Iterator[str]:
        """Yield each way in which an inserted part could make Dafny accept what it has not proved."""
        for name in self.unchecked_attributes:
            yield f"the original has the attribute `{name}`, under which Dafny may not check an annotation"
        for before, token in pairwise(inserted.tokens()):
            if token.text in _FORBIDDEN_WORDS:
                yield f"line {token.line}: an annotation may not use `{token.text}`"
            elif before.text == "{:" and token.text not in _HINT_ATTRIBUTES:
                yield f"line {token.line}: an annotation may not use the attribute `{token.text}`"
            elif token.text == "@" and before.text not in ("old", "fresh", "unchanged"):
                yield f"line {token.line}: an annotation may not use an `@` attribute"
        for part in inserted.walk():
            if isinstance(part, OutlinePart):
                cause = self._objection(part)
                if cause:
                    yield f"line {part.line}: {cause}"

    def _objection(self, part: OutlinePart) -> str:
        """Say why this one part, whatever is inside it, may not be in an annotation."""
        if part.kind not in _PROOF_PARTS:
            return f"an annotation may not hold this {part.kind}"
        if part.kind == "decreases" and "*" in _own_words(part):
            return "`decreases *` gives up the proof of termination"
        if part.kind == "call" and _callee(part) not in self.lemmas:
            return "an annotation may call only the program's lemmas"
        if part.kind == "var" and any(_callee(value) in self.methods for value in _parts(part)):
            return "an annotation may not call a method"
        return ""


def _parts(part: OutlinePart) -> list[OutlinePart]:
    """Return the parts directly inside this one."""
    return [item for item in part.items if isinstance(item, OutlinePart)]


def _own_words(part: OutlinePart) -> list[str]:
    """Return the texts of the tokens directly inside this part."""
    return [item.text for item in part.items if isinstance(item, DafnyToken)]


def _names(program: OutlinePart, kind: str) -> Iterator[str]:
    """Yield the names of the program's routines of one kind, from all its modules and classes."""
    for routine in _parts(program):
        if routine.kind != kind:
            continue
        for part in _parts(routine):
            if part.kind == "name":
                yield _own_words(part)[0]


def _callee(part: OutlinePart) -> str:
    """Return `L`, if a statement or an expression is `a.L<T>(...)`. Otherwise return no routine's name."""
    if part.kind == "call":
        expression = part.items[0]
        if not isinstance(expression, OutlinePart) or "," in _own_words(part):
            return ""
        return _callee(expression)

    last = part.items[-1]
    if not isinstance(last, OutlinePart) or last.kind != "brackets":
        return ""
    # The name is the last word outside the type arguments, leaving aside the `#` of `L#[k](...)`.
    name = ""
    angles = 0
    for word in _own_words(part):
        if word == "<":
            angles += 1
        elif word == ">":
            angles -= 1
        elif angles == 0 and word != "#":
            name = word
    return name


def _describe(item: OutlinePart | DafnyToken) -> str:
    """Name a token for a message, or a part by its kind and its first token."""
    if isinstance(item, DafnyToken):
        return item.quoted()
    for inner in item.walk():
        if isinstance(inner, DafnyToken):
            return f"the {item.kind} at {inner.quoted()}"
    return f"the {item.kind} at ``"  # A `case` with no statements has no token.
