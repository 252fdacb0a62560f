"""Whether one program is another plus annotations, none of which is an escape hatch.

Both are read into outlines, and the outlines must be equal but for whole inserted parts. Comparing tokens alone would
not do: with every token kept, an insertion can still lengthen a clause, take a label, or cut a loop from its body.
"""

from collections.abc import Iterator
from itertools import pairwise

from severa.library.dafny.outline import Part
from severa.library.dafny.scanner import Token, Unreadable, scan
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
    """Why `annotated` is not `original` plus honest annotations, or "" if it is. Any text is that to itself."""
    if annotated == original:
        return ""
    outlines = []
    for role, text in (("original", original), ("annotated", annotated)):
        try:
            outlines.append(outline(scan(text)))
        except (Unreadable, RecursionError) as error:
            return f"the {role} program cannot be read: {error}"
    before, after = outlines
    return _Comparison(before).fault(before, after, after.kind)


class _Comparison:
    def __init__(self, program: Part) -> None:
        words = [token.text for token in program.tokens()]
        self.unchecked = [b for a, b in pairwise(words) if a in ("{:", "@") and b in _UNCHECKED_ATTRIBUTES]
        # Names are not resolved, so one that might be a method's is not a lemma's. An iterator has a `MoveNext`.
        self.methods = {*_names(program, "method"), "MoveNext"}
        self.lemmas = set() if "include" in words else set(_names(program, "lemma")) - self.methods

    def fault(self, before: Part, after: Part, place: str) -> str:
        """Each item of `after` must be the next one of `before` or an annotation. Matching early never does harm."""
        kept = 0
        for item in after.items:
            wanted = before.items[kept] if kept < len(before.items) else None
            change = self._change(wanted, item, place)
            if not change:
                kept += 1
            elif isinstance(item, Token) or item.kind not in _INSERTABLE.get(place, ()):
                return change
            elif hatch := next(self._hatches(item), ""):
                return hatch
        if kept < len(before.items):
            return f"{_shown(before.items[kept])} from line {before.items[kept].line} of the original is missing"
        return ""

    def _change(self, wanted: Part | Token | None, item: Part | Token, place: str) -> str:
        if isinstance(wanted, Token) and isinstance(item, Token) and wanted.text == item.text:
            return ""
        if isinstance(wanted, Part) and isinstance(item, Part) and wanted.kind == item.kind:
            is_result = item.kind == "expression" and place in ("function body", "result")
            return self.fault(wanted, item, "result" if is_result else item.kind)
        instead = f"; the original has {_shown(wanted)} on line {wanted.line}" if wanted else ""
        return f"line {item.line}: {_shown(item)} is not an annotation that may stand here{instead}"

    def _hatches(self, inserted: Part) -> Iterator[str]:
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
            if isinstance(part, Part) and (cause := self._objection(part)):
                yield f"line {part.line}: {cause}"

    def _objection(self, part: Part) -> str:
        if part.kind not in _PROOF_PARTS:
            return f"an annotation may not hold this {part.kind}"
        if part.kind == "decreases" and "*" in _own_words(part):
            return "`decreases *` gives up the proof of termination"
        if part.kind == "call" and _callee(part) not in self.lemmas:
            return "an annotation may call only the program's lemmas"
        if part.kind == "var" and any(_callee(value) in self.methods for value in _parts(part)):
            return "an annotation may not call a method"
        return ""


def _parts(part: Part) -> list[Part]:
    return [item for item in part.items if isinstance(item, Part)]


def _own_words(part: Part) -> list[str]:
    return [item.text for item in part.items if isinstance(item, Token)]


def _names(program: Part, kind: str) -> Iterator[str]:
    for routine in _parts(program):
        if routine.kind == kind:
            yield from (_own_words(part)[0] for part in _parts(routine) if part.kind == "name")


def _callee(part: Part) -> str:
    """`L`, if a statement or an expression is `a.L<T>(...)`. Otherwise no routine's name."""
    if part.kind == "call":
        return _callee(part.items[0]) if isinstance(part.items[0], Part) and "," not in _own_words(part) else ""
    last = part.items[-1]
    if not isinstance(last, Part) or last.kind != "brackets":
        return ""
    name, angles = "", 0
    for word in _own_words(part):
        angles += (word == "<") - (word == ">")
        if not angles and word not in (">", "#"):
            name = word
    return name


def _shown(item: Part | Token) -> str:
    if isinstance(item, Token):
        return f"`{item.text[:40]}`"
    words = (inner.text for inner in item.walk() if isinstance(inner, Token))
    return f"the {item.kind} at `{next(words, '')[:40]}`"
