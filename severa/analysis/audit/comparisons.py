"""Finds `<` and `<=` on text that holds a date or a number. On strings they test for a prefix, and not for order."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from severa.analysis.audit.findings import AuditFinding, quoted, shown
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import STRING, TUPLE
from severa.lang.walk import walk

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# Such as 2024-05-17, 17/5, 17.05.2024, 2024-Q2, 17 May 2024 and May 17, 2024.
_DATE = re.compile(
    rf"\d{{1,4}}[-/]\d{{1,2}}(?:[-/]\d{{1,4}})?(?:[T ].*)?|\d{{1,2}}\.\d{{1,2}}\.\d{{4}}|\d{{4}}-?[WQ]\d+|"
    rf"(?:\d{{1,2}}[ -]{_MONTH}|{_MONTH}(?: \d{{1,2}})?),?[ -]\d{{2,4}}",
    re.IGNORECASE,
)
# Such as -1.5, $1,000, v2.1, 15% and 9:30 am.
_NUMBER = re.compile(r"[-+$€£v]?\.?\d[\d.,:]*(?:e[-+]?\d+|[%Z]| ?[ap]m)?", re.IGNORECASE)
_PREFIX_HELPER = re.compile(r"^(?:starts|begins|opens)$|(?:starts?|begins?|opens)_?with|prefix", re.IGNORECASE)
_LONGEST_PATH = 6
"""Recursion through a datatype could lengthen a path for ever."""

_FOR_DATES = (
    'write `include "contracts/dates.dfy"`, and compare with `DateBefore(a, b)`, `DateOnOrBefore`, `DateAfter` or '
    "`DateOnOrAfter`, which read YYYY-MM-DD"
)
_FOR_NUMBERS = 'declare the value as an `int` or a `real`, or compare dates with "contracts/dates.dfy"'
_FOR_PREFIXES = 'If you do mean a prefix, write `StartsWith(text, start)`, from "contracts/text.dfy"'


def text_comparisons(program: Program, audited: Collection[str]) -> Iterator[AuditFinding]:
    """Yield a finding for each such comparison in the `audited` routines."""
    flow = _LiteralFlow(program)
    for routine in program.routines.values():
        if routine.name not in audited:
            continue
        for node in walk(routine):
            if not (isinstance(node, t.Binary) and node.op in ("<", "<=")):
                continue
            if STRING in (node.left.type, node.right.type) and (text := _ordered_literal(flow, routine, node)):
                yield _finding(node, text)


def _ordered_literal(flow: _LiteralFlow, routine: t.Routine, comparison: t.Binary) -> str | None:
    """Return a literal that may reach either side of a comparison, and that looks like a date or a number."""
    # What the callers of a helper for prefixes give as the left side is meant as one.
    is_prefix_meant = comparison.op == "<=" and bool(_PREFIX_HELPER.search(routine.name))
    on_left = flow.literals(routine, comparison.left, from_callers=not is_prefix_meant)
    on_right = flow.literals(routine, comparison.right, from_callers=True)
    for text in chain(on_left, on_right):
        if _DATE.fullmatch(text) or _NUMBER.fullmatch(text):
            return text
    return None


def _finding(comparison: t.Binary, text: str) -> AuditFinding:
    kind, cure = ("dates", _FOR_DATES) if _DATE.fullmatch(text) else ("numbers", _FOR_NUMBERS)
    message = (
        f"{quoted(comparison.span)} does not compare {kind} such as {shown(text)}: on strings, "
        f"`{comparison.op}` asks whether the left side is a prefix of the right"
    )
    return AuditFinding("text-compared", message, comparison.span, f"{cure}. {_FOR_PREFIXES}")


class _Part(Enum):
    """A part of a collection. A field is given by its name."""

    MEMBER = auto()
    """An element, or a map's key."""
    VALUE = auto()


class _Place(NamedTuple):
    """An expression that may hold a literal, at an access path inside its value.

    To learn what reaches `orders[0].date`, for example, look at `orders` with the path (MEMBER, "date").
    """

    routine: t.Routine
    e: t.Expr
    path: tuple[_Part | str, ...] = ()
    """The part of its value that matters, outermost first."""
    entered_by: _Place | None = None
    """The call whose result it is, if it was reached through one."""

    def to(self, e: t.Expr, *outer: _Part | str) -> _Place:
        """Move to an expression that holds this one's value, at the path `outer`."""
        return self._replace(e=e, path=(*outer, *self.path))

    def inside(self, e: t.Expr) -> _Place:
        """Move to the expression that is the outermost part on the path."""
        return self._replace(e=e, path=self.path[1:])


