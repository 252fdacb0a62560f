"""The planner for numeric data: it finds formulas, and offers each as it is or inside a clamp."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from severa.analysis.terms import compare, real, result_type, unique, variables
from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import REAL
from severa.lang.walk import free_variables
from severa.models.numeric import Weights
from severa.progress import log
from severa.search.formulas.formula import Sum, describe
from severa.search.formulas.regression import FittedFormula, RegressionData, regress
from severa.search.formulas.task import Columns, RegressionTask, float_values, input_columns, read_task, row_count
from severa.search.formulas.writer import ClampStyle, FormulaWriter
from severa.search.problem import FormulaCandidate, SearchAttempt, SearchCandidate, SynthesisProblem
from severa.tasks.examples import Example

_RIVALS = 3
# A formula whose score is further than this from the best is not worth a proof.
_NEAR = 6.0
# A bound that holds of the formula itself is worth a near tie in score.
_CLAMP_RANK = 2.0
_NETWORK_RANK = 10.0
# By what factor a parameter may move from its fitted value: the first of these under which the bounds still hold.
_SLACKS = (4.0, 1.5, 1.2, 1.1, 1.05)
# How many times each test input is tried, each at a random corner of the box that the parameters may move in.
_CORNERS = 16
# A result counts as censored if less than this share of its rows is off the bounds, and those are enough to fit.
_UNCENSORED_SHARE = 0.95
_FEWEST_UNCENSORED = 10

_Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class _Choice:
    """A formula for each result."""

    formulas: tuple[Sum, ...]
    rank: float


class FormulaPlanner:
    """The built-in planner for agents that map numbers to numbers, and have examples to learn from."""

    name = "formulas"

    def __init__(self) -> None:
        self._problem: SynthesisProblem | None = None
        self._rounds: Iterator[list[SearchCandidate]] = iter(())
        self._explanation = ""

    def propose(self, problem: SynthesisProblem, attempts: Sequence[SearchAttempt]) -> Sequence[SearchCandidate]:
        if problem is not self._problem:
            self._problem = problem
            self._rounds = self._plan(problem)
            self._explanation = ""
        if any(attempt.proved and attempt.candidate.planner == self.name for attempt in attempts):
            return []
        return next(self._rounds, [])

    def explain(self) -> str:
        return self._explanation

    def _plan(self, problem: SynthesisProblem) -> Iterator[list[SearchCandidate]]:
        """Yield the rounds. Those after the first are asked for only while nothing is proved."""
        if {model.setting("model") for model in problem.spec.methods("model")} == {"llm"}:
            return
        task = read_task(problem.spec, problem.train, problem.seed)
        if task is None:
            return
        log.info(f"searching for formulas in {len(problem.train)} examples")
        best, *rivals = _choices(task, problem.seed)
        # A clamp cannot meet a clause that is no bound. Where one fails, a simple value takes the formula's place.
        spares: list[t.Expr | None] = [None]
        if task.limits.unread:
            spares = [real(0), *task.features[:3], real(1)]
        first_style, *other_styles = [ClampStyle(hints, spare) for spare in spares for hints in (True, False)]

        direct = self._direct(task, best)
        first_round = [direct] if direct else []
        if task.limits.bounds or direct is None:
            first_round.append(self._clamped(task, best, first_style))
        first_round += self._networks(task, first_style)
        first_round += [self._direct(task, rival) or self._clamped(task, rival, first_style) for rival in rivals]
        offered = {candidate.text: candidate for candidate in first_round}
        yield list(offered.values())

        # Nothing was proved, so try the best formula in the other clamps, one in each round.
        for style in other_styles:
            candidate = self._clamped(task, best, style)
            if candidate.text not in offered:
                offered[candidate.text] = candidate
                yield [candidate]
        self._explanation = _advice(task)

    def _direct(self, task: RegressionTask, choice: _Choice) -> SearchCandidate | None:
        """Offer the formulas with no clamp, and with the most slack under which they seem to keep their bounds."""
        if task.limits.unread:
            return None
        for slack in _SLACKS:
            writer = FormulaWriter(task)
            formulas = [writer.add_formula(formula, slack) for formula in choice.formulas]
            if _seem_in_bounds(task, writer, formulas):
                summary = partial(_summary, task, writer, choice, "")
                return FormulaCandidate(
                    writer.direct(formulas),
                    self.name,
                    summary(writer.weights),
                    writer.weights,
                    choice.rank,
                    bounds="formula" if task.limits.bounds else "",
                    wording=summary,
                )
        return None

    def _clamped(self, task: RegressionTask, choice: _Choice, style: ClampStyle) -> SearchCandidate:
        """Offer the formulas inside a clamp. The proof does not depend on the constants, so they get the most slack."""
        writer = FormulaWriter(task)
        formulas = [writer.add_formula(formula, _SLACKS[0]) for formula in choice.formulas]
        summary = partial(_summary, task, writer, choice, ", clamped")
        return FormulaCandidate(
            writer.clamped(formulas, style),
            self.name,
            summary(writer.weights),
            writer.weights,
            choice.rank + _CLAMP_RANK,
            bounds="clamp",
            clamp=partial(_clamp_rate, task, writer, formulas),
            wording=summary,
        )

    def _networks(self, task: RegressionTask, style: ClampStyle) -> Iterator[SearchCandidate]:
        """Offer each of the spec's networks that returns the agent's results, with the clamp as its fallback."""
        for model in task.spec.methods("model"):
            if model.setting("model") == "network" and result_type(model) == result_type(task.agent):
                summary = f"the network {model.name}, guarded by the contract"
                yield SearchCandidate(FormulaWriter(task).network(model, style), self.name, summary, rank=_NETWORK_RANK)


def _choices(task: RegressionTask, seed: int) -> list[_Choice]:
    """Return the best formulas, then the nearest rivals."""
    results = variables(task.agent.results)
    every_row = np.ones(row_count(task.data), dtype=bool)
    rankings = [_regress_on(task, result, every_row, seed) for result in results]
    choices = []
    for place in range(_RIVALS):
        picks = [ranking[min(place, len(ranking) - 1)] for ranking in rankings]
        pairs = zip(picks, rankings, strict=True)
        gap = sum(pick.score - ranking[0].score for pick, ranking in pairs if pick != ranking[0])
        if gap <= _NEAR:
            choices.append(_Choice(tuple(pick.formula for pick in picks), gap))
    # Rows that sit on a bound were probably censored there. The clamp explains them, so the formula need not.
    uncensored = []
    is_censored = False
    for result, ranking in zip(results, rankings, strict=True):
        inside = ~_is_on_a_bound(task, result)
        if inside.mean() < _UNCENSORED_SHARE and inside.sum() >= _FEWEST_UNCENSORED:
            is_censored = True
            ranking = _regress_on(task, result, inside, seed)
        uncensored.append(ranking[0].formula)
    if is_censored:
        choices.append(_Choice(tuple(uncensored), 0.0))
    return unique(choices)


def _regress_on(task: RegressionTask, result: t.Name, rows: _Mask, seed: int) -> list[FittedFormula]:
    """Return formulas for one result, best first, from these rows of the data."""
    table = task.table(task.data)[:, rows]
    target = task.data[result][rows]
    _, first, groups = np.unique(table, axis=1, return_index=True, return_inverse=True)
    # Copies of a row would vouch for each other. Where repeats differ, they are measurements, and all count.
    if (target == target[first][groups.ravel()]).all():
        table, target = table[:, np.sort(first)], target[np.sort(first)]
    data = RegressionData(table, target, task.table(task.between), task.table(task.beyond))
    return regress(data, frozenset(task.functions), seed=seed)


def _is_on_a_bound(task: RegressionTask, result: t.Name) -> _Mask:
    """Find the rows in which the result equals one of its bounds."""
    found = np.zeros(row_count(task.data), dtype=bool)
    for bound in task.limits.bounds:
        if bound.result == result:
            applies = float_values(task.spec, bound.applies, task.data) == 1
            limit = float_values(task.spec, bound.limit, task.data)
            found |= applies & np.isclose(task.data[result], limit, rtol=1e-9, atol=0)
    return found


def _seem_in_bounds(task: RegressionTask, writer: FormulaWriter, formulas: Sequence[t.Expr]) -> bool:
    """Whether the formulas are worth showing to Dafny with no clamp.

    A fixed bound must follow from the intervals. Any other must hold on test inputs, at corners of the parameters' box.
    """
    outputs: dict[t.Expr, t.Expr] = dict(zip(variables(task.agent.results), formulas, strict=True))
    for bound in task.limits.bounds:
        if bound.result.type != REAL:
            return False
        is_fixed = not bound.conditions and not free_variables(bound.limit)
        if is_fixed and not writer.ranges.holds(compare(outputs[bound.result], bound.op, bound.limit)):
            return False
    rng = np.random.default_rng(0)
    for columns in (task.between, task.beyond):
        for _ in range(_CORNERS):
            given = dict(columns)
            for constant in writer.constants:
                ends = [float(constant.allowed.low), float(constant.allowed.high)]
                given[constant.name] = rng.choice(ends, row_count(columns))
            given |= {result: float_values(task.spec, formula, given) for result, formula in outputs.items()}
            if _is_out_of_bounds(task, given).any():
                return False
    return True


def _is_out_of_bounds(task: RegressionTask, given: Columns) -> _Mask:
    """Test each row. Floats round and underflow, so a strict bound is tested as a weak one, with a little room."""
    found = np.zeros(row_count(given), dtype=bool)
    for bound in task.limits.bounds:
        limit = float_values(task.spec, bound.limit, given)
        applies = float_values(task.spec, bound.applies, given) != 0
        with np.errstate(all="ignore"):
            room = (given[bound.result] - limit) * (1 if bound.is_lower else -1)
            found |= applies & ~(room >= -1e-12 * np.abs(limit))  # so that NaN is out of bounds
    return found


def _clamp_rate(
    task: RegressionTask,
    writer: FormulaWriter,
    formulas: Sequence[t.Expr],
    weights: Weights,
    examples: Sequence[Example],
) -> float:
    """Return the share of the examples on which the clamp changes what the formulas give."""
    given = input_columns(task.spec, task.agent, examples)
    for constant, value in zip(writer.constants, writer.constant_values(weights), strict=True):
        given[constant.name] = np.full(len(examples), value)
    for result, formula in zip(variables(task.agent.results), formulas, strict=True):
        guesses = np.nan_to_num(float_values(task.spec, formula, given))
        given[result] = guesses if result.type == REAL else np.floor(guesses + 0.5)
    is_changed = _is_out_of_bounds(task, given)
    for clause in task.limits.unread:
        is_changed |= float_values(task.spec, clause, given) == 0
    return float(is_changed.mean())


def _summary(task: RegressionTask, writer: FormulaWriter, choice: _Choice, ending: str, weights: Weights) -> str:
    """Write the formulas for people, with the constants that run under these weights."""
    names = [_feature_name(feature) for feature in task.features]
    pairs = zip(task.agent.results, writer.fitted_formulas(choice.formulas, weights), strict=True)
    return ", ".join(f"{result.name} = {describe(formula, names)}" for result, formula in pairs) + ending


def _feature_name(feature: t.Expr) -> str:
    if isinstance(feature, t.Conditional):
        return f"[{show(feature.condition)}]"  # an Iverson bracket
    return show(feature.operand if isinstance(feature, t.Convert) else feature)


def _advice(task: RegressionTask) -> str:
    """Explain to the spec's author why no candidate was proved."""
    if task.limits.unread:
        return (
            f"`{show(task.limits.unread[0])}` is not a bound on a result, and no simple value was proved to meet it; "
            "state it with the result alone on one side"
        )
    return (
        "even a clamped formula was not proved, so the lower bounds may exceed the upper ones for some input; "
        "add a `requires` that rules this out, or a lemma that orders them"
    )
