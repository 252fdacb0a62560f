"""Puts into a text or a list the pieces that must be there, and takes out those that must not."""

from __future__ import annotations

from collections.abc import Iterator

from severa.lang import tree as t
from severa.lang.types import STRING, Type
from severa.lang.walk import children, variable, walk
from severa.search.fallbacks.defined import total
from severa.search.fallbacks.facts import Fact
from severa.search.fallbacks.needs import Need, Span, Step, calling, range_of
from severa.search.fallbacks.numbers import Limit
from severa.search.fallbacks.terms import (
    all_of,
    combine,
    compare,
    element,
    is_empty,
    lambda_,
    length,
    listed,
    mentions,
    negated,
    number,
    put,
    tabulate,
    unique,
    uses,
)


class Pieces:
    def __init__(self, need: Need, lengths: list[Limit]) -> None:
        self.need, self.lengths, self.space = need, lengths, need.space
        self.target, self.type = need.target, need.target.type
        self.item = self.space.variable("item", self.type.args[0])

    def without_forbidden(self) -> Iterator[Step]:
        """Take out the words that a fact forbids."""
        for fact in self.need.demands if self.type == STRING else ():
            if isinstance(fact.claim, t.Unary) or (isinstance(fact.claim, t.Binary) and fact.claim.op == "!="):
                for word in _other_texts(fact.claim, self.target):
                    binders = tuple(b for b in fact.binders if uses(word, [b.name]))
                    others = [self.target.name, *(b.name for b in fact.binders if b not in binders)]
                    range = all_of(guard for guard in fact.guards if not uses(guard, others))
                    words = Type("set", (STRING,))
                    if binders:
                        yield calling(self.space, "Redact", t.Comprehension("set", binders, range, word, type=words))
                    else:
                        yield self.need.where([range], calling(self.space, "Redact", listed(words, word)))

    def with_required(self) -> Iterator[Step]:
        """Put in front what must be there."""
        for fact in self.need.demands:
            front = None
            match fact.claim:
                case t.Binary("in", left, right) if right == self.target and not fact.binders:
                    front = listed(self.type, left)
                case t.Binary("in", left, right) if right == self.target and len(fact.binders) == 1:
                    if span := range_of(self.space, fact.binders[0], fact.guards):
                        yield self._completed(fact, left, span)
                case t.Binary("<=" | "<", left, right) if right == self.target:
                    front = left
                case t.Binary("==", t.Slice(whole, low, t.Expr()), right) if whole == self.target and low in (
                    None,
                    number(0),
                ):
                    front = right
                case t.Binary("==", left, right) if left == element(self.target, number(0)):
                    front = listed(self.type, right)
            if front and not fact.binders and not mentions(front, self.target):
                yield self._unless(fact, self._prefixed(front))

    def _completed(self, fact: Fact, member: t.Expr, span: Span) -> Step:
        name = variable(fact.binders[0])
        items = tabulate(span.high, span.index, put(member, {name: span.value}))
        wanted = put(all_of(fact.guards), {name: self.item}) if member == name else all_of([])

        def step(value: t.Expr) -> t.Expr:
            lacking = total(self.space, self.space.simplify(all_of([wanted, compare(self.item, "!in", value)])))
            return self.space.simplify(
                combine(value, "+", self.space.call("Filter", items, lambda_(self.item, lacking)))
            )

        return step

    def _prefixed(self, front: t.Expr) -> Step:
        return lambda value: self.space.simplify(combine(front, "+", value))

    def _unless(self, fact: Fact, step: Step) -> Step:
        """The step, taken if the fact is not yet true."""
        broken = self.need.where([*fact.guards, negated(self.need.test(self.target, [Fact(fact.claim)]))], step)
        return lambda value: (self.need.where(fact.guards, step) if is_empty(value) else broken)(value)

    def with_ending(self) -> Iterator[Step]:
        """Put at the back what must be there, and make room for it."""
        last = element(self.target, combine(length(self.target), "-", 1))
        for fact in self.need.demands:
            backs: list[t.Expr] = []
            match fact.claim:
                case t.Binary("==", left, right) if left == last:
                    backs = [listed(self.type, right)]
                case t.Binary("==", t.Slice(whole, t.Expr() as low, _), right) if (
                    whole == self.target and low != number(0)
                ):
                    backs = [right]
                case t.Call() | t.Comprehension("exists") if self.type == STRING and not _is_inside(
                    fact.claim, self.target
                ):
                    backs = _other_texts(fact.claim, self.target)
            for back in backs:
                if not fact.binders and not mentions(back, self.target) and self.space.can_run(fact.claim):
                    yield self._unless(fact, self._suffixed(back))

    def _suffixed(self, back: t.Expr) -> Step:
        def step(value: t.Expr) -> t.Expr:
            for limit in self.lengths:
                if limit.op != ">=" and limit.is_firm:
                    room = self.space.simplify(combine(limit.value, "-", length(back)))
                    value = self.space.call("Truncate", value, room)
            return self.space.simplify(combine(value, "+", back))

        return step


def _other_texts(e: t.Node, target: t.Name) -> list[t.Expr]:
    """The largest parts of a claim that are text and do not depend on the target."""
    if isinstance(e, t.Expr) and not mentions(e, target):
        return [e] if e.type == STRING and not is_empty(e) else []
    return unique(found for child in children(e) for found in _other_texts(child, target))


def _is_inside(claim: t.Expr, target: t.Name) -> bool:
    """Whether the claim looks for the target in another text."""
    return any(isinstance(n, t.Slice) and n.target != target for n in walk(claim))
