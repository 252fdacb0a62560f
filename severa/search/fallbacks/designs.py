"""Lays out an agent: which model it asks, when, under what guard, and what it does with the reply."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import BOOL, INT, NAT, STRING
from severa.lang.walk import variable, walk
from severa.search.fallbacks.defined import defined, fits
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.futility import futile
from severa.search.fallbacks.goal import Goal, joint_type
from severa.search.fallbacks.needs import Need
from severa.search.fallbacks.prompts import arguments
from severa.search.fallbacks.pruning import pruned
from severa.search.fallbacks.readings import Reading, Readings
from severa.search.fallbacks.selection import Chain, Selection
from severa.search.fallbacks.terms import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    bare,
    bind,
    bound_by,
    compare,
    conjuncts,
    free,
    is_number,
    negated,
    number,
    put,
    text,
)
from severa.search.fallbacks.trials import Trials
from severa.search.fallbacks.writer import Fallback, Writer

_READINGS = 4
_HOLE_OPTIONS = 16
_FAIR_SHARE = 0.1
_UNLIKELY = -999_999


@dataclass(frozen=True)
class Design:
    text: str
    summary: str


@dataclass(frozen=True)
class Consultation:
    """One use of a model. `goal` is the agent's contract, said of the model's reply, which `value` reads."""

    model: t.Method
    statements: tuple[t.Stmt, ...]
    goal: Goal
    value: t.Expr
    worthwhile: t.Expr


class Designer:
    def __init__(self, reader: Reader, trials: Trials, goal: Goal) -> None:
        self.reader, self.space, self.trials, self.goal = reader, reader.space, trials, goal
        self.selection, self.writer = Selection(reader, trials, goal), Writer(reader)
        self.obstacle = ""
        """Why the model cannot be used."""

    def designs(self) -> Iterator[Design]:
        """Complete agents, the likeliest to be proved and to be useful first."""
        resorts = self.selection.resorts()
        if (first := next(resorts, None)) is None:
            return
        resorts = chain([first], resorts)
        if not self.space.spec.methods("model"):
            for resort in resorts:
                body = self.writer.fallback(Fallback(self.goal, (), resort))
                yield Design(self.writer.program([self._agent(self.writer.body(body))]), "no model")
        elif consultation := self._consultation():
            yield from self._with_model(consultation, first, resorts)

    def _with_model(self, asked: Consultation, first: Chain, resorts: Iterator[Chain]) -> Iterator[Design]:
        direct = asked.value == self.goal.sample
        # A reply that can make only one of the agent's choices must not be forced to fit: there are the others.
        partial = not direct and any(len(self.space.program.constructors(r.type)) > 1 for r in self.goal.results)
        partial &= len(self.space.program.constructors(asked.goal.answer.type)) < 2
        selection = self.selection if direct else Selection(self.reader, self.trials, asked.goal)
        own = (
            first if direct else None if partial or isinstance(asked.value, t.Call) else next(selection.resorts(), None)
        )
        repairs = selection.repairs(own or (), cautious=partial)
        for turn, resort in enumerate(resorts):
            if direct:
                own = resort
            elif turn:
                own = None
            yield self._written(asked, repairs, own, resort)
            if turn == 0 and not direct and own:
                yield self._written(asked, repairs, None, resort)
            if turn == 1 and repairs:
                yield self._written(asked, (), first if direct else None, first)
        if repairs:
            yield self._written(asked, (), first if direct else None, first)

    def _consultation(self) -> Consultation | None:
        """A language model before any other, and one that gives the agent's own results before one that must be read."""
        space = self.space
        models = sorted(
            space.spec.methods("model"), key=lambda m: (m.setting("model") != "llm", not self._is_direct(m))
        )
        for model in models:
            if self._is_direct(model):
                return self._consult(model, space.agent.results, Reading(self.goal.sample))
            replies = tuple(t.Binder(space.reserve(result.name), result.type) for result in model.results)
            readings = Readings(self.reader, self.goal).of(replies, [result.name for result in model.results])[
                :_READINGS
            ]
            if not space.agent.has("guard") and (reading := self._best(readings, replies)):
                return self._consult(model, replies, reading)
        returns = " or ".join(f"`{show(joint_type(model.results))}`" for model in models)
        self.obstacle = (
            f"the model's reply ({returns}) cannot be read as the agent's result (`{show(self.goal.sample.type)}`)"
        )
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

    def _written(self, asked: Consultation, repairs: Chain, own: Chain | None, resort: Chain) -> Design:
        """With no last resort of its `own`, the guard gives up by returning a mark, and the agent takes over."""
        space, writer, goal = self.space, self.writer, asked.goal
        clauses, mark = goal.clauses, self._mark(goal)
        if own is None:
            gave_up = all_of(
                compare(variable(r), "==", v) for r, v in zip(goal.results, goal.spread(mark), strict=True)
            )
            clauses = tuple(replace(c, condition=any_of([gave_up, c.condition])) for c in clauses)
        asking = asked.statements
        body = [*asking, *writer.body(writer.fallback(Fallback(goal, repairs, own or (mark,))), asking)]
        summary = f"asks {asked.model.name}; {'repairs' if repairs else 'replaces'} a rejected sample"
        if goal == self.goal:
            return Design(writer.program([self._agent(body, t.Attribute("guard"))]), summary)
        name = space.reserve("Ask")
        space.taken.remove(name)
        samples = tuple(a for a in space.agent.attributes if a.name == "samples")
        inputs = bare(goal.inputs)
        guard = t.Method(
            name,
            inputs,
            goal.results,
            tuple(map(t.Clause, goal.premises)),
            clauses,
            body=t.Block(tuple(body)),
            attributes=(t.Attribute("guard"), *samples),
        )
        return Design(writer.program([guard, self._agent(self._around(asked, guard, own is None, resort))]), summary)

    def _around(self, asked: Consultation, guard: t.Method, may_give_up: bool, resort: Chain) -> list[t.Stmt]:
        """The agent's body, where the guard is a method of its own."""
        writer, replies = self.writer, tuple(map(variable, guard.results))
        call = t.Invoke(replies, guard.name, tuple(map(variable, guard.params)))
        steps: list[t.Stmt] = [call]
        if asked.value != self.goal.sample:
            read = writer.assign(self.goal, self.space.running(asked.value), set(self.space.taken))
            if may_give_up:
                read = [t.If(writer.acceptable(asked.goal, replies), t.Block((*read, t.Return())))]
            steps = [t.Declare(guard.results), call, *read]
        if asked.worthwhile != TRUE:
            steps = [t.If(self.space.running(asked.worthwhile), t.Block((*steps, *[t.Return()] * (not may_give_up))))]
        if may_give_up or asked.worthwhile != TRUE:
            steps += writer.fallback(Fallback(self.goal, (), resort))
        return writer.body(steps)

    def _mark(self, goal: Goal) -> t.Expr:
        """A reply that a model is unlikely to give by itself."""
        values = [
            number(-_UNLIKELY if r.type == NAT else _UNLIKELY, r.type)
            if is_number(r.type)
            else text("(no answer)")
            if r.type == STRING
            else self.space.default(r.type)
            for r in goal.results
        ]
        return put(goal.sample, dict(zip(map(variable, goal.results), values, strict=True)))

    def _agent(self, body: Sequence[t.Stmt], *attributes: t.Attribute) -> t.Method:
        [agent] = [d for d in self.space.spec.written if isinstance(d, t.Method) and d.has("agent")]
        return replace(
            agent,
            attributes=(t.Attribute("agent"), *attributes),
            requires=(),
            ensures=(),
            body=t.Block(tuple(body)),
            doc="",
        )
