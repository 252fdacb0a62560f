"""The planner that guards a spec's model with its contract, and searches for a fallback."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from severa.analysis.terms import compare, conditions, free_names, is_number, variables
from severa.analysis.values import Assignment
from severa.lang import tree as t
from severa.runtime.public import dumps, to_json
from severa.search.fallbacks.designs import AgentDesign, AgentDesigner
from severa.search.fallbacks.facts import ContractReader
from severa.search.fallbacks.linear import eliminate_quantifiers
from severa.search.fallbacks.testing import PlannerTimeout, TermTester
from severa.search.fallbacks.tools import plan_tools
from severa.search.fallbacks.workspace import FallbackGoal, PlannerWorkspace
from severa.search.problem import SearchAttempt, SearchCandidate, SynthesisProblem

SEARCH_SECONDS = 40.0
MOST_CANDIDATES = 7
# No round starts once the search and Dafny together have used this multiple of the search's own time limit.
_FACTOR_WITH_PROOFS = 1.5
_EXPLAINING_SECONDS = 5.0
_ALLOW_PLAIN_RESULT = "let the contract allow a plain result, such as `None`"


class FallbackPlanner:
    """The built-in planner for agents that ask a language model, or need no model.

    It searches for `seconds` of CPU time. It starts no round once it and Dafny together have used 1.5 times that.
    """

    name = "fallbacks"

    def __init__(self, seconds: float = SEARCH_SECONDS) -> None:
        self._seconds = seconds
        self._search: _Search | None = None

    def propose(self, problem: SynthesisProblem, attempts: Sequence[SearchAttempt]) -> Sequence[SearchCandidate]:
        own = [attempt for attempt in attempts if attempt.candidate.planner == self.name]
        # Another planner's proved program is worth a rival only if that can put a language model to use.
        relevant = own if _has_llm(problem) else attempts
        if any(attempt.proved for attempt in relevant):
            return []
        if _wants_formula(problem) and not attempts:
            return []
        if self._search is None or self._search.problem is not problem:
            self._search = _Search(problem, self._seconds)
        # The first is nearly always proved, so it goes alone.
        designs = self._search.next_designs(2 if own else 1)
        return [
            SearchCandidate(design.text, self.name, design.summary, rank=rank)
            for rank, design in enumerate(designs, start=len(own))
        ]

    def explain(self) -> str:
        return self._search.explanation if self._search else ""


def _has_llm(problem: SynthesisProblem) -> bool:
    return any(model.setting("model") == "llm" for model in problem.spec.methods("model"))


def _wants_formula(problem: SynthesisProblem) -> bool:
    """Whether the formula planner should have the first try."""
    agent = problem.spec.agent
    assert agent is not None
    has_parameters = any(model.setting("model") == "parameter" for model in problem.spec.methods("model"))
    is_numeric = all(is_number(binder.type) for binder in (*agent.params, *agent.results))
    return bool(problem.train) and has_parameters and is_numeric and not _has_llm(problem)


def _cpu_with_proofs() -> float:
    """Return the CPU time of this process, and of the runs of Dafny that it has waited for."""
    spent = os.times()
    return spent.user + spent.system + spent.children_user + spent.children_system


class _Search:
    """The state of the search for one problem, which lasts from round to round."""

    def __init__(self, problem: SynthesisProblem, seconds: float) -> None:
        started = time.process_time()
        self.problem = problem
        self.explanation = ""
        self._offered: set[str] = set()
        self._last_round = _cpu_with_proofs() + _FACTOR_WITH_PROOFS * seconds
        # An agent that is a guard cannot pass its work to another, nor have its clauses restated.
        is_guard = problem.spec.agent in problem.spec.methods("guard")
        self._tools = None if is_guard else plan_tools(problem.spec)
        if self._tools:
            # From here on the inner agent is planned. The examples lack its extra inputs, which are the tools' results.
            problem = replace(problem, spec=self._tools.spec, train=())
        self._space = space = PlannerWorkspace(problem.spec)
        agent = space.agent
        clauses = agent.ensures
        if not is_guard:
            clauses = tuple(eliminate_quantifiers(space.program, clause) for clause in clauses)
        self._goal = FallbackGoal.of(space, agent.params, tuple(conditions(agent.requires)), agent.results, clauses)
        self._tester = TermTester(space, problem)
        self._reader = ContractReader(space)
        self._designer = AgentDesigner(self._reader, self._tester, self._goal)
        self._designs = self._designer.designs()
        self._seconds_left = seconds - (time.process_time() - started)

    def next_designs(self, count: int) -> list[AgentDesign]:
        """Return up to `count` designs that have not been offered. If there are none, `explanation` says why."""
        started = time.process_time()
        if self._offered and _cpu_with_proofs() > self._last_round:
            count = 0
        self._tester.allow(self._seconds_left)
        found: list[AgentDesign] = []
        with suppress(PlannerTimeout):
            while len(found) < count and len(self._offered) < MOST_CANDIDATES:
                design = next(self._designs, None)
                if design is None:
                    break
                if design.text not in self._offered:
                    self._offered.add(design.text)
                    found.append(design)
        self._seconds_left -= time.process_time() - started
        self.explanation = "" if found else self._why_nothing()
        if self._tools:
            return [replace(design, text=self._tools.complete(design.text)) for design in found]
        return found

    def _why_nothing(self) -> str:
        """Explain to the spec's author why there is no further design."""
        if self._offered:
            return (
                "its fallbacks passed every test run, but Dafny proved none of them; let the contract allow a plain "
                "result (such as `None`), or state what the proof lacks as a lemma or a `requires`"
            )
        if self._designer.obstacle:
            return self._designer.obstacle
        if (row := self._designer.selector.unmet) is not None:
            return self._why_unmet(row)
        if self._seconds_left <= 0:
            return f"it ran out of time before it found a fallback; {_ALLOW_PLAIN_RESULT}"
        return f"no one fallback meets the contract for all inputs; {_ALLOW_PLAIN_RESULT}"

    def _why_unmet(self, row: Assignment) -> str:
        """Explain inputs for which no term met the contract. Z3 tells whether any result could."""
        goal = self._goal
        shown = dumps({name: to_json(value) for name, value in row.items()})
        self._tester.allow(_EXPLAINING_SECONDS)
        values = self._tester.generator.values
        is_this_row = [compare(v, "==", values.literal(row[v.name], v.type)) for v in variables(goal.inputs)]
        if self._tester.solve(goal, [*is_this_row, goal.contract]) == "impossible":
            return f"no result can meet the contract for the input {shown}; add a `requires`, or weaken an `ensures`"
        if self._takes_from_a_set():
            return (
                "it cannot prove that it takes a member from this set or map, since code that runs has no `:|`; "
                "pass the choices as a `seq`, add an input that is one of them, or allow `None`"
            )
        return (
            f"it found no result that meets the contract for the input {shown}; if there is none, add a `requires`; "
            "otherwise give the spec a function that computes one, or use a language model as the planner"
        )

    def _takes_from_a_set(self) -> bool:
        """Whether the result is no number, and must be a member of a set or a map that depends on the inputs."""
        answer = self._goal.answer
        if is_number(answer.type):
            return False
        for fact in self._reader.facts(self._goal.contract, [answer.name]):
            match fact.claim:
                case t.Binary("in", member, source) if member == answer:
                    if free_names(source) and source.type.name in ("set", "map"):
                        return True
        return False
