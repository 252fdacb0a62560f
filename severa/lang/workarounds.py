"""Conditions, quantifiers and choices for Dafny: rules 2, 7, 9, 12, 16, 20 and 22 of docs/guarantee.md."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TypeVar

from severa.lang import tree as t
from severa.lang.program import FreshNames, Program
from severa.lang.risks import is_risky, nests_risky_term
from severa.lang.types import BOOL, INT, NAT, REAL, SCALARS, Type
from severa.lang.walk import join, map_children, number, relation, rename, rewrite, truth, variable, walk

Quantifier = TypeVar("Quantifier", bound=t.Comprehension | t.Forall)
_REGROUPED = {("&&", "&&"): "&&", ("&&", "==>"): "==>", ("||", "||"): "||", ("==>", "||"): "==>"}


def switched_off(feature: str) -> t.Attribute:
    return t.Attribute(feature, (t.Literal("bool", False),))


def nest_right(e: t.Expr) -> t.Expr:
    """Rule 9. In Dafny 2.3 only the last operand of a left-nested condition protects what follows it."""
    match e:
        case t.Binary(op, t.Binary(inner, first, second)) if outer := _REGROUPED.get((inner, op)):
            return nest_right(replace(e, op=outer, left=first, right=nest_right(replace(e, left=second))))
    return e


def lower_quantifier(program: Program, n: Quantifier, total: Container[str]) -> Quantifier:
    """A `forall` or `exists`, or a `forall` statement, with the attributes that keep Dafny from rearranging it."""
    # With no `ensures`, Dafny makes the quantifier from the lemma that the statement calls, which is not in sight.
    implicit = isinstance(n, t.Forall) and not n.ensures
    if implicit or nests_risky_term(program, n, total):
        n = replace(n, attributes=(switched_off("matchinglooprewrite"),))  # Rule 2
    if implicit and n.range:
        # Rule 7: Dafny assumes that this range is defined for negative numbers too.
        signs = [relation(">=", variable(b), number(0, b.span)) for b in n.binders if b.type == NAT]
        n = replace(n, range=join("&&", [*signs, n.range], n.span))
    return unsplit(n)


def unsplit(n: Quantifier) -> Quantifier:
    """Rule 12. Dafny 2.3 would split the body at each `&&`, and join the parts again nested to the left."""
    return replace(n, attributes=(*n.attributes, switched_off("split")))


def with_defined_ensures(s: t.Forall, names: FreshNames) -> t.Forall:
    """Rule 20. Dafny 2.3 never checks that a `forall` statement's `ensures` is defined, and believes an `assert` in it.

    The body ends by giving a variable that value, inside a `by`, where it adds nothing to the rest of the proof.
    """
    if not s.ensures:
        return s
    span = s.ensures[0].span
    value = rewrite(join("&&", [clause.condition for clause in s.ensures], span), nest_right)
    declaration = t.Declare((t.Binder(names.fresh("defined"), BOOL, span=span),), (value,), ghost=True, span=span)
    check = t.Assert(truth(True, span), t.Block((declaration,), span=span), span=span)
    return replace(s, body=replace(s.body, statements=(*s.body.statements, check)))


def with_an_assertion(function: t.Function) -> t.Function:
    """Rule 22. Dafny 2.3 skips a function with nothing to assert, and does not count a lemma's `requires` as such."""
    if function.body is None or not any(isinstance(n, t.Invoke) for n in walk(function)):
        return function
    body = function.body
    trivial = t.Assert(truth(True, body.span), span=body.span)
    return replace(function, body=t.Hinted(trivial, body, type=body.type, span=body.span))


def has_solution(
    program: Program, choice: t.Choose | t.LetSuchThat, names: FreshNames, total: Container[str]
) -> t.Assert:
    """Rule 16: the assertion that a `:|` has a solution. Dafny 4 would count an undefined bound as one."""
    claim = t.Comprehension("exists", choice.binders, None, choice.condition, type=BOOL, span=choice.span)
    claim = rename(claim, {binder.name: names.fresh(binder.name) for binder in choice.binders})
    return t.Assert(lower_quantifier(program, claim, total), reason="there might be no such value", span=choice.span)


def usable_by_later_clauses(clause: t.Clause) -> t.Clause:
    """The clause with `(forall ...) == true` for each `forall` that it asserts and that holds a call.

    Dafny 4.11 otherwise cannot look into that call when it checks that later clauses, or a body, are defined.
    """

    def compared(e: t.Expr) -> t.Expr:
        match e:
            case t.Binary("&&", left, right):
                return replace(e, left=compared(left), right=compared(right))
            case t.Binary("==>", _, right):
                return replace(e, right=compared(right))
            case t.Comprehension("forall") if any(isinstance(n, t.Call) for n in walk(e)):
                return relation("==", e, truth(True, e.span))
        return e

    return replace(clause, condition=compared(clause.condition))


