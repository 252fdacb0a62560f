"""Chooses the model to ask, how to read its reply, and when asking is worth it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from severa.lang import tree as t
from severa.lang.types import BOOL, INT, NAT
from severa.lang.walk import variable, walk
from severa.search.fallbacks.defined import defined, fits
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.futility import futile
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.needs import Need
from severa.search.fallbacks.prompts import arguments
from severa.search.fallbacks.pruning import pruned
from severa.search.fallbacks.readings import Reading, Readings
from severa.search.fallbacks.selection import Selection
from severa.search.fallbacks.terms import (
    FALSE,
    TRUE,
    all_of,
    bare,
    bind,
    bound_by,
    conjuncts,
    free,
    negated,
    put,
)
from severa.search.fallbacks.writer import Writer

_READINGS = 4
_HOLE_OPTIONS = 16
_FAIR_SHARE = 0.1


@dataclass(frozen=True)
class Consultation:
    """One use of a model. `goal` is the agent's contract, said of the model's reply, which `value` reads."""

    model: t.Method
    statements: tuple[t.Stmt, ...]
    goal: Goal
    value: t.Expr
    worthwhile: t.Expr


class Consultant:
    def __init__(self, reader: Reader, selection: Selection, writer: Writer) -> None:
        self.reader, self.selection, self.writer = reader, selection, writer
        self.space, self.trials, self.goal = reader.space, selection.trials, selection.goal

    def consultation(self) -> Consultation | None:
        """Language models come first, and then those whose replies need no reading."""
        space = self.space
        models = sorted(
            space.spec.methods("model"), key=lambda m: (m.setting("model") != "llm", not self._is_direct(m))
        )
        for model in (model for model in models if model.results):
            if self._is_direct(model):
                return self._consult(model, space.agent.results, Reading(self.goal.sample))
            replies = tuple(t.Binder(space.reserve(result.name), result.type) for result in model.results)
            readings = Readings(self.reader, self.goal).of(replies, [result.name for result in model.results])[
                :_READINGS
            ]
            if not space.agent.has("guard") and (reading := self._best(readings, replies)):
                return self._consult(model, replies, reading)
        return None

    def _is_direct(self, model: t.Method) -> bool:
        ours = self.space.agent.results
        names = [result.name for result in ours]
        return len(model.results) == len(ours) and all(
            mine.type in (theirs.type, INT if theirs.type == NAT else None)
            and (theirs.name == mine.name or theirs.name not in names)
            for theirs, mine in zip(model.results, ours, strict=True)
        )

    def _best(self, readings: Sequence[Reading], replies: Sequence[t.Binder]) -> Reading | None:
        """The most natural reading of those that let many replies through, with the best values for its holes."""
        goal, space = self.goal, self.space
        cases = [self.trials.with_sample(row, replies) for row in self.selection.rows * 2]
        completed: list[tuple[int, Reading]] = []
        for reading in readings:
            values = [reading.value]
            if reading.holes:
                need = Need(
                    self.reader,
                    goal.answer,
                    reading.value,
                    space.simplify(put(goal.contract, {goal.answer: reading.value})),
                )
                values = self.selection.solver.filled(
                    need, reading.value, {hole: space.default(hole.type) for hole in reading.holes}
                )
            usable = (pruned(space, e, goal.premises) for e in islice(filter(space.can_run, values), _HOLE_OPTIONS))
            rated = [(sum(self.selection.outcome(e, case) is not None for case in cases), e) for e in usable]
            if rated:
                passed, value = max(rated, key=lambda pair: pair[0])
                completed.append((passed, replace(reading, value=value)))
        most = max((passed for passed, _ in completed), default=0)
        return next((reading for passed, reading in completed if passed >= _FAIR_SHARE * most), None)

    def _named(self, replies: tuple[t.Binder, ...], value: t.Expr) -> t.Expr:
        """A reading that binds variables, as a function: Dafny does not know that two copies of a lambda are equal."""
        space = self.space
        if not any(bound_by(n) for n in walk(space.simplify(value))):
            return space.simplify(value)
        params = tuple(b for b in bare((*self.goal.inputs, *replies)) if b.name in free(value))
        args, test, name = tuple(map(variable, params)), space.reserve("Readable"), space.reserve("Read")
        legal = self.writer.lifted(pruned(space, defined(space, value)))
        space.define(t.Function(test, params, (t.Binder("", BOOL),), body=legal, kind="predicate"))
        requires = (t.Clause(t.Call(test, args, type=BOOL)),)
        space.define(
            t.Function(name, params, (t.Binder("", value.type.widened()),), requires, body=self.writer.lifted(value))
        )
        return space.apply(name, args)

    def _consult(self, model: t.Method, replies: tuple[t.Binder, ...], reading: Reading) -> Consultation:
        space, goal = self.space, self.goal
        args, value = arguments(space, model, goal.inputs, reading.advice), self._named(replies, reading.value)
        asked = (
            goal if value == goal.sample else Goal.of(space, goal.inputs, goal.premises, replies, self._about(value))
        )
        typed = [fits(space, arg, param.type) for arg, param in zip(args, model.params, strict=True)]
        legal = space.simplify(
            all_of([*typed, *(bind(clause.condition, model.params, args) for clause in model.requires)])
        )
        needed = [part for part in conjuncts(legal) if self.trials.solve(goal, [negated(part)]) != "impossible"]
        pointless: t.Expr = FALSE
        with self.trials.spending(0.2):
            pointless = FALSE if space.agent.has("guard") else futile(self.reader, self.trials, goal, asked)
        worthwhile = all_of([*needed, negated(pointless)])
        if worthwhile != TRUE:
            asked = replace(asked, premises=(*asked.premises, worthwhile))
        return Consultation(model, tuple(self.writer.asking(asked, model, args)), asked, value, worthwhile)

    def _about(self, value: t.Expr) -> tuple[t.Clause, ...]:
        """The agent's clauses, with their words, for a reply that is read as `value`."""
        space, goal = self.space, self.goal
        values = goal.spread(space.simplify(value))
        typed = (fits(space, v, result.type) for v, result in zip(values, goal.results, strict=True))
        readable = pruned(space, all_of([defined(space, value), *typed]))
        error = t.Attribute(
            "error", (t.Literal("string", "the answer has the form that was asked for, and is in range"),)
        )
        clauses = [t.Clause(readable, attributes=(error,))]
        clauses += [replace(c, condition=space.simplify(bind(c.condition, goal.results, values))) for c in goal.clauses]
        return tuple(clause for clause in clauses if clause.condition != TRUE)
