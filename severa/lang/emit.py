"""Makes the text that Dafny is given, with the place in the source that each of its lines stands for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import assert_never

from severa.lang import dafny2
from severa.lang import tree as t
from severa.lang.lower import Lowering
from severa.lang.printer import Printer, indent
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Span
from severa.lang.tree import LEVEL
from severa.lang.walk import within_limits

# The printer marks a line with the number of its origin between NULs, which `_Assembler` takes out again.
# A literal's own NUL is printed as an escape, so a mark cannot be forged.
_MARK = re.compile("\0([0-9]+)\0")


@dataclass(frozen=True)
class LineOrigin:
    """The place in the source that one line of Dafny's text stands for."""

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
    """The whole text for Dafny, the origin of each of its lines, and the same text by declaration."""

    text: str
    origins: tuple[LineOrigin, ...]
    parts: tuple[EmittedDeclaration, ...]

    def origin(self, line: int) -> LineOrigin:
        """The origin of a line, counted from 1."""
        return self.origins[line - 1] if 1 <= line <= len(self.origins) else LineOrigin(NOWHERE)


def emit(program: Program, *, legacy: bool = False) -> EmittedProgram:
    """Lower and print an admitted program, for Dafny 4 or, with `legacy`, for Dafny 2.3."""
    lowering = Lowering(program, legacy=legacy)
    printer = _VerifierPrinter(lowering)
    assembler = _Assembler(printer.origins)
    for name, text in lowering.helpers.items():
        assembler.add(text, "function", [name], trusted=False, helper=True)
    for declaration in lowering.declarations:
        kind = _kind(declaration)
        names = [declaration.name]
        if isinstance(declaration, t.Datatype):
            names += [constructor.name for constructor in declaration.constructors]
        # What a method promises is known only where it is called.
        trusted = declaration.has("axiom") and kind != "method"
        with within_limits(declaration):
            text = printer.declaration(declaration)
            assembler.add(text, kind, map(printer.name, names), trusted=trusted, helper=False)
    return assembler.program()


def _kind(d: t.Declaration) -> str:
    d = t.concrete(d)
    match d:
        case t.Datatype():
            return "datatype"
        case t.Function():
            return "function"
        case t.Method():
            return "lemma" if d.ghost else "method"
        case t.Include() | t.Synonym():
            raise AssertionError(f"{type(d).__name__} is not in the core")
        case _:
            assert_never(d)


class _Assembler:
    """Joins printed declarations, and turns their marks into an origin for each line."""

    def __init__(self, marked_origins: Sequence[LineOrigin]) -> None:
        self._marked_origins = marked_origins
        self._origins: list[LineOrigin] = []
        self._parts: list[EmittedDeclaration] = []

    def add(self, marked: str, kind: str, names: Iterable[str], *, trusted: bool, helper: bool) -> None:
        """Append one declaration. `marked` is its printed text, with the marks still in it."""
        current = LineOrigin(NOWHERE)
        if self._parts:
            self._origins.append(current)  # for the blank line above
        start = len(self._origins) + 1
        lines = tuple(_MARK.sub("", marked).split("\n"))
        self._parts.append(EmittedDeclaration(kind, tuple(names), trusted, start, lines, helper))
        # A line with no mark has the origin of the line above it.
        for line in marked.split("\n"):
            if marks := _MARK.findall(line):
                current = self._marked_origins[int(marks[-1])]
            elif line == "{" and kind in ("method", "lemma"):
                # Dafny reports a broken `ensures` here, and the clause just above may not be the one.
                current = self._origins[start - 1]
            self._origins.append(current)

    def program(self) -> EmittedProgram:
        text = "\n\n".join("\n".join(part.lines) for part in self._parts) + "\n"
        return EmittedProgram(text, tuple(self._origins), tuple(self._parts))


class _VerifierPrinter(Printer):
    """Prints lowered declarations for Dafny: with no comments, and one marked line for each thing that can fail."""

    def __init__(self, lowering: Lowering) -> None:
        self.lowering = lowering
        self.origins: list[LineOrigin] = []
        self.reason = ""
        self.variables: dict[str, str] = {}
        self.reserved = {word: lowering.names.fresh(f"{word}_") for word in dafny2.RESERVED_WORDS}
        self.globals = {*lowering.program.global_names, *(d.name for d in lowering.declarations)}

    def name(self, name: str) -> str:
        stem = name.removesuffix("?")
        if stem not in self.reserved:
            return name
        return self.reserved[stem] + name[len(stem) :]  # A constructor's test is renamed with it.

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
        if self.lowering.legacy:
            return dafny2.keyword(function.kind, ghost=function.ghost)
        return super().keyword(function)

    def top(self, e: t.Expr) -> str:
        # Open expressions are always in parentheses: 4 reads `G(set x | x in s, y)` as one argument, and 2.3 as two.
        return self.expr(e)

    def condition(self, e: t.Expr) -> str:
        """One conjunct a line, so that Dafny's line number tells which of them failed."""
        lines = []
        while isinstance(e, t.Binary) and e.op == "&&":
            lines.append(f"{self.mark(e.left.span)}{self.expr(e.left, LEVEL['=='])} &&")
            e = e.right
        if not lines:
            return self.expr(e)
        # The parentheses keep the conjunction nested to the right (rule 9).
        rest = [*lines[1:], self.mark(e.span) + self.expr(e)]
        opened = [indent(f"({line}") for line in rest]
        return "\n".join([lines[0], *opened]) + ")" * len(opened)

    def multiline(self, e: t.Expr) -> bool:
        return True

    def escape(self, character: str) -> str:
        if " " <= character <= "~":
            return character
        return dafny2.escape(character) if self.lowering.legacy else f"\\U{{{ord(character):X}}}"

    def statement(self, s: t.Stmt) -> str:
        outer = self.reason
        self.reason = s.reason if isinstance(s, t.Assert) else ""
        text = super().statement(s)
        self.reason = outer
        return text
