"""Chooses a value from a collection, or a position in one."""

from __future__ import annotations

from collections.abc import Iterator

from severa.lang import tree as t
from severa.lang.types import INT, STRING
from severa.lang.walk import variable, walk
from severa.search.fallbacks.facts import Fact
from severa.search.fallbacks.needs import Need, Span, range_of, search, span_of
from severa.search.fallbacks.terms import (
    ORDERS,
    all_of,
    choice,
    combine,
    compare,
    conjuncts,
    free,
    is_number,
    length,
    listed,
    mentions,
    number,
    put,
    seq_of,
    tabulate,
    unique,
    uses,
    within,
)


def is_chosen(need: Need) -> bool:
    """Whether the target names something, so that a value close to it is simply another thing."""
    return any(
        (isinstance(n, t.Index) and n.index == need.target)
        or (isinstance(n, t.Binary) and n.op == "in" and n.left == need.target)
        for fact in need.demands
        for n in walk(fact.claim)
    ) or bool(_spans(need))


def choice_options(need: Need) -> Iterator[t.Expr]:
    space = need.space
    for span in _spans(need)[:3]:
        fresh = not free(need.seed)
        if fresh and need.target.type == STRING and any(mentions(span.value, v) for v in space.listings.values()):
            continue  # `ListStrings` does not promise every member, so no proof could follow.
        seed = need.seed
        if need.target.type == STRING and not fresh and span.low == number(0):
            seed = space.call("Respell", seed, tabulate(span.high, span.index, span.value))
            if need.cautious or not need.depth:
                yield seed
        found = [e if fresh else need.first_fitting([seed, e]) for e in _searches(need, span, fresh)]
        # A part of a larger value must be right by itself, so there the first member is not the first choice.
        found[len(found) if need.depth and len(need.demands) > 1 else 0 : 0] = [span.at(span.low)] * fresh
        yield from found


def _spans(need: Need) -> list[Span]:
    space, target, found = need.space, need.target, list[Span | None]()
    for fact in need.demands:
        match fact.claim:
            case t.Binary("in", left, right) if left == target and not fact.binders and not mentions(right, target):
                found.append(span_of(space, right))
            case t.Comprehension("exists", [binder], _, body) if not fact.binders:
                span = range_of(space, binder, conjuncts(body))
                for part in conjuncts(body) if span else ():
                    if span and isinstance(part, t.Binary) and part.op == "==" and target in (part.left, part.right):
                        value = put(part.right if part.left == target else part.left, {variable(binder): span.value})
                        found.append(Span(span.index, span.low, span.high, value))
    equations = (fact.claim for fact in need.demands if isinstance(fact.claim, t.Binary) and fact.claim.op == "==")
    names = unique(e.right for e in equations if e.left == target and isinstance(e.right, t.Literal))
    if target.type == STRING and len(names) > 1:
        found.append(span_of(space, listed(seq_of(STRING), *names)))
    indexed = (n.target for f in need.facts for n in walk(f.expr) if isinstance(n, t.Index) and n.index == target)
    for items in unique(indexed):
        if (
            items.type.name == "seq"
            and free(items).keys() <= free(need.contract).keys()
            and not uses(items, need.later)
        ):
            index = space.variable("k", INT)
            found.append(Span(index, number(0), length(items), index))
    return [span for span in found if span and not mentions(span.value, target)]


def _searches(need: Need, span: Span, fresh: bool) -> Iterator[t.Expr]:
    space, seed = need.space, need.seed
    inside = within(span.low, span.index, span.high)
    fits = all_of([inside, need.test(span.value)])
    if not fresh:
        fields = [f for c in space.program.constructors(seed.type).values() for f in c.fields]
        for field in fields[:1] if len(space.program.constructors(seed.type)) == 1 else ():
            theirs, given = (t.Field(e, field.name, type=field.type) for e in (span.value, seed))
            yield search(space, span, all_of([fits, compare(theirs, "==", given)]), None, span.at, seed)
        if need.cautious:
            return
        if is_number(seed.type) and span.value != span.index:
            gap = combine(span.value, "-", seed)
            distance = choice(compare(span.value, "<", seed), combine(seed, "-", span.value), gap)
            yield search(space, span, fits, distance, span.at, seed)
    for fact in need.checks:
        if cost := _cost(need, fact):
            others = all_of([inside, need.test(span.value, (f for f in need.checks if not _cost(need, f)))])
            yield search(space, span, others, space.simplify(put(cost, {need.target: span.value})), span.at, seed)
    yield search(space, span, fits, None, span.at, seed)


def _cost(need: Need, fact: Fact) -> t.Expr | None:
    """What is to be least, if the fact says that the target does at least as well as all others."""
    claim = fact.claim
    if fact.binders and isinstance(claim, t.Binary) and claim.op in ORDERS and is_number(claim.left.type):
        small, large = (claim.left, claim.right) if "<" in claim.op else (claim.right, claim.left)
        if not uses(small, fact.bound) and not mentions(large, need.target):
            return small
        if not uses(large, fact.bound) and not mentions(small, need.target):
            return t.Unary("-", large, type=large.type.widened())
    return None
