"""Repairs a set or a map: drops what is not allowed, adds what is missing, and mends a map's values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.types import BOOL, STRING, Type
from severa.lang.walk import rewrite
from severa.search.fallbacks.facts import Fact
from severa.search.fallbacks.needs import Need, Solve, Step
from severa.search.fallbacks.numbers import limits
from severa.search.fallbacks.terms import (
    TRUE,
    all_of,
    binder_of,
    choice,
    combine,
    compare,
    element,
    free,
    is_empty,
    is_number,
    keys,
    length,
    let,
    listed,
    members,
    mentions,
    number,
    put,
)

_VALUE_OPTIONS = 3
_MEMBER_OPTIONS = 12


def set_options(need: Need, solve: Solve) -> Iterator[t.Expr]:
    space, item = need.space, need.space.variable("member", need.target.type.args[0])
    allowed = Need(need.reader, item, item, all_of(_allowed(need, item)), (), need.cautious, need.depth + 1)

    def filtered(value: t.Expr) -> t.Expr:
        if is_empty(value) or not allowed.checks:
            return value
        return members(item, all_of([compare(item, "in", value), allowed.test(item)]))

    required = list(_required(need))
    sizes = [limit for limit in limits(need, length(need.target)) if not limit.fact.binders and not limit.loose]
    cuts = [need.where(limit.fact.guards, _cut(need, limit.value)) for limit in sizes if limit.op != ">="]
    plain = need.after([filtered, *cuts, *required, *need.equations()])
    yield plain
    if any(len(fact.binders) > 1 or fact.guards for fact in need.statements):
        yield need.after([filtered, *_unconflicted(need, item), *cuts, *required])
    if not free(need.seed):
        for one in solve(replace(allowed, seed=space.default(item.type)))[:_MEMBER_OPTIONS]:
            yield need.after(required, listed(need.target.type, one))


def _allowed(need: Need, item: t.Name) -> Iterator[t.Expr]:
    target = need.target
    for fact in need.demands:
        claim: t.Expr | None = None
        match fact.claim:
            case t.Binary("<=" | "<" | "==", left, right) if left == target:
                claim = compare(item, "in", right)
            case t.Binary(">=" | ">" | "==", left, right) if right == target:
                claim = compare(item, "in", left)
            case t.Binary("!!", left, right) | t.Binary("==", t.Binary("*", left, right), t.Display(_, ())):
                claim = compare(item, "!in", right if left == target else left)
            case t.Binary("!in", left, right) if right == target:
                claim = compare(item, "!=", left)
        if claim and not mentions(found := replace(fact, claim=claim).expr, target):
            yield found
    yield from (f.expr for f in need.reader.of_elements(need.statements, target, item) if not mentions(f.expr, target))


def _required(need: Need) -> Iterator[Step]:
    target = need.target
    for fact in need.demands:
        match fact.claim:
            case t.Binary("<=", more, whole) | t.Binary(">=", whole, more) if whole == target and not fact.binders:
                yield need.where(fact.guards, _added(need, more))
            case t.Binary("in", one, whole) if whole == target and not fact.binders:
                yield need.where(fact.guards, _added(need, listed(target.type, one)))
            case t.Binary("in", one, whole) if whole == target:
                yield _added(need, t.Comprehension("set", fact.binders, all_of(fact.guards), one, type=target.type))


def _added(need: Need, more: t.Expr) -> Step:
    return lambda value: need.space.simplify(combine(value, "+", put(more, {need.target: value})))


def _precedes(need: Need, a: t.Expr, b: t.Expr) -> t.Expr | None:
    """A set has no order of its own, so any fixed one decides which members stay."""
    if a.type == STRING:
        return need.space.call("Precedes", a, b)
    if is_number(a.type) or a.type.name == "char":
        return compare(a, "<", b)
    constructors = need.space.program.constructors(a.type)
    if len(constructors) == 1 and (fields := next(iter(constructors.values())).fields):
        return _precedes(need, *(t.Field(e, fields[0].name, type=fields[0].type) for e in (a, b)))
    if constructors:
        ranks: list[t.Expr] = [number(0), number(0)]
        for rank, name in enumerate(constructors):
            ranks = [
                choice(t.Field(e, f"{name}?", type=BOOL), number(rank), r) for e, r in zip((a, b), ranks, strict=True)
            ]
        return compare(ranks[0], "<", ranks[1])
    return None


def _cut(need: Need, most: t.Expr) -> Step:
    item, other = (need.space.variable(stem, need.target.type.args[0]) for stem in ("member", "other"))
    before = _precedes(need, other, item)

    def step(value: t.Expr) -> t.Expr:
        if before is None or is_empty(value):
            return value
        rank = length(members(other, all_of([compare(other, "in", value), before])))
        return members(item, all_of([compare(item, "in", value), compare(rank, "<", most)]))

    return step


def _unconflicted(need: Need, item: t.Name) -> Iterator[Step]:
    """Keep the members that can stand together with all those before them."""
    other = need.space.variable("other", item.type)
    before = _precedes(need, other, item)
    ceilings = [f for f in need.checks if f.binders or (isinstance(f.claim, t.Binary) and f.claim.op in ("!in", "||"))]

    def step(value: t.Expr) -> t.Expr:
        pair = need.test(listed(need.target.type, other, item), ceilings)
        peace = Fact(pair, (compare(other, "in", value), before or TRUE), (binder_of(other),)).expr
        return value if is_empty(value) else members(item, all_of([compare(item, "in", value), peace]))

    yield step


def bag_option(need: Need) -> t.Expr:
    """A multiset, less what exceeds one that must hold it."""
    value = need.seed
    for fact in need.demands:
        match fact.claim:
            case t.Binary("<=", part, whole) | t.Binary(">=", whole, part) if part == need.target and fact.is_plain:
                value = combine(value, "*", whole)
    return need.after(need.equations(), value)


def map_options(need: Need, solve: Solve) -> Iterator[t.Expr]:
    space, target, seed = need.space, need.target, need.seed
    key, value = (space.variable(stem, type) for stem, type in zip(("key", "value"), target.type.args, strict=True))
    domain = space.variable("keys", Type("set", (key.type,)))

    def of_keys(n: t.Node) -> t.Node:
        match n:
            case t.Binary("in" | "!in", _, right) if right == target:
                return replace(n, right=domain)
            case t.Unary("|", operand) if operand == target:
                return length(domain)
        return domain if n == keys(target) else n

    about_keys = all_of(e for fact in need.statements if not mentions(e := rewrite(fact.expr, of_keys), target))
    entries = [fact.expr for fact in need.reader.of_elements(need.statements, target, key)]

    stated = (put(e, {element(target, key): value, compare(key, "in", target): TRUE}) for e in entries)
    about_values = all_of(space.simplify(e) for e in stated if mentions(e, value) and not mentions(e, target))
    values = Need(need.reader, value, value, about_values, (), need.cautious, need.depth + 1)

    blank, given = space.default(value.type), space.variable("given", value.type)
    old = blank if is_empty(seed) else choice(compare(key, "in", seed), element(seed, key), blank)
    mended = [let(given, old, e) for e in solve(replace(values, seed=blank if is_empty(seed) else given))]
    starts = [listed(domain.type) if is_empty(seed) else keys(seed)]
    if not is_empty(seed) and values.checks:
        starts += [members(key, all_of([compare(key, "in", seed), values.test(e)])) for e in (mended[0], old)]
    for start in starts:
        for chosen in solve(Need(need.reader, domain, start, about_keys, (), need.cautious, need.depth + 1))[:2]:
            for body in mended[:_VALUE_OPTIONS]:
                whole = t.Comprehension("map", (binder_of(key),), compare(key, "in", domain), body, type=target.type)
                yield need.after(
                    need.equations(), listed(target.type) if is_empty(chosen) else let(domain, chosen, whole)
                )