def lower_loop(program: Program, s: t.Stmt, names: FreshNames) -> list[t.Stmt]:
    """What takes a statement's place. Only a loop is changed."""
    if isinstance(s, t.While):
        # Dafny checks that a measure is defined only where it has not risen. Given none, it guesses from the condition.
        risky = [m for m in s.decreases or [s.condition] if any(is_risky(program, n) for n in walk(m))]
        return _while(s, names, last=[t.Assert(relation("==", m, m), span=m.span) for m in risky])
    if not isinstance(s, t.For):
        return [s]
    span, counter, one = s.span, variable(s.binder), number(1, s.span)
    first, last = (t.Binder(names.fresh(stem), INT, span=s.start.span.to(s.stop.span)) for stem in ("start", "end"))
    low, high = (variable(last), variable(first)) if s.downward else (variable(first), variable(last))
    within = join("&&", [relation("<=", low, counter), relation("<=", counter, high)], first.span)
    behind, ahead = (low, counter) if s.downward else (counter, high)
    step = [t.Assign((counter,), (t.Binary("+-"[s.downward], counter, one, type=INT),), span=s.binder.span)]
    measure = t.Binary("-", ahead, behind, type=INT, span=span)
    invariants = (t.Clause(within, span=first.span), *s.invariants)
    loop = t.While(relation("<", behind, ahead), invariants, (measure,), s.body, s.label, span=span)
    statements = [
        t.Declare((first, last), (s.start, s.stop), s.binder.ghost, span=first.span),
        t.Assert(relation("<=", low, high), reason="the loop's bounds might be the wrong way round", span=first.span),
        t.Declare((s.binder,), (variable(first),), s.binder.ghost, span=s.binder.span),
        *(_while(loop, names, before=step) if s.downward else _while(loop, names, after=step)),
    ]
    return [t.Block(tuple(statements), span=span)]


def _while(
    loop: t.While,
    names: FreshNames,
    *,
    before: Sequence[t.Stmt] = (),
    after: Sequence[t.Stmt] = (),
    last: Sequence[t.Stmt] = (),
) -> list[t.Stmt]:
    """Rule 3: one invariant, also asserted wherever it must hold. Jumps leave a labelled block.

    Each turn runs `before`, the body and `after`, then asserts the invariant, and ends with `last`.
    """
    jumps = {n.kind for n in walk(loop.body) if isinstance(n, t.Jump) and n.label == loop.label}
    body: Sequence[t.Stmt] = loop.body.statements
    if "continue" in jumps:
        label, skip = names.fresh("Body"), t.Jump("continue", loop.label)
        body = [
            rewrite(
                replace(loop.body, label=label), lambda n: replace(n, kind="break", label=label) if n == skip else n
            )
        ]
    entry, again, invariants = list[t.Stmt](), list[t.Stmt](), tuple[t.Clause, ...]()
    if loop.invariants:
        span = loop.invariants[0].span
        whole = rewrite(join("&&", [clause.condition for clause in loop.invariants], span), nest_right)
        entry = [t.Assert(whole, reason="this loop invariant might not hold on entry", span=span)]
        again = [t.Assert(whole, reason="the loop might not maintain this invariant", span=span)]
        invariants = (t.Clause(whole, span=span),)
    lowered = replace(loop, invariants=invariants, body=t.Block((*before, *body, *after, *again, *last)), label="")
    return [*entry, t.Block((lowered,), loop.label, span=loop.span) if "break" in jumps else lowered]


_NO_INTERVAL = Type("set", (INT,))


def hide_from_intervals(declarations: Sequence[t.Declaration], names: FreshNames) -> list[t.Declaration]:
    """Lowered declarations, with those terms disguised before a loop and in the clauses of what is called there."""
    routines = [d for d in declarations if isinstance(d, t.Routine)]
    leading = [part for routine in routines for part in _up_to_last_loop(routine)]
    called = {n.name for part in leading for n in walk(part) if isinstance(n, t.Call | t.Invoke)}
    clauses = [clause for r in routines if r.name in called for clause in (*r.requires, *r.ensures)]
    evaluated = {id(part) for part in (*leading, *clauses)}

    def hidden(n: t.Node) -> t.Node:
        if id(n) in evaluated:
            return rewrite(n, lambda part: _disguised(part, names))
        return map_children(n, hidden) if isinstance(n, t.Block) else n

    return [map_children(d, hidden) for d in declarations]


def _up_to_last_loop(r: t.Routine) -> list[t.Node]:
    assert isinstance(r, t.Function | t.Method)
    body = r.body.statements if isinstance(r.body, t.Block) else [r.body] if r.body else []
    parts: list[t.Node] = [*r.requires, *r.decreases, *r.ensures, *body]
    while parts and not any(isinstance(n, t.While) for n in walk(parts[-1])):
        parts.pop()
    return parts


def _disguised(n: t.Node, names: FreshNames) -> t.Node:
    match n:
        case t.Binary("*", left, right) if n.type == REAL and t.Literal not in (type(left), type(right)):
            # If both factors may be negative, the product of their lower bounds is taken for its upper bound.
            one = t.Literal("real", Fraction(1), type=REAL, span=right.span)
            return replace(n, right=t.Binary("/", right, one, type=REAL, span=right.span))
        case t.Let(_, [value]) if value.type.name in SCALARS and not isinstance(value, t.Call | t.Field | t.Index):
            # On 2.3, a `var` expression is given the interval of its outermost variable, and not that of its body.
            unused = t.Binder(names.fresh("unused"), _NO_INTERVAL, span=n.span)
            return t.Let((unused,), (t.Display("set", (), type=_NO_INTERVAL),), n, type=n.type, span=n.span)
    return n
