"""The planner that guards a spec's model with its contract, and searches for a fallback."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.walk import variable
from severa.runtime.public import dumps, to_json
from severa.search.fallbacks.designs import Design, Designer
from severa.search.fallbacks.elimination import eliminated
from severa.search.fallbacks.evidence import gather
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.samples import written
from severa.search.fallbacks.terms import compare, free, is_number
from severa.search.fallbacks.trials import Case, OutOfTime, Trials
from severa.search.fallbacks.workspace import Workspace
from severa.search.problem import Attempt, Candidate, Problem

SEARCH_SECONDS = 40.0
MOST_CANDIDATES = 7
_WITH_PROOFS = 1.5
_EXPLAINING_SECONDS = 5.0


class FallbackPlanner:
    """It searches for `seconds` of CPU time. Counting Dafny's too, it starts no round after half as long again."""

    name = "fallbacks"

    def __init__(self, seconds: float = SEARCH_SECONDS) -> None:
        self._seconds = seconds
        self._search: _Search | None = None

    def propose(self, problem: Problem, attempts: Sequence[Attempt]) -> Sequence[Candidate]:
        if any(attempt.proved for attempt in attempts) and not _has_llm(problem):
            return []
        own = [attempt for attempt in attempts if attempt.candidate.planner == self.name]
        if any(attempt.proved for attempt in own) or (_wants_formula(problem) and not attempts):
            return []
        if self._search is None or self._search.problem is not problem:
            self._search = _Search(problem, self._seconds)
        # The first is nearly always proved, so it goes alone.
        designs = self._search.more(2 if own else 1)
        return [Candidate(d.text, self.name, d.summary, rank=len(own) + at) for at, d in enumerate(designs)]

    def explain(self) -> str:
        return self._search.explanation if self._search else ""


def _has_llm(problem: Problem) -> bool:
    return any(model.setting("model") == "llm" for model in problem.spec.methods("model"))


def _wants_formula(problem: Problem) -> bool:
    agent, models = problem.spec.agent, problem.spec.methods("model")
    assert agent is not None
    has_parameters = any(model.setting("model") == "parameter" for model in models)
    numeric = all(is_number(binder.type) for binder in (*agent.params, *agent.results))
    return bool(problem.train) and has_parameters and numeric and not _has_llm(problem)


def _cpu_with_proofs() -> float:
    """The CPU time of this process, and of the runs of Dafny that it has waited for."""
    spent = os.times()
    return spent.user + spent.system + spent.children_user + spent.children_system


class _Search:
    def __init__(self, problem: Problem, seconds: float) -> None:
        self.problem, self.seconds_left, self.explanation = problem, seconds, ""
        self.offered: set[str] = set()
        started = time.process_time()
        self.last_round = _cpu_with_proofs() + _WITH_PROOFS * seconds
        is_guard = problem.spec.agent in problem.spec.methods("guard")  # which cannot pass its work to another
        self.evidence = None if is_guard else gather(problem.spec)
        if self.evidence:
            problem = replace(problem, spec=self.evidence.spec, train=())
        self.space = space = Workspace(problem.spec)
        agent = space.agent
        clauses = agent.ensures if agent.has("guard") else tuple(eliminated(space, c) for c in agent.ensures)
        self.goal = Goal.of(space, agent.params, tuple(c.condition for c in agent.requires), agent.results, clauses)
        self.trials = Trials(space, problem)
        self.designer = Designer(Reader(space), self.trials, self.goal)
        self.designs: Iterator[Design] = self.designer.designs()
        self.seconds_left -= time.process_time() - started

    def more(self, count: int) -> list[Design]:
        started, found = time.process_time(), list[Design]()
        if self.offered and _cpu_with_proofs() > self.last_round:
            count = 0
        self.trials.allow(self.seconds_left)
        with suppress(OutOfTime):
            while len(found) < count and len(self.offered) < MOST_CANDIDATES and (design := next(self.designs, None)):
                found += [design] * (design.text not in self.offered)
                self.offered.add(design.text)
        self.seconds_left -= time.process_time() - started
        self.explanation = "" if found else self._why_nothing()
        return [replace(d, text=self.evidence.complete(d.text)) for d in found] if self.evidence else found

    def _why_nothing(self) -> str:
        if self.offered:
            return (
                "its fallbacks passed every test run, but Dafny proved none of them; let the contract allow a plain "
                "result (such as `None`), or state what the proof lacks as a lemma or a `requires`"
            )
        if self.designer.obstacle:
            return self.designer.obstacle
        if (row := self.designer.selection.unmet) is not None:
            return self._about(row)
        if self.seconds_left <= 0:
            return (
                "it ran out of time before it found a fallback; let the contract allow a plain result, such as `None`"
            )
        return (
            "no one fallback meets the contract for all inputs; let the contract allow a plain result, such as `None`"
        )

    def _about(self, row: Case) -> str:
        inputs = dumps({name: to_json(value) for name, value in row.items()})
        self.trials.allow(_EXPLAINING_SECONDS)
        pinned = [
            compare(variable(b), "==", written(self.space.program, row[b.name], b.type)) for b in self.goal.inputs
        ]
        if self.trials.solve(self.goal, [*pinned, self.goal.contract]) == "impossible":
            return f"no result can meet the contract for the input {inputs}; add a `requires`, or weaken an `ensures`"
        if self._takes_from_a_set():
            return (
                "it cannot prove that it takes a member from this set or map, since code that runs has no `:|`; "
                "pass the choices as a `seq`, add an input that is one of them, or allow `None`"
            )
        return (
            f"it found no result that meets the contract for the input {inputs}; if there is none, add a `requires`; "
            "otherwise give the spec a function that computes one, or use a language model as the planner"
        )

    def _takes_from_a_set(self) -> bool:
        answer = self.goal.answer
        claims = (fact.claim for fact in self.designer.reader.facts(self.goal.contract, [answer.name]))
        sources = (c.right for c in claims if isinstance(c, t.Binary) and c.op == "in" and c.left == answer)
        return not is_number(answer.type) and any(free(e) and e.type.name in ("set", "map") for e in sources)
