"""Holds several conversations with a planner model at once. Each gives one candidate a round."""

from __future__ import annotations

from collections.abc import Sequence

from severa.models.chat import Chat, Completion, Message, Prompt
from severa.models.meter import BudgetSpent
from severa.rollouts.threads import concurrently
from severa.search import pool
from severa.search.llm import feedback
from severa.search.llm.prompt import opening
from severa.search.llm.replies import program_in
from severa.search.loop import Search
from severa.search.problem import SearchAttempt, SearchCandidate, SynthesisProblem

DEFAULT_WIDTH = 3
_REMEMBERED_TURNS = 2
_LONGEST_REPLY = 100_000
_LEADERS = 2
_EXAMINED_EXAMPLES = 24


class LlmPlanner:
    name = pool.WRITTEN_BY_MODEL

    def __init__(self, chat: Chat, search: Search, *, budget: int, width: int = DEFAULT_WIDTH) -> None:
        self.chat, self.search, self.budget = chat, search, budget
        self._turns: list[list[Message]] = [[] for _ in range(width)]
        self._waiting: dict[int, SearchCandidate] = {}
        self._asked = 0

    def propose(self, problem: SynthesisProblem, attempts: Sequence[SearchAttempt]) -> Sequence[SearchCandidate]:
        if self._asked and self._satisfied():
            return []
        for lane, candidate in self._waiting.items():
            attempt = next(attempt for attempt in attempts if attempt.candidate is candidate)
            if candidate.reply:
                said = [Message("assistant", candidate.reply), Message("user", self._feedback(attempt))]
                self._turns[lane] = (self._turns[lane] + said)[-2 * _REMEMBERED_TURNS :]
        start, lanes = opening(problem), self._turns[: self.budget - self._asked]
        prompts = [Prompt((*start, *turns), draw=self._asked + lane) for lane, turns in enumerate(lanes)]
        self._asked += len(prompts)
        problem.progress(f"asking the planner for {len(prompts)} candidate{'s' * (len(prompts) > 1)}")
        answers = sorted(concurrently(self._ask, prompts, len(prompts)))
        self._waiting = {lane: self._candidate(problem, answer) for lane, answer in answers if answer}
        return list(self._waiting.values())

    def explain(self) -> str:
        return ""

    def _ask(self, prompt: Prompt) -> Completion | None:
        try:
            return self.chat.complete(prompt)
        except BudgetSpent as spent:
            self.search.stopped = str(spent)  # the replies of the other conversations are paid for, and are still tried
            return None

    def _candidate(self, problem: SynthesisProblem, answer: Completion) -> SearchCandidate:
        assert problem.spec.agent is not None
        reply = answer.text[:_LONGEST_REPLY].encode(errors="replace").decode()
        text = "" if answer.failure else program_in(reply, problem.spec.agent.name)
        failure = "" if text else answer.failure or "the reply holds no Dafny code block with the agent in it"
        return SearchCandidate(text, self.name, "written by the planner" * bool(text), reply=reply, failure=failure)

    def _satisfied(self) -> bool:
        """Whether another round could not show anything better."""
        best = self.search.best()
        if best is None:
            return False
        if best.scores is None:
            return best.candidate.planner == self.name
        own = any(attempt.proved and attempt.candidate.planner == self.name for attempt in self.search.attempts)
        return own and not any(best.scores.each) and best.scores.loss_name in ("exact", "nmse", "mse")

    def _feedback(self, attempt: SearchAttempt) -> str:
        search = self.search
        if not attempt.proved:
            return feedback.repair(attempt)
        leaders = pool.leaders(search.attempts, _LEADERS)
        if attempt.scores is None or not leaders:
            return feedback.unresponsive()
        examples = search.problem.train[:_EXAMINED_EXAMPLES]
        examined = [(leader, search.examine(leader, examples)) for leader in leaders]
        return feedback.improve(attempt, examined, search.problem.environment)
