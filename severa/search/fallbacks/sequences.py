"""The solver's rules for a text or a list: its elements, their order, its ends, its length and its sum.

A term is a pipeline of steps, with one for each kind of fact that the contract has:

    r: string ensures |r| <= 80
    -> Truncate(r, 80)

    r: seq<int> ensures |r| <= 3 && forall x :: x in r ==> x >= 0
    -> Truncate(Filter(r, x => x >= 0), 3)
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from severa.analysis.terms import (
    ORDERS,
    TRUE,
    all_of,
    as_real,
    combine,
    compare,
    conjuncts,
    display,
    element,
    if_then_else,
    in_range,
    is_empty,
    is_number,
    lambda_,
    length,
    let,
    mentions,
    minus,
    number,
    numeric_value,
    replace_terms,
    tabulate,
    text,
    unique,
    uses,
)
from severa.lang import tree as t
from severa.lang.types import CHAR, INT, STRING
from severa.lang.walk import walk
from severa.search.fallbacks.facts import ContractFact, element_facts
from severa.search.fallbacks.linear import linear_form
from severa.search.fallbacks.pruning import pruned
from severa.search.fallbacks.scalars import DemandedBound, demanded_bounds
from severa.search.fallbacks.sequence_parts import PieceRules, SumRules
from severa.search.fallbacks.subgoals import Solve, Step, Subgoal, calling
from severa.search.fallbacks.workspace import NO_ANSWER

_ELEMENT_OPTIONS = 3


class SequenceRules:
    """Proposes terms for one subgoal whose target is a sequence."""

    def __init__(self, goal: Subgoal, solve: Solve) -> None:
        self._goal = goal
        self._solve = solve
        self._space = goal.space
        self._target = goal.target
        self._type = goal.target.type
        # Stand-ins for one position and the element there, of which `_each` speaks.
        self._index = self._space.variable("i", INT)
        self._item = self._space.variable("item", self._type.args[0])
        self._lengths = self._length_bounds()
        self._exact_size = next((b.value for b in self._lengths if b.op == "==" and b.fact.is_unconditional), None)
        self._least_size = next((b.value for b in self._lengths if b.op != "<="), None)
        self._each = self._element_subgoal()

    def _length_bounds(self) -> list[DemandedBound]:
        """Return the bounds on the length. `r != []` counts as `|r| >= 1`."""
        goal = self._goal
        bounds = [
            bound
            for bound in demanded_bounds(goal, length(self._target))
            if not bound.fact.binders and not (bound.is_optional and bound.op == "<=")
        ]
        is_not_empty = compare(self._target, "!=", display(self._type))
        for fact in goal.demands:
            if fact.claim == is_not_empty and not fact.binders:
                bounds.append(DemandedBound(">=", number(1), fact, is_optional=False))
        return bounds

    def _element_subgoal(self) -> Subgoal:
        """Return the subgoal for the element at `_index`, from what the contract says of that element alone."""
        goal, target, item = self._goal, self._target, self._item
        count = self._exact_size or length(target)
        facts = element_facts(goal.statements, target, self._index)
        about_item = [replace_terms(fact.expr, {element(target, self._index): item}) for fact in facts]
        stated = all_of(replace_terms(e, {length(target): count}) for e in about_item)
        stated = pruned(self._space, stated, [in_range(number(0), self._index, count)])
        contract = all_of(e for e in conjuncts(stated) if mentions(e, item) and not mentions(e, target))
        # An element that can be dropped is not swapped for another.
        cautious = goal.is_repair and (goal.cautious or not self._exact_size)
        return replace(goal.part(item, item, contract), cautious=cautious)

    @cached_property
    def _relates_elements(self) -> bool:
        """Whether some demand reads the sequence at two positions, as `r[i] < r[j]` does."""
        return any(len(self._positions(fact.expr)) > 1 for fact in self._goal.demands)

    @property
    def _blank(self) -> t.Expr:
        """What stands for an element that is missing."""
        return t.Literal("char", ".", type=CHAR) if self._type == STRING else self._space.default(self._item.type)

    def _positions(self, e: t.Expr) -> list[t.Expr]:
        """Return the positions at which a term reads the target."""
        return unique(entry.index for entry in self._entries(e))

    def _entries(self, e: t.Expr) -> list[t.Index]:
        return [n for n in walk(e) if isinstance(n, t.Index) and n.target == self._target]

    def options(self) -> Iterator[t.Expr]:
        """Yield terms, the likeliest first. Each is a pipeline: elements, relations, order, length, ends and sum."""
        goal = self._goal
        sums = SumRules(goal, self._each, self._index, self._exact_size)
        # With no sample, a list that may not be empty is built from nothing.
        if self._least_size and is_empty(goal.start):
            yield from self._patterns(self._least_size, sums)
        if self._exact_size and is_empty(goal.start) and self._relates_elements:
            yield from sums.options(self._repairing_each(0)(goal.start))
        pieces = PieceRules(goal, self._lengths)
        resizing = list(self._resizing())
        endings = [*pieces.endings(), *goal.equations()]
        # A wrong element is either repaired in its place or dropped. The rest of the pipeline starts from each result.
        dropping = [] if self._exact_size else self._filtering()
        repaired = [goal.after([*self._permuting(), step, *dropping]) for step in self._element_repairs()]
        filtered = goal.after([*self._permuting(), *self._filtering()])
        # Where each position has a meaning, to drop an element would give the next one its place.
        is_positional = self._exact_size and not self._relates_elements and self._type != STRING
        if repaired and (is_positional or self._type == STRING):
            starts = repaired
        elif self._exact_size:
            starts = [*repaired, filtered]
        else:
            starts = [filtered, *repaired]
        for start in unique(starts):
            ways_to_relate: Iterable[list[Step]] = [[]] if is_positional else self._relation_steps()
            for relating in ways_to_relate:
                steps = [*pieces.redactions(), *relating, *self._sorting(), *pieces.additions()]
                has_its_size = self._exact_size and start in repaired and not steps
                if not has_its_size:
                    steps += resizing
                yield from sums.options(goal.after([*steps, *endings], start))

    def _patterns(self, count: t.Expr, sums: SumRules) -> Iterator[t.Expr]:
        """Yield lists whose elements depend on their position: all to the first, counting up, or taking turns."""
        index = self._index
        if first_takes_all := sums.first_takes_all():
            each = replace(self._each, start=self._blank, contract=all_of([self._each.contract, first_takes_all]))
            yield from (tabulate(count, index, body) for body in self._solve(each)[:2])
        if not self._relates_elements:
            return
        for items in self._sources():
            if isinstance(items, t.Display) and (known_count := numeric_value(count)) is not None:
                yield display(self._type, *items.items[: int(known_count)])
            for position in (index, combine(index, "%", 2), combine(index, "%", length(items))):
                yield tabulate(count, index, element(items, position))

    # Single elements

    def _filtering(self) -> list[Step]:
        """Return the step that drops each element which is wrong wherever it stands, if any can be."""
        checks = [fact for fact in self._each.checks if not mentions(fact.expr, self._index)]
        return [calling(self._space, "Filter", self._each.predicate(checks))] if checks else []

    def _element_repairs(self) -> list[Step]:
        """Return alternative steps that repair every element, the likeliest first."""
        if not self._each.demands and not self._exact_size:
            return []
        return [self._repairing_each(rank) for rank in range(_ELEMENT_OPTIONS)]

    def _repairing_each(self, rank: int) -> Step:
        """Return the step that repairs every element, by the solver's option of this rank.

        r: seq<int> ensures forall i :: 0 <= i < |r| ==> r[i] >= 0
        -> Filter(seq(|r|, i requires 0 <= i && i < |r| => AtLeast(r[i], 0)), x => x >= 0)
        """

        def step(value: t.Expr) -> t.Expr:
            if is_empty(value) and not self._exact_size:
                return value
            count = self._exact_size or length(value)
            given = self._space.variable("given", self._item.type)
            options = self._solve(replace(self._repairable(), start=self._blank if is_empty(value) else given))
            body = options[min(rank, len(options) - 1)]
            if is_empty(value) and not mentions(body, self._index):
                return self._space.call("EqualShares" if is_number(body.type) else "Repeat", body, count)
            old = element(value, self._index)
            if self._exact_size:
                old = if_then_else(compare(self._index, "<", length(value)), old, self._blank)
            return tabulate(count, self._index, let(given, old, body))

        return step

    def _repairable(self) -> Subgoal:
        """Return the element's subgoal, without `!=` and `!in` if it is a number that can be dropped instead.

        A number that is ruled out in that way is likely an identifier, and its neighbour means something else.
        """
        each = self._each
        if not (each.cautious and is_number(self._item.type)):
            return each

        def rules_out(claim: t.Expr) -> bool:
            return isinstance(claim, t.Binary) and claim.op in ("!=", "!in")

        return replace(each, contract=all_of(fact.expr for fact in each.facts if not rules_out(fact.claim)))

    # Relations between elements

    def _permuting(self) -> Iterator[Step]:
        """Yield steps that put a given list in the order that the sample suggests.

        r: seq<int> ensures multiset(r) == multiset(xs)
        -> Arrange(xs, r)
        """
        bag = t.Unary("multiset", self._target)
        for fact in self._goal.demands:
            match fact.claim:
                case t.Binary("==", t.Unary("multiset") as left, t.Unary("multiset") as right) if bag in (left, right):
                    items = (right if left == bag else left).operand
                    yield self._goal.only_if(fact.premises, self._arranging(items))

    def _arranging(self, items: t.Expr) -> Step:
        return lambda order: items if is_empty(order) else self._space.call("Arrange", items, order)

    def _relation_steps(self) -> Iterator[list[Step]]:
        """Yield ways to meet the facts that relate elements to each other, by dropping some.

            r: seq<int> ensures forall i, j :: 0 <= i < j < |r| ==> r[i] != r[j]
            -> Dedupe(r)
            -> KeepFitting([], r, x => forall i, j :: ... ==> x[i] != x[j])

        The second way serves any relation: it adds the elements one by one, and skips each that would break it.
        """
        goal, space = self._goal, self._space
        prefix_facts = [fact for fact in goal.checks if self._can_hold_of_a_part(fact)]
        yield [calling(space, "Dedupe")] if any(map(self._forbids_repeats, goal.demands)) else []
        if not prefix_facts:
            return
        if self._type == STRING:
            yield [calling(space, "TruncateToFit", goal.predicate(prefix_facts))]
            return
        fits = goal.predicate(map(self._at_present_positions, prefix_facts))

        def keep_fitting(value: t.Expr) -> t.Expr:
            return value if is_empty(value) else space.call("KeepFitting", display(self._type), value, fits)

        yield [*self._sorting(), keep_fitting]
        for source in self._sources():
            yield [self._filling(source, keep_fitting)]

    def _forbids_repeats(self, fact: ContractFact) -> bool:
        match fact.claim:
            case t.Binary("!=", t.Index(target)):
                return len(fact.binders) == 2 and target == self._target
        return False

    def _at_present_positions(self, fact: ContractFact) -> ContractFact:
        """Restrict a fact to the positions that a part of the result has so far."""
        present = (compare(position, "<", length(self._target)) for position in self._positions(fact.claim))
        return replace(fact, premises=(*fact.premises, *present))

    def _can_hold_of_a_part(self, fact: ContractFact) -> bool:
        """Whether the fact can hold of a part of the result, as far as its form shows.

        `|r| <= 3` can. `|r| >= 3`, `x in r`, an equation and a claim about a fixed position need the whole.
        """
        claim = fact.claim
        if any(claim == bound.fact.claim and bound.op != "<=" for bound in self._lengths):
            return False
        if isinstance(claim, t.Binary) and claim.op == "in" and claim.right == self._target:
            return False
        if isinstance(claim, t.Binary) and claim.op == "==" and not fact.binders:
            return False
        return all(uses(position, fact.bound_names) for position in self._positions(claim))

    def _sources(self) -> list[t.Expr]:
        """Return lists from which a result that is too short can be filled."""
        if self._least_size is None:
            return []
        # The collections that every element must be in.
        listed = []
        for fact in self._each.demands:
            if not fact.is_unconditional or mentions(fact.claim, self._index):
                continue
            match fact.claim:
                case t.Binary("in", member, domain) if member == self._item:
                    if items := self._space.listing(domain):
                        listed.append(items)
        if listed:
            return listed
        # Failing that, any values that differ from each other: integers that count up, or letters.
        if self._item.type == INT:
            lows = [b.value for b in demanded_bounds(self._each, self._item) if b.is_firm and b.op == ">="]
            counting = self._space.simplify(combine(lows[-1] if lows else number(0), "+", self._index))
            return [tabulate(self._least_size, self._index, counting)]
        return [display(self._type, *map(text, "abcdefghij"))] if self._item.type == STRING else []

    def _filling(self, source: t.Expr, keep_fitting: Step) -> Step:
        """Return the step that keeps the elements which fit, and takes from `source` as many more as are needed."""
        space = self._space

        def fill(kept: t.Expr) -> t.Expr:
            more = keep_fitting(space.simplify(combine(kept, "+", source)))
            enough = space.call("AtLeast", space.simplify(length(kept)), self._least_size or number(0))
            return space.call("Truncate", more, enough)

        return lambda value: self._goal.apply(fill, keep_fitting(value))

    def _sorting(self) -> list[Step]:
        """Return a sort by the first key that a fact compares between two positions, if there is one.

        r: seq<int> ensures forall i, j :: 0 <= i < j < |r| ==> r[i] <= r[j]
        -> SortBy(r, item => item as real)
        """
        for fact in self._goal.demands:
            claim = fact.claim
            if not (fact.binders and isinstance(claim, t.Binary) and claim.op in ORDERS and is_number(claim.left.type)):
                continue
            lefts, rights = self._entries(claim.left), self._entries(claim.right)
            if not lefts or not rights or lefts[0] == rights[0]:
                continue
            key = replace_terms(claim.left, {lefts[0]: self._item})
            if not uses(key, [*fact.bound_names, self._target.name]):
                is_rising = ("<" in claim.op) == _is_earlier(lefts[0].index, rights[0].index, fact)
                key = as_real(key if is_rising else minus(key))
                total_key = if_then_else(self._space.well_formed(key), key, number(0, key.type))
                return [calling(self._space, "SortBy", lambda_(self._item, total_key))]
        return []

    # Length

    def _resizing(self) -> Iterator[Step]:
        """Yield steps that pad the sequence to its least length, and then cut it to its greatest.

        r: seq<int> ensures |r| >= n
        -> Pad(r, n, 0)

        r: string ensures |r| > 0
        -> if r == "" then "(no answer)" else r
        """
        filler = self._solve(replace(self._each, start=self._blank, cautious=False))[0]
        filler = replace_terms(filler, {self._index: number(0)})
        for bound in sorted(self._lengths, key=lambda bound: bound.op == "<="):
            if bound.op != "<=":
                yield self._goal.only_if(bound.fact.premises, self._padding(bound.value, filler))
            if bound.op != ">=":
                yield self._goal.only_if(bound.fact.premises, calling(self._space, "Truncate", bound.value))

    def _padding(self, count: t.Expr, filler: t.Expr) -> Step:
        def step(value: t.Expr) -> t.Expr:
            if count == number(1) and self._allows_no_answer():
                # Someone may read it, and padding tells them nothing.
                return if_then_else(self._space.simplify(compare(value, "==", text(""))), NO_ANSWER, value)
            if count == number(1) and is_empty(value):
                return display(self._type, filler)
            return self._space.call("Pad", value, count, filler)

        return step

    def _allows_no_answer(self) -> bool:
        """Whether all that is asked of a text is a length, and one that `NO_ANSWER` has."""
        met = {b.fact for b in self._lengths if self._space.simplify(compare(length(NO_ANSWER), b.op, b.value)) == TRUE}
        return self._type == STRING and set(self._goal.statements) <= met


def _is_earlier(left: t.Expr, right: t.Expr, fact: ContractFact) -> bool:
    """Whether the left position comes before the right one. It is taken to, unless the fact shows otherwise."""
    gap = linear_form(right).minus(linear_form(left))
    if not gap.factors:
        return gap.offset > 0
    return not any(compare(right, op, left) in fact.premises for op in ("<", "<="))
