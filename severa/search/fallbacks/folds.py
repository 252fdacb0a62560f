"""Recognises a spec's recursive functions as sums and quantifiers, and writes the inductions that prove it.

The solver's rules cannot see through recursion. Given

    function Total(s: seq<int>): int { if |s| == 0 then 0 else s[0] + Total(s[1..]) }

this module finds that `Total(s)` means the library's `Sum(s)`, and defines the lemma `AboutTotal` that says so. In the
same way `|s| == 0 || (s[0] > 0 && AllPositive(s[1..]))` means `forall i :: 0 <= i < |s| ==> s[i] > 0`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from severa.analysis.terms import (
    FALSE,
    TRUE,
    all_of,
    binder_of,
    combine,
    compare,
    display,
    element,
    for_all,
    if_then_else,
    implies,
    in_range,
    is_number,
    length,
    mentions,
    negated,
    number,
    numeric_value,
    replace_terms,
    uses,
    variables,
)
from severa.lang import tree as t
from severa.lang.types import BOOL, INT
from severa.lang.walk import walk
from severa.search.fallbacks.linear import linear_form
from severa.search.fallbacks.workspace import PlannerWorkspace, self_call

_ZERO = number(0)
_ONE = number(1)


@dataclass(frozen=True)
class RecognisedFold:
    """What is known of a recursive function."""

    meaning: t.Expr | None
    """Its value over its own parameters, if that can be said without recursion."""
    lemma: str
    """The name of the lemma that states this."""
    field: str = ""
    """The field that it adds up over a list of records, if that is what it does."""


@dataclass(frozen=True)
class _Iteration:
    """A recursion that takes `step` at each `index` from `low` to before `high`, starting at one end."""

    index: t.Name
    low: t.Expr
    high: t.Expr
    step: t.Expr
    from_front: bool
    sliced: tuple[t.Expr, ...] = ()
    """The sequences that each recursive call shortens. If there are none, it moves a counter."""


class _Lemma(NamedTuple):
    """A fold's meaning, if it has one, and the `ensures` of the lemma about it."""

    meaning: t.Expr | None
    claims: list[t.Expr]
    hints: list[t.Stmt]
    """What the induction step needs."""


