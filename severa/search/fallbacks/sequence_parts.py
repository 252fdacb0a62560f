"""Two of the solver's rules for sequences: the pieces that must or must not occur, and the sum of the elements."""

from __future__ import annotations

from collections.abc import Iterator

from severa.analysis.terms import (
    TRUE,
    all_of,
    bind,
    combine,
    compare,
    display,
    element,
    fields_of,
    if_then_else,
    is_empty,
    is_number,
    lambda_,
    length,
    mentions,
    negated,
    number,
    tabulate,
    unique,
    uses,
)
from severa.lang import tree as t
from severa.lang.types import STRING, Type
from severa.lang.walk import children, variable, walk
from severa.search.fallbacks.facts import ContractFact
from severa.search.fallbacks.pruning import total_test
from severa.search.fallbacks.scalars import DemandedBound, demanded_bounds
from severa.search.fallbacks.subgoals import SearchRange, Step, Subgoal, calling, range_of_variable


class PieceRules:
    """Puts into a text or a list the pieces that must be there, and takes out those that must not."""

    def __init__(self, goal: Subgoal, lengths: list[DemandedBound]) -> None:
        self._goal = goal
        self._lengths = lengths
        self._space = goal.space
        self._target = goal.target
        self._type = goal.target.type
        self._item = self._space.variable("item", self._type.args[0])

    def redactions(self) -> Iterator[Step]:
        """Yield steps that take out the words which a fact forbids."""
        if self._type != STRING:
            return
        for fact in self._goal.demands:
            if isinstance(fact.claim, t.Unary) or (isinstance(fact.claim, t.Binary) and fact.claim.op == "!="):
                yield from (self._redacting(fact, word) for word in _other_texts(fact.claim, self._target))

    def _redacting(self, fact: ContractFact, word: t.Expr) -> Step:
        """Return the step that removes `word`, or each value that it takes if the fact is quantified."""
        binders = tuple(binder for binder in fact.binders if uses(word, [binder.name]))
        out_of_scope = [self._target.name, *(binder.name for binder in fact.binders if binder not in binders)]
        applies = all_of(premise for premise in fact.premises if not uses(premise, out_of_scope))
        words = Type("set", (STRING,))
        if binders:
            return calling(self._space, "Redact", t.Comprehension("set", binders, applies, word, type=words))
        return self._goal.only_if([applies], calling(self._space, "Redact", display(words, word)))

    def additions(self) -> Iterator[Step]:
        """Yield steps that put in what must be there, at the front where it is one piece.

        r: string ensures greeting <= r
        -> if !(greeting <= r) then greeting + r else r

        r: seq<int> ensures n in r
        -> if n !in r then [n] + r else r
        """
        target = self._target
        for fact in self._goal.demands:
            front = None
            match fact.claim:
                case t.Binary("in", member, whole) if whole == target and not fact.binders:
                    front = display(self._type, member)
                case t.Binary("in", member, whole) if whole == target and len(fact.binders) == 1:
                    if among := range_of_variable(self._space, fact.binders[0], fact.premises):
                        yield self._adding_missing(fact, member, among)
                case t.Binary("<=" | "<", prefix, whole) if whole == target:
                    front = prefix
                case t.Binary("==", t.Slice(whole, None | t.Literal("int", 0), t.Expr()), prefix) if whole == target:
                    front = prefix
                case t.Binary("==", left, first) if left == element(target, number(0)):
                    front = display(self._type, first)
            if front and not fact.binders and not mentions(front, target):
                yield self._unless_met(fact, self._prepending(front))

    def _adding_missing(self, fact: ContractFact, member: t.Expr, among: SearchRange) -> Step:
        """Return the step that appends each required member which is not there yet.

        r: seq<int> ensures forall x :: x in xs ==> x in r
        -> r + Filter(xs, item => item in xs && item !in r)
        """
        space = self._space
        required = tabulate(among.high, among.index, bind(member, fact.binders, [among.value]))
        is_wanted: t.Expr = TRUE
        if member == variable(fact.binders[0]):
            is_wanted = bind(all_of(fact.premises), fact.binders, [self._item])

        def step(value: t.Expr) -> t.Expr:
            is_missing = total_test(space, space.simplify(all_of([is_wanted, compare(self._item, "!in", value)])))
            return space.simplify(combine(value, "+", space.call("Filter", required, lambda_(self._item, is_missing))))

        return step

    def _prepending(self, front: t.Expr) -> Step:
        return lambda value: self._space.simplify(combine(front, "+", value))

    def _unless_met(self, fact: ContractFact, step: Step) -> Step:
        """Return the step, taken if the fact is not yet true. Of an empty value it surely is not."""
        is_unmet = negated(self._goal.test(self._target, [ContractFact(fact.claim)]))
        tested = self._goal.only_if([*fact.premises, is_unmet], step)
        untested = self._goal.only_if(fact.premises, step)
        return lambda value: untested(value) if is_empty(value) else tested(value)

    def endings(self) -> Iterator[Step]:
        """Yield steps that put at the back what must be there, and make room for it.

        r: string ensures 0 < |r| <= 80 && r[|r| - 1] == '.'
        -> ... if ... mended[|mended| - 1] != '.' then Truncate(mended, 79) + "." else mended
        """
        target = self._target
        last = element(target, combine(length(target), "-", 1))
        for fact in self._goal.demands:
            backs: list[t.Expr] = []
            match fact.claim:
                case t.Binary("==", left, right) if left == last:
                    backs = [display(self._type, right)]
                case t.Binary("==", t.Slice(whole, t.Expr() as low, _), right) if whole == target and low != number(0):
                    backs = [right]
                case t.FunctionCall() | t.Comprehension("exists") if self._type == STRING:
                    # A claim that slices another text looks for the target in that, and not the other way round.
                    if not any(isinstance(n, t.Slice) and n.target != target for n in walk(fact.claim)):
                        backs = _other_texts(fact.claim, target)
            for back in backs:
                if not fact.binders and not mentions(back, target) and self._space.can_run(fact.claim):
                    yield self._unless_met(fact, self._appending(back))

    def _appending(self, back: t.Expr) -> Step:
        def step(value: t.Expr) -> t.Expr:
            for bound in self._lengths:
                if bound.op != ">=" and bound.is_firm:
                    room = self._space.simplify(combine(bound.value, "-", length(back)))
                    value = self._space.call("Truncate", value, room)
            return self._space.simplify(combine(value, "+", back))

        return step


