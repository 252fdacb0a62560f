"""Finds the inputs for which asking the model is pointless."""

from __future__ import annotations

from collections.abc import Iterator

from severa.lang import tree as t
from severa.lang.walk import variable
from severa.search.fallbacks.defined import total
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.terms import all_of, any_of, compare, free, length, negated, number, put, unique, uses
from severa.search.fallbacks.trials import Trials

_CONDITIONS = 8


def futile(reader: Reader, trials: Trials, goal: Goal, asked: Goal) -> t.Expr:
    """A test of the inputs under which the contract allows just one result, or the guard no reply at all."""
    space, rows = reader.space, trials.rows_of(goal)
    other = t.Name(space.reserve("other#"), type=goal.answer.type)
    two_results = [goal.contract, put(goal.contract, {goal.answer: other}), compare(goal.answer, "!=", other)]
    questions = [two_results] if asked == goal else [two_results, [asked.contract]]
    found: list[t.Expr] = []
    asked_so_far = 0
    conditions = [e for about in unique([goal, asked]) for e in _conditions(reader, about)]
    plain = list(_emptiness(goal)) if asked != goal else []
    for condition in unique(total(space, e) for e in [*plain, *conditions]):
        if not free(condition) or not space.can_run(condition) or asked_so_far == _CONDITIONS:
            continue
        holds, known = trials.runner(condition), trials.runner(any_of(found))
        if all(holds(row) or known(row) for row in rows) or not any(holds(row) and not known(row) for row in rows):
            continue
        asked_so_far += 1
        if any(trials.solve(goal, [condition, *question]) == "impossible" for question in questions):
            found.append(condition)
    return any_of(found)


def _conditions(reader: Reader, goal: Goal) -> Iterator[t.Expr]:
    space, unknown = reader.space, [goal.answer.name]
    for name, constructor in space.program.constructors(goal.answer.type).items():
        if not constructor.fields:
            value = space.program.construct(goal.answer.type, name, ())
            yield space.simplify(put(goal.contract, {goal.answer: value}))
    for fact in reader.facts(reader.unfold(goal.contract, unknown), unknown):
        guards = all_of(guard for guard in fact.guards if not uses(guard, [*unknown, *fact.bound]))
        yield guards
        if not uses(fact.claim, [*unknown, *fact.bound]):
            yield all_of([guards, negated(fact.claim)])


def _emptiness(goal: Goal) -> Iterator[t.Expr]:
    for given in map(variable, goal.inputs):
        if given.type.name in ("seq", "set", "map"):
            yield compare(length(given), "==", number(0))
        elif given.type.name == "nat":
            yield compare(given, "==", number(0))
