"""Chooses the model to ask, how to read its reply, and the inputs for which to skip it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from severa.analysis.terms import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    bare_binders,
    bind,
    binds_variables,
    compare,
    conjuncts,
    free_names,
    length,
    negated,
    number,
    replace_terms,
    text,
    types_of,
    unique,
    uses,
    variables,
)
from severa.lang import tree as t
from severa.lang.types import BOOL, INT, NAT
from severa.search.fallbacks.facts import ContractReader
from severa.search.fallbacks.prompts import model_arguments
from severa.search.fallbacks.pruning import definedness, pruned, total_test
from severa.search.fallbacks.replies import ReplyReader, ReplyReading
from severa.search.fallbacks.selection import FallbackSelector
from severa.search.fallbacks.subgoals import Subgoal
from severa.search.fallbacks.workspace import FallbackGoal
from severa.search.fallbacks.writer import FallbackWriter

_READINGS = 4
_HOLE_OPTIONS = 16
# A reading is passed over if it accepts less than this share of the replies that the most lenient one does.
_FAIR_SHARE = 0.1
# Skipping the model only saves a call, so its search gets few questions to Z3, and a small share of the time left.
_MOST_SKIP_QUESTIONS = 8
_SKIP_SHARE = 0.2


@dataclass(frozen=True)
class ModelUse:
    """How an agent uses a model."""

    model: t.Method
    statements: tuple[t.Stmt, ...]
    """They call the model."""
    goal: FallbackGoal
    """The agent's contract, said of the model's reply."""
    value: t.Expr
    """The agent's answer, as it is read from the reply."""
    condition: t.Expr
    """The inputs for which the model can be asked, and is worth asking."""


