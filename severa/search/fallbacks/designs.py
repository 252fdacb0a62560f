"""Lays out an agent: which model it asks, when, under what guard, and what it does with the reply.

There are three layouts:

- With no model, the agent's body is a last resort.
- If the reply is the result and the model is always asked, the agent is its own guard.
- Otherwise a guard `Ask` gets the reply, under the contract restated for that reply, and the agent reads its result
  from it. Where no reply is sure to be acceptable, the guard may return a sentinel, and the agent's own last resort
  runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from severa.analysis.terms import (
    TRUE,
    NameSupply,
    all_of,
    any_of,
    bare_binders,
    bind,
    compare,
    is_number,
    negated,
    number,
    result_type,
    variables,
)
from severa.lang import tree as t
from severa.lang.ghosts import cannot_run
from severa.lang.printer import show
from severa.lang.types import NAT, STRING, Type
from severa.proof.candidates import marks_for
from severa.search.fallbacks.facts import ContractReader
from severa.search.fallbacks.model_use import ModelChooser, ModelUse
from severa.search.fallbacks.selection import FallbackSelector, TermChain
from severa.search.fallbacks.testing import TermTester
from severa.search.fallbacks.workspace import NO_ANSWER, FallbackGoal, agent_with_body
from severa.search.fallbacks.writer import FallbackWriter

_SENTINEL_NUMBER = 999_999_999
# A guard can do without a last resort of its own, so the search for one gets only this share of the time left.
_GUARD_LAST_RESORT_SHARE = 0.3


@dataclass(frozen=True)
class AgentDesign:
    """A candidate's text, and one line that says what it does."""

    text: str
    summary: str


