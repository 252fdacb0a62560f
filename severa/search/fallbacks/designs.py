"""Lays out an agent: which model it asks, when, under what guard, and what it does with the reply."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from severa.lang import tree as t
from severa.lang.ghosts import cannot_run
from severa.lang.printer import show
from severa.lang.types import NAT, STRING, Type
from severa.lang.walk import variable
from severa.proof.candidates import marks_for
from severa.search.fallbacks.consultation import Consultant, Consultation
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.goal import Goal, joint_type
from severa.search.fallbacks.selection import Chain, Selection
from severa.search.fallbacks.terms import (
    NO_ANSWER,
    TRUE,
    all_of,
    any_of,
    bare,
    compare,
    is_number,
    negated,
    number,
    put,
)
from severa.search.fallbacks.trials import Trials
from severa.search.fallbacks.writer import Fallback, Writer

_UNLIKELY = 999_999_999


@dataclass(frozen=True)
class Design:
    text: str
    summary: str


class Designer:
    def __init__(self, reader: Reader, trials: Trials, goal: Goal) -> None:
        self.reader, self.space, self.trials, self.goal = reader, reader.space, trials, goal
        self.selection, self.writer = Selection(reader, trials, goal), Writer(reader)
        self._guard_name = self.space.reserve("Ask")
        self.obstacle = ""
        """Why the model cannot be used, and what would help."""

    def designs(self) -> Iterator[Design]:
        """Complete agents, the likeliest to be proved and to be useful first."""
        if not self.goal.results:
            self.obstacle = "the agent has no result; add `returns (...)`"
            return
        unchecked = (part for clause in self.goal.clauses if (part := cannot_run(self.space.spec, clause.condition)))
        if self.space.spec.methods("model") and (part := next(unchecked, None)):
            what = f"`{part.name}`" if isinstance(part, t.Declaration) else "a part of the contract"
            self.obstacle = f"a guard cannot check {what}, and no tool that it can call vouches for it; add such a tool"
            return
        resorts = self.selection.resorts()
        if (first := next(resorts, None)) is None:
            return
        resorts = chain([first], resorts)
        if not (models := self.space.spec.methods("model")):
            for resort in resorts:
                body = self.writer.fallback(Fallback(self.goal, (), resort))
                yield Design(self.writer.program([self._agent(self.writer.body(body))]), "no model")
        elif asked := Consultant(self.reader, self.selection, self.writer).consultation():
            yield from self._with_model(asked, first, resorts)
        else:
            replies = " or ".join(f"`{show(joint_type(model.results))}`" for model in models)
            self.obstacle = (
                f"the model's reply ({replies}) cannot be read as a `{show(self.goal.sample.type)}`; let it return one"
            )

    def _with_model(self, asked: Consultation, first: Chain, resorts: Iterator[Chain]) -> Iterator[Design]:
        direct = asked.value == self.goal.sample
        if self.space.agent.has("guard") and not direct:
            self.obstacle = "an agent that is a guard needs a model with its own result type; let the model return that"
            return
        selection = self.selection if direct else Selection(self.reader, self.trials, asked.goal)
        own = first if direct else None
        if not (direct or self._is_partial(asked) or isinstance(asked.value, t.Call)):
            with self.trials.spending(0.3):
                own = next(selection.resorts(), None)
        repairs = selection.repairs(own or (), cautious=self._is_partial(asked))
        yield self._written(asked, repairs, own, first)
        if not direct:
            yield self._written(asked, repairs, None, first)
        # Dafny's messages do not tell a weak last resort from a repair that it chokes on, so vary both.
        without_repairs = self._written(asked, (), first if direct else None, first)
        for resort in islice(resorts, 1, None):
            yield self._written(asked, repairs, resort if direct else None, resort)
            yield without_repairs
        yield without_repairs

    def _is_partial(self, asked: Consultation) -> bool:
        """Whether a reply can make only one of the agent's choices. It is not forced to fit: there are the others."""
        constructors = self.space.program.constructors
        return any(len(constructors(r.type)) > 1 for r in self.goal.results) and not any(
            len(constructors(r.type)) > 1 for r in asked.goal.results
        )

    def _written(self, asked: Consultation, repairs: Chain, own: Chain | None, resort: Chain) -> Design:
        """With no last resort of its `own`, the guard gives up by returning a mark, and the agent takes over."""
        space, writer, goal = self.space, self.writer, asked.goal
        clauses, mark = goal.clauses, self._mark(goal)
        if own is None:
            clauses = tuple(replace(c, condition=any_of([self._gave_up(goal), c.condition])) for c in clauses)
        asking = asked.statements
        abstain = marks_for(space.spec, asked.model.name)[:1]
        fallback = writer.fallback(Fallback(goal, repairs, own or (mark,), self._is_partial(asked)))
        if abstain and own is not None:
            # Abstaining hands the fallback the default value. Where that is allowed, it is the way to decline.
            fallback.insert(0, t.If(writer.acceptable(goal, [*map(variable, goal.results)]), t.Block((t.Return(),))))
        body = [*asking, *writer.body(fallback, asking)]
        summary = f"asks {asked.model.name}; {'repairs' if repairs else 'replaces'} a rejected sample"
        if goal == self.goal and goal.clauses == space.agent.ensures:
            return Design(writer.program([self._agent(body, t.Attribute("guard"), *abstain)]), summary)
        name = self._guard_name
        samples = tuple(a for a in space.agent.attributes if a.name == "samples")
        inputs = bare(goal.inputs)
        guard = t.Method(
            name,
            inputs,
            goal.results,
            tuple(map(t.Clause, goal.premises)),
            clauses,
            body=t.Block(tuple(body)),
            attributes=(t.Attribute("guard"), *samples, *abstain),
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
                is_plain_to_see = any(_unlikely(reply.type) for reply in replies)
                usable = (
                    negated(self._gave_up(asked.goal)) if is_plain_to_see else writer.acceptable(asked.goal, replies)
                )
                read = [t.If(usable, t.Block((*read, t.Return())))]
            steps = [t.Declare(guard.results), call, *read]
        if asked.worthwhile != TRUE:
            steps = [t.If(self.space.running(asked.worthwhile), t.Block((*steps, *[t.Return()] * (not may_give_up))))]
        if may_give_up or asked.worthwhile != TRUE:
            steps += writer.fallback(Fallback(self.goal, (), resort))
        return writer.body(steps)

    def _mark(self, goal: Goal) -> t.Expr:
        return put(goal.sample, {variable(r): _unlikely(r.type) or self.space.default(r.type) for r in goal.results})

    def _gave_up(self, goal: Goal) -> t.Expr:
        pairs = zip(goal.results, goal.spread(self._mark(goal)), strict=True)
        return all_of(compare(variable(result), "==", mark) for result, mark in pairs)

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


def _unlikely(type: Type) -> t.Expr | None:
    """A reply that a model is unlikely to give by itself."""
    if is_number(type):
        return number(_UNLIKELY if type == NAT else -_UNLIKELY, type)
    return NO_ANSWER if type == STRING else None
