"""The forms in which conditions, quantifiers, loops and products are given to Dafny, so that its known bugs stay shut.

Each function is one rule of docs/internals/guarantee.md, and `lower` applies them. None changes what a program means.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TypeVar

from severa.lang import tree as t
from severa.lang.program import FreshNames, Program
from severa.lang.risks import is_risky, nests_risky_term
from severa.lang.source import Span
from severa.lang.types import BOOL, INT, NAT, REAL, SCALARS, Type
from severa.lang.walk import join, map_children, number, relation, rename, rewrite, truth, variable, walk, walk_all

Quantifier = TypeVar("Quantifier", bound=t.Comprehension | t.Forall)
# `(a INNER b) OUTER c` is `a REGROUPED (b OUTER c)`. The keys are (INNER, OUTER).
_REGROUPED = {("&&", "&&"): "&&", ("&&", "==>"): "==>", ("||", "||"): "||", ("==>", "||"): "==>"}


# Conditions, quantifiers and choices


def switched_off(feature: str) -> t.Attribute:
    """The attribute `{:feature false}`."""
    return t.Attribute(feature, (t.Literal("bool", False),))


def nest_right(e: t.Expr) -> t.Expr:
    """Rule 9. In Dafny 2.3 only the last operand of a left-nested condition protects what follows it (#600)."""
    match e:
        case t.Binary(op, t.Binary(inner, first, second)) if (inner, op) in _REGROUPED:
            rest = nest_right(replace(e, left=second))
            return nest_right(replace(e, op=_REGROUPED[inner, op], left=first, right=rest))
    return e


def conjunction(conditions: Sequence[t.Expr], span: Span) -> t.Expr:
    """The conditions joined by `&&`, in a way that keeps rule 9."""
    return rewrite(join("&&", conditions, span), nest_right)


def lower_quantifier(program: Program, n: Quantifier, total: Container[str]) -> Quantifier:
    """A `forall` or `exists`, or a `forall` statement, with the attributes that keep Dafny from rearranging it."""
    # With no `ensures`, Dafny makes the quantifier from the lemma that the statement calls, which is not in sight.
    implicit = isinstance(n, t.Forall) and not n.ensures
    if implicit or nests_risky_term(program, n, total):
        # Rule 2: that rewriting lifts a term out from under the condition that protects it (#6158). It is not
        # switched off everywhere, because honest proofs need it.
        n = replace(n, attributes=(switched_off("matchinglooprewrite"),))
    if implicit and n.range:
        # Rule 7: Dafny assumes that this range is defined for negative numbers too.
        nats = [binder for binder in n.binders if binder.type == NAT]
        signs = [relation(">=", variable(binder), number(0, binder.span)) for binder in nats]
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
    value = conjunction([clause.condition for clause in s.ensures], span)
    defined = t.Binder(names.fresh("defined"), BOOL, span=span)
    declaration = t.Declare((defined,), (value,), ghost=True, span=span)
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
            case t.Comprehension("forall") if any(isinstance(n, t.FunctionCall) for n in walk(e)):
                return relation("==", e, truth(True, e.span))
        return e

    return replace(clause, condition=compared(clause.condition))


# Loops


def lower_while(program: Program, loop: t.While, names: FreshNames) -> list[t.Stmt]:
    """Rule 3: a `while` loop whose turns end by using each risky measure.

    Dafny checks that a measure is defined only where it has not risen. Given none, it guesses one from the condition.
    """
    measures = loop.decreases or [loop.condition]
    risky = [measure for measure in measures if any(is_risky(program, n) for n in walk(measure))]
    uses = [t.Assert(relation("==", measure, measure), span=measure.span) for measure in risky]
    return _with_one_invariant(loop, names, last=uses)


def lower_for(loop: t.For, names: FreshNames) -> t.Stmt:
    """A `for` loop, which 2.3 lacks, as a `while` loop. Its bounds are evaluated once.

    `for i := a to b { body }` becomes:

        var start, end := a, b;
        assert start <= end;
        var i := start;
        while i < end invariant start <= i <= end decreases end - i { body; i := i + 1; }
    """
    span = loop.span
    bounds_span = loop.start.span.to(loop.stop.span)
    start = t.Binder(names.fresh("start"), INT, span=bounds_span)
    end = t.Binder(names.fresh("end"), INT, span=bounds_span)
    counter = variable(loop.binder)
    low, high = (variable(end), variable(start)) if loop.downward else (variable(start), variable(end))
    behind, ahead = (low, counter) if loop.downward else (counter, high)

    within = join("&&", [relation("<=", low, counter), relation("<=", counter, high)], bounds_span)
    invariants = (t.Clause(within, span=bounds_span), *loop.invariants)
    measure = t.Binary("-", ahead, behind, type=INT, span=span)
    plain = t.While(relation("<", behind, ahead), invariants, (measure,), loop.body, loop.label, span=span)
    stepped = t.Binary("-" if loop.downward else "+", counter, number(1, span), type=INT)
    step = t.Assign((counter,), (stepped,), span=loop.binder.span)
    # `downto` steps before the body, so that both directions go through `low` to `high - 1`.
    if loop.downward:
        lowered = _with_one_invariant(plain, names, before=[step])
    else:
        lowered = _with_one_invariant(plain, names, after=[step])

    ghost = loop.binder.ghost
    statements = (
        t.Declare((start, end), (loop.start, loop.stop), ghost, span=bounds_span),
        t.Assert(relation("<=", low, high), reason="the loop's bounds might be the wrong way round", span=bounds_span),
        t.Declare((loop.binder,), (variable(start),), ghost, span=loop.binder.span),
        *lowered,
    )
    return t.Block(statements, span=span)


def _with_one_invariant(
    loop: t.While,
    names: FreshNames,
    *,
    before: Sequence[t.Stmt] = (),
    after: Sequence[t.Stmt] = (),
    last: Sequence[t.Stmt] = (),
) -> list[t.Stmt]:
    """Rule 3: a loop with its invariants as one, which is also asserted wherever it must hold.

    Dafny would assume a later invariant's precondition before it has proved an earlier one (#1812).
    Each turn runs `before`, the body and `after`, then asserts the invariant, and ends with `last`.
    """
    jumps = {n.kind for n in walk(loop.body) if isinstance(n, t.Jump) and n.label == loop.label}
    body = [_continue_as_break(loop, names)] if "continue" in jumps else loop.body.statements

    on_entry: list[t.Stmt] = []
    after_turn: list[t.Stmt] = []
    invariants: tuple[t.Clause, ...] = ()
    if loop.invariants:
        span = loop.invariants[0].span
        whole = conjunction([clause.condition for clause in loop.invariants], span)
        on_entry.append(t.Assert(whole, reason="this loop invariant might not hold on entry", span=span))
        after_turn.append(t.Assert(whole, reason="the loop might not maintain this invariant", span=span))
        invariants = (t.Clause(whole, span=span),)

    turn = t.Block((*before, *body, *after, *after_turn, *last))
    lowered: t.Stmt = replace(loop, invariants=invariants, body=turn, label="")
    if "break" in jumps:
        lowered = t.Block((lowered,), loop.label, span=loop.span)
    return [*on_entry, lowered]


def _continue_as_break(loop: t.While, names: FreshNames) -> t.Block:
    """A loop's body as a labelled block that `continue`, which 2.3 lacks, leaves. The end of the turn still runs."""
    label = names.fresh("Body")
    jump = t.Jump("continue", loop.label)

    def as_break(node: t.Node) -> t.Node:
        if isinstance(node, t.Jump) and node == jump:
            return replace(node, kind="break", label=label)
        return node

    return rewrite(replace(loop.body, label=label), as_break)


# Dafny's interval analysis

_NO_INTERVAL = Type("set", (INT,))


def hide_from_intervals(declarations: Sequence[t.Declaration], names: FreshNames) -> list[t.Declaration]:
    """Rule 23: lowered declarations, with the terms disguised that Dafny's interval analysis gets wrong.

    Dafny infers bounds for variables from all that it evaluates on the way to a loop, and there assumes them with no
    proof. So such terms are disguised up to a routine's last loop, and in the clauses of what is called there. Both
    disguises vanish when Z3 simplifies.
    """
    routines = [d for d in declarations if isinstance(d, t.Routine)]
    leading = [part for routine in routines for part in _up_to_last_loop(routine)]
    called = {n.name for n in walk_all(leading) if isinstance(n, t.FunctionCall | t.Invoke)}
    clauses: list[t.Clause] = []
    for routine in routines:
        if routine.name in called:
            clauses += [*routine.requires, *routine.ensures]
    # By identity, because an equal node elsewhere is to be left as it is.
    evaluated = {id(part) for part in (*leading, *clauses)}

    def hidden(n: t.Node) -> t.Node:
        if id(n) in evaluated:
            return rewrite(n, lambda part: _disguised(part, names))
        return map_children(n, hidden) if isinstance(n, t.Block) else n

    return [map_children(d, hidden) for d in declarations]


def _up_to_last_loop(routine: t.Routine) -> list[t.Node]:
    """A routine's clauses and top-level statements, as far as the last that holds a loop."""
    parts: list[t.Node] = [*routine.requires, *routine.decreases, *routine.ensures]
    body = t.concrete(routine).body
    if isinstance(body, t.Block):
        parts += body.statements
    elif body:
        parts.append(body)
    while parts and not any(isinstance(n, t.While) for n in walk(parts[-1])):
        parts.pop()
    return parts


def _may_have_interval(value: t.Expr) -> bool:
    """Whether the analysis may infer bounds for a value. It infers none for a call, a field or an element."""
    return value.type.name in SCALARS and not isinstance(value, t.FunctionCall | t.Field | t.Index)


def _disguised(n: t.Node, names: FreshNames) -> t.Node:
    """One node in a form of which the interval analysis infers nothing, if it would get this form wrong."""
    match n:
        case t.Binary("*", left, right) if n.type == REAL and t.Literal not in (type(left), type(right)):
            # If both factors may be negative, the product of their lower bounds is taken for its upper bound.
            one = t.Literal("real", Fraction(1), type=REAL, span=right.span)
            return replace(n, right=t.Binary("/", right, one, type=REAL, span=right.span))
        case t.Let(_, [value]) if _may_have_interval(value):
            # On 2.3, a `var` expression is given the interval of its outermost variable, and not that of its body.
            unused = t.Binder(names.fresh("unused"), _NO_INTERVAL, span=n.span)
            return t.Let((unused,), (t.Display("set", (), type=_NO_INTERVAL),), n, type=n.type, span=n.span)
    return n