class AgentDesigner:
    """Designs the agents for one goal."""

    def __init__(self, reader: ContractReader, tester: TermTester, goal: FallbackGoal) -> None:
        self._reader = reader
        self._space = reader.space
        self._tester = tester
        self._goal = goal
        self.selector = FallbackSelector(reader, tester, goal)
        self._writer = FallbackWriter(reader)
        self._guard_name = self._space.reserve("Ask")
        self.obstacle = ""
        """Why the model cannot be used, and what would help."""

    def designs(self) -> Iterator[AgentDesign]:
        """Yield complete agents, the likeliest to be proved and to be useful first."""
        spec, goal, writer = self._space.spec, self._goal, self._writer
        if not goal.results:
            self.obstacle = "the agent has no result; add `returns (...)`"
            return
        models = spec.methods("model")
        if models and (part := self._uncheckable_part()):
            what = f"`{part.name}`" if isinstance(part, t.Declaration) else "a part of the contract"
            self.obstacle = f"a guard cannot check {what}, and no tool that it can call vouches for it; add such a tool"
            return
        last_resorts = self.selector.last_resorts()
        first = next(last_resorts, None)
        if first is None:
            return
        if not models:
            for last_resort in chain([first], last_resorts):
                body = writer.with_listings(writer.fallback(goal, last_resort))
                yield AgentDesign(writer.program([self._agent(body)]), "no model")
        elif use := ModelChooser(self._reader, self.selector, writer).choose():
            yield from self._designs_with_model(use, first, last_resorts)
        else:
            replies = " or ".join(f"`{show(result_type(model))}`" for model in models)
            self.obstacle = (
                f"the model's reply ({replies}) cannot be read as a `{show(goal.sample.type)}`; let it return one"
            )

    def _uncheckable_part(self) -> t.Node | None:
        """Return the first part of the contract that no guard can evaluate, such as an abstract predicate."""
        for clause in self._goal.clauses:
            if part := cannot_run(self._space.spec, clause.condition):
                return part
        return None

    def _designs_with_model(self, use: ModelUse, first: TermChain, later: Iterator[TermChain]) -> Iterator[AgentDesign]:
        """Yield the agents that use the model in this way.

        `first` and `later` are the agent's last resorts. If the reply is the result, they are the guard's too.
        """
        is_direct = use.value == self._goal.sample
        if self._space.agent.has("guard") and not is_direct:
            self.obstacle = "an agent that is a guard needs a model with its own result type; let the model return that"
            return
        selector = self.selector if is_direct else FallbackSelector(self._reader, self._tester, use.goal)
        of_guard = first if is_direct else None
        if not (is_direct or self._is_one_choice(use) or isinstance(use.value, t.FunctionCall)):
            with self._tester.optional_work(_GUARD_LAST_RESORT_SHARE):
                of_guard = next(selector.last_resorts(), None)
        repairs = selector.repairs(of_guard or (), cautious=self._is_one_choice(use))
        yield self._design(use, repairs, of_guard=of_guard, of_agent=first)
        if not is_direct:
            yield self._design(use, repairs, of_guard=None, of_agent=first)
        # Dafny's messages do not tell a weak last resort from a repair that it chokes on, so vary both.
        without_repairs = self._design(use, (), of_guard=first if is_direct else None, of_agent=first)
        for last_resort in later:
            yield self._design(use, repairs, of_guard=last_resort if is_direct else None, of_agent=last_resort)
            yield without_repairs
        yield without_repairs

    def _is_one_choice(self, use: ModelUse) -> bool:
        """Whether the result has several constructors, and the reply can give only one of them.

        An example is an amount that is read as `Refund(amount)`, beside `Decline`. A bad amount is repaired cautiously,
        as the agent can decline instead.
        """

        def has_choices(goal: FallbackGoal) -> bool:
            return any(len(self._space.program.constructors(result.type)) > 1 for result in goal.results)

        return has_choices(self._goal) and not has_choices(use.goal)

    def _design(
        self, use: ModelUse, repairs: TermChain, *, of_guard: TermChain | None, of_agent: TermChain
    ) -> AgentDesign:
        """Write one agent. With no last resort `of_guard`, the guard returns a sentinel, and the agent takes over."""
        space, writer, goal = self._space, self._writer, use.goal
        clauses = goal.clauses
        if of_guard is None:
            clauses = tuple(replace(c, condition=any_of([self._gave_up(goal), c.condition])) for c in clauses)
        abstain = marks_for(space.spec, use.model.name)[:1]
        fallback = writer.fallback(
            goal, of_guard or (self._sentinel(goal),), repairs, is_choice=self._is_one_choice(use)
        )
        if abstain and of_guard is not None:
            # Abstaining hands the fallback the default value. Where that is allowed, it is the way to decline.
            fallback.insert(0, t.If(writer.is_acceptable(goal, variables(goal.results)), t.Block((t.Return(),))))
        body = [*use.statements, *writer.with_listings(fallback, after=use.statements)]
        summary = f"asks {use.model.name}; {'repairs' if repairs else 'replaces'} a rejected sample"
        if goal == self._goal and goal.clauses == space.agent.ensures:
            # The agent can be its own guard.
            return AgentDesign(writer.program([self._agent(body, t.Attribute("guard"), *abstain)]), summary)
        samples = [attribute for attribute in space.agent.attributes if attribute.name == "samples"]
        guard = t.Method(
            self._guard_name,
            bare_binders(goal.inputs),
            goal.results,
            requires=tuple(map(t.Clause, goal.premises)),
            ensures=clauses,
            body=t.Block(tuple(body)),
            attributes=(t.Attribute("guard"), *samples, *abstain),
        )
        agent = self._agent(self._body_calling(guard, use, of_agent, may_give_up=of_guard is None))
        return AgentDesign(writer.program([guard, agent]), summary)

    def _body_calling(
        self, guard: t.Method, use: ModelUse, last_resort: TermChain, *, may_give_up: bool
    ) -> list[t.Stmt]:
        """Write the agent's body, where the guard is a method of its own."""
        space, writer = self._space, self._writer
        replies = variables(guard.results)
        steps: list[t.Stmt] = [t.Invoke(replies, guard.name, variables(guard.params))]
        # The reply is not the result itself, so the result is read from it.
        if use.value != self._goal.sample:
            reading = writer.assign(self._goal, space.compilable(use.value), NameSupply(space.taken))
            if may_give_up:
                # A default that stands for the sentinel may also be a good reply, so that has to be tested.
                if any(_unlikely_value(reply.type) for reply in replies):
                    is_usable = negated(self._gave_up(use.goal))
                else:
                    is_usable = writer.is_acceptable(use.goal, replies)
                reading = [t.If(is_usable, t.Block((*reading, t.Return())))]
            steps = [t.Declare(guard.results), *steps, *reading]
        if use.condition != TRUE:
            if not may_give_up:
                steps.append(t.Return())
            steps = [t.If(space.compilable(use.condition), t.Block(tuple(steps)))]
        # The last resort is reached if the model was skipped, or if the guard gave up.
        if may_give_up or use.condition != TRUE:
            steps += writer.fallback(self._goal, last_resort)
        return writer.with_listings(steps)

    def _sentinel(self, goal: FallbackGoal) -> t.Expr:
        """Build the reply by which a guard says that it gave up."""
        values = [_unlikely_value(result.type) or self._space.default(result.type) for result in goal.results]
        return bind(goal.sample, goal.results, values)

    def _gave_up(self, goal: FallbackGoal) -> t.Expr:
        """Build the test of whether the guard's results are the sentinel."""
        pairs = zip(variables(goal.results), goal.spread(self._sentinel(goal)), strict=True)
        return all_of(compare(result, "==", sentinel) for result, sentinel in pairs)

    def _agent(self, body: Sequence[t.Stmt], *attributes: t.Attribute) -> t.Method:
        return agent_with_body(self._space.spec, body, *attributes)


def _unlikely_value(type: Type) -> t.Expr | None:
    """Return a reply that a model is unlikely to give by itself."""
    if is_number(type):
        return number(_SENTINEL_NUMBER if type == NAT else -_SENTINEL_NUMBER, type)
    return NO_ANSWER if type == STRING else None