class _LiteralFlow:
    """A backward data-flow analysis: which string literals reach an expression, through variables, calls and data."""

    def __init__(self, program: Program) -> None:
        self._program = program
        # By routine and variable: the values that are assigned to it, and the arguments that are passed for it.
        self._assigned = defaultdict[tuple[str, str], list[tuple[t.Expr, tuple[_Part, ...]]]](list)
        self._passed = defaultdict[tuple[str, str], list[tuple[t.Routine, t.Expr]]](list)
        for routine in program.routines.values():
            for node in walk(routine):
                self._note(routine, node)

    def _note(self, routine: t.Routine, node: t.Node) -> None:
        """Record the values that this node gives to variables and parameters."""
        match node:
            case t.Let(targets, values) | t.Declare(targets, values) | t.Assign(targets, values):
                for target, value in zip(targets, values, strict=False):
                    if isinstance(target, t.Binder | t.Name):
                        self._assigned[routine.name, target.name].append((value, ()))
            case t.Comprehension(_, binders):
                # `x in source` gives a bound variable the members of `source`.
                bound = {binder.name for binder in binders}
                for part in walk(node):
                    match part:
                        case t.Binary("in", t.Name(name), source) if name in bound:
                            self._assigned[routine.name, name].append((source, (_Part.MEMBER,)))
            case t.FunctionCall(name=name, args=args) | t.Invoke(name=name, args=args):
                for param, arg in zip(self._program.routines[name].params, args, strict=True):
                    self._passed[name, param.name].append((routine, arg))

    def literals(self, routine: t.Routine, e: t.Expr, *, from_callers: bool) -> Iterator[str]:
        """Yield the literals that may reach `e`. Only `from_callers` do they include the routine's arguments."""
        # A worklist algorithm, from the expression back towards the literals.
        seen: set[object] = set()
        waiting = [_Place(routine, e)]
        while waiting:
            place = waiting.pop()
            # Equal expressions in different routines hold different things, so places are told apart by identity.
            key = id(place.e), place.path, place.entered_by and id(place.entered_by.e)
            if key in seen or len(place.path) > _LONGEST_PATH:
                continue
            seen.add(key)
            if isinstance(place.e, t.Literal) and place.e.kind == "string" and not place.path:
                yield str(place.e.value).strip()
            elif isinstance(place.e, t.Name):
                waiting += self._bindings(place, place.e.name, from_callers=from_callers)
            else:
                waiting += self._sources(place)

    def _bindings(self, place: _Place, name: str, *, from_callers: bool) -> Iterator[_Place]:
        """Yield the expressions that may have been assigned to a variable, or passed for it."""
        for value, path in self._assigned[place.routine.name, name]:
            yield place.to(value, *path)
        caller = place.entered_by
        if caller and isinstance(caller.e, t.FunctionCall):
            # Context sensitivity: a body that was entered through one call has that call's arguments alone.
            for param, arg in zip(place.routine.params, caller.e.args, strict=True):
                if param.name == name:
                    yield caller._replace(e=arg, path=place.path)
        elif from_callers:
            for routine, arg in self._passed[place.routine.name, name]:
                yield _Place(routine, arg, place.path)

    def _sources(self, place: _Place) -> list[_Place]:
        """Return the expressions from which this one may take the part that matters. Most operations have none."""
        wanted = place.path[0] if place.path else None
        match place.e:
            case t.FunctionCall(name) if body := self._program.function(name).body:
                return [_Place(self._program.function(name), body, place.path, place)]
            case t.Conditional(_, then, otherwise):
                return [place.to(then), place.to(otherwise)]
            # A member may come from either collection, but a string is known by its start.
            case t.Binary("+", left, right) if wanted:
                return [place.to(left), place.to(right)]
            case t.Binary("+" | "-" | "*", whole) | t.Slice(whole) | t.Let(body=whole) | t.Hinted(_, whole):
                return [place.to(whole)]
            # Reading a part makes the path longer.
            case t.Index(target):
                return [place.to(target, _Part.VALUE if target.type.name == "map" else _Part.MEMBER)]
            case t.Field(target, "Keys" | "Values" as name) if target.type.name == "map":
                return [place.inside(target).to(target, _Part.MEMBER if name == "Keys" else _Part.VALUE)]
            case t.Field(target, name):
                return [place.to(target, name)]
            # Building a value makes it shorter.
            case t.Update(target, key, value):
                is_key = target.type.name == "map" and wanted is _Part.MEMBER
                return [place.to(target), place.inside(key if is_key else value)]
            case t.FieldUpdate(target, names, values):
                if wanted in names:
                    return [place.inside(values[names.index(wanted)])]
                return [place.to(target)]
            case t.Construct(name, args):
                fields = self._program.constructors(place.e.type)[name].fields
                return [place.inside(arg) for field, arg in zip(fields, args, strict=True) if field.name == wanted]
            case t.Display("map", items):
                keys, values = items[::2], items[1::2]
                return [place.inside(item) for item in (values if wanted is _Part.VALUE else keys)]
            case t.Display(kind, items) if wanted:
                return [place.inside(item) for i, item in enumerate(items) if kind != TUPLE or str(i) == wanted]
            case t.Comprehension("set" | "map", body=body) if wanted:
                return [place.inside(body)]
        return []
