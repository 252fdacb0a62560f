"""Small builders of numeric expressions, and the unfolding that lets the planner see through a spec's functions."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import REAL
from severa.lang.walk import free_variables, rewrite, substitute, walk

_LARGEST_UNFOLDING = 2_000


class Names:
    """Hands out names that neither the spec nor the candidate so far uses."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def fresh(self, stem: str, *, numbered: bool = False) -> str:
        name, count = f"{stem}1" if numbered else stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}{count}"
        self._taken.add(name)
        return name


def real(value: Fraction | float) -> t.Expr:
    """A literal. A float stands for its shortest decimal form."""
    return t.Literal("real", Fraction(str(value)), type=REAL)


def as_real(e: t.Expr) -> t.Expr:
    if e.type == REAL:
        return e
    return real(Fraction(e.value)) if isinstance(e, t.Literal) else t.Convert(e, REAL, type=REAL)


def arithmetic(op: str, left: t.Expr, right: t.Expr) -> t.Expr:
    """`left op right`, in the reals unless both are whole."""
    if REAL in (left.type, right.type) or op == "/":
        left, right = as_real(left), as_real(right)
    return t.Binary(op, left, right, type=left.type.widened())


def negative(e: t.Expr) -> t.Expr:
    return e.operand if isinstance(e, t.Unary) and e.op == "-" else t.Unary("-", e, type=e.type.widened())


def mentions(e: t.Expr, *names: str) -> bool:
    return any(name in names for name in free_variables(e))


def unfolded(program: Program, e: t.Expr) -> t.Expr:
    """The expression with its local variables, constants and plain functions written out."""

    def unfold(node: t.Node) -> t.Node:
        found: t.Node = node
        match node:
            case t.Let((t.Binder(name),), (value,), body):
                found = substitute(body, {name: value})
            case t.Hinted(_, body):
                found = body
            case t.Call(name, args) if name not in program.reached(name):
                function = program.function(name)
                if function.body and not any(isinstance(n, t.Comprehension | t.Lambda) for n in walk(function.body)):
                    arguments = {param.name: arg for param, arg in zip(function.params, args, strict=True)}
                    found = substitute(unfolded(program, function.body), arguments)
        return found if found is node or sum(1 for _ in walk(found)) <= _LARGEST_UNFOLDING else node

    return rewrite(e, unfold)
