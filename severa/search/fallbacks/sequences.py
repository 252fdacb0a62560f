"""Repairs a text or a list: its elements, their order, its ends, its length and its sum."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.types import CHAR, INT, STRING
from severa.lang.walk import walk
from severa.search.fallbacks.defined import defined
from severa.search.fallbacks.facts import Fact
from severa.search.fallbacks.linear import linear
from severa.search.fallbacks.needs import Need, Solve, Step, calling
from severa.search.fallbacks.numbers import Limit, limits
from severa.search.fallbacks.pieces import Pieces
from severa.search.fallbacks.pruning import pruned
from severa.search.fallbacks.shares import Shares
from severa.search.fallbacks.terms import (
    NO_ANSWER,
    ORDERS,
    TRUE,
    all_of,
    as_real,
    choice,
    combine,
    compare,
    conjuncts,
    constant,
    element,
    free,
    is_empty,
    is_number,
    lambda_,
    length,
    let,
    listed,
    mentions,
    number,
    put,
    tabulate,
    text,
    unique,
    uses,
    within,
)

_ELEMENT_OPTIONS = 3


class Sequences:
    def __init__(self, need: Need, solve: Solve) -> None:
        self.need, self.solve, self.space = need, solve, need.space
        self.target, self.type = need.target, need.target.type
        self.index, self.item = self.space.variable("i", INT), self.space.variable("item", self.type.args[0])
        self.lengths = [limit for limit in limits(need, length(self.target)) if not limit.fact.binders]
        self.lengths = [limit for limit in self.lengths if not limit.loose or limit.op != "<="]
        self.lengths += [
            Limit(">=", number(1), fact, False)
            for fact in need.demands
            if fact.claim == compare(self.target, "!=", listed(self.type)) and not fact.binders
        ]
        facts = need.reader.of_elements(need.statements, self.target, self.index)
        each = [put(fact.expr, {element(self.target, self.index): self.item}) for fact in facts]
        stated = all_of(put(e, {length(self.target): self._size or length(self.target)}) for e in each)
        stated = pruned(self.space, stated, [within(number(0), self.index, self._size or length(self.target))])
        kept = all_of(e for e in conjuncts(stated) if mentions(e, self.item) and not mentions(e, self.target))
        # An element that can be dropped is not swapped for another.
        cautious = bool(free(need.seed)) and (need.cautious or not self._size)
        self.element = Need(need.reader, self.item, self.item, kept, (), cautious, need.depth + 1)

    @property
    def _size(self) -> t.Expr | None:
        return next((limit.value for limit in self.lengths if limit.op == "==" and limit.fact.is_plain), None)

    @property
    def _least(self) -> t.Expr | None:
        return next((limit.value for limit in self.lengths if limit.op != "<="), None)

    @property
    def _relates_elements(self) -> bool:
        return any(len(unique(_positions(fact.expr, self.target))) > 1 for fact in self.need.demands)

    @property
    def _takes_words(self) -> bool:
        """Whether all that is asked of a text is a length, and one that `NO_ANSWER` has."""
        sized = (m.fact for m in self.lengths if self.space.simplify(compare(length(NO_ANSWER), m.op, m.value)) == TRUE)
        return self.type == STRING and set(self.need.statements) <= set(sized)

    def options(self) -> Iterator[t.Expr]:
        need, shares = self.need, Shares(self.need, self.element, self.index, self._size)
        if self._least and is_empty(need.seed):
            yield from self._patterns(self._least, shares)
        if self._size and is_empty(need.seed) and self._relates_elements:
            yield from shares.options(self._each(0)(need.seed))
        pieces = Pieces(need, self.lengths)
        sizing, ends = list(self._length()), [*pieces.with_ending(), *need.equations()]
        dropping = [] if self._size else list(self._filtered())
        mended = [need.after([*self._permutation(), step, *dropping]) for step in self._mended()]
        filtered = need.after([*self._permutation(), *self._filtered()])
        # Where each position has a meaning, to drop an element would give the next one its place.
        positional = self._size and not self._relates_elements and self.type != STRING
        starts = [*mended, filtered] if self._size else [filtered, *mended]
        if mended and (positional or self.type == STRING):
            starts = mended
        for start in unique(starts):
            for middle in [[]] if positional else self._middles():
                steps = [*pieces.without_forbidden(), *middle, *self._order(), *pieces.with_required()]
                sized = self._size and start in mended and not steps
                yield from shares.options(need.after([*steps, *([] if sized else sizing), *ends], start))

    def _patterns(self, size: t.Expr, shares: Shares) -> Iterator[t.Expr]:
        """Lists whose elements depend on their position: counting up, taking turns, or all to the first."""
        index = self.index
        if first_takes_all := shares.first_takes_all():
            need = replace(self.element, seed=self._blank, contract=all_of([self.element.contract, first_takes_all]))
            yield from (tabulate(size, index, body) for body in self.solve(need)[:2])
        for items in self._sources() if self._relates_elements else ():
            if isinstance(items, t.Display) and (count := constant(size)) is not None:
                yield listed(self.type, *items.items[: int(count)])
            turns = (index, combine(index, "%", 2), combine(index, "%", length(items)))
            yield from (tabulate(size, index, element(items, turn)) for turn in turns)

    def _permutation(self) -> Iterator[Step]:
        bag = t.Unary("multiset", self.target)
        for fact in self.need.demands:
            match fact.claim:
                case t.Binary("==", t.Unary("multiset") as left, t.Unary("multiset") as right) if bag in (left, right):
                    items = (right if left == bag else left).operand
                    yield self.need.where(fact.guards, self._arranged(items))

    def _arranged(self, items: t.Expr) -> Step:
        return lambda order: items if is_empty(order) else self.space.call("Arrange", items, order)

    def _filtered(self) -> Iterator[Step]:
        checks = [fact for fact in self.element.checks if not mentions(fact.expr, self.index)]
        if checks:
            yield calling(self.space, "Filter", self.element.predicate(checks))

    def _mended(self) -> Iterator[Step]:
        if self.element.demands or self._size:
            for choice_number in range(_ELEMENT_OPTIONS):
                yield self._each(choice_number)

    def _each(self, which: int) -> Step:
        def step(value: t.Expr) -> t.Expr:
            size, missing = self._size or length(value), self._blank
            if is_empty(value) and not self._size:
                return value
            given = self.space.variable("given", self.item.type)
            options = self.solve(replace(self._mendable, seed=missing if is_empty(value) else given))
            body = options[min(which, len(options) - 1)]
            if is_empty(value) and not mentions(body, self.index):
                return self.space.call("EqualShares" if is_number(body.type) else "Repeat", body, size)
            old = element(value, self.index)
            old = choice(compare(self.index, "<", length(value)), old, missing) if self._size else old
            return tabulate(size, self.index, let(given, old, body))

        return step

    @property
    def _mendable(self) -> Need:
        """A number that is ruled out by name is dropped, where it can be: its neighbour may mean something else."""
        if not (self.element.cautious and is_number(self.item.type)):
            return self.element
        facts = (f for f in self.element.facts if not (isinstance(f.claim, t.Binary) and f.claim.op in ("!=", "!in")))
        return replace(self.element, contract=all_of(fact.expr for fact in facts))

    @property
    def _blank(self) -> t.Expr:
        return t.Literal("char", ".", type=CHAR) if self.type == STRING else self.space.default(self.item.type)

    def _middles(self) -> Iterator[list[Step]]:
        """Ways to meet the facts that relate elements to each other, which dropping some can mend."""
        need, space = self.need, self.space
        ceilings = [fact for fact in need.checks if self._is_ceiling(fact)]
        pairs = [f.claim for f in need.demands if len(f.binders) == 2 and isinstance(f.claim, t.Binary)]
        repeats = any(p.op == "!=" and isinstance(p.left, t.Index) and p.left.target == self.target for p in pairs)
        yield [calling(space, "Dedupe")] * repeats
        if self.type == STRING:
            if ceilings:
                yield [calling(space, "TruncateToFit", need.predicate(ceilings))]
            return
        if ceilings:
            # A part is tested only at the positions that it has so far.
            fits = need.predicate(replace(f, guards=(*f.guards, *self._present(f))) for f in ceilings)

            def keep(value: t.Expr) -> t.Expr:
                return value if is_empty(value) else space.call("KeepFitting", listed(self.type), value, fits)

            yield [*self._order(), keep]
            for source in self._sources():
                yield [self._filled(source, keep)]

    def _present(self, fact: Fact) -> Iterator[t.Expr]:
        return (compare(position, "<", length(self.target)) for position in unique(_positions(fact.claim, self.target)))

    def _is_ceiling(self, fact: Fact) -> bool:
        """Whether the fact can hold of a part of the result, as far as its form shows."""
        claim = fact.claim
        if any(claim == limit.fact.claim and limit.op != "<=" for limit in self.lengths):
            return False
        if isinstance(claim, t.Binary) and claim.op == "in" and claim.right == self.target:
            return False
        if isinstance(claim, t.Binary) and claim.op == "==" and not fact.binders:
            return False
        return all(uses(position, fact.bound) for position in _positions(claim, self.target))

    def _sources(self) -> list[t.Expr]:
        """Lists from which a result that is too short can be filled."""
        if self._least is None:
            return []
        claims = (fact.claim for fact in self.element.demands if fact.is_plain and not mentions(fact.claim, self.index))
        stocks = (c.right for c in claims if isinstance(c, t.Binary) and c.op == "in" and c.left == self.item)
        if found := [items for stock in stocks if (items := self.space.listing(stock))]:
            return found
        if self.item.type == INT:
            lows = [m.value for m in limits(self.element, self.item) if m.is_firm and m.op == ">="]
            counted = self.space.simplify(combine(lows[-1] if lows else number(0), "+", self.index))
            return [tabulate(self._least, self.index, counted)]
        return [listed(self.type, *map(text, "abcdefghij"))] * (self.item.type == STRING)

    def _filled(self, source: t.Expr, keep: Step) -> Step:
        def fill(kept: t.Expr) -> t.Expr:
            more = keep(self.space.simplify(combine(kept, "+", source)))
            enough = self.space.call("AtLeast", self.space.simplify(length(kept)), self._least or number(0))
            return self.space.call("Truncate", more, enough)

        return lambda value: self.need.using(keep(value), fill)

    def _order(self) -> Iterator[Step]:
        for fact in self.need.demands:
            claim = fact.claim
            if not (fact.binders and isinstance(claim, t.Binary) and claim.op in ORDERS and is_number(claim.left.type)):
                continue
            sides = [
                [n for n in walk(side) if isinstance(n, t.Index) and n.target == self.target]
                for side in (claim.left, claim.right)
            ]
            if all(sides) and sides[0][0] != sides[1][0]:
                key = put(claim.left, {sides[0][0]: self.item})
                if not uses(key, [*fact.bound, self.target.name]):
                    rising = ("<" in claim.op) == _is_earlier(sides[0][0].index, sides[1][0].index, fact)
                    key = as_real(key if rising else t.Unary("-", key, type=key.type.widened()))
                    key = choice(defined(self.space, key), key, number(0, key.type))
                    yield calling(self.space, "SortBy", lambda_(self.item, key))
                    return

    def _length(self) -> Iterator[Step]:
        filler = self.solve(replace(self.element, seed=self._blank, cautious=False))[0]
        filler = put(filler, {self.index: number(0)})
        for limit in sorted(self.lengths, key=lambda limit: limit.op == "<="):
            if limit.op != "<=":
                yield self.need.where(limit.fact.guards, self._sized("Pad", limit.value, filler))
            if limit.op != ">=":
                yield self.need.where(limit.fact.guards, self._sized("Truncate", limit.value))

    def _sized(self, name: str, size: t.Expr, *more: t.Expr) -> Step:
        def step(value: t.Expr) -> t.Expr:
            if name == "Pad" and size == number(1) and self._takes_words:
                # Someone may read it, and padding tells them nothing.
                return choice(self.space.simplify(compare(value, "==", text(""))), NO_ANSWER, value)
            if name == "Pad" and is_empty(value) and size == number(1):
                return listed(self.type, *more)
            return self.space.call(name, value, size, *more)

        return step


def _is_earlier(left: t.Expr, right: t.Expr, fact: Fact) -> bool:
    gap = linear(right).plus(linear(left), -1)
    if not gap.factors:
        return gap.offset > 0
    return not any(compare(right, op, left) in fact.guards for op in ("<", "<="))


def _positions(e: t.Expr, target: t.Name) -> Iterator[t.Expr]:
    return (n.index for n in walk(e) if isinstance(n, t.Index) and n.target == target)
