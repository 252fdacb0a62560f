"""States a contract without its quantifiers over linear arithmetic.

Dafny has no trigger for one, so it cannot even use a guard's check of it. Without them, code can also test a repair.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from severa.analysis.witness import satisfy
from severa.lang import tree as t
from severa.lang.types import BOOL, NAT
from severa.lang.walk import rewrite, split, variable, walk
from severa.search.fallbacks.linear import project
from severa.search.fallbacks.terms import all_of, any_of, compare, free, is_number, negated, number, uses
from severa.search.fallbacks.workspace import Workspace

_SOLVER_SECONDS = 1.0


def eliminated(space: Workspace, clause: t.Clause) -> t.Clause:
    """A clause that means the same, in Z3's opinion. Dafny still has to prove the original from it."""

    def visit(n: t.Node) -> t.Node:
        if not (isinstance(n, t.Comprehension) and n.kind == "forall" and _is_arithmetic(n)):
            return n
        broken = _alternatives(negated(space.simplify(n.body)))
        plain = space.simplify(negated(any_of(_possible(claims, n.binders) for claims in broken)))
        types = {name: v.type for name, v in free(n).items()}
        same = satisfy(space.program, [negated(compare(n, "<==>", plain))], types, _SOLVER_SECONDS) == "impossible"
        return plain if same else n

    return replace(clause, condition=rewrite(clause.condition, visit))


def _is_arithmetic(e: t.Comprehension) -> bool:
    names = [binder.name for binder in e.binders]
    holders = (n for n in walk(e.body) if isinstance(n, t.Expr) and uses(n, names))
    return all(
        isinstance(n, t.Name | t.Unary | t.Binary)
        and (n.type == BOOL or is_number(n.type))
        and not (isinstance(n, t.Binary) and n.op in ("in", "!in"))
        for n in holders
    )


def _alternatives(e: t.Expr) -> list[list[t.Expr]]:
    """The ways for a condition to hold, each as claims that hold together."""
    match e:
        case t.Binary("||"):
            return [claims for part in split("||", e) for claims in _alternatives(part)]
        case t.Binary("&&", left, right):
            return [a + b for a, b in product(_alternatives(left), _alternatives(right))]
        case t.Binary("!=", left, right) if is_number(left.type):
            return [[compare(left, op, right)] for op in "<>"]
    return [[e]]


def _possible(claims: list[t.Expr], binders: tuple[t.Binder, ...]) -> t.Expr:
    """What follows for the other variables if some values of these meet the claims."""
    for name in map(variable, binders):
        claims = [*claims, *[compare(name, ">=", number(0))] * (name.type == NAT)]
        claims = [*(claim for claim in claims if not uses(claim, [name.name])), *project(claims, name)]
    return all_of(claims)
