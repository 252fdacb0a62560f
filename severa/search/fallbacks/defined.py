"""The conditions under which Dafny accepts an expression: indices in range, preconditions met, and so on."""

from __future__ import annotations

from dataclasses import replace

from severa.lang import tree as t
from severa.lang.types import BOOL, INT, NAT, REAL, TUPLE, Type
from severa.lang.walk import children, rewrite
from severa.search.fallbacks.pruning import pruned
from severa.search.fallbacks.terms import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    as_real,
    binder_of,
    choice,
    compare,
    conjuncts,
    element,
    for_all,
    implies,
    is_empty,
    length,
    negated,
    number,
    parts_of,
    uses,
    within,
)
from severa.search.fallbacks.workspace import Workspace


def defined(space: Workspace, e: t.Expr) -> t.Expr:
    """A condition, itself always defined, under which the expression `e` is."""
    match e:
        case t.Binary("&&" | "==>" | "||" as op, left, right):
            reached = negated(left) if op == "||" else left
            return all_of([defined(space, left), _when(reached, defined(space, right))])
        case t.Conditional(condition, then, otherwise):
            branches = _when(condition, defined(space, then)), _when(negated(condition), defined(space, otherwise))
            return all_of([defined(space, condition), *branches])
        case t.Comprehension(_, binders, None, body):
            return for_all(binders, defined(space, body))
        case t.Comprehension(_, binders, t.Expr() as range, body) | t.Lambda(binders, t.Expr() as range, body):
            return for_all(binders, all_of([defined(space, range), _when(range, defined(space, body))]))
        case t.Let([t.Binder() as binder], [value], body):
            stored = all_of([defined(space, value), fits(space, value, binder.type)])
            inner = defined(space, body)
            return all_of([stored, replace(e, body=inner, type=BOOL) if uses(inner, [binder.name]) else inner])
        case t.Lambda():
            # Those that the planner writes test their own conditions.
            return TRUE
    parts = [defined(space, child) for child in children(e) if isinstance(child, t.Expr)]
    return all_of([*parts, space.simplify(_own(space, e))])


def total(space: Workspace, condition: t.Expr) -> t.Expr:
    """A test that is always defined, and that agrees with the condition wherever that is."""
    return pruned(space, _total(space, condition))


def _total(space: Workspace, e: t.Expr) -> t.Expr:
    """Each comparison tests for itself: Dafny could not use a separate quantifier that only says what is in range."""
    match e:
        case t.Binary("&&" | "||" | "==>", left, right):
            return replace(e, left=_total(space, left), right=_total(space, right))
        case t.Comprehension("forall" | "exists", body=body):
            return replace(e, body=_total(space, body))
        case t.Unary("!", t.Comprehension() as quantifier):
            return replace(e, operand=_total(space, quantifier))
    return all_of([defined(space, e), e])


def self_testing(space: Workspace, term: t.Expr) -> t.Expr:
    """The term, with a default wherever an element of a list or a map that it builds would be undefined."""

    def visit(n: t.Node) -> t.Node:
        if isinstance(n, t.Lambda | t.Comprehension) and (range := n.requires if isinstance(n, t.Lambda) else n.range):
            legal = pruned(space, defined(space, n.body), [range])
            return replace(n, body=choice(legal, n.body, space.default(n.body.type)))
        return n

    return rewrite(term, visit)


def fits(space: Workspace, e: t.Expr, type: Type) -> t.Expr:
    """What it takes for `e` to be stored where a `type` belongs."""
    if type == NAT:
        return TRUE if _natural(e) else compare(e, ">=", number(0))
    if e.type == type or type.widened() == type or is_empty(e):
        return TRUE
    if type.name == TUPLE:
        return all_of(fits(space, part, wanted) for part, wanted in zip(parts_of(e), type.args, strict=True))
    key = space.variable("i", INT) if type.name == "seq" else space.variable("x", type.args[0].widened())
    inside = within(number(0), key, length(e)) if type.name == "seq" else compare(key, "in", e)
    demands = [fits(space, key, type.args[0])] if type.name != "seq" else []
    demands += [fits(space, element(e, key), type.args[-1])] if type.name in ("seq", "map") else []
    return for_all([binder_of(key)], implies(inside, all_of(demands)))


def _natural(e: t.Expr) -> bool:
    match e:
        case t.Binary("+" | "*" | "/", left, right) | t.Conditional(_, left, right):
            return _natural(left) and _natural(right)
        case t.Binary("%") | t.Unary("|") | t.Literal():
            return True
    return e.type == NAT


def _when(premise: t.Expr, demand: t.Expr) -> t.Expr:
    known = conjuncts(premise)
    return implies(premise, all_of(part for part in conjuncts(demand) if part not in known))


def _own(space: Workspace, e: t.Expr) -> t.Expr:
    match e:
        case t.Index(target, index) | t.Update(target, index) if target.type.name == "seq":
            return all_of(
                [compare(number(0), "<=", index)] * (not _natural(index)) + [compare(index, "<", length(target))]
            )
        case t.Index(target, index) if target.type.name == "map":
            return compare(index, "in", target)
        case t.Slice(target, low, high):
            marks = [number(0), *(mark for mark in (low, high) if mark), length(target)]
            return all_of(compare(marks[i], "<=", marks[i + 1]) for i in range(len(marks) - 1))
        case t.Binary("/" | "%", _, divisor):
            return compare(divisor, "!=", number(0, divisor.type))
        case t.Tabulate(size):
            return fits(space, size, NAT)
        case t.Convert(operand, to) if operand.type == REAL and to != REAL:
            whole = t.Field(operand, "Floor", type=INT)
            return all_of([compare(as_real(whole), "==", operand), fits(space, whole, to)])
        case t.Convert(operand, to) if to.name == "char":
            return within(number(0), operand, number(0xD800))
        case t.Convert(operand, to):
            return fits(space, operand, to) if operand.type.name != "char" else TRUE
        case t.Field(target, name) if (constructors := space.program.constructors(target.type)) and name[-1] != "?":
            owners = [c.name for c in constructors.values() if any(f.name == name for f in c.fields)]
            tests = (t.Field(target, f"{owner}?", type=BOOL) for owner in owners)
            return TRUE if len(owners) == len(constructors) else any_of(tests) if owners else FALSE
        case t.Construct(name, args):
            fields = space.program.constructors(e.type)[name].fields
            return all_of(fits(space, arg, field.type) for arg, field in zip(args, fields, strict=True))
        case t.Call(name, args):
            function = space.program.function(name)
            typed = [fits(space, arg, param.type) for arg, param in zip(args, function.params, strict=True)]
            return all_of([*typed, *(space.instantiate(e, clause.condition) for clause in function.requires)])
    return TRUE
