"""The planner for numeric data: it finds formulas, and offers each as it is or inside a clamp."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.source import NOWHERE
from severa.lang.types import REAL
from severa.lang.walk import free_variables, join, relation, variable
from severa.models.numeric import Weights
from severa.search.formulas.arrays import Columns, values
from severa.search.formulas.expressions import real
from severa.search.formulas.regression import Data, Found, regress
from severa.search.formulas.shapes import Sum, describe
from severa.search.formulas.task import Task, input_columns, read_task
from severa.search.formulas.writer import Recipe, Writer
from severa.search.problem import FormulaCandidate, SearchAttempt, SearchCandidate, SynthesisProblem
from severa.tasks.examples import Example

_RIVALS = 3
_NEAR = 6.0
"""A formula whose score is further than this from the best is not worth a proof."""
_CLAMP_RANK = 2.0
"""A bound that holds of the formula itself is worth a near tie in score."""
_NETWORK_RANK = 10.0
_SLACKS = (4.0, 1.5, 1.2, 1.1, 1.05)
"""By what factor a parameter may move from its fitted value: the first of these under which the bounds still hold."""
_CORNERS = 16


@dataclass(frozen=True)
class _Choice:
    """A formula for each result."""

    shapes: tuple[Sum, ...]
    rank: float


class FormulaPlanner:
    name = "formulas"

    def __init__(self) -> None:
        self._problem: SynthesisProblem | None = None
        self._rounds: Iterator[list[SearchCandidate]] = iter(())
        self._explanation = ""

    def propose(self, problem: SynthesisProblem, attempts: Sequence[SearchAttempt]) -> Sequence[SearchCandidate]:
        if problem is not self._problem:
            self._problem, self._rounds, self._explanation = problem, self._plan(problem), ""
        if any(attempt.proved and attempt.candidate.planner == self.name for attempt in attempts):
            return []
        return next(self._rounds, [])

    def explain(self) -> str:
        return self._explanation

    def _plan(self, problem: SynthesisProblem) -> Iterator[list[SearchCandidate]]:
        """The rounds. Those after the first are asked for only while nothing is proved."""
        if {model.setting("model") for model in problem.spec.methods("model")} == {"llm"}:
            return
        task = read_task(problem.spec, problem.train, problem.seed)
        if task is None:
            return
        problem.progress(f"searching for formulas in {len(problem.train)} examples")
        best, *rivals = _choices(task, problem.seed)
        spares: list[t.Expr | None] = [real(0), *task.features[:3], real(1)] if task.limits.unread else [None]
        first, *others = [Recipe(hints, spare) for spare in spares for hints in (True, False)]
        found = [self._direct(task, best), *self._networks(task, first)]
        if task.limits.bounds or found[0] is None:
            found.insert(1, self._clamped(task, best, first))
        found += [self._direct(task, rival) or self._clamped(task, rival, first) for rival in rivals]
        offered = {candidate.text: candidate for candidate in found if candidate is not None}
        yield list(offered.values())
        for recipe in others:
            if (candidate := self._clamped(task, best, recipe)).text not in offered:
                offered[candidate.text] = candidate
                yield [candidate]
        self._explanation = _advice(task)

    def _direct(self, task: Task, choice: _Choice) -> SearchCandidate | None:
        for slack in _SLACKS if not task.limits.unread else ():
            writer = Writer(task)
            formulas = [writer.formula(shape, slack) for shape in choice.shapes]
            if _promising(task, writer, formulas):
                text, bounds = writer.direct(formulas), "formula" if task.limits.bounds else ""
                wording = partial(_summary, task, writer, choice, "")
                start = writer.weights
                return FormulaCandidate(
                    text, self.name, wording(start), start, choice.rank, bounds=bounds, wording=wording
                )
        return None

    def _clamped(self, task: Task, choice: _Choice, recipe: Recipe) -> SearchCandidate:
        writer = Writer(task)
        formulas = [writer.formula(shape, _SLACKS[0]) for shape in choice.shapes]
        text, wording = writer.clamped(formulas, recipe), partial(_summary, task, writer, choice, ", clamped")
        rank, clamp = choice.rank + _CLAMP_RANK, partial(_clamp_rate, task, writer, formulas)
        start = writer.weights
        return FormulaCandidate(
            text, self.name, wording(start), start, rank, bounds="clamp", clamp=clamp, wording=wording
        )

    def _networks(self, task: Task, recipe: Recipe) -> Iterator[SearchCandidate]:
        wanted = [result.type for result in task.agent.results]
        for model in task.spec.methods("model"):
            if model.setting("model") == "network" and [result.type for result in model.results] == wanted:
                summary = f"the network {model.name}, guarded by the contract"
                yield SearchCandidate(Writer(task).network(model, recipe), self.name, summary, rank=_NETWORK_RANK)


def _choices(task: Task, seed: int) -> list[_Choice]:
    """The best formulas, then the nearest rivals."""
    results = [variable(result) for result in task.agent.results]
    every = np.ones(len(task.data[results[0]]), dtype=bool)
    searches = [_search(task, result, every, seed) for result in results]
    choices = []
    for place in range(_RIVALS):
        picked = [found[min(place, len(found) - 1)] for found in searches]
        gap = sum(pick.score - found[0].score for pick, found in zip(picked, searches, strict=True) if pick != found[0])
        if gap <= _NEAR:
            choices.append(_Choice(tuple(pick.shape for pick in picked), gap))
    # Rows that sit on a bound were probably cut off there. The clamp explains them, so the formula need not.
    inside = [~_on_a_bound(task, result) for result in results]
    cut = [rows.mean() < 0.95 and rows.sum() >= 10 for rows in inside]
    if any(cut):
        parts = zip(results, inside, cut, searches, strict=True)
        shapes = [(_search(task, r, rows, seed) if redo else found)[0].shape for r, rows, redo, found in parts]
        choices.append(_Choice(tuple(shapes), 0.0))
    return list(dict.fromkeys(choices))


def _search(task: Task, result: t.Name, rows: NDArray[np.bool_], seed: int) -> list[Found]:
    table, target = task.table(task.data)[:, rows], task.data[result][rows]
    _, first, groups = np.unique(table, axis=1, return_index=True, return_inverse=True)
    # Copies of a row would vouch for each other. Where repeats differ, they are measurements, and all count.
    if (target == target[first][groups.ravel()]).all():
        table, target = table[:, np.sort(first)], target[np.sort(first)]
    data = Data(table, target, task.table(task.between), task.table(task.beyond))
    return regress(data, frozenset(task.functions), seed=seed)


def _on_a_bound(task: Task, result: t.Name) -> NDArray[np.bool_]:
    found = np.zeros(len(task.data[result]), dtype=bool)
    for bound in task.limits.bounds:
        if bound.result == result:
            applies = values(task.spec, join("&&", bound.conditions, NOWHERE), task.data) == 1
            found |= applies & np.isclose(task.data[result], values(task.spec, bound.limit, task.data), 1e-9, 0)
    return found


def _promising(task: Task, writer: Writer, formulas: Sequence[t.Expr]) -> bool:
    """Whether the formulas are worth showing to Dafny with no clamp.

    A fixed bound must follow from the intervals. Any other must hold on test inputs, at corners of the parameters' box.
    """
    outputs: dict[t.Expr, t.Expr] = dict(zip(map(variable, task.agent.results), formulas, strict=True))
    for bound in task.limits.bounds:
        claim = relation(bound.op, outputs[bound.result], bound.limit)
        fixed = not bound.conditions and not free_variables(bound.limit)
        if bound.result.type != REAL or (fixed and not writer.ranges.holds(claim)):
            return False
    rng = np.random.default_rng(0)
    for columns, _ in itertools.product((task.between, task.beyond), range(_CORNERS)):
        rows = len(next(iter(columns.values())))
        ends: Columns = {
            c.name: rng.choice([float(c.allowed.low), float(c.allowed.high)], rows) for c in writer.constants
        }
        given: Columns = {**columns, **ends}
        given = {**given, **{result: values(task.spec, formula, given) for result, formula in outputs.items()}}
        if _out_of_bounds(task, given).any():
            return False
    return True


def _out_of_bounds(task: Task, given: Columns) -> NDArray[np.bool_]:
    """Floats round and underflow, so a strict bound is tested as a weak one, with a little room."""
    found = np.zeros(len(next(iter(given.values()))), dtype=bool)
    for bound in task.limits.bounds:
        limit, applies = (values(task.spec, e, given) for e in (bound.limit, join("&&", bound.conditions, NOWHERE)))
        with np.errstate(all="ignore"):
            room = (given[bound.result] - limit) * (1 if bound.lower else -1)
            found |= (applies != 0) & ~(room >= -1e-12 * np.abs(limit))
    return found


def _clamp_rate(
    task: Task, writer: Writer, formulas: Sequence[t.Expr], weights: Weights, examples: Sequence[Example]
) -> float:
    given = input_columns(task.spec, task.agent, examples)
    for constant, size in zip(writer.constants, writer.fitted_sizes(weights), strict=True):
        given[constant.name] = np.full(len(examples), size)
    for result, formula in zip(map(variable, task.agent.results), formulas, strict=True):
        found = np.nan_to_num(values(task.spec, formula, given))
        given[result] = found if result.type == REAL else np.floor(found + 0.5)
    moved = _out_of_bounds(task, given)
    for clause in task.limits.unread:
        moved |= values(task.spec, clause, given) == 0
    return float(moved.mean())


def _summary(task: Task, writer: Writer, choice: _Choice, ending: str, weights: Weights) -> str:
    """The formulas for people, with the constants that run under these weights."""
    names = [show(e.operand if isinstance(e, t.Convert) else e) for e in task.features]
    names = [
        f"[{show(e.condition)}]" if isinstance(e, t.Conditional) else n
        for e, n in zip(task.features, names, strict=True)
    ]
    pairs = zip(task.agent.results, writer.fitted_shapes(choice.shapes, weights), strict=True)
    return ", ".join(f"{result.name} = {describe(shape, names)}" for result, shape in pairs) + ending


def _advice(task: Task) -> str:
    if task.limits.unread:
        return (
            f"`{show(task.limits.unread[0])}` is not a bound on a result, and no simple value was proved to meet it; "
            "state it with the result alone on one side"
        )
    return (
        "even a clamped formula was not proved, so the lower bounds may exceed the upper ones for some input; "
        "add a `requires` that rules this out, or a lemma that orders them"
    )
