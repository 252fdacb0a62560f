"""The planner that asks a language model. It holds several conversations at once, each giving a candidate a round."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from severa.models.chat import Chat, Completion, Message, Prompt
from severa.models.meter import BudgetSpent
from severa.progress import log
from severa.rollouts.executor import in_order
from severa.rollouts.first_errors import FirstErrorFinder
from severa.rollouts.threads import concurrently
from severa.search import pool
from severa.search.llm import feedback
from severa.search.llm.prompt import opening_messages
from severa.search.loop import SearchLoop
from severa.search.problem import LLM_PLANNER, SearchAttempt, SearchCandidate, SynthesisProblem

_REMEMBERED_TURNS = 2
_LONGEST_REPLY = 100_000
_SHOWN_LEADERS = 2
_FEEDBACK_EXAMPLES = 24
"""How many training examples a leader is run on, to show the model where it fails."""
_LOSSES_BOUNDED_BY_ZERO = ("exact", "nmse", "mse")

_FENCE = re.compile(r"\s*(?P<marks>`{3,}|~{3,})\s*(?P<language>[\w+-]*)\s*")
_LONGEST_FENCE = 100
_DECLARATION = re.compile(r"\s*(include|method|function|predicate|lemma|ghost|const|datatype|type|//|/\*)")


class LlmPlanner:
    """Asks a model for candidates, and tells it in the next round what became of each.

    Args:
        chat: The planner model.
        loop: The search, whose best candidates so far are shown to the model.
        find_first_error: Explains where a proved candidate went wrong on an example or a task.
        budget: How many candidates to ask for in all.
        width: How many conversations to hold.
    """

    name = LLM_PLANNER

    def __init__(
        self, chat: Chat, loop: SearchLoop, find_first_error: FirstErrorFinder, *, budget: int, width: int
    ) -> None:
        self._chat = chat
        self._loop = loop
        self._find_first_error = find_first_error
        self._budget = budget
        self._conversations: list[list[Message]] = [[] for _ in range(width)]
        """The latest turns of each, which follow the opening that all share."""
        self._last_candidates: dict[int, SearchCandidate] = {}
        """Those of the last round, by the number of their conversation."""
        self._asked = 0

    def propose(self, problem: SynthesisProblem, attempts: Sequence[SearchAttempt]) -> Sequence[SearchCandidate]:
        if self._asked and self._cannot_do_better():
            return []
        self._give_feedback(attempts)
        opening = opening_messages(problem)
        active = self._conversations[: self._budget - self._asked]  # the last round may be narrower
        # Each prompt has a draw of its own, or conversations that are alike so far would get the same reply.
        prompts = [Prompt((*opening, *turns), draw=self._asked + number) for number, turns in enumerate(active)]
        self._asked += len(prompts)
        log.info(f"asking the planner for {len(prompts)} {'candidates' if len(prompts) > 1 else 'candidate'}")
        completions = in_order(concurrently(self._ask, prompts, len(prompts)))
        self._last_candidates = {
            number: self._candidate(problem, completion) for number, completion in enumerate(completions) if completion
        }
        return list(self._last_candidates.values())

    def explain(self) -> str:
        return ""

    def _ask(self, prompt: Prompt) -> Completion | None:
        try:
            return self._chat.complete(prompt)
        except BudgetSpent as spent:
            self._loop.stopped = str(spent)  # the replies of the other conversations are paid for, and are still tried
            return None

    def _candidate(self, problem: SynthesisProblem, completion: Completion) -> SearchCandidate:
        assert problem.spec.agent is not None
        # A lone surrogate could not be written to a file.
        reply = completion.text[:_LONGEST_REPLY].encode(errors="replace").decode()
        text = "" if completion.failure else extract_program(reply, problem.spec.agent.name)
        if not text:
            failure = completion.failure or "the reply holds no Dafny code block with the agent in it"
            return SearchCandidate("", self.name, reply=reply, failure=failure)
        return SearchCandidate(text, self.name, summary="written by the planner", reply=reply)

    def _cannot_do_better(self) -> bool:
        """Whether another round could not show anything better than the best so far."""
        best = self._loop.best()
        if best is None:
            return False
        if best.scores is None:
            return best.candidate.written_by_model
        has_proved_one = any(attempt.proved and attempt.candidate.written_by_model for attempt in self._loop.attempts)
        is_perfect = not any(best.scores.each) and best.scores.loss_name in _LOSSES_BOUNDED_BY_ZERO
        return has_proved_one and is_perfect

    def _give_feedback(self, attempts: Sequence[SearchAttempt]) -> None:
        """Add to each conversation its last reply, and what became of it."""
        for number, candidate in self._last_candidates.items():
            if not candidate.reply:
                continue
            attempt = next(attempt for attempt in attempts if attempt.candidate is candidate)
            turn = [Message("assistant", candidate.reply), Message("user", self._feedback(attempt))]
            messages = self._conversations[number] + turn
            self._conversations[number] = messages[-len(turn) * _REMEMBERED_TURNS :]

    def _feedback(self, attempt: SearchAttempt) -> str:
        if not attempt.proved:
            return feedback.ask_for_repair(attempt)
        leaders = pool.leaders(self._loop.attempts, _SHOWN_LEADERS)
        if attempt.scores is None or not leaders:
            return feedback.ask_for_responsiveness()
        problem = self._loop.problem
        examples = problem.train[:_FEEDBACK_EXAMPLES]
        scored = [(leader, self._loop.training_scores(leader, examples)) for leader in leaders]
        return feedback.ask_for_improvement(attempt, scored, self._find_first_error, problem.environment)


def extract_program(reply: str, agent: str) -> str:
    """The last code block of a reply that holds the agent, or the empty string. Earlier ones are taken for drafts."""
    blocks = _fenced_blocks(reply)
    if not blocks:  # the reply may be a bare program
        return reply if _DECLARATION.match(reply) and "{" in reply else ""
    header = re.compile(rf"\bmethod\b[^(\n]{{0,200}}\b{re.escape(agent)}\s*\(")
    with_agent = [block.text for block in blocks if header.search(block.text)]
    dafny = [
        block.text for block in blocks if block.language in ("dafny", "dfy", "") and _DECLARATION.match(block.text)
    ]
    if len(with_agent) == 1 and with_agent[0] in dafny:
        return "\n".join(dafny)  # its helpers may have blocks of their own
    programs = with_agent or dafny
    return programs[-1] if programs else ""


class _FencedBlock(NamedTuple):
    language: str
    text: str


def _fenced_blocks(reply: str) -> list[_FencedBlock]:
    """The code blocks, read by lines as Markdown does, since a program may have backticks in its strings.

    One that is never closed runs to the end.
    """
    blocks: list[tuple[str, list[str]]] = []
    open_marks = ""
    for line in reply.replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line) if len(line) < _LONGEST_FENCE else None
        if not open_marks:
            if fence:
                open_marks = fence["marks"]
                blocks.append((fence["language"].lower(), []))
        elif fence and fence["marks"].startswith(open_marks) and not fence["language"]:
            open_marks = ""
        else:
            blocks[-1][1].append(line)
    return [_FencedBlock(language, "\n".join(lines) + "\n") for language, lines in blocks]
