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
_FORBIDDEN_WORDS = ("assume", "expect", "hide", "new", ":-")
_HINT_ATTRIBUTES = ("trigger", "autotriggers", "nowarn", "induction", "split_here")
# Under these, an inserted assertion is believed, or becomes a precondition.
_UNCHECKED_ATTRIBUTES = ("only", "VerifyOnly", "selective_checking", "autoReq", "AutoRequires")


def annotation_fault(original: str, annotated: str) -> str:
    """Say why `annotated` is not `original` plus honest annotations, or return "" if it is. Equal texts always pass."""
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
        self.unchecked = [
            name for mark, name in pairwise(words) if mark in ("{:", "@") and name in _UNCHECKED_ATTRIBUTES
        ]
        # Names are not resolved, so one that might be a method's is not a lemma's. An iterator has a `MoveNext`.
        self.methods = {*_names(program, "method"), "MoveNext"}
        self.lemmas = set() if "include" in words else set(_names(program, "lemma")) - self.methods

    def difference(self, before: OutlinePart, after: OutlinePart, place: str) -> str:
        """Compare two parts: each item of `after` must be the next one of `before`, or an annotation.

        `place` is a key of `_INSERTABLE`, or else nothing may be inserted. Matching early never does harm.
        """
        kept = 0
        for item in after.items:
            wanted = before.items[kept] if kept < len(before.items) else None
            change = self._change(wanted, item, place)
            if not change:
                kept += 1
            elif isinstance(item, DafnyToken) or item.kind not in _INSERTABLE.get(place, ()):
                return change
            elif hatch := next(self._escape_hatches(item), ""):
                return hatch
        if kept < len(before.items):
            return f"{_describe(before.items[kept])} from line {before.items[kept].line} of the original is missing"
        return ""

    def _change(self, wanted: OutlinePart | DafnyToken | None, item: OutlinePart | DafnyToken, place: str) -> str:
        if isinstance(wanted, DafnyToken) and isinstance(item, DafnyToken) and wanted.text == item.text:
            return ""
        if isinstance(wanted, OutlinePart) and isinstance(item, OutlinePart) and wanted.kind == item.kind:
            is_result = item.kind == "expression" and place in ("function body", "result")
            return self.difference(wanted, item, "result" if is_result else item.kind)
        instead = f"; the original has {_describe(wanted)} on line {wanted.line}" if wanted else ""
        return f"line {item.line}: {_describe(item)} is not an annotation that may stand here{instead}"

    def _escape_hatches(self, inserted: OutlinePart) -> Iterator[str]:
        """Yield each way in which an inserted part could make Dafny accept what it has not proved."""
        for name in self.unchecked:
            yield f"the original has the attribute `{name}`, under which Dafny may not check an annotation"
        for before, token in pairwise(inserted.tokens()):
            if token.text in _FORBIDDEN_WORDS:
                yield f"line {token.line}: an annotation may not use `{token.text}`"
            elif before.text == "{:" and token.text not in _HINT_ATTRIBUTES:
                yield f"line {token.line}: an annotation may not use the attribute `{token.text}`"
            elif token.text == "@" and before.text not in ("old", "fresh", "unchanged"):
                yield f"line {token.line}: an annotation may not use an `@` attribute"
        for part in inserted.walk():
            if isinstance(part, OutlinePart) and (cause := self._objection(part)):
                yield f"line {part.line}: {cause}"

    def _objection(self, part: OutlinePart) -> str:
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
    return [item for item in part.items if isinstance(item, OutlinePart)]


def _own_words(part: OutlinePart) -> list[str]:
    return [item.text for item in part.items if isinstance(item, DafnyToken)]


def _names(program: OutlinePart, kind: str) -> Iterator[str]:
    for routine in _parts(program):
        if routine.kind == kind:
            yield from (_own_words(part)[0] for part in _parts(routine) if part.kind == "name")


def _callee(part: OutlinePart) -> str:
    """Return `L`, if a statement or an expression is `a.L<T>(...)`. Otherwise return no routine's name."""
    if part.kind == "call":
        return _callee(part.items[0]) if isinstance(part.items[0], OutlinePart) and "," not in _own_words(part) else ""
    last = part.items[-1]
    if not isinstance(last, OutlinePart) or last.kind != "brackets":
        return ""
    name = ""
    angles = 0  # how deep in type arguments
    for word in _own_words(part):
        angles += (word == "<") - (word == ">")
        if not angles and word not in (">", "#"):
            name = word
    return name


def _describe(item: OutlinePart | DafnyToken) -> str:
    if isinstance(item, DafnyToken):
        return f"`{item.text[:40]}`"
    words = (inner.text for inner in item.walk() if isinstance(inner, DafnyToken))
    return f"the {item.kind} at `{next(words, '')[:40]}`"
