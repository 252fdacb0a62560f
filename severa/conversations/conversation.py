"""One conversation with an agent of the form `Step(history) returns (a: Action)`, in terms of speech and tool calls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from severa.conversations.queueing import Hearing, Waiting
from severa.conversations.replies.outcomes import ReplyClassifier
from severa.errors import InputError, UsageError
from severa.models.prompting.turns import Dialogue, Move
from severa.runtime.boundary import Mismatch
from severa.runtime.clauses import ClauseCheck
from severa.runtime.history import History
from severa.runtime.machine import Machine
from severa.runtime.model import Model
from severa.runtime.public import Data, to_json
from severa.runtime.trace import Trace

__all__ = ["Conversation", "Move", "Turn", "dialogue_of"]


@dataclass(frozen=True)
class Turn:
    move: Move
    """What to say to the user, or the tool call to make."""
    action: Data
    trace: Trace


def dialogue_of(machine: Machine) -> Dialogue | None:
    """The types of the agent's conversations, if it holds any."""
    agent = machine.method()
    dialogue = Dialogue.of(machine.boundary, agent.params[0].type) if len(agent.params) == 1 else None
    return dialogue if dialogue and [result.type for result in agent.results] == [dialogue.action] else None


class Conversation:
    """Keeps the history. `step` gives the agent's next move, and `hear` or `receive` records what came of it.

    It is for one thread at a time. Many conversations may share an agent.
    """

    def __init__(self, machine: Machine, models: Mapping[str, Model]) -> None:
        agent, dialogue = machine.method(), dialogue_of(machine)
        if dialogue is None:
            raise UsageError(
                f"`{agent.name}` does not hold conversations\n"
                "  help: such an agent is `Step(history: seq<Event>) returns (a: Action)`, where an event is an action "
                "and an outcome, `Say(text)` is an action and `Heard(text)` an outcome"
            )
        dialogue.check_outcomes()
        self.machine, self.models, self.dialogue = machine, models, dialogue
        self._replies = ReplyClassifier(machine, dialogue)
        self.history = History(machine.boundary, agent.params[0].type)
        self.pending: Data | None = None
        """The action whose outcome has not come yet."""
        self._inputs, self._result = {agent.params[0].name: self.history}, agent.results[0].name
        self._waiting: Waiting | None = None

    def step(self) -> Turn:
        """Run the agent. The move meets its `ensures`."""
        if self.pending is not None:
            raise UsageError("the last move has no outcome yet\n  help: call `hear` or `receive` first")
        hearing = Hearing(self.dialogue, self._waiting)
        run = self.machine.run(self._inputs, hearing.models(self.models))
        if hearing.goes_in_circles(run.trace, run.output):
            self._waiting = None
            return self.step()
        self._waiting = hearing.left_over(run.trace, run.output)
        self.pending = self._rounded(run.output)
        return Turn(self.dialogue.move(self.pending), self.pending, run.trace)

    def record(self, move: Move) -> None:
        """Take a move as made, with no run and no check. Raises `Mismatch` if it is no action of the program's."""
        action = self.dialogue.read(move)
        if self.pending is not None:
            self.hear("")
        self.pending, self._waiting = action, None

    def hear(self, text: str) -> None:
        """Record the user's words. If the agent has not just spoken, they answer an empty `Say`."""
        if self.pending is not None and self.pending.constructor != "Say":
            raise UsageError("a tool call is waiting for its reply\n  help: call `receive` first")
        self._close(self.pending or self.dialogue.read(""), self.dialogue.heard(_whole(text)))
        # The model has not seen these words, so its call stands only if they are just what the contract waited for.
        waiting = self._waiting
        if waiting and not (waiting.repairs and self._allows(waiting.actions[0])):
            self._waiting = None

    def receive(self, reply: str, *, error: bool = False) -> str:
        """Record a tool's reply. If it reports no error and yet is not a good reply, this returns why."""
        if self.pending is None or self.pending.constructor == "Say":
            raise UsageError("no tool call is waiting for a reply")
        reply, fault = _whole(reply), ""
        try:
            outcome = self.dialogue.failed(reply) if error else self._replies.outcome_of(self.pending, reply)
        except Mismatch as mismatch:
            outcome, fault = self.dialogue.failed(reply), str(mismatch)
        self._close(self.pending, outcome)
        return fault

    def broken(self, move: Move, *, undecided: bool = False) -> list[ClauseCheck]:
        """The agent's `ensures` that the move would break now; with `undecided`, also those in doubt."""
        return self.machine.broken(self._inputs, {self._result: self.dialogue.read(move)}, undecided=undecided)

    def _close(self, action: Data, outcome: Data) -> None:
        try:
            self.history.append(self.dialogue.event(action, outcome))
        except Mismatch as error:
            raise InputError(f"the conversation cannot be recorded: {error}") from None
        self.pending = None

    def _allows(self, action: object) -> bool:
        return not self.machine.broken(self._inputs, {self._result: action}, undecided=True)

    def _rounded(self, action: Data) -> Data:
        """A tool expects a number where the exact value is `"1/3"`, so it gets one if that too is allowed."""
        near = to_json(action, rounded=True)
        try:
            return self.dialogue.checked(near) if near != to_json(action) and self._allows(near) else action
        except InputError:  # rounding made two keys of a map equal
            return action


def _whole(text: str) -> str:
    """JSON can hold half of a surrogate pair, which is not a character."""
    if not isinstance(text, str):
        raise InputError(f"expected text, found a Python {type(text).__name__}")
    return text.encode(errors="replace").decode()