class FoldRecogniser:
    """Recognises the folds of one spec, and adds their lemmas to the workspace."""

    def __init__(self, space: PlannerWorkspace) -> None:
        self._space = space
        self._found: dict[str, RecognisedFold | None] = {}

    def recognise(self, name: str) -> RecognisedFold | None:
        """Return what is known of one of the spec's functions, or None if it is no fold."""
        if name not in self._found:
            function = self._space.program.function(name)
            self._found[name] = self._recognise(function) if name in self._space.spec.routines else None
        return self._found[name]

    def _recognise(self, function: t.Function) -> RecognisedFold | None:
        if function.body is None:
            return None
        space = self._space
        type = function.results[0].type
        body = space.simplify(function.body)
        # A fold has one recursive call, and a base case whose value is the unit of the operation that joins its steps.
        recursions = {n for n in walk(body) if isinstance(n, t.FunctionCall) and n.name == function.name}
        if len(recursions) != 1 or not (type == BOOL or is_number(type)):
            return None
        [recursion] = recursions
        cases = _base_and_recursive_case(body, recursion)
        if cases is None:
            return None
        stop, unit, rest = cases
        if type == BOOL:
            # The step is joined to the recursion by `&&`, with the unit `true`, or by `||`, with `false`.
            is_fold = unit in (TRUE, FALSE) and space.substituted(rest, recursion, negated(unit)) == negated(unit)
        else:
            is_fold = numeric_value(unit) == 0 and _adds(rest, recursion)
        if not is_fold:
            return None
        # With the unit in place of the recursive call, what is left is one step.
        iteration = self._iteration(function, recursion, stop, space.substituted(rest, recursion, unit))
        if iteration is None:
            return None
        lemma = self._lemma(iteration, self_call(function), unit)
        if lemma.meaning == self_call(function):
            return None
        step = iteration.step
        elements = [element(sequence, iteration.index) for sequence in iteration.sliced]
        summed_field = step.name if isinstance(step, t.Field) and step.target in elements else ""
        return RecognisedFold(lemma.meaning, self._define(function, recursion, iteration, lemma), summed_field)

    def _define(self, function: t.Function, recursion: t.FunctionCall, iteration: _Iteration, lemma: _Lemma) -> str:
        """Add the lemma, whose induction follows the function's own recursion, and return its name."""
        name = self._space.reserve(f"About{function.name}")
        hypothesis = t.Invoke((), name, recursion.args, instance=self_call(function).instance)
        step = t.If(compare(iteration.low, "<", iteration.high), t.Block((hypothesis, *lemma.hints)))
        self._space.define(
            t.Method(
                name,
                function.params,
                results=(),
                requires=function.requires,
                ensures=tuple(map(t.Clause, lemma.claims)),
                decreases=(self._space.simplify(combine(iteration.high, "-", iteration.low)),),
                ghost=True,
                body=t.Block((step,)),
                type_params=function.type_params,
            )
        )
        return name

    def _iteration(
        self, function: t.Function, recursion: t.FunctionCall, stop: t.Expr, step: t.Expr
    ) -> _Iteration | None:
        """Restate the recursion as a loop over an index, if it shortens sequences or moves one counter by 1."""
        pairs = zip(variables(function.params), recursion.args, strict=True)
        changed: dict[t.Expr, t.Expr] = {param: arg for param, arg in pairs if arg != param}
        index = self._space.variable("i", INT)
        if not changed:
            return None
        if all(param.type.name == "seq" for param in changed):
            return _over_sequences(changed, stop, step, index)
        counter = next(iter(changed))
        match stop:
            case t.Binary("==" | "<=" | ">=", tested, end) if tested == counter and len(changed) == 1:
                if changed[counter] == combine(counter, "-", 1):
                    step = self._space.substituted(step, counter, combine(index, "+", 1))
                    return _Iteration(index, low=end, high=counter, step=step, from_front=False)
                if changed[counter] == combine(counter, "+", 1):
                    step = replace_terms(step, {counter: index})
                    return _Iteration(index, low=counter, high=end, step=step, from_front=True)
        return None

    def _lemma(self, iteration: _Iteration, call: t.Expr, unit: t.Expr) -> _Lemma:
        """State the most that can be said of the call: a quantifier, a `Sum`, or else its value in one special case."""
        index, low, high, step = iteration.index, iteration.low, iteration.high, iteration.step
        if call.type == BOOL:
            each = step if unit == TRUE else negated(step)
            every = for_all([binder_of(index)], implies(in_range(low, index, high), each))
            meaning = every if unit == TRUE else negated(every)
            return _Lemma(meaning, [compare(call, "<==>", meaning)], list(_slice_hints(iteration)))
        if isinstance(step, t.Index) and step.index == index and not uses(step.target, [index.name]):
            return self._sum_lemma(iteration, call, step.target)
        # Any other sum, such as one of a field, equals its first step if all later ones are zero. That is enough for a
        # last resort whose first element carries the whole amount.
        is_later = in_range(combine(low, "+", 1), index, high)
        rest_is_zero = for_all([binder_of(index)], implies(is_later, compare(step, "==", unit)))
        first = if_then_else(compare(low, "<", high), replace_terms(step, {index: low}), unit)
        claim = self._space.simplify(implies(rest_is_zero, compare(call, "==", first)))
        return _Lemma(None, [claim], list(_slice_hints(iteration)))

    def _sum_lemma(self, iteration: _Iteration, call: t.Expr, items: t.Expr) -> _Lemma:
        """State that the function is the library's `Sum` of a slice of `items`."""
        space = self._space
        low, high = iteration.low, iteration.high

        def part(start: t.Expr, stop: t.Expr) -> t.Expr:
            return space.simplify(t.Slice(items, start, stop, type=items.type))

        summed = part(low, high)
        meaning = space.call("Sum", summed)
        claims = [compare(call, "==", meaning)]
        if not iteration.sliced:
            # A counter may be anywhere, so the claim holds only while it is inside the list.
            is_inside = all_of(
                [compare(_ZERO, "<=", low), compare(low, "<=", high), compare(high, "<=", length(items))]
            )
            is_whole = all_of([compare(low, "==", _ZERO), compare(high, "==", length(items))])
            claims = [implies(is_inside, claims[0]), implies(is_whole, compare(summed, "==", items))]
        hints: list[t.Stmt] = []
        if not iteration.from_front:
            # `Sum` takes elements from the front, so it must be told about the back.
            last = combine(high, "-", 1)
            front = part(low, last)
            back = display(items.type, element(items, last))
            of_join = space.library_names["SumRealOfJoin" if items.type.mentions("real") else "SumOfJoin"]
            hints = [t.Assert(compare(summed, "==", combine(front, "+", back))), t.Invoke((), of_join, (front, back))]
        elif not iteration.sliced:
            tail = t.Slice(summed, _ONE, None, type=items.type)
            hints = [t.Assert(compare(tail, "==", part(combine(low, "+", 1), high)))]
        return _Lemma(meaning, [space.simplify(claim) for claim in claims], hints)


