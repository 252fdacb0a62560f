"""Finds `<` and `<=` on text that holds a date or a number. On strings they test for a prefix, and not for order."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

from severa.diagnose.audit.findings import Finding, quoted, shown
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import STRING
from severa.lang.walk import walk

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}[-/]\d{{1,2}}(?:[-/]\d{{1,4}})?(?:[T ].*)?|\d{{1,2}}\.\d{{1,2}}\.\d{{4}}|\d{{4}}-?[WQ]\d+|"
    rf"(?:\d{{1,2}}[ -]{_MONTH}|{_MONTH}(?: \d{{1,2}})?),?[ -]\d{{2,4}}",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+$€£v]?\.?\d[\d.,:]*(?:e[-+]?\d+|[%Z]| ?[ap]m)?", re.IGNORECASE)
_MOST_TEXTS = 20

_FOR_DATES = (
    'write `include "contracts/dates.dfy"`, and compare with `DateBefore(a, b)`, `DateOnOrBefore`, `DateAfter` or '
    "`DateOnOrAfter`, which read YYYY-MM-DD"
)
_FOR_NUMBERS = 'declare the value as an `int` or a `real`, or compare dates with "contracts/dates.dfy"'
_FOR_PREFIXES = 'If you do mean a prefix, write `StartsWith(text, start)`, from "contracts/text.dfy"'


def text_comparisons(program: Program, ours: Collection[str]) -> Iterator[Finding]:
    """The comparisons in the routines that are named."""
    literals = _Literals(program)
    for routine in program.routines.values():
        for node in walk(routine) if routine.name in ours else ():
            if isinstance(node, t.Binary) and node.op in ("<", "<=") and STRING in (node.left.type, node.right.type):
                # `start <= text` is how a helper for prefixes is written, so what callers give as `start` is meant.
                texts = literals.of(routine, node.left, from_callers=node.op == "<")
                texts += literals.of(routine, node.right, from_callers=True)
                if text := next((text for text in texts if _DATE.fullmatch(text) or _NUMBER.fullmatch(text)), None):
                    yield _finding(node, text)


def _finding(comparison: t.Binary, text: str) -> Finding:
    kind, cure = ("dates", _FOR_DATES) if _DATE.fullmatch(text) else ("numbers", _FOR_NUMBERS)
    message = (
        f"{quoted(comparison.span)} does not compare {kind} such as {shown(text)}: on strings, "
        f"`{comparison.op}` asks whether the left side is a prefix of the right"
    )
    return Finding("text-compared", message, comparison.span, f"{cure}. {_FOR_PREFIXES}")


class _Literals:
    """The string literals that an expression may stand for, through constants, variables, fields and arguments."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._assigned = defaultdict[tuple[str, str], list[t.Expr]](list)
        self._passed = defaultdict[tuple[str, str], list[tuple[t.Routine, t.Expr]]](list)
        self._stored = defaultdict[str, list[tuple[t.Routine, t.Expr]]](list)
        for routine in program.routines.values():
            for node in walk(routine):
                self._note(routine, node)

    def _note(self, routine: t.Routine, node: t.Node) -> None:
        match node:
            case t.Let(targets, values) | t.Declare(targets, values) | t.Assign(targets, values):
                for target, value in zip(targets, values, strict=False):
                    if isinstance(target, t.Binder | t.Name):
                        self._assigned[routine.name, target.name].append(value)
            case t.Call(name=name, args=args) | t.Invoke(name=name, args=args):
                for param, arg in zip(self._program.routines[name].params, args, strict=True):
                    self._passed[name, param.name].append((routine, arg))
            case t.Construct(name, args) if isinstance(routine, t.Function) and routine.kind == "const":
                with suppress(KeyError):
                    for field, arg in zip(self._program.constructors(node.type)[name].fields, args, strict=True):
                        self._stored[field.name].append((routine, arg))

    def of(self, routine: t.Routine, e: t.Expr, *, from_callers: bool) -> list[str]:
        found, seen, waiting = list[str](), set[int](), [(routine, e)]
        while waiting and len(found) < _MOST_TEXTS:
            routine, e = waiting.pop()
            if id(e) in seen:
                continue
            seen.add(id(e))
            match e:
                case t.Literal("string", value):
                    found.append(str(value).strip())
                case t.Call(name, ()) if body := self._program.function(name).body:
                    waiting.append((self._program.function(name), body))
                case t.Name(name):
                    waiting += [(routine, value) for value in self._assigned[routine.name, name]]
                    waiting += self._passed[routine.name, name] if from_callers else []
                case t.Field(_, name):
                    waiting += self._stored[name]
                case t.Conditional(_, then, otherwise):
                    waiting += [(routine, then), (routine, otherwise)]
                case t.Binary("+", start, _) | t.Slice(start) | t.Let(body=start):
                    waiting.append((routine, start))
        return found
