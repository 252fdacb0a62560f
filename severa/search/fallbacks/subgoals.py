"""A subgoal, which is one unknown with its contract, and the steps from which the solver builds a value for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from severa.analysis.terms import (
    all_of,
    combine,
    compare,
    element,
    free_names,
    if_then_else,
    in_range,
    lambda_,
    length,
    let,
    mentions,
    number,
    replace_terms,
    unique,
    uses,
)
from severa.lang import tree as t
from severa.lang.types import INT, NAT, REAL
from severa.lang.walk import variable
from severa.search.fallbacks.facts import ContractFact, ContractReader
from severa.search.fallbacks.linear import solve_for
from severa.search.fallbacks.pruning import definedness, total_test
from severa.search.fallbacks.workspace import PlannerWorkspace

Step = Callable[[t.Expr], t.Expr]
"""Takes the term for the value so far, and gives the term for a better one."""


@dataclass(frozen=True)
class Subgoal:
    """The task of finding a value for `target` that meets `contract` and stays close to `start`.

    Rules read the contract through four views. For `r <= n || vip`, with the target `r`:

    facts        all that it says, in pieces: `r <= n || vip`
    demands      what the target can do about them, for rules to match: `!vip ==> r <= n`
    statements   the demands, and the quantified facts about the target's elements
    checks       the facts that code can test, once the target has a value
    """

    reader: ContractReader
    target: t.Name
    start: t.Expr
    contract: t.Expr
    later: tuple[str, ...] = ()
    """Unknowns that get their values after this one."""
    cautious: bool = False
    """Whether a repair must keep the value's meaning. It is set where the value can be given up instead, as an element
    can be dropped: a wrong order number must not become the nearest right one."""
    depth: int = 0
    """How many larger values this one is a part of."""

    @property
    def space(self) -> PlannerWorkspace:
        return self.reader.space

    @cached_property
    def is_repair(self) -> bool:
        """Whether the value starts from something given, such as a sample, and not from a constant."""
        return bool(free_names(self.start))

    def part(self, target: t.Name, start: t.Expr, contract: t.Expr) -> Subgoal:
        """Return the subgoal for a part of this value."""
        return Subgoal(self.reader, target, start, contract, cautious=self.cautious, depth=self.depth + 1)

    @cached_property
    def facts(self) -> list[ContractFact]:
        return self.reader.unfolded_facts(self.contract, [self.target.name, *self.later])

    @cached_property
    def demands(self) -> list[ContractFact]:
        """Each thing that the target can do for the contract, given what is known by now."""
        found = self.reader.demands(self.facts, self.target)
        return [fact for fact in found if not uses(fact.expr, self.later) and mentions(fact.claim, self.target)]

    @cached_property
    def statements(self) -> list[ContractFact]:
        """The demands, and the facts that only range over the target, such as `forall x :: x in target ==> ...`."""
        ranging = [fact for fact in self.facts if fact.binders and self._is_ready(fact)]
        return unique([*self.demands, *ranging])

    @cached_property
    def checks(self) -> list[ContractFact]:
        """The facts that can be tested once the target has a value, as far as possible in the spec's own words."""
        facts = self.reader.unfolded_facts(self.contract, [self.target.name, *self.later], self.reader.triggers)
        return [fact for fact in facts if self._is_ready(fact) and self.space.can_run(fact.expr)]

    def _is_ready(self, fact: ContractFact) -> bool:
        """Whether the fact is about the target, and waits for no later unknown."""
        return mentions(fact.expr, self.target) and not uses(fact.expr, self.later)

    def test(self, value: t.Expr, facts: Iterable[ContractFact] | None = None) -> t.Expr:
        """Build the test of whether a value meets these facts, or else the `checks`."""
        if facts is None:
            facts = self.checks
        return self._test_at(value, all_of(fact.expr for fact in facts))

    def _test_at(self, value: t.Expr, condition: t.Expr) -> t.Expr:
        return total_test(self.space, self.space.substituted(condition, self.target, value))

    def predicate(self, facts: Iterable[ContractFact] | None = None) -> t.Expr:
        """Build the same test as a lambda."""
        value = self.space.variable("x", self.target.type)
        return lambda_(value, self.test(value, facts))

    def apply(self, step: Step, value: t.Expr) -> t.Expr:
        """Build `step(value)`, with the value computed only once."""
        if isinstance(value, t.Name | t.Literal) or value == self.space.program.default(value.type):
            return step(value)
        name = self.space.variable(self.target.name, value.type.widened())
        return let(name, value, step(name))

    def after(self, steps: Iterable[Step], start: t.Expr | None = None) -> t.Expr:
        """Build the value after these steps in turn, from `start` or else from the subgoal's own."""
        value = start or self.start
        for step in steps:
            value = self.apply(step, value)
        return value

    def only_if(self, premises: Iterable[t.Expr], step: Step) -> Step:
        """Return the step, taken only if the premises hold of the value so far.

        r: int ensures !vip ==> r <= 10
        -> if !vip then AtMost(r, 10) else r
        """
        condition = all_of(premises)
        return lambda value: if_then_else(self._test_at(value, condition), step(value), value)

    def first_fitting(self, values: list[t.Expr]) -> t.Expr:
        """Build the first of the values that passes the checks, or else the last: `if ok(a) then a else b`."""
        result = values[-1]
        for value in reversed(values[:-1]):
            result = self._or_else(value, result)
        return result

    def _or_else(self, value: t.Expr, other: t.Expr) -> t.Expr:
        return self.apply(lambda named: if_then_else(self.test(named), named, other), value)

    def equations(self) -> Iterator[Step]:
        """Yield a step for each demand of the form `target == value`."""
        for fact in self.demands:
            match fact.claim:
                case t.Binary("==", left, right) if self.target in (left, right) and not fact.binders:
                    value = right if left == self.target else left
                    if not mentions(value, self.target):
                        yield self.only_if(fact.premises, set_to(value))


