"""Makes a list add up to a total: a list of numbers, or one field of a list of records."""

from __future__ import annotations

from collections.abc import Iterator

from severa.lang import tree as t
from severa.lang.walk import walk
from severa.search.fallbacks.needs import Need, calling
from severa.search.fallbacks.numbers import limits
from severa.search.fallbacks.terms import choice, compare, element, free, is_number, length, mentions, number, tabulate


class Shares:
    """`each` is what the contract demands of the element at `index`, and `size` the length that it demands, if any."""

    def __init__(self, need: Need, each: Need, index: t.Name, size: t.Expr | None) -> None:
        self.need, self.each, self.index, self.size, self.space = need, each, index, size, need.space
        self.field, is_record = "", len(self.space.program.constructors(each.target.type)) == 1
        sums = [self.space.call("Sum", need.target)] if is_number(each.target.type) else []
        for call in (n for fact in need.demands for n in walk(fact.claim) if isinstance(n, t.Call)):
            if is_record and need.target in call.args and (fold := need.reader.folds.of(call.name)) and fold.field:
                self.field, sums = fold.field, [call]
        self.type = sums[0].type.widened() if sums else each.target.type
        self.totals = [limit for total in sums for limit in limits(need, total) if limit.is_firm]

    def _amount(self, item: t.Expr) -> t.Expr:
        return t.Field(item, self.field, type=self.type) if self.field else item

    def first_takes_all(self) -> t.Expr | None:
        """A demand on each record, under which the lemma about the sum gives its value."""
        if not (self.field and self.totals):
            return None
        share = choice(compare(self.index, "==", number(0)), self.totals[0].value, number(0, self.type))
        return compare(self._amount(self.each.target), "==", share)

    def options(self, shaped: t.Expr) -> Iterator[t.Expr]:
        """The list, which meets the other demands, with its total put right."""
        if not self.totals or self.field:
            yield shaped
        if self.totals and not self.field and not free(self.need.seed):
            name = "CapSum" if self.totals[0].op == "<=" else "TopUp"
            yield self.need.using(shaped, calling(self.space, name, self.totals[0].value))
        if self.totals:
            yield self.need.using(shaped, self._with_amounts if self.field else self._balanced)

    def _with_amounts(self, records: t.Expr) -> t.Expr:
        record = element(records, self.index)

        def updated(amounts: t.Expr) -> t.Expr:
            [constructor] = self.space.program.constructors(record.type).values()
            old = {f.name: t.Field(record, f.name, type=f.type) for f in constructor.fields}
            new = tuple((old | {self.field: element(amounts, self.index)}).values())
            return tabulate(
                length(records), self.index, self.space.program.construct(record.type, constructor.name, new)
            )

        amounts = self.need.using(tabulate(length(records), self.index, self._amount(record)), self._balanced)
        return self.need.using(amounts, updated)

    def _balanced(self, amounts: t.Expr) -> t.Expr:
        space, wanted = self.space, self.space.call("Sum", amounts)
        for limit in self.totals:
            nearest = space.call("AtMost" if "<" in limit.op else "AtLeast", wanted, limit.value)
            wanted = limit.value if limit.op == "==" else nearest
        size = self.size or length(amounts)
        lows, highs = self._bounds(">=", size, number(0, self.type)), self._bounds("<=", size, wanted)
        scaled = space.call("Rescale", amounts, wanted) if free(self.need.seed) else amounts
        return space.call("Rebalance", scaled, lows, highs, wanted)

    def _bounds(self, op: str, size: t.Expr, otherwise: t.Expr) -> t.Expr:
        """The least or the greatest that each amount may be."""
        found = [m.value for m in limits(self.each, self._amount(self.each.target)) if m.is_firm and m.op == op]
        bound = (found or [otherwise])[0]
        for other in found[1:]:
            bound = self.space.call("AtLeast" if op == ">=" else "AtMost", bound, other)
        varies = mentions(bound, self.index)
        return tabulate(size, self.index, bound) if varies else self.space.call("EqualShares", bound, size)
