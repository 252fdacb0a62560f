"""One conversation with an agent of the form `Step(history) returns (a: Action)`, in terms of speech and tool calls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from severa.conversations.queueing import CallQueue, QueuedCalls
from severa.conversations.replies.outcomes import ReplyClassifier
from severa.errors import InputError, UsageError
from severa.models.prompting.turns import Dialogue, Move
from severa.models.wrapper import wrap_models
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
    """One step of an agent in a conversation."""

    move: Move
    """What to say to the user, or the tool call to make."""
    action: Data
    """The same move, as the program's own value."""
    trace: Trace


def dialogue_of(machine: Machine) -> Dialogue | None:
    """The types of the agent's conversations, if it holds any."""
    agent = machine.method()
    if len(agent.params) != 1:
        return None
    dialogue = Dialogue.of(machine.boundary, agent.params[0].type)
    if dialogue and [result.type for result in agent.results] == [dialogue.action]:
        return dialogue
    return None


class Conversation:
    """A conversation with an agent, which keeps its history.

    `step` gives the agent's next move, and `hear` or `receive` records what came of it. A conversation is for one
    thread at a time, and many may share an agent.
    """

    def __init__(self, machine: Machine, models: Mapping[str, Model]) -> None:
        agent = machine.method()
        dialogue = dialogue_of(machine)
        if dialogue is None:
            raise UsageError(
                f"`{agent.name}` does not hold conversations\n"
                "  help: such an agent is `Step(history: seq<Event>) returns (a: Action)`, where an event is an action "
                "and an outcome, `Say(text)` is an action and `Heard(text)` an outcome"
            )
        dialogue.check_outcomes()
        self.machine = machine
        self.models = models
        self.dialogue = dialogue
        self._replies = ReplyClassifier(machine, dialogue)
        self.history = History(machine.boundary, agent.params[0].type)
        self.pending: Data | None = None
        """The action whose outcome has not come yet."""
        self._inputs = {agent.params[0].name: self.history}
        self._result_name = agent.results[0].name
        self._queued: QueuedCalls | None = None

    def step(self) -> Turn:
        """Run the agent for its next move, which meets its `ensures`."""
        if self.pending is not None:
            raise UsageError("the last move has no outcome yet\n  help: call `hear` or `receive` first")
        queue = CallQueue(self.dialogue, self._queued)
        run = self.machine.run(self._inputs, wrap_models(self.models, queue.sample))
        if queue.goes_in_circles(run.trace, run.output):
            # With the queue empty the model is asked, so this happens at most once.
            self._queued = None
            return self.step()
        self._queued = queue.left_over(run.trace, run.output)
        self.pending = self._rounded(run.output)
        return Turn(self.dialogue.move(self.pending), self.pending, run.trace)

    def record(self, move: Move) -> None:
        """Take a move as made, with no run and no check. Raises `Mismatch` if it is no action of the program's."""
        action = self.dialogue.read(move)
        if self.pending is not None:
            self.hear("")
        self.pending = action
        self._queued = None

    def hear(self, text: str) -> None:
        """Record the user's words. If the agent has not just spoken, they answer an empty `Say`."""
        if self.pending is not None and self.pending.constructor != "Say":
            raise UsageError("a tool call is waiting for its reply\n  help: call `receive` first")
        self._append_event(self.pending or self.dialogue.read(""), self.dialogue.heard(_valid_text(text)))
        # The model has not seen these words, so its call stands only if they are just what the contract waited for.
        queued = self._queued
        if queued and not (queued.repairs and self._allows(queued.actions[0])):
            self._queued = None

    def receive(self, reply: str, *, error: bool = False) -> str:
        """Record a tool's reply. If it reports no error and yet is not a good reply, this returns why."""
        if self.pending is None or self.pending.constructor == "Say":
            raise UsageError("no tool call is waiting for a reply")
        reply = _valid_text(reply)
        decoding_error = ""
        try:
            outcome = self.dialogue.failed(reply) if error else self._replies.outcome_of(self.pending, reply)
        except Mismatch as mismatch:
            outcome = self.dialogue.failed(reply)
            decoding_error = str(mismatch)
        self._append_event(self.pending, outcome)
        return decoding_error

    def broken(self, move: Move, *, undecided: bool = False) -> list[ClauseCheck]:
        """The agent's `ensures` that the move would break now; with `undecided`, also those in doubt."""
        outputs = {self._result_name: self.dialogue.read(move)}
        return self.machine.broken(self._inputs, outputs, undecided=undecided)

    def _append_event(self, action: Data, outcome: Data) -> None:
        try:
            self.history.append(self.dialogue.event(action, outcome))
        except Mismatch as error:
            raise InputError(f"the conversation cannot be recorded: {error}") from None
        self.pending = None

    def _allows(self, action: object) -> bool:
        """Whether the contract surely allows this action now."""
        return not self.machine.broken(self._inputs, {self._result_name: action}, undecided=True)

    def _rounded(self, action: Data) -> Data:
        """Round an action's reals to floats, if that too meets the contract.

        A tool expects a number where the exact value is `"1/3"`.
        """
        near = to_json(action, rounded=True)
        if near == to_json(action):
            return action
        try:
            return self.dialogue.checked(near) if self._allows(near) else action
        except InputError:  # rounding made two keys of a map equal
            return action


def _valid_text(text: str) -> str:
    """Check that a value is text, and replace any half of a surrogate pair, which JSON can hold."""
    if not isinstance(text, str):
        raise InputError(f"expected text, found a Python {type(text).__name__}")
    return text.encode(errors="replace").decode()
