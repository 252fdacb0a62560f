"""The solver's rules for sets, multisets and maps: drop what is not allowed, add what is missing, repair values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from severa.analysis.terms import (
    TRUE,
    all_of,
    binder_of,
    combine,
    compare,
    display,
    element,
    fields_of,
    if_then_else,
    is_constructor,
    is_empty,
    is_number,
    keys,
    length,
    let,
    mentions,
    number,
    replace_terms,
    set_comprehension,
)
from severa.lang import tree as t
from severa.lang.types import CHAR, STRING, Type
from severa.lang.walk import rewrite
from severa.search.fallbacks.facts import ContractFact, element_facts
from severa.search.fallbacks.scalars import demanded_bounds
from severa.search.fallbacks.subgoals import Solve, Step, Subgoal
from severa.search.fallbacks.workspace import PlannerWorkspace

_VALUE_OPTIONS = 3
_MEMBER_OPTIONS = 12


def set_options(goal: Subgoal, solve: Solve) -> Iterator[t.Expr]:
    """Yield terms for a set, the likeliest first.

    r: set<int> ensures r <= allowed
    -> set member | member in r && member in allowed

    r: set<int> ensures required <= r
    -> r + required
    """
    item = goal.space.variable("member", goal.target.type.args[0])
    each = goal.part(item, item, all_of(_demands_on_member(goal, item)))

    def filtering(value: t.Expr) -> t.Expr:
        return value if is_empty(value) or not each.checks else _subset(value, item, each.test(item))

    additions = list(_additions(goal))
    sizes = [b for b in demanded_bounds(goal, length(goal.target)) if not b.fact.binders and not b.is_optional]
    cuts = [goal.only_if(bound.fact.premises, _cutting(goal, bound.value)) for bound in sizes if bound.op != ">="]
    yield goal.after([filtering, *cuts, *additions, *goal.equations()])
    # Such a fact may relate two members, and then filtering each by itself is not enough.
    if any(len(fact.binders) > 1 or fact.premises for fact in goal.statements):
        yield goal.after([filtering, _dropping_conflicts(goal, item), *cuts, *additions])
    if not goal.is_repair:
        # A last resort may not be allowed to be empty, so try sets of one member.
        for member in solve(replace(each, start=goal.space.default(item.type)))[:_MEMBER_OPTIONS]:
            yield goal.after(additions, display(goal.target.type, member))


def _subset(whole: t.Expr, item: t.Name, condition: t.Expr) -> t.Expr:
    """Build `set item | item in whole && condition`."""
    return set_comprehension(item, all_of([compare(item, "in", whole), condition]))


def _demands_on_member(goal: Subgoal, item: t.Name) -> Iterator[t.Expr]:
    """Yield what the contract says of any one member, `item`: `r <= s` gives `item in s`, and `r !! s` `item !in s`."""
    target = goal.target
    for fact in goal.demands:
        match fact.claim:
            case t.Binary("<=" | "<" | "==", left, right) if left == target:
                claim = compare(item, "in", right)
            case t.Binary(">=" | ">" | "==", left, right) if right == target:
                claim = compare(item, "in", left)
            case t.Binary("!!", left, right) | t.Binary("==", t.Binary("*", left, right), t.Display(_, ())):
                claim = compare(item, "!in", right if left == target else left)
            case t.Binary("!in", left, right) if right == target:
                claim = compare(item, "!=", left)
            case _:
                continue
        demand = replace(fact, claim=claim).expr
        if not mentions(demand, target):
            yield demand
    yield from (fact.expr for fact in element_facts(goal.statements, target, item) if not mentions(fact.expr, target))


def _additions(goal: Subgoal) -> Iterator[Step]:
    """Yield steps that add the members which must be there."""
    target = goal.target

    def adding(more: t.Expr) -> Step:
        return lambda value: goal.space.simplify(combine(value, "+", replace_terms(more, {target: value})))

    for fact in goal.demands:
        match fact.claim:
            case t.Binary("<=", more, whole) | t.Binary(">=", whole, more) if whole == target and not fact.binders:
                yield goal.only_if(fact.premises, adding(more))
            case t.Binary("in", member, whole) if whole == target and not fact.binders:
                yield goal.only_if(fact.premises, adding(display(target.type, member)))
            case t.Binary("in", member, whole) if whole == target:
                yield adding(t.Comprehension("set", fact.binders, all_of(fact.premises), member, type=target.type))


def _precedes(space: PlannerWorkspace, a: t.Expr, b: t.Expr) -> t.Expr | None:
    """Build a test that orders two members. A set has no order of its own, so any fixed one decides which stay."""
    if a.type == STRING:
        return space.call("Precedes", a, b)
    if is_number(a.type) or a.type == CHAR:
        return compare(a, "<", b)
    constructors = list(space.program.constructors(a.type).values())
    if len(constructors) == 1 and constructors[0].fields:
        return _precedes(space, fields_of(a, constructors[0])[0], fields_of(b, constructors[0])[0])

    def rank(e: t.Expr) -> t.Expr:
        result = number(0)
        for position, constructor in enumerate(constructors):
            result = if_then_else(is_constructor(e, constructor.name), number(position), result)
        return result

    return compare(rank(a), "<", rank(b)) if constructors else None


def _cutting(goal: Subgoal, most: t.Expr) -> Step:
    """Return the step that keeps the `most` members which come first.

    r: set<int> ensures |r| <= 3
    -> set member | member in r && |set other | other in r && other < member| < 3
    """
    item = goal.space.variable("member", goal.target.type.args[0])
    other = goal.space.variable("other", item.type)
    is_before = _precedes(goal.space, other, item)

    def step(value: t.Expr) -> t.Expr:
        if is_before is None or is_empty(value):
            return value
        rank = length(_subset(value, other, is_before))
        return _subset(value, item, compare(rank, "<", most))

    return step


def _dropping_conflicts(goal: Subgoal, item: t.Name) -> Step:
    """Return the step that keeps the members which can stand together with each of those before them."""
    other = goal.space.variable("other", item.type)
    is_before = _precedes(goal.space, other, item) or TRUE
    # These facts can hold of a part of the result.
    facts = [f for f in goal.checks if f.binders or (isinstance(f.claim, t.Binary) and f.claim.op in ("!in", "||"))]

    def step(value: t.Expr) -> t.Expr:
        pair_fits = goal.test(display(goal.target.type, other, item), facts)
        has_no_conflict = ContractFact(pair_fits, (compare(other, "in", value), is_before), (binder_of(other),)).expr
        return value if is_empty(value) else _subset(value, item, has_no_conflict)

    return step


def multiset_option(goal: Subgoal) -> t.Expr:
    """Return the term for a multiset: its start, less what exceeds one that must hold it.

    r: multiset<int> ensures r <= stock
    -> r * stock
    """
    value = goal.start
    for fact in goal.demands:
        match fact.claim:
            case t.Binary("<=", part, whole) | t.Binary(">=", whole, part):
                if part == goal.target and fact.is_unconditional:
                    value = combine(value, "*", whole)
    return goal.after(goal.equations(), value)


def map_options(goal: Subgoal, solve: Solve) -> Iterator[t.Expr]:
    """Yield terms for a map, whose set of keys and whose values are solved for apart.

    r: map<int, int> ensures r.Keys <= allowed && forall k :: k in r ==> r[k] >= 0
    -> var keys := set member | ... member in allowed; map key | key in keys :: AtLeast(... r[key] ..., 0)
    """
    space, target, start = goal.space, goal.target, goal.start
    key = space.variable("key", target.type.args[0])
    value = space.variable("value", target.type.args[1])
    domain = space.variable("keys", Type("set", (key.type,)))
    about_keys = _contract_of_keys(goal, domain)
    each = goal.part(value, value, _contract_of_value(goal, key, value))

    # `bodies` are terms for the value at `key`, and `key_sets` are the starts for the set of keys.
    blank = space.default(value.type)
    given = space.variable("given", value.type)
    if is_empty(start):
        bodies = [let(given, blank, e) for e in solve(replace(each, start=blank))]
        key_sets = [display(domain.type)]
    else:
        old = if_then_else(compare(key, "in", start), element(start, key), blank)
        bodies = [let(given, old, e) for e in solve(replace(each, start=given))]
        key_sets = [keys(start)]
        if each.checks:
            # Or keep only the keys whose values are right after their repair, or before it.
            key_sets += [_subset(start, key, each.test(e)) for e in (bodies[0], old)]
    for key_set in key_sets:
        for chosen in solve(goal.part(domain, key_set, about_keys))[:2]:
            for body in bodies[:_VALUE_OPTIONS]:
                whole = t.Comprehension("map", (binder_of(key),), compare(key, "in", domain), body, type=target.type)
                result = display(target.type) if is_empty(chosen) else let(domain, chosen, whole)
                yield goal.after(goal.equations(), result)


def _contract_of_keys(goal: Subgoal, domain: t.Name) -> t.Expr:
    """Return what the contract says of a map's keys alone, said of the set `domain`."""

    def of_domain(n: t.Node) -> t.Node:
        match n:
            case t.Binary("in" | "!in", _, right) if right == goal.target:
                return replace(n, right=domain)
            case t.Unary("|", operand) if operand == goal.target:
                return length(domain)
        return domain if n == keys(goal.target) else n

    restated = (rewrite(fact.expr, of_domain) for fact in goal.statements)
    return all_of(e for e in restated if not mentions(e, goal.target))


def _contract_of_value(goal: Subgoal, key: t.Name, value: t.Name) -> t.Expr:
    """Return what the contract says of the value at one key that the map has, said of `value`."""
    target = goal.target
    of_value = {element(target, key): value, compare(key, "in", target): TRUE}
    restated = (replace_terms(fact.expr, of_value) for fact in element_facts(goal.statements, target, key))
    return all_of(goal.space.simplify(e) for e in restated if mentions(e, value) and not mentions(e, target))