def _other_texts(e: t.Node, target: t.Name) -> list[t.Expr]:
    """Return the largest parts of a claim that are text and do not depend on the target."""
    if isinstance(e, t.Expr) and not mentions(e, target):
        return [e] if e.type == STRING and not is_empty(e) else []
    return unique(found for child in children(e) for found in _other_texts(child, target))


class SumRules:
    """Makes a list add up to a total: a list of numbers, or one field of a list of records.

    The amounts are scaled to the total, and then moved within each one's bounds until the sum is exact:

        r: seq<int> ensures Total(r) == n
        -> Rebalance(Rescale(r, n), EqualShares(0, |r|), EqualShares(n, |r|), n)

    `each` is the subgoal for the element at `index`, and `size` the length that the contract demands, if any.
    """

    def __init__(self, goal: Subgoal, each: Subgoal, index: t.Name, size: t.Expr | None) -> None:
        self._goal = goal
        self._each = each
        self._index = index
        self._size = size
        self._space = goal.space
        self._field, total = self._find_sum()
        self._type = total.type.widened() if total else each.target.type
        self._totals = [bound for bound in demanded_bounds(goal, total) if bound.is_firm] if total else []

    def _find_sum(self) -> tuple[str, t.Expr | None]:
        """Return the field that is summed, if the elements are records, and the term for the sum."""
        goal, item_type = self._goal, self._each.target.type
        if is_number(item_type):
            return "", self._space.call("Sum", goal.target)
        found: tuple[str, t.Expr | None] = "", None
        if len(self._space.program.constructors(item_type)) == 1:
            for fact in goal.demands:
                for call in walk(fact.claim):
                    if isinstance(call, t.FunctionCall) and goal.target in call.args:
                        fold = goal.reader.folds.recognise(call.name)
                        if fold and fold.field:
                            found = fold.field, call
        return found

    def _amount(self, item: t.Expr) -> t.Expr:
        """Build what one element adds to the sum."""
        return t.Field(item, self._field, type=self._type) if self._field else item

    def first_takes_all(self) -> t.Expr | None:
        """Return a demand on each record, under which the lemma about the sum gives its value."""
        if not (self._field and self._totals):
            return None
        share = if_then_else(compare(self._index, "==", number(0)), self._totals[0].value, number(0, self._type))
        return compare(self._amount(self._each.target), "==", share)

    def options(self, items: t.Expr) -> Iterator[t.Expr]:
        """Yield the list, which meets the other demands, with its total put right."""
        goal = self._goal
        if not self._totals:
            yield items
        elif self._field:
            yield items
            yield goal.apply(self._with_balanced_field, items)
        else:
            if not goal.is_repair:
                total = self._totals[0]
                yield goal.apply(calling(self._space, "CapSum" if total.op == "<=" else "TopUp", total.value), items)
            yield goal.apply(self._balanced, items)

    def _with_balanced_field(self, records: t.Expr) -> t.Expr:
        """Build the same records, with the summed field taken out as a list, balanced, and put back."""
        program, index = self._space.program, self._index
        record = element(records, index)
        [constructor] = program.constructors(record.type).values()

        def with_amounts(amounts: t.Expr) -> t.Expr:
            args = tuple(
                element(amounts, index) if f.name == self._field else f for f in fields_of(record, constructor)
            )
            return tabulate(length(records), index, program.construct(record.type, constructor.name, args))

        amounts = tabulate(length(records), index, self._amount(record))
        return self._goal.apply(with_amounts, self._goal.apply(self._balanced, amounts))

    def _balanced(self, amounts: t.Expr) -> t.Expr:
        """Build a list near to `amounts`, whose sum is the nearest that the contract allows."""
        space = self._space
        wanted = space.call("Sum", amounts)
        for total in self._totals:
            if total.op == "==":
                wanted = total.value
            else:
                wanted = space.call("AtLeast" if total.is_lower else "AtMost", wanted, total.value)
        count = self._size or length(amounts)
        lows = self._bounds_of_each(">=", count, otherwise=number(0, self._type))
        highs = self._bounds_of_each("<=", count, otherwise=wanted)
        scaled = space.call("Rescale", amounts, wanted) if self._goal.is_repair else amounts
        return space.call("Rebalance", scaled, lows, highs, wanted)

    def _bounds_of_each(self, op: str, count: t.Expr, *, otherwise: t.Expr) -> t.Expr:
        """Build the list of the least, or the greatest, that each amount may be."""
        bounds = demanded_bounds(self._each, self._amount(self._each.target))
        tightest, *others = [bound.value for bound in bounds if bound.is_firm and bound.op == op] or [otherwise]
        for other in others:
            tightest = self._space.call("AtLeast" if op == ">=" else "AtMost", tightest, other)
        if mentions(tightest, self._index):
            return tabulate(count, self._index, tightest)
        return self._space.call("EqualShares", tightest, count)