Solve = Callable[[Subgoal], list[t.Expr]]
"""The solver, as the rules for a collection see it: they call it back for the elements."""


def set_to(value: t.Expr) -> Step:
    """Return the step that discards the value so far for this one."""
    return lambda _: value


def calling(space: PlannerWorkspace, name: str, *args: t.Expr) -> Step:
    """Return the step that hands the value to a library function."""
    return lambda value: space.call(name, value, *args)


@dataclass(frozen=True)
class SearchRange:
    """The values that `value` takes as `index` goes from `low` to before `high`."""

    index: t.Name
    low: t.Expr
    high: t.Expr
    value: t.Expr

    @property
    def has_index(self) -> t.Expr:
        """The condition that the index is in range."""
        return in_range(self.low, self.index, self.high)

    def at(self, index: t.Expr) -> t.Expr:
        """Build the value at an index."""
        return replace_terms(self.value, {self.index: index})


def range_of_collection(space: PlannerWorkspace, collection: t.Expr) -> SearchRange | None:
    """Return the members of a collection, if code can list them."""
    items = space.listing(collection)
    index = space.variable("k", INT)
    return SearchRange(index, number(0), length(items), element(items, index)) if items else None


def range_of_integers(space: PlannerWorkspace, least: t.Expr, greatest: t.Expr) -> SearchRange:
    """Return the integers between two bounds, both included."""
    index = space.variable("k", INT)
    return SearchRange(index, least, space.simplify(combine(greatest, "+", 1)), index)


def range_of_variable(space: PlannerWorkspace, binder: t.Binder, premises: Iterable[t.Expr]) -> SearchRange | None:
    """Return the values of a variable that the premises keep in a collection or between two integers."""
    name = variable(binder)
    lows: list[t.Expr] = []
    highs: list[t.Expr] = []
    for premise in premises:
        if isinstance(premise, t.Binary) and premise.op == "in" and premise.left == name:
            return range_of_collection(space, premise.right)
        if name.type.widened() == INT and (bound := solve_for(premise, name)):
            if bound.op == "<=":
                highs.append(bound.value)
            else:
                lows.append(bound.value)
    if name.type == NAT:
        lows.append(number(0))
    return range_of_integers(space, lows[0], highs[0]) if lows and highs else None


def search(
    space: PlannerWorkspace,
    among: SearchRange,
    fits: t.Expr,
    *,
    otherwise: t.Expr,
    cost: t.Expr | None = None,
    result: Step | None = None,
) -> t.Expr:
    """Build a search for the first index that `fits`, or for the one of least `cost`.

    Its value is that of the range there, or the `result` of that index if one is given. Over a list, it is:

        var at := FirstInRange(0, |xs|, k => fits); if at < |xs| then xs[at] else otherwise
    """
    at = space.variable("at", INT)
    if cost is None:
        call = space.call("FirstInRange", among.low, among.high, lambda_(among.index, total_test(space, fits)))
    else:
        # A lambda must be defined at every integer, and not only in the range.
        total_cost = if_then_else(definedness(space, cost), cost, number(0, cost.type))
        lambdas = lambda_(among.index, total_test(space, fits)), lambda_(among.index, total_cost)
        call = space.call("BestInRangeReal" if cost.type == REAL else "BestInRange", among.low, among.high, *lambdas)
    found = result(at) if result else among.at(at)
    return let(at, call, if_then_else(compare(at, "<", among.high), found, otherwise))
