"""The terms that a spec itself offers for a type: its inputs and their parts, its constants and its functions."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice, product

from severa.lang import tree as t
from severa.lang.types import BOOL, CHAR, INT, REAL, STRING, TUPLE, Type
from severa.lang.walk import variable, walk
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.terms import (
    FALSE,
    TRUE,
    alike,
    as_real,
    combine,
    constant,
    element,
    free,
    is_number,
    length,
    number,
    parts_of,
    size,
    text,
    unique,
)
from severa.search.fallbacks.workspace import Workspace

_MOST = 24
_LARGEST = 40


def parts(space: Workspace, e: t.Expr, depth: int = 2) -> Iterator[t.Expr]:
    """The value, and the fields that it is sure to have."""
    yield e
    constructors = list(space.program.constructors(e.type).values())
    fields = [t.Field(e, f.name, type=f.type) for f in constructors[0].fields] if len(constructors) == 1 else []
    for part in (parts_of(e) if e.type.name == TUPLE else fields) if depth else ():
        yield from parts(space, part, depth - 1)


class Pool:
    def __init__(self, space: Workspace, goal: Goal) -> None:
        self.space = space
        self.given = [part for binder in goal.inputs for part in parts(space, variable(binder))]
        names = {binder.name for binder in goal.inputs}
        clauses = [goal.contract, *goal.premises]
        bodies = [r for r in space.spec.routines.values() if isinstance(r, t.Function) or r.ghost]
        written = [n for root in clauses for n in walk(root) if isinstance(n, t.Expr) and free(n).keys() <= names]
        written += [space.apply(r.name, ()) for r in bodies if isinstance(r, t.Function) and not r.params]
        written += [n for r in bodies for n in walk(r) if isinstance(n, t.Literal | t.Construct) and not free(n)]
        ends = [
            element(e, index)
            for e in self.given
            if e.type.name == "seq" and e.type != STRING
            for index in (number(0), combine(length(e), "-", 1))
        ]
        found = [*written, *self.given, *(part for e in ends for part in parts(space, e))]
        self.terms = [e for e in unique(found) if size(e) <= _LARGEST and e.type != BOOL and space.can_run(e)]

    def of(self, type: Type) -> list[t.Expr]:
        if type == BOOL:
            return [FALSE, TRUE]
        found = [e for e in self.terms if alike(e.type, type)][:_MOST]
        if type == REAL:
            found += [as_real(e) for e in self.given if e.type.widened() == INT]
        if type == CHAR:
            found = [*(t.Literal("char", c, type=CHAR) for c in " a0A"), *found]
        return unique([*found, *islice(self.applications(type, self.given), _MOST)])

    def applications(self, type: Type, values: list[t.Expr]) -> Iterator[t.Expr]:
        """Calls of the spec's own functions that give this type."""
        for function in self.space.spec.routines.values():
            if isinstance(function, t.Function) and function.params and alike(function.results[0].type, type):
                choices = [[e for e in values if alike(e.type, param.type)] for param in function.params]
                calls = (self.space.apply(function.name, args) for args in islice(product(*choices), 4))
                yield from filter(self.space.can_run, calls)

    def compounds(self, type: Type) -> list[t.Expr]:
        """Guesses that are one operation away from the plain terms."""
        plain = self.of(type)[:8]
        if is_number(type):
            plain += [length(e) for e in self.given if e.type.name in ("seq", "set", "map") and type != REAL]
            shifted = [combine(e, op, 1) for e in plain for op in "+-"]
            sizes = [self.space.call("AtLeast", e, t.Unary("-", e, type=type)) for e in plain if free(e)]
            joined = [combine(a, op, b) for a, b in combinations(plain, 2) for op in "+-*"]
            grown = [combine(e, "+", 1) for e in [*sizes, *joined[::3]]]
            shrunk = [combine(a, "/", b) for a, b in product(plain, repeat=2) if free(a) and (constant(b) or 0) > 1]
            far = [g for e in plain if free(e) for g in (combine(e, "*", e), combine(number(-1, type), "-", e))]
            return unique(map(self.space.simplify, [*shifted, *sizes, *grown, *joined]))[: 4 * _MOST] + shrunk + far
        if type.name in ("seq", "set"):
            plain = plain + [text("a"), text("0")] * (type == STRING)
            return unique([*plain, *(self.space.simplify(combine(a, "+", b)) for a, b in product(plain[:5], repeat=2))])
        return []
