"""Moves a number into its bounds, onto its grid, or to the nearest value that is allowed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.types import INT, REAL
from severa.lang.walk import variable
from severa.search.fallbacks.facts import Fact
from severa.search.fallbacks.linear import isolate
from severa.search.fallbacks.needs import Need, Span, Step, always, calling, range_of, search
from severa.search.fallbacks.terms import (
    all_of,
    binder_of,
    choice,
    combine,
    compare,
    constant,
    free,
    mentions,
    negated,
    number,
    put,
    within,
)

# A day in minutes: far enough for most grids and calendars, and quick to search.
_FARTHEST = 1440
_MARGIN = Fraction(1, 100)


@dataclass(frozen=True)
class Limit:
    """`target op value`, as a fact demands it. A `loose` one is only one of several ways to meet that fact."""

    op: str
    value: t.Expr
    fact: Fact
    loose: bool

    @property
    def is_firm(self) -> bool:
        return self.fact.is_plain and not self.loose


def limits(need: Need, term: t.Expr) -> Iterator[Limit]:
    """The bounds on `term`, which is the target or a measure of it."""
    for fact in need.demands:
        loose = any(mentions(guard, need.target) for guard in fact.guards)
        for reading, optional in _comparisons(need, fact):
            if (bound := isolate(reading.claim, term)) and not mentions(bound.value, need.target):
                yield Limit(bound.op, need.space.simplify(bound.value), reading, loose or optional)


def _comparisons(need: Need, fact: Fact) -> Iterator[tuple[Fact, bool]]:
    match fact.claim:
        case t.Binary("!=", left, right) if left.type.widened() in (INT, REAL):
            yield from ((fact.given(compare(left, op, right)), True) for op in "<>")
        case t.Binary("!in", left, right) if left.type.widened() in (INT, REAL) and not fact.binders:
            other = need.space.variable("other", left.type.widened())
            each = replace(fact, binders=(binder_of(other),))
            yield from ((each.given(compare(left, op, other), compare(other, "in", right)), True) for op in "<>")
        case _:
            yield fact, False


def number_options(need: Need) -> Iterator[t.Expr]:
    every = list(limits(need, need.target))
    intricate = need.target.type == INT and sum(not limit.loose for limit in every) < len(need.demands)
    found = [limit for limit in every if not (need.cautious and _demands_something(limit))]
    tight = [limit for limit in found if not limit.loose]
    clamped = need.after(_steps(need, tight))
    single = [
        limit
        for limit in found
        if limit.loose and not limit.fact.binders and limit.fact in need.facts and limit.fact.guards
    ]
    gridded = need.after([*_steps(need, single, tight), *_steps(need, tight), *_grid(need, tight)])
    yield gridded
    yield clamped
    if intricate and need.checks and free(need.seed):
        yield need.using(
            gridded, calling(need.space, "NearestThatFits", number(0), number(_FARTHEST), need.predicate())
        )
    # A search of the whole range misses nothing, so it comes before the moves that give up on a gap.
    low, high = ([limit.value for limit in tight if limit.is_firm and limit.op == op] for op in (">=", "<="))
    if intricate and low and high and constant(need.seed) is not None:
        index = need.space.variable("k", INT)
        span = Span(index, low[0], need.space.simplify(combine(high[0], "+", 1)), index)
        yield search(need.space, span, need.test(index), None, span.at, need.seed)
    for direction in "><":
        pushed = [_unconditional(need, limit) for limit in found if limit.loose and direction in limit.op]
        if pushed:
            yield need.after([*_steps(need, [*tight, *pushed]), *_grid(need, tight)])
    yield from (limit.value for limit in tight if not limit.fact.binders and not free(need.seed))


def _demands_something(limit: Limit) -> bool:
    """`x > 0`. A choice with nothing in it, such as a refund of 0, is not nearly the least one that is allowed."""
    op, least = (">", 0) if limit.value.type == REAL else (">=", 1)
    return limit.op == op and constant(limit.value) == least


def _unconditional(need: Need, limit: Limit) -> Limit:
    guards = tuple(guard for guard in limit.fact.guards if not mentions(guard, need.target))
    return replace(limit, fact=replace(limit.fact, guards=guards))


def _steps(need: Need, found: list[Limit], around: list[Limit] | None = None) -> Iterator[Step]:
    for op in (">=", "<=", ">", "<", "=="):
        for limit in found:
            if limit.op == op and not limit.fact.binders:
                yield need.where(limit.fact.guards, _step(need, limit, around or found))
            elif limit.op == op and op != "==" and (step := _past_all(need, limit)):
                yield step


def _step(need: Need, limit: Limit, others: list[Limit]) -> Step:
    space, up = need.space, ">" in limit.op
    if limit.op == "==":
        return always(limit.value)
    if "=" in limit.op:
        return calling(space, "AtLeast" if up else "AtMost", limit.value)
    # A strict bound on a real has no nearest value, so go a little way in towards the opposite bounds.
    inside = combine(limit.value, "+" if up else "-", number(_MARGIN, REAL))
    for other in others:
        if other.op[0] == ("<" if up else ">") and not other.fact.binders:
            halfway = space.simplify(combine(combine(limit.value, "+", other.value), "/", 2))
            inside = need.using(
                inside, need.where(other.fact.guards, calling(space, "AtMost" if up else "AtLeast", halfway))
            )
    return lambda value: choice(compare(value, limit.op, limit.value), value, inside)


def _past_all(need: Need, limit: Limit) -> Step | None:
    """Meet a bound that holds for each of many values, by finding the hardest."""
    fact, space, up = limit.fact, need.space, ">" in limit.op
    span = range_of(space, fact.binders[0], fact.guards) if len(fact.binders) == 1 else None
    if span is None or any(mentions(e, need.target) for e in (*fact.guards, span.high, span.value)):
        return None
    each: dict[t.Expr, t.Expr] = {variable(fact.binders[0]): span.value}
    bound = put(limit.value, each)
    if "=" not in limit.op:
        bound = combine(bound, "+" if up else "-", number(_MARGIN, REAL))
    cost = t.Unary("-", bound, type=bound.type.widened()) if up else bound
    fits = all_of([within(span.low, span.index, span.high), *(put(guard, each) for guard in fact.guards)])

    def step(value: t.Expr) -> t.Expr:
        def past(at: t.Expr) -> t.Expr:
            return space.call("AtLeast" if up else "AtMost", value, put(bound, {span.index: at}))

        return search(space, span, fits, cost, past, value)

    return step


def _grid(need: Need, found: list[Limit]) -> Iterator[Step]:
    """For `x % m == r`: down to the grid, and one step up if that is too low."""
    for fact in need.demands:
        match fact.claim:
            case t.Binary("==", t.Binary("%", moved, spacing), rest) if not fact.binders:
                if mentions(moved, need.target) and not mentions(spacing, need.target):
                    excess = need.space.simplify(combine(combine(moved, "-", rest), "%", spacing))
                    yield need.where(fact.guards, _lowered(need, excess))
                    for limit in found:
                        if limit.op == ">=" and need.space.can_run(limit.fact.expr):
                            low = negated(limit.fact.given(compare(need.target, ">=", limit.value)).expr)
                            yield need.where([*fact.guards, low], _raised(spacing))


def _lowered(need: Need, excess: t.Expr) -> Step:
    return lambda value: need.space.simplify(combine(value, "-", put(excess, {need.target: value})))


def _raised(amount: t.Expr) -> Step:
    return lambda value: combine(value, "+", amount)