class ModelChooser:
    """Works out a `ModelUse` for the goal of a selector."""

    def __init__(self, reader: ContractReader, selector: FallbackSelector, writer: FallbackWriter) -> None:
        self._reader = reader
        self._selector = selector
        self._writer = writer
        self._space = reader.space
        self._tester = selector.tester
        self._goal = selector.goal

    def choose(self) -> ModelUse | None:
        """Use the first model that can be used: language models first, and then those whose replies need no reading."""
        space = self._space
        models = [model for model in space.spec.methods("model") if model.results]
        for model in sorted(models, key=lambda m: (m.setting("model") != "llm", not self._returns_the_results(m))):
            if self._returns_the_results(model):
                return self._use(model, space.agent.results, ReplyReading(self._goal.sample))
            replies = tuple(t.Binder(space.reserve(result.name), result.type) for result in model.results)
            labels = [result.name for result in model.results]
            readings = ReplyReader(self._reader, self._goal).readings(replies, labels)[:_READINGS]
            if not space.agent.has("guard") and (reading := self._best_reading(readings, replies)):
                return self._use(model, replies, reading)
        return None

    def _returns_the_results(self, model: t.Method) -> bool:
        """Whether the model's results have the agent's types, and no name that says they are in another order."""
        results = self._space.agent.results
        names = types_of(results)
        if len(model.results) != len(results):
            return False
        for reply, result in zip(model.results, results, strict=True):
            type_fits = result.type == reply.type or (result.type == INT and reply.type == NAT)
            is_misplaced = reply.name != result.name and reply.name in names
            if not type_fits or is_misplaced:
                return False
        return True

    def _best_reading(self, readings: Sequence[ReplyReading], replies: Sequence[t.Binder]) -> ReplyReading | None:
        """Return the most natural reading of those that let many replies through, with the best values in its holes."""
        cases = [self._tester.with_sample(row, replies) for row in self._selector.rows * 2]

        def accepted(value: t.Expr) -> int:
            return sum(self._selector.outcome(value, case) is not None for case in cases)

        completed: list[tuple[int, ReplyReading]] = []
        for reading in readings:
            rated = [(accepted(value), value) for value in self._completions(reading)]
            if rated:
                passed, value = max(rated, key=lambda pair: pair[0])
                completed.append((passed, replace(reading, value=value)))
        most = max((passed for passed, _ in completed), default=0)
        return next((reading for passed, reading in completed if passed >= _FAIR_SHARE * most), None)

    def _completions(self, reading: ReplyReading) -> Iterator[t.Expr]:
        """Yield the reading's value with its holes filled by the solver, in several ways."""
        space, goal = self._space, self._goal
        values = [reading.value]
        if reading.holes:
            contract = space.substituted(goal.contract, goal.answer, reading.value)
            of_holes = Subgoal(self._reader, goal.answer, reading.value, contract)
            starts = {hole: space.default(hole.type) for hole in reading.holes}
            values = self._selector.solver.fill_holes(of_holes, reading.value, starts)
        return (pruned(space, value, goal.premises) for value in islice(filter(space.can_run, values), _HOLE_OPTIONS))

    def _use(self, model: t.Method, replies: tuple[t.Binder, ...], reading: ReplyReading) -> ModelUse:
        """Work out the model's call, the guard's contract, and the inputs for which the model is asked."""
        space, goal = self._space, self._goal
        args = model_arguments(space, model, goal.inputs, reading.advice)
        value = self._as_function_call(reading.value, replies)
        reply_goal = goal
        if value != goal.sample:
            reply_goal = FallbackGoal.of(space, goal.inputs, goal.premises, replies, self._clauses_about(value))
        # Whatever part of the model's `requires` does not follow from the agent's is tested before the call.
        required = [bind(clause.condition, model.params, args) for clause in model.requires]
        can_be_called = space.simplify(all_of([space.all_fit(args, model.params), *required]))
        unproved = [e for e in conjuncts(can_be_called) if self._tester.solve(goal, [negated(e)]) != "impossible"]
        skip: t.Expr = FALSE
        if not space.agent.has("guard"):
            with self._tester.optional_work(_SKIP_SHARE):
                skip = self._skip_condition(reply_goal)
        condition = all_of([*unproved, negated(skip)])
        if condition != TRUE:
            reply_goal = replace(reply_goal, premises=(*reply_goal.premises, condition))
        return ModelUse(model, tuple(self._writer.model_call(reply_goal, model, args)), reply_goal, value, condition)

    def _as_function_call(self, value: t.Expr, replies: tuple[t.Binder, ...]) -> t.Expr:
        """Put a reading that binds variables into a function: Dafny does not know that two equal lambdas are equal."""
        space = self._space
        if not binds_variables(simplified := space.simplify(value)):
            return simplified
        params = tuple(b for b in bare_binders((*self._goal.inputs, *replies)) if b.name in free_names(value))
        test = space.reserve("Readable")
        read = space.reserve("Read")
        is_defined = self._writer.lifted(definedness(space, value))
        space.define(t.Function(test, params, (t.Binder("", BOOL),), body=is_defined, kind="predicate"))
        requires = (t.Clause(t.FunctionCall(test, variables(params), type=BOOL)),)
        result = t.Binder("", value.type.widened())
        space.define(t.Function(read, params, (result,), requires, body=self._writer.lifted(value)))
        return space.apply(read, variables(params))

    def _clauses_about(self, value: t.Expr) -> tuple[t.Clause, ...]:
        """Restate the agent's clauses, with their `{:error}` texts, for a reply that is read as `value`."""
        space, goal = self._space, self._goal
        values = goal.spread(space.simplify(value))
        is_readable = pruned(space, all_of([space.well_formed(value), space.all_fit(values, goal.results)]))
        error = t.Attribute("error", (text("the answer has the form that was asked for, and is in range"),))
        clauses = [t.Clause(is_readable, attributes=(error,))]
        clauses += [replace(c, condition=space.simplify(bind(c.condition, goal.results, values))) for c in goal.clauses]
        return tuple(clause for clause in clauses if clause.condition != TRUE)

    def _skip_condition(self, reply_goal: FallbackGoal) -> t.Expr:
        """Return a test of the inputs under which the contract allows just one result, or the guard no reply at all.

        If the contract has `!eligible ==> r == 0`, the test is `!eligible`. Conditions are guessed from the contract,
        weeded by the test inputs, and confirmed by Z3.
        """
        space, tester, goal = self._space, self._tester, self._goal
        rows = tester.rows_for(goal)
        other = space.variable("other", goal.answer.type)
        allows_other = replace_terms(goal.contract, {goal.answer: other})
        # The model is worth asking only if two different results are allowed, and some reply is. A condition is a
        # reason to skip it if Z3 shows that, under it, one of these cannot hold.
        reasons_to_ask = [[goal.contract, allows_other, compare(goal.answer, "!=", other)]]
        guesses = [e for about in unique([goal, reply_goal]) for e in self._skip_guesses(about)]
        if reply_goal != goal:
            reasons_to_ask.append([reply_goal.contract])
            guesses = [*_emptiness_tests(goal.inputs), *guesses]
        reasons: list[t.Expr] = []
        questions = 0
        for guess in unique(total_test(space, e) for e in guesses):
            if not free_names(guess) or not space.can_run(guess) or questions == _MOST_SKIP_QUESTIONS:
                continue
            holds = tester.evaluator(guess)
            is_skipped = tester.evaluator(any_of(reasons))
            # It is of no use if the model would never be asked, or if it adds nothing.
            if all(holds(row) or is_skipped(row) for row in rows):
                continue
            if not any(holds(row) and not is_skipped(row) for row in rows):
                continue
            questions += 1
            if any(tester.solve(goal, [guess, *claims]) == "impossible" for claims in reasons_to_ask):
                reasons.append(guess)
        return any_of(reasons)

    def _skip_guesses(self, goal: FallbackGoal) -> Iterator[t.Expr]:
        """Yield the conditions on the inputs alone that the contract tells apart."""
        space, answer = self._space, goal.answer
        for name, constructor in space.program.constructors(answer.type).items():
            if not constructor.fields:
                yield space.substituted(goal.contract, answer, space.program.construct(answer.type, name, ()))
        for fact in self._reader.unfolded_facts(goal.contract, [answer.name]):
            unknowns = [answer.name, *fact.bound_names]
            applies = all_of(premise for premise in fact.premises if not uses(premise, unknowns))
            yield applies
            if not uses(fact.claim, unknowns):
                yield all_of([applies, negated(fact.claim)])


def _emptiness_tests(inputs: Sequence[t.Binder]) -> Iterator[t.Expr]:
    """Yield a test for each input that may be empty or zero, and so leave the model nothing to choose from."""
    for given in variables(inputs):
        if given.type.name in ("seq", "set", "map"):
            yield compare(length(given), "==", number(0))
        elif given.type == NAT:
            yield compare(given, "==", number(0))
