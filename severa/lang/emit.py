"""The text that Dafny is given, with the place in the source that each of its lines stands for."""

from __future__ import annotations

import re
from dataclasses import dataclass

from severa.lang import tree as t
from severa.lang.lower import Lowering
from severa.lang.printer import Printer, indent
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Span
from severa.lang.tree import LEVEL
from severa.lang.walk import within_limits

_RESERVED_IN_LEGACY = ("comethod", "free", "parallel", "protected", "where")
_KINDS: dict[type, str] = {t.Datatype: "datatype", t.Function: "function", t.Method: "method"}
# A literal's own NUL is printed as an escape, so a mark cannot be forged.
_MARK = re.compile("\0([0-9]+)\0")


@dataclass(frozen=True)
class LineOrigin:
    span: Span
    reason: str = ""
    """What a failure means, if severa added this line."""


@dataclass(frozen=True)
class EmittedDeclaration:
    """The text of one declaration."""

    kind: str
    """One of: datatype, function, lemma, method."""
    names: tuple[str, ...]
    """Its own name, and those of its constructors."""
    trusted: bool
    """Whether it is a function or lemma that is believed, so that a proof could rest on it without naming it."""
    start: int
    """Its first line in the whole text, from 1."""
    lines: tuple[str, ...]
    helper: bool
    """Whether lowering added it, for use by any declaration."""


@dataclass(frozen=True)
class EmittedProgram:
    text: str
    origins: tuple[LineOrigin, ...]
    parts: tuple[EmittedDeclaration, ...]

    def origin(self, line: int) -> LineOrigin:
        return self.origins[line - 1] if 1 <= line <= len(self.origins) else LineOrigin(NOWHERE)


def emit(program: Program, *, legacy: bool = False) -> EmittedProgram:
    """Lower and print an admitted program, for Dafny 4 or, with `legacy`, for Dafny 2.3."""
    lowering = Lowering(program, legacy=legacy)
    printer = _VerifierPrinter(lowering)
    parts: list[EmittedDeclaration] = []
    origins: list[LineOrigin] = []

    def add(marked: str, kind: str, names: list[str], trusted: bool, helper: bool) -> None:
        current = LineOrigin(NOWHERE)
        origins.extend([current] * bool(parts))
        lines = tuple(_MARK.sub("", marked).split("\n"))
        parts.append(EmittedDeclaration(kind, tuple(names), trusted, len(origins) + 1, lines, helper))
        for line in marked.split("\n"):
            if marks := _MARK.findall(line):
                current = printer.origins[int(marks[-1])]
            elif line == "{" and kind in ("method", "lemma"):
                # Dafny reports a broken `ensures` here, and the clause just above may not be the one.
                current = origins[parts[-1].start - 1]
            origins.append(current)

    for name, text in lowering.helpers.items():
        add(text, "function", [name], trusted=False, helper=True)
    for d in lowering.declarations:
        named: list[t.Declaration | t.Constructor] = [d, *(d.constructors if isinstance(d, t.Datatype) else ())]
        kind = "lemma" if isinstance(d, t.Method) and d.ghost else _KINDS[type(d)]
        trusted = d.has("axiom") and kind != "method"
        with within_limits(d):
            add(printer.declaration(d), kind, [printer.name(n.name) for n in named], trusted, helper=False)
    return EmittedProgram("\n\n".join("\n".join(part.lines) for part in parts) + "\n", tuple(origins), tuple(parts))


class _VerifierPrinter(Printer):
    def __init__(self, lowering: Lowering) -> None:
        self.lowering = lowering
        self.origins: list[LineOrigin] = []
        self.reason = ""
        self.variables: dict[str, str] = {}
        self.reserved = {word: lowering.names.fresh(f"{word}_") for word in _RESERVED_IN_LEGACY}
        self.globals = {*lowering.program.global_names, *(d.name for d in lowering.declarations)}

    def name(self, name: str) -> str:
        stem = name.removesuffix("?")
        return self.reserved[stem] + name[len(stem) :] if stem in self.reserved else name

    def variable(self, name: str) -> str:
        # Lowering may put a constructor or a call where a variable of that name would hide it.
        if name in self.globals and name not in self.variables:
            self.variables[name] = self.lowering.names.fresh(f"{name}_")
        return self.variables.get(name) or self.name(name)

    def mark(self, span: Span) -> str:
        if span is NOWHERE:
            return ""
        self.origins.append(LineOrigin(span, self.reason))
        return f"\0{len(self.origins) - 1}\0"

    def comment(self, doc: str) -> str:
        return ""

    def keyword(self, function: t.Function) -> str:
        return function.kind + " method" * (not function.ghost) if self.lowering.legacy else super().keyword(function)

    def top(self, e: t.Expr) -> str:
        return self.expr(e)

    def condition(self, e: t.Expr) -> str:
        """One conjunct a line, so that Dafny's line number tells which of them failed."""
        lines = []
        while isinstance(e, t.Binary) and e.op == "&&":
            lines.append(f"{self.mark(e.left.span)}{self.expr(e.left, LEVEL['=='])} &&")
            e = e.right
        if not lines:
            return self.expr(e)
        rest = [*lines[1:], self.mark(e.span) + self.expr(e)]
        return lines[0] + "".join(f"\n{indent('(' + line)}" for line in rest) + ")" * len(rest)

    def multiline(self, e: t.Expr) -> bool:
        return True

    def escape(self, character: str) -> str:
        if " " <= character <= "~":
            return character
        return f"\\u{ord(character):04X}" if self.lowering.legacy else f"\\U{{{ord(character):X}}}"

    def statement(self, s: t.Stmt) -> str:
        outer, self.reason = self.reason, s.reason if isinstance(s, t.Assert) else ""
        text = super().statement(s)
        self.reason = outer
        return text
