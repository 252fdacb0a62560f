"""Plays one episode between an agent, a world and a customer."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from severa.conversations.conversation import Conversation, Turn
from severa.errors import ContractError, ModelError, SeveraError
from severa.runtime.trace import Trace
from severa.tasks.environments.interface import Customer, ToolReply, World

MAX_STEPS = 100
"""The agent's moves in one episode. Each has an answer, which makes 200 messages."""
MAX_TOOL_ERRORS = 10

Ending = Literal["customer", "done", "max_steps", "tool_errors", "error"]


@dataclass(frozen=True)
class Exchange:
    """One move of the agent's, and the answer that it got."""

    turn: Turn
    reply: ToolReply
    """If the agent spoke, this holds the customer's words, or is empty and `done` if the customer left."""
    broken: tuple[str, ...] = ()
    """The ids of the clauses that the move broke, if the episode was audited."""


@dataclass(frozen=True)
class Episode:
    """The record of one conversation, from the customer's opening to its end."""

    score: float
    """0 unless the customer or the world ended it."""
    opening: str
    turns: Sequence[Exchange]
    ended: Ending
    error: SeveraError | None = None
    seconds: float = 0.0
    measures: Mapping[str, float] = field(default_factory=dict)

    @property
    def traces(self) -> list[Trace]:
        """The trace of every step, the one that ended in an error included."""
        unfinished = [self.error.trace] if self.error and self.error.trace else []
        return [exchange.turn.trace for exchange in self.turns] + unfinished

    @property
    def breaches(self) -> list[str]:
        """The id of a clause, for each time that one was broken."""
        raised = [self.error.clause or "(undefined)"] if isinstance(self.error, ContractError) else []
        return [clause for exchange in self.turns for clause in exchange.broken] + raised

    def messages(self) -> list[dict[str, Any]]:
        """Return the conversation as OpenAI's messages, with `error` on a tool's message if the call failed."""
        messages: list[dict[str, Any]] = [{"role": "user", "content": self.opening}]
        for position, exchange in enumerate(self.turns):
            move, reply = exchange.turn.move, exchange.reply
            if isinstance(move, str):
                messages.append({"role": "assistant", "content": move})
                if not reply.done:
                    messages.append({"role": "user", "content": reply.text})
            else:
                call_id = f"call_{position}"
                function = {"name": move.name, "arguments": move.arguments}
                call = {"id": call_id, "type": "function", "function": function}
                messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": call_id, "content": reply.text, "error": reply.error})
        return messages


def play(
    conversation: Conversation,
    world: World,
    customer: Customer | None = None,
    *,
    max_steps: int = MAX_STEPS,
    audit: bool = False,
) -> Episode:
    """Play one episode of a new `conversation` in a fresh `world`, for at most `max_steps` moves of the agent.

    Without a `customer`, the world's scripted one speaks. With `audit`, every move is checked against the contract.

    A `SeveraError` ends the episode and is kept in it, except a `ModelError`, which would end every other episode too.
    """
    started = time.perf_counter()
    customer = customer or world.customer()
    turns: list[Exchange] = []
    opening: str | None = None
    error: SeveraError | None = None
    ended: Ending = "customer"
    try:
        opening = customer.reply("")
        if opening is not None:
            conversation.hear(opening)
            while (ending := _ending(turns, max_steps)) is None:
                turns.append(_exchange(conversation, world, customer, audit))
            ended = ending
    except ModelError:
        raise
    except SeveraError as raised:
        ended = "error"
        error = raised
    said = [exchange.turn.move for exchange in turns if isinstance(exchange.turn.move, str)]
    score = float(world.score(said)) if ended in ("customer", "done") else 0.0
    measures: dict[str, float] = getattr(world, "measures", dict)()
    seconds = time.perf_counter() - started
    return Episode(score, opening or "", turns, ended, error=error, seconds=seconds, measures=measures)


def _exchange(conversation: Conversation, world: World, customer: Customer, audit: bool) -> Exchange:
    """Let the agent make one move, and give it the world's or the customer's answer."""
    turn = conversation.step()
    broken = tuple(check.id for check in conversation.broken(turn.move)) if audit else ()
    if not isinstance(turn.move, str):
        reply = world.call(turn.move)
        conversation.receive(reply.text, error=reply.error)
        return Exchange(turn, reply, broken)
    heard = customer.reply(turn.move)
    if heard is None:  # the customer has left
        return Exchange(turn, ToolReply("", done=True), broken)
    conversation.hear(heard)
    return Exchange(turn, ToolReply(heard), broken)


def _ending(turns: Sequence[Exchange], max_steps: int) -> Ending | None:
    """Return why the episode is over, or None if it goes on."""
    if turns and turns[-1].reply.done:
        return "customer" if isinstance(turns[-1].turn.move, str) else "done"
    if sum(exchange.reply.error for exchange in turns) >= MAX_TOOL_ERRORS:
        return "tool_errors"
    return "max_steps" if len(turns) >= max_steps else None
