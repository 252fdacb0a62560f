"""Builds and takes apart the core expressions that an audit asks about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import TypeVar

from severa.lang import tree as t
from severa.lang.program import Program, callees, instantiation
from severa.lang.source import NOWHERE
from severa.lang.types import BOOL, Type
from severa.lang.walk import free_variables, join, relation, rewrite, substitute, walk

N = TypeVar("N", bound=t.Node)
_MOST_UNFOLDED = 3_000
_serial = count()


def conditions(clauses: Iterable[t.Clause]) -> list[t.Expr]:
    return [clause.condition for clause in clauses]


def types_of(binders: Iterable[t.Binder]) -> dict[str, Type]:
    return {binder.name: binder.type for binder in binders}


def all_of(parts: Sequence[t.Expr]) -> t.Expr:
    return join("&&", parts, NOWHERE)


def negation(e: t.Expr) -> t.Expr:
    return t.Unary("!", e, type=BOOL)


def implication(premises: Sequence[t.Expr], claim: t.Expr) -> t.Expr:
    return relation("==>", all_of(premises), claim) if premises else claim


def quantified(kind: str, binders: Sequence[t.Binder], body: t.Expr) -> t.Expr:
    return t.Comprehension(kind, tuple(binders), None, body, type=BOOL) if binders else body


def fresh_name(name: str) -> str:
    """No source can spell it."""
    return f"{name}#{next(_serial)}"


def reached(program: Program, nodes: Iterable[t.Node]) -> set[str]:
    """All that these call, directly or not."""
    return {other for node in nodes for name in callees(node) for other in (name, *program.reached(name))}


def opaque(program: Program, nodes: Iterable[t.Node]) -> set[str]:
    """The functions with no body that these depend on."""
    found = (program.routines[name] for name in reached(program, nodes))
    return {r.name for r in found if isinstance(r, t.Function) and r.body is None}


def retyped(node: N, types: Mapping[str, Type]) -> N:
    """With these for its type parameters."""

    def change(n: t.Node) -> t.Node:
        if isinstance(n, t.Call):
            n = replace(n, instance=tuple(type.substitute(types) for type in n.instance))
        return replace(n, type=n.type.substitute(types)) if isinstance(n, t.Expr | t.Binder) else n

    return rewrite(node, change) if types else node


def unfolded(program: Program, e: t.Expr) -> t.Expr:
    """With the bodies of functions in place of their calls, and values in place of variables that only name them."""
    room = _MOST_UNFOLDED

    def fits(bigger: t.Expr) -> bool:
        nonlocal room
        room -= sum(1 for _ in islice(walk(bigger), max(room, 0) + 1))
        return room >= 0

    def change(n: t.Node) -> t.Node:
        match n:
            case t.Hinted(_, body):
                return body
            case t.Let([t.Binder(name)], [value], body) if fits(plain := substitute(body, {name: value})):
                return plain
            case t.Call(name, args) if name not in program.reached(name) and (function := program.function(name)).body:
                assert function.body is not None
                body = _renamed(retyped(function.body, instantiation(function, n.instance)))
                body = substitute(body, dict(zip(types_of(function.params), args, strict=True)))
                return rewrite(body, change) if fits(body) else n
        return n

    return rewrite(e, change)


def _renamed(e: t.Expr) -> t.Expr:
    names = {n.name: fresh_name(n.name) for n in walk(e) if isinstance(n, t.Binder)}
    return rewrite(e, lambda n: replace(n, name=names.get(n.name, n.name)) if isinstance(n, t.Binder | t.Name) else n)


def parts_over(names: Iterable[str], expressions: Iterable[t.Expr]) -> Iterator[t.Expr]:
    """The distinct parts that use some of these variables and no others."""
    allowed = set(names)
    parts = (n for e in expressions for n in walk(e) if isinstance(n, t.Expr))
    return (n for n in dict.fromkeys(parts) if (used := free_variables(n).keys()) and used <= allowed)


def with_routines(program: Program, changed: Iterable[t.Routine]) -> Program:
    """A copy in which these stand for the routines of the same names."""
    new = {routine.name: routine for routine in changed}
    # The runtime pairs each clause with its written form.
    written = tuple(new.get(d.name, d) if isinstance(d, t.Routine) else d for d in program.written)
    return Program(written, program.datatypes, program.synonyms, program.routines | new)
