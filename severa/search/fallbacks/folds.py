"""Reads a spec's own recursive functions as sums and quantifiers, and writes the inductions that prove the reading."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from severa.lang import tree as t
from severa.lang.types import BOOL, INT, Generic
from severa.lang.walk import variable, walk
from severa.search.fallbacks.linear import linear
from severa.search.fallbacks.terms import (
    FALSE,
    TRUE,
    all_of,
    binder_of,
    choice,
    combine,
    compare,
    constant,
    element,
    for_all,
    implies,
    is_number,
    length,
    listed,
    mentions,
    negated,
    number,
    put,
    uses,
    within,
)
from severa.search.fallbacks.workspace import Workspace

ZERO, ONE = number(0), number(1)


@dataclass(frozen=True)
class Fold:
    """What a function comes to, over its own parameters: `meaning` if that can be said without it, and its lemma."""

    meaning: t.Expr | None
    lemma: str
    field: str = ""
    """The field that it adds up over a list of records, if that is what it does."""


@dataclass(frozen=True)
class _Walk:
    """A recursion that takes `step` at each `index` from `low` to before `high`, starting at one end."""

    index: t.Name
    low: t.Expr
    high: t.Expr
    step: t.Expr
    from_front: bool
    sliced: tuple[t.Expr, ...] = ()

    @property
    def range(self) -> t.Expr:
        return within(self.low, self.index, self.high)


class Folds:
    def __init__(self, space: Workspace) -> None:
        self.space = space
        self._found: dict[str, Fold | None] = {}

    def of(self, name: str) -> Fold | None:
        if name not in self._found:
            function = self.space.program.function(name)
            self._found[name] = (
                self._recognise(function) if function.body and name in self.space.spec.routines else None
            )
        return self._found[name]

    def _recognise(self, function: t.Function) -> Fold | None:
        assert function.body is not None
        space, type = self.space, function.results[0].type
        body = space.simplify(function.body)
        recursions = {n for n in walk(body) if isinstance(n, t.Call) and n.name == function.name}
        if len(recursions) != 1 or not (type == BOOL or is_number(type)):
            return None
        [recursion] = recursions
        if (parts := _base_and_rest(body, recursion)) is None:
            return None
        stop, unit, rest = parts
        if not (self._joins(rest, recursion, unit) if type == BOOL else constant(unit) == 0 and _adds(rest, recursion)):
            return None
        found = self._walk(function, recursion, stop, space.simplify(put(rest, {recursion: unit})))
        if found is None:
            return None
        generics = tuple(Generic(p.name) for p in function.type_params)
        itself = t.Call(function.name, tuple(map(variable, function.params)), instance=generics, type=type)
        meaning, claims, steps = self._statement(found, itself, unit)
        if meaning == itself:
            return None
        name = space.reserve(f"About{function.name}")
        induction = t.Block((t.Invoke((), name, recursion.args, instance=generics), *steps))
        space.define(
            t.Method(
                name,
                function.params,
                (),
                function.requires,
                tuple(map(t.Clause, claims)),
                (space.simplify(combine(found.high, "-", found.low)),),
                ghost=True,
                body=t.Block((t.If(compare(found.low, "<", found.high), induction),)),
                type_params=function.type_params,
            )
        )
        step = found.step
        adds_field = isinstance(step, t.Field) and step.target in [element(s, found.index) for s in found.sliced]
        return Fold(meaning, name, step.name if adds_field and isinstance(step, t.Field) else "")

    def _joins(self, rest: t.Expr, recursion: t.Expr, unit: t.Expr) -> bool:
        """Whether the step is joined to the recursion by `&&` (with the unit `true`) or by `||`."""
        return unit in (TRUE, FALSE) and self.space.simplify(put(rest, {recursion: negated(unit)})) == negated(unit)

    def _walk(self, function: t.Function, recursion: t.Call, stop: t.Expr, step: t.Expr) -> _Walk | None:
        moved: dict[t.Expr, t.Expr] = {
            variable(p): arg for p, arg in zip(function.params, recursion.args, strict=True) if arg != variable(p)
        }
        index = self.space.variable("i", INT)
        if not moved:
            return None
        first = next(iter(moved))
        if all(p.type.name == "seq" for p in moved):
            ends = {p: combine(length(p), "-", 1) for p in moved}
            from_front = all(arg == t.Slice(p, ONE, None) for p, arg in moved.items())
            from_back = all(arg in (t.Slice(p, None, ends[p]), t.Slice(p, ZERO, ends[p])) for p, arg in moved.items())
            at = {element(p, ZERO if from_front else ends[p]): element(p, index) for p in moved}
            rest = put(step, dict.fromkeys(at, ZERO))
            only_elements = not any(mentions(rest, p) for p in moved)
            stops_when_empty = _empty(stop, first)
            if (from_front or from_back) and only_elements and stops_when_empty:
                return _Walk(index, ZERO, length(first), put(step, at), from_front, tuple(moved))
        elif len(moved) == 1 and isinstance(stop, t.Binary) and stop.op in ("==", "<=", ">=") and stop.left == first:
            if moved[first] == combine(first, "-", 1):
                return _Walk(
                    index, stop.right, first, self.space.simplify(put(step, {first: combine(index, "+", 1)})), False
                )
            if moved[first] == combine(first, "+", 1):
                return _Walk(index, first, stop.right, put(step, {first: index}), True)
        return None

    def _statement(self, w: _Walk, itself: t.Expr, unit: t.Expr) -> tuple[t.Expr | None, list[t.Expr], list[t.Stmt]]:
        """The function's meaning, the lemma's claims, and what its induction step needs."""
        binders = [binder_of(w.index)]
        if itself.type == BOOL:
            every = for_all(binders, implies(w.range, w.step if unit == TRUE else negated(w.step)))
            meaning = every if unit == TRUE else negated(every)
            return meaning, [compare(itself, "<==>", meaning)], list(self._shifts(w))
        if isinstance(w.step, t.Index) and w.step.index == w.index and not uses(w.step.target, [w.index.name]):
            return self._sum(w, itself, w.step.target)
        # Enough for a result whose first element carries the whole amount.
        later = for_all(binders, implies(within(combine(w.low, "+", 1), w.index, w.high), compare(w.step, "==", unit)))
        first = choice(compare(w.low, "<", w.high), put(w.step, {w.index: w.low}), unit)
        return None, [self.space.simplify(implies(later, compare(itself, "==", first)))], list(self._shifts(w))

    def _shifts(self, w: _Walk) -> Iterator[t.Stmt]:
        for s in w.sliced:
            last = combine(length(s), "-", 1)
            if w.from_front:
                range = within(ONE, w.index, length(s))
                same = element(t.Slice(s, ONE, None, type=s.type), combine(w.index, "-", 1))
            else:
                range, same = within(ZERO, w.index, last), element(t.Slice(s, None, last, type=s.type), w.index)
            yield t.Assert(for_all([binder_of(w.index)], implies(range, compare(element(s, w.index), "==", same))))

    def _sum(self, w: _Walk, itself: t.Expr, s: t.Expr) -> tuple[t.Expr, list[t.Expr], list[t.Stmt]]:
        def part(low: t.Expr, high: t.Expr) -> t.Expr:
            return self.space.simplify(t.Slice(s, low, high, type=s.type))

        whole, last = part(w.low, w.high), combine(w.high, "-", 1)
        meaning = self.space.call("Sum", whole)
        claims = [compare(itself, "==", meaning)]
        steps: list[t.Stmt] = []
        if not w.sliced:
            inside = all_of(
                [compare(ZERO, "<=", w.low), compare(w.low, "<=", w.high), compare(w.high, "<=", length(s))]
            )
            complete = all_of([compare(w.low, "==", ZERO), compare(w.high, "==", length(s))])
            claims = [implies(inside, claims[0]), implies(complete, compare(whole, "==", s))]
        if not w.from_front:
            front, back = part(w.low, last), listed(s.type, element(s, last))
            join = self.space.names["SumRealOfJoin" if s.type.mentions("real") else "SumOfJoin"]
            steps = [t.Assert(compare(whole, "==", combine(front, "+", back))), t.Invoke((), join, (front, back))]
        elif not w.sliced:
            steps = [
                t.Assert(compare(t.Slice(whole, ONE, None, type=s.type), "==", part(combine(w.low, "+", 1), w.high)))
            ]
        return meaning, [self.space.simplify(claim) for claim in claims], steps


def _empty(condition: t.Expr, s: t.Expr) -> bool:
    """Whether the condition says that `s` is empty, perhaps among other sequences."""
    if isinstance(condition, t.Binary) and condition.op == "||":
        return _empty(condition.left, s)
    n = length(s)
    return condition in (
        compare(s, "==", listed(s.type)),
        compare(n, "==", ZERO),
        compare(n, "<=", ZERO),
        compare(n, "<", ONE),
    )


def _base_and_rest(body: t.Expr, recursion: t.Expr) -> tuple[t.Expr, t.Expr, t.Expr] | None:
    """When the recursion stops, its value then, and its value otherwise."""
    match body:
        case t.Conditional(condition, then, otherwise) if not mentions(then, recursion):
            return condition, then, otherwise
        case t.Conditional(condition, then, otherwise) if not mentions(otherwise, recursion):
            return negated(condition), otherwise, then
        case t.Binary("||", left, right):
            return left, TRUE, right
        case t.Binary("==>" | "&&" as op, left, right):
            return negated(left), TRUE if op == "==>" else FALSE, right
    return None


def _adds(rest: t.Expr, recursion: t.Expr) -> bool:
    if isinstance(rest, t.Conditional):
        return _adds(rest.then, recursion) and _adds(rest.otherwise, recursion)
    return linear(rest).factors.get(recursion) == 1