def _over_sequences(changed: Mapping[t.Expr, t.Expr], stop: t.Expr, step: t.Expr, index: t.Name) -> _Iteration | None:
    """Recognise a recursion that drops one end of each of some sequences, and reads only what it drops."""
    first = next(iter(changed))
    last = {param: combine(length(param), "-", 1) for param in changed}
    from_front = all(arg == t.Slice(param, _ONE, None) for param, arg in changed.items())
    from_back = all(arg in (t.Slice(p, None, last[p]), t.Slice(p, _ZERO, last[p])) for p, arg in changed.items())
    # The element that each call drops, `s[0]` or `s[|s| - 1]`, becomes `s[index]`.
    dropped = {element(param, _ZERO if from_front else last[param]): element(param, index) for param in changed}
    without_dropped = replace_terms(step, dict.fromkeys(dropped, _ZERO))
    reads_only_dropped = not any(mentions(without_dropped, param) for param in changed)
    if (from_front or from_back) and reads_only_dropped and _says_empty(stop, first):
        return _Iteration(index, _ZERO, length(first), replace_terms(step, dropped), from_front, tuple(changed))
    return None


def _slice_hints(iteration: _Iteration) -> Iterator[t.Stmt]:
    """Assert where each element is in the slice that the recursive call gets. Dafny does not see this unprompted."""
    index = iteration.index
    for items in iteration.sliced:
        last = combine(length(items), "-", 1)
        if iteration.from_front:
            is_kept = in_range(_ONE, index, length(items))
            in_slice = element(t.Slice(items, _ONE, None, type=items.type), combine(index, "-", 1))
        else:
            is_kept = in_range(_ZERO, index, last)
            in_slice = element(t.Slice(items, None, last, type=items.type), index)
        yield t.Assert(for_all([binder_of(index)], implies(is_kept, compare(element(items, index), "==", in_slice))))


def _says_empty(condition: t.Expr, items: t.Expr) -> bool:
    """Whether the condition says that `items` is empty, perhaps among other sequences."""
    if isinstance(condition, t.Binary) and condition.op == "||":
        return _says_empty(condition.left, items)
    return condition in (
        compare(items, "==", display(items.type)),
        compare(length(items), "==", _ZERO),
        compare(length(items), "<=", _ZERO),
        compare(length(items), "<", _ONE),
    )


def _base_and_recursive_case(body: t.Expr, recursion: t.Expr) -> tuple[t.Expr, t.Expr, t.Expr] | None:
    """Return when the recursion stops, its value then, and its value otherwise."""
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
    """Whether the recursive case is the recursion plus something, in every branch."""
    if isinstance(rest, t.Conditional):
        return _adds(rest.then, recursion) and _adds(rest.otherwise, recursion)
    return linear_form(rest).factors.get(recursion) == 1
