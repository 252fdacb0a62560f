"""The solver's rules for single values: a number that must be in bounds, and a choice from a collection."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from severa.analysis.terms import (
    ORDERS,
    all_of,
    bind,
    binder_of,
    combine,
    compare,
    conjuncts,
    display,
    fields_of,
    free_names,
    if_then_else,
    is_number,
    length,
    mentions,
    minus,
    negated,
    number,
    numeric_value,
    replace_terms,
    seq_of,
    tabulate,
    unique,
    uses,
)
from severa.lang import tree as t
from severa.lang.types import INT, REAL, STRING
from severa.lang.walk import walk
from severa.search.fallbacks.facts import ContractFact
from severa.search.fallbacks.linear import solve_for
from severa.search.fallbacks.subgoals import (
    SearchRange,
    Step,
    Subgoal,
    calling,
    range_of_collection,
    range_of_integers,
    range_of_variable,
    search,
    set_to,
)

# A day in minutes: far enough for most grids and calendars, and quick to search.
_FARTHEST = 1440
# How far inside a strict bound a real is put.
_MARGIN = number(Fraction(1, 100), REAL)
_MOST_RANGES = 3


@dataclass(frozen=True)
class DemandedBound:
    """`target op value`, as a fact demands it."""

    op: str
    value: t.Expr
    fact: ContractFact
    is_optional: bool
    """Whether it is only one of several ways to meet that fact."""

    @property
    def is_firm(self) -> bool:
        """Whether the bound always holds: it has no premise, no binder and no alternative."""
        return self.fact.is_unconditional and not self.is_optional

    @property
    def is_lower(self) -> bool:
        return ">" in self.op


def demanded_bounds(goal: Subgoal, term: t.Expr) -> Iterator[DemandedBound]:
    """Yield the bounds on `term`, which is the target or a measure of it.

    For the integer `r`, `2 * r <= n` gives `r <= n / 2`, and `r != n` gives the optional `r <= n - 1` and `r >= n + 1`.
    """
    for fact in goal.demands:
        has_way_out = any(mentions(premise, goal.target) for premise in fact.premises)
        alternatives = _as_inequalities(goal, fact)
        for comparison in alternatives or [fact]:
            bound = solve_for(comparison.claim, term)
            if bound and not mentions(bound.value, goal.target):
                is_optional = has_way_out or bool(alternatives)
                yield DemandedBound(bound.op, goal.space.simplify(bound.value), comparison, is_optional)


def _as_inequalities(goal: Subgoal, fact: ContractFact) -> list[ContractFact]:
    """Return the two ways to avoid some numbers, if that is what the fact demands: to be below them, or above."""
    match fact.claim:
        case t.Binary("!=", left, right) if is_number(left.type):
            return [fact.with_claim(compare(left, op, right)) for op in "<>"]
        case t.Binary("!in", left, right) if is_number(left.type) and not fact.binders:
            other = goal.space.variable("other", left.type.widened())
            each = replace(fact, binders=(binder_of(other),))
            return [each.with_claim(compare(left, op, other), compare(other, "in", right)) for op in "<>"]
    return []


# Numbers


def number_options(goal: Subgoal) -> Iterator[t.Expr]:
    """Yield terms that move a number into its bounds, onto its grid, or to the nearest value that is allowed.

    r: int ensures lo <= r <= hi
    -> AtMost(AtLeast(r, lo), hi)

    r: int ensures r != n
    -> NearestThatFits(r, 0, 1440, x => x != n)
    -> AtLeast(r, n + 1)
    """
    space = goal.space
    all_bounds = list(demanded_bounds(goal, goal.target))
    # If some demand on an integer is no bound, only a search may meet it.
    demands_as_bounds = sum(not bound.is_optional for bound in all_bounds)
    needs_search = goal.target.type == INT and demands_as_bounds < len(goal.demands)
    bounds = [bound for bound in all_bounds if not (goal.cautious and _is_above_zero(bound))]
    required = [bound for bound in bounds if not bound.is_optional]
    optional = [bound for bound in bounds if bound.is_optional]
    # Bounds that the contract itself states under a condition on the target, as in `r > 0 ==> r >= 5`.
    conditional = [
        bound for bound in optional if not bound.fact.binders and bound.fact in goal.facts and bound.fact.premises
    ]

    clamped = goal.after(_clamps(goal, required))
    on_grid = goal.after(
        [*_clamps(goal, conditional, around=required), *_clamps(goal, required), *_to_grid(goal, required)]
    )
    yield on_grid
    yield clamped
    if needs_search and goal.checks and goal.is_repair:
        yield goal.apply(calling(space, "NearestThatFits", number(0), number(_FARTHEST), goal.predicate()), on_grid)
    # A search of the whole range misses nothing, so it comes before the moves that give up on a gap.
    lows = [bound.value for bound in required if bound.is_firm and bound.op == ">="]
    highs = [bound.value for bound in required if bound.is_firm and bound.op == "<="]
    if needs_search and lows and highs and numeric_value(goal.start) is not None:
        among = range_of_integers(space, lows[0], highs[0])
        yield search(space, among, goal.test(among.index), otherwise=goal.start)
    # Go above everything that is to be avoided, or else below it.
    for direction in "><":
        if forced := [_forced(goal, bound) for bound in optional if direction in bound.op]:
            yield goal.after([*_clamps(goal, [*required, *forced]), *_to_grid(goal, required)])
    if not goal.is_repair:
        # With no sample to stay near, a bound itself is the plainest value.
        yield from (bound.value for bound in required if not bound.fact.binders)


def _is_above_zero(bound: DemandedBound) -> bool:
    """Whether the bound is `x > 0`. A cautious repair ignores it: a refund of 0 does not mean the smallest refund."""
    op, least = (">", 0) if bound.value.type == REAL else (">=", 1)
    return bound.op == op and numeric_value(bound.value) == least


def _forced(goal: Subgoal, bound: DemandedBound) -> DemandedBound:
    """Return an optional bound without the premises by which the target could escape it."""
    premises = tuple(premise for premise in bound.fact.premises if not mentions(premise, goal.target))
    return replace(bound, fact=replace(bound.fact, premises=premises))


def _clamps(goal: Subgoal, bounds: list[DemandedBound], around: list[DemandedBound] | None = None) -> Iterator[Step]:
    """Yield a step for each bound. One that clears a strict bound stays within those `around` it."""
    for op in (">=", "<=", ">", "<", "=="):
        for bound in bounds:
            if bound.op != op:
                continue
            if not bound.fact.binders:
                yield goal.only_if(bound.fact.premises, _clamp(goal, bound, around or bounds))
            elif op != "==" and (step := _clamp_to_all(goal, bound)):
                yield step


def _clamp(goal: Subgoal, bound: DemandedBound, others: list[DemandedBound]) -> Step:
    """Return the step that moves a number to within one bound.

    r: real ensures r > limit
    -> if r > limit then r else limit + 0.01
    """
    space = goal.space
    if bound.op == "==":
        return set_to(bound.value)
    if "=" in bound.op:
        return calling(space, "AtLeast" if bound.is_lower else "AtMost", bound.value)
    # A strict bound on a real has no nearest value, so go a little way in, and at most halfway to the opposite bounds.
    inside = combine(bound.value, "+" if bound.is_lower else "-", _MARGIN)
    opposite = "<" if bound.is_lower else ">"
    for other in others:
        if other.op.startswith(opposite) and not other.fact.binders:
            halfway = space.simplify(combine(combine(bound.value, "+", other.value), "/", 2))
            hold_back = calling(space, "AtMost" if bound.is_lower else "AtLeast", halfway)
            inside = goal.apply(goal.only_if(other.fact.premises, hold_back), inside)
    return lambda value: if_then_else(compare(value, bound.op, bound.value), value, inside)


def _clamp_to_all(goal: Subgoal, bound: DemandedBound) -> Step | None:
    """Meet a bound that holds for each of many values, by searching for the tightest.

    r: int ensures forall x :: x in xs ==> r >= x
    -> var at := BestInRange(0, |xs|, ... -xs[k] ...); if at < |xs| then AtLeast(r, xs[at]) else r
    """
    fact, space = bound.fact, goal.space
    among = range_of_variable(space, fact.binders[0], fact.premises) if len(fact.binders) == 1 else None
    if among is None or any(mentions(e, goal.target) for e in (*fact.premises, among.high, among.value)):
        return None
    limit = bind(bound.value, fact.binders, [among.value])
    if "=" not in bound.op:
        limit = combine(limit, "+" if bound.is_lower else "-", _MARGIN)
    cost = minus(limit) if bound.is_lower else limit
    applies = all_of([among.has_index, *(bind(premise, fact.binders, [among.value]) for premise in fact.premises)])

    def step(value: t.Expr) -> t.Expr:
        def clamped(at: t.Expr) -> t.Expr:
            return space.call("AtLeast" if bound.is_lower else "AtMost", value, replace_terms(limit, {among.index: at}))

        return search(space, among, applies, cost=cost, result=clamped, otherwise=value)

    return step


def _to_grid(goal: Subgoal, bounds: list[DemandedBound]) -> Iterator[Step]:
    """Meet each `x % m == remainder`: go down to the grid, and one step up if that is too low.

    r: int ensures r % 5 == 0
    -> r - r % 5
    """
    for fact in goal.demands:
        match fact.claim:
            case t.Binary("==", t.Binary("%", moved, spacing), remainder) if not fact.binders:
                if not mentions(moved, goal.target) or mentions(spacing, goal.target):
                    continue
                excess = goal.space.simplify(combine(combine(moved, "-", remainder), "%", spacing))
                yield goal.only_if(fact.premises, _lowering(goal, excess))
                for bound in bounds:
                    if bound.op == ">=" and goal.space.can_run(bound.fact.expr):
                        is_too_low = negated(bound.fact.with_claim(compare(goal.target, ">=", bound.value)).expr)
                        yield goal.only_if([*fact.premises, is_too_low], partial(combine, op="+", right=spacing))


def _lowering(goal: Subgoal, excess: t.Expr) -> Step:
    """Return the step that subtracts `excess`, which is a term in the target."""
    return lambda value: goal.space.simplify(combine(value, "-", replace_terms(excess, {goal.target: value})))


# Choices


def is_choice(goal: Subgoal) -> bool:
    """Whether the target names something, so that a value close to it is simply another thing."""
    for fact in goal.demands:
        for n in walk(fact.claim):
            match n:
                case t.Index(_, key) | t.Binary("in", key, _) if key == goal.target:
                    return True
    return bool(_choice_ranges(goal))


def choice_options(goal: Subgoal) -> Iterator[t.Expr]:
    """Yield terms that choose a value from a collection, or a position in one.

    A text is first respelt as the member that it resembles. A number goes to the nearest member.

        r: string ensures r in names
        -> Respell(r, names)

        r: int ensures r in xs
        -> if r in xs then r else var at := BestInRange(0, |xs|, ...); if at < |xs| then xs[at] else r
    """
    space = goal.space
    is_text = goal.target.type == STRING
    for among in _choice_ranges(goal)[:_MOST_RANGES]:
        if goal.is_repair:
            start = goal.start
            if is_text and among.low == number(0):
                start = space.call("Respell", start, tabulate(among.high, among.index, among.value))
                if goal.cautious or not goal.depth:
                    yield start
            yield from [goal.first_fitting([start, e]) for e in _searches(goal, among)]
        elif is_text and any(mentions(among.value, listed) for listed in space.listings.values()):
            continue  # `ListStrings` does not promise every member, so no proof could follow.
        else:
            searches = list(_searches(goal, among))
            first = among.at(among.low)
            # A part of a larger value must be right by itself, so there the first member is not the first choice.
            if goal.depth and len(goal.demands) > 1:
                yield from [*searches, first]
            else:
                yield from [first, *searches]


def _choice_ranges(goal: Subgoal) -> list[SearchRange]:
    """Return the ranges that the contract draws the target from."""
    space, target = goal.space, goal.target
    found: list[SearchRange | None] = []
    for fact in (fact for fact in goal.demands if not fact.binders):
        match fact.claim:
            case t.Binary("in", left, right) if left == target and not mentions(right, target):
                found.append(range_of_collection(space, right))
            case t.Comprehension("exists", [binder], _, body):
                found += _witness_ranges(goal, binder, conjuncts(body))
    # A text that may be this literal or that one.
    equations = (fact.claim for fact in goal.demands if isinstance(fact.claim, t.Binary) and fact.claim.op == "==")
    literals = unique(e.right for e in equations if e.left == target and isinstance(e.right, t.Literal))
    if target.type == STRING and len(literals) > 1:
        found.append(range_of_collection(space, display(seq_of(STRING), *literals)))
    # A position in a list.
    indexed: list[t.Expr] = []
    for fact in goal.facts:
        indexed += [n.target for n in walk(fact.expr) if isinstance(n, t.Index) and n.index == target]
    for items in unique(indexed):
        is_in_scope = free_names(items).keys() <= free_names(goal.contract).keys() and not uses(items, goal.later)
        if items.type.name == "seq" and is_in_scope:
            index = space.variable("k", INT)
            found.append(SearchRange(index, number(0), length(items), index))
    return [among for among in found if among and not mentions(among.value, target)]


def _witness_ranges(goal: Subgoal, binder: t.Binder, parts: list[t.Expr]) -> Iterator[SearchRange]:
    """For `exists x :: ... && target == f(x)`, yield the range of `f(x)`."""
    if among := range_of_variable(goal.space, binder, parts):
        for part in parts:
            if isinstance(part, t.Binary) and part.op == "==" and goal.target in (part.left, part.right):
                value = part.right if part.left == goal.target else part.left
                yield replace(among, value=bind(value, [binder], [among.value]))


def _searches(goal: Subgoal, among: SearchRange) -> Iterator[t.Expr]:
    """Yield searches for a member that fits: the one that was meant, the nearest, the best, and the first."""
    space, start = goal.space, goal.start
    fits = all_of([among.has_index, goal.test(among.value)])
    if goal.is_repair:
        constructors = list(space.program.constructors(start.type).values())
        if len(constructors) == 1 and constructors[0].fields:
            # A record's first field is usually its key.
            same_key = compare(fields_of(among.value, constructors[0])[0], "==", fields_of(start, constructors[0])[0])
            yield search(space, among, all_of([fits, same_key]), otherwise=start)
        if goal.cautious:
            return
        if is_number(start.type) and among.value != among.index:
            is_below = compare(among.value, "<", start)
            distance = if_then_else(is_below, combine(start, "-", among.value), combine(among.value, "-", start))
            yield search(space, among, fits, cost=distance, otherwise=start)
    for fact in goal.checks:
        if cost := _objective(goal, fact):
            constraints = [other for other in goal.checks if not _objective(goal, other)]
            is_feasible = all_of([among.has_index, goal.test(among.value, constraints)])
            cost = space.substituted(cost, goal.target, among.value)
            yield search(space, among, is_feasible, cost=cost, otherwise=start)
    yield search(space, among, fits, otherwise=start)


def _objective(goal: Subgoal, fact: ContractFact) -> t.Expr | None:
    """Return what is to be least, if the fact says that the target does at least as well as all others.

    For `forall x :: x in xs ==> r.price <= x.price` that is `r.price`. With `>=` it is `-r.price`.
    """
    claim = fact.claim
    if not (fact.binders and isinstance(claim, t.Binary) and claim.op in ORDERS and is_number(claim.left.type)):
        return None
    small, large = (claim.left, claim.right) if "<" in claim.op else (claim.right, claim.left)
    if not uses(small, fact.bound_names) and not mentions(large, goal.target):
        return small
    if not uses(large, fact.bound_names) and not mentions(small, goal.target):
        return minus(large)
    return None
