"""What the solver asks of each kind of value, and the steps from which its answers are put together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from severa.lang import tree as t
from severa.lang.types import INT, REAL
from severa.lang.walk import variable
from severa.search.fallbacks.defined import defined, total
from severa.search.fallbacks.facts import Fact, Reader
from severa.search.fallbacks.linear import isolate
from severa.search.fallbacks.pruning import pruned
from severa.search.fallbacks.terms import (
    all_of,
    choice,
    combine,
    compare,
    element,
    lambda_,
    length,
    let,
    mentions,
    number,
    put,
    unique,
    uses,
)
from severa.search.fallbacks.workspace import Workspace

Step = Callable[[t.Expr], t.Expr]


@dataclass(frozen=True)
class Need:
    """A value for `target` that meets `contract` and stays close to `seed`."""

    reader: Reader
    target: t.Name
    seed: t.Expr
    contract: t.Expr
    later: tuple[str, ...] = ()
    """Unknowns that get their values after this one."""
    cautious: bool = False
    """The value belongs to one choice among several. Better to give that up than to aim it at something else."""
    depth: int = 0

    @property
    def space(self) -> Workspace:
        return self.reader.space

    @cached_property
    def facts(self) -> list[Fact]:
        names = [self.target.name, *self.later]
        return self.reader.facts(self.reader.unfold(self.contract, names), names)

    @cached_property
    def demands(self) -> list[Fact]:
        """Each thing that the target can do for the contract, given what is known by now."""
        found = self.reader.readings(self.facts, self.target)
        return [fact for fact in found if not uses(fact.expr, self.later) and mentions(fact.claim, self.target)]

    @cached_property
    def statements(self) -> list[Fact]:
        """The demands, and the facts that only range over the target, such as `forall x :: x in target ==> ...`."""
        ranging = (
            f for f in self.facts if f.binders and mentions(f.expr, self.target) and not uses(f.expr, self.later)
        )
        return unique([*self.demands, *ranging])

    @cached_property
    def checks(self) -> list[Fact]:
        """The facts that can be tested once the target has a value, as far as possible in the spec's own words."""
        names = [self.target.name, *self.later]
        facts = self.reader.facts(self.reader.unfold(self.contract, names, self.reader.triggers), names)
        ready = (fact for fact in facts if mentions(fact.expr, self.target) and not uses(fact.expr, self.later))
        return [fact for fact in ready if self.space.can_run(fact.expr)]

    def test(self, value: t.Expr, facts: Iterable[Fact] | None = None) -> t.Expr:
        stated = all_of(fact.expr for fact in (self.checks if facts is None else facts))
        return total(self.space, self.space.simplify(put(stated, {self.target: value})))

    def predicate(self, facts: Iterable[Fact] | None = None) -> t.Expr:
        value = self.space.variable("x", self.target.type)
        return lambda_(value, self.test(value, facts))

    def using(self, value: t.Expr, step: Step) -> t.Expr:
        """`step(value)`, with the value worked out once."""
        if isinstance(value, t.Name | t.Literal) or value == self.space.program.default(value.type):
            return step(value)
        name = self.space.variable(self.target.name, value.type.widened())
        return let(name, value, step(name))

    def after(self, steps: Iterable[Step], start: t.Expr | None = None) -> t.Expr:
        value = start or self.seed
        for step in steps:
            value = self.using(value, step)
        return value

    def where(self, guards: Iterable[t.Expr], step: Step) -> Step:
        """The step, taken only if the guards hold of the value so far."""
        condition = all_of(guards)

        def guarded(value: t.Expr) -> t.Expr:
            test = total(self.space, self.space.simplify(put(condition, {self.target: value})))
            return choice(test, step(value), value)

        return guarded

    def first_fitting(self, values: list[t.Expr]) -> t.Expr:
        """The first of the values that passes the checks, or else the last."""
        result = values[-1]
        for value in reversed(values[:-1]):
            result = self._or_else(value, result)
        return result

    def _or_else(self, value: t.Expr, other: t.Expr) -> t.Expr:
        return self.using(value, lambda v: choice(self.test(v), v, other))

    def equations(self) -> Iterator[Step]:
        """A step for each demand that names the value outright."""
        for fact in self.demands:
            match fact.claim:
                case t.Binary("==", left, right) if self.target in (left, right) and not fact.binders:
                    if not mentions(value := right if left == self.target else left, self.target):
                        yield self.where(fact.guards, always(value))


Solve = Callable[[Need], list[t.Expr]]


def always(value: t.Expr) -> Step:
    return lambda _: value


def calling(space: Workspace, name: str, *args: t.Expr) -> Step:
    """The step that hands the value to a library function."""
    return lambda value: space.call(name, value, *args)


@dataclass(frozen=True)
class Span:
    """The values that `value` takes as `index` goes from `low` to before `high`."""

    index: t.Name
    low: t.Expr
    high: t.Expr
    value: t.Expr

    def at(self, index: t.Expr) -> t.Expr:
        return put(self.value, {self.index: index})


def span_of(space: Workspace, collection: t.Expr) -> Span | None:
    items, index = space.listing(collection), space.variable("k", INT)
    return Span(index, number(0), length(items), element(items, index)) if items else None


def range_of(space: Workspace, binder: t.Binder, conditions: Iterable[t.Expr]) -> Span | None:
    """The values of a variable that the conditions keep in a collection or between two integers."""
    name, low, high = variable(binder), list[t.Expr](), list[t.Expr]()
    for condition in conditions:
        if isinstance(condition, t.Binary) and condition == compare(name, "in", condition.right):
            return span_of(space, condition.right)
        if name.type.widened() == INT and (bound := isolate(condition, name)):
            (high if bound.op == "<=" else low).append(bound.value)
    low += [number(0)] * (name.type != INT)
    index = space.variable("k", INT)
    return Span(index, low[0], space.simplify(combine(high[0], "+", 1)), index) if low and high else None


def search(space: Workspace, span: Span, fits: t.Expr, cost: t.Expr | None, found: Step, other: t.Expr) -> t.Expr:
    """`found` of the first index that fits, or of the one that costs least; `other` if none fits."""
    at = space.variable("at", INT)
    if cost is None:
        call = space.call("FirstInRange", span.low, span.high, lambda_(span.index, total(space, fits)))
    else:
        safe = choice(pruned(space, defined(space, cost)), cost, number(0, cost.type))
        call = space.call(
            "BestInRange" + "Real" * (cost.type == REAL),
            span.low,
            span.high,
            *(lambda_(span.index, e) for e in (total(space, fits), safe)),
        )
    return let(at, call, choice(compare(at, "<", span.high), found(at), other))
