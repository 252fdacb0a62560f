"""Serves an agent that holds conversations. The request's messages are its history."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from severa.agents.agent import Agent
from severa.agents.conversation import Conversation, Turn
from severa.agents.transcripts import Entry, TranscriptError
from severa.models.chat import Call, Message, Tool
from severa.models.framing import Framing
from severa.models.turns import Move
from severa.runtime.boundary import Mismatch
from severa.runtime.jsontext import read_value
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED
from severa.serve.decisions import Decision, rejections
from severa.serve.problems import Problem, invalid
from severa.serve.relay import Offer, Relay, Visit
from severa.serve.requests import ChatRequest
from severa.serve.shelf import Shelf
from severa.store import digest

MAX_KEPT, MAX_KEPT_BYTES = 1_000, 64 * 2**20
_NAMES_SHOWN = 20


class Conversations:
    """A conversation is kept between requests only for its queued calls, and to save reading it again."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._dialogue = agent, agent.conversation().dialogue
        pairs = zip(self._dialogue.actions.values(), self._dialogue.tools(), strict=True)
        self._fields = {variant.form.kind: [*tool.parameters["properties"]] for variant, tool in pairs}
        """The spec's tools, and the names of their arguments."""
        self._shelf = Shelf[tuple[Conversation, Relay]](MAX_KEPT, MAX_KEPT_BYTES)

    def decide(self, asked: ChatRequest, visit: Visit) -> Decision:
        self._check(asked)
        conversation, relay, unread = self._resume(asked, visit)
        faults = _read(conversation, unread)
        relay.visit, relay.offer = visit, self._offer(asked, conversation, visit)
        turn = conversation.step()
        relay.offer = None
        move = self._released(turn, asked)
        self._shelf.put(_key(asked, asked.entries, move), (conversation, relay), asked.size)
        notes = [*self._notes(asked, move)]
        notes += [f"messages[{at}] does not fit the spec's type for that reply, so the call failed" for at in faults]
        return Decision(move, turn.trace, notes, [*faults.values()])

    def _check(self, asked: ChatRequest) -> None:
        if asked.wants_json:
            raise invalid("response_format", "is not supported: this agent speaks, or calls a tool")
        if asked.demanded and asked.demanded.isdisjoint(self._fields):
            raise invalid("tool_choice", f"demands a tool that the spec does not know; it has {_names(self._fields)}")
        for entry in asked.entries:
            # It may have been carried out, so it cannot be taken to have failed.
            if isinstance(entry.move, Call) and entry.reply is None:
                raise TranscriptError(entry.position, "a tool call has no `tool` message with its result")
        if asked.entries and asked.entries[-1].reply is None:
            raise TranscriptError(asked.entries[-1].position, "the last message must be the user's or a tool's")

    def _resume(self, asked: ChatRequest, visit: Visit) -> tuple[Conversation, Relay, Sequence[Entry]]:
        """The conversation that made the last move, or else a new one; and the entries that it has yet to conclude."""
        moves = [(index, entry.move) for index, entry in enumerate(asked.entries) if entry.move is not None]
        for index, move in moves[-1:]:
            if kept := self._shelf.take(_key(asked, asked.entries[:index], move)):
                return *kept, asked.entries[index:]
        relay = Relay(self._agent.models, visit)
        return Conversation(self._agent.machine, relay.models), relay, asked.entries

    def _offer(self, asked: ChatRequest, conversation: Conversation, visit: Visit) -> Offer:
        names = frozenset(asked.demanded or asked.tools).intersection(self._fields)
        tools = {name: asked.tools[v.form.kind] for name, v in self._dialogue.actions.items() if v.form.kind in names}
        system = f"{asked.system}\n\nYour next reply must be a tool call.".lstrip() if asked.demanded else asked.system
        turns = [message for entry in asked.entries for message in _turns(entry)]
        framing = Framing(system, tools, turns, asked.sampling, asked.max_tokens, asked.seed, visit.via)
        return Offer(self._dialogue, conversation.history, framing, names, may_speak=not asked.demanded)

    def _released(self, turn: Turn, asked: ChatRequest) -> Move:
        if not isinstance(turn.move, Call):
            return turn.move
        name = turn.move.name
        if name not in asked.tools:
            raise _not_offered(name, turn)
        # An argument that is None has been left out, and the client's tool may insist on a null.
        given = to_json(read_value(turn.move.arguments))
        nulls = [field for field in _required(asked.tools[name]) if field in self._fields[name] and field not in given]
        return Call(name, dumps(given | dict.fromkeys(nulls))) if nulls else turn.move

    def _notes(self, asked: ChatRequest, move: Move) -> Iterator[str]:
        if unknown := [name for name in asked.tools if name not in self._fields]:
            yield f"the spec does not know these tools, so they are never offered or called: {_names(unknown)}"
        if isinstance(move, Call):
            lacking = [name for name in _required(asked.tools[move.name]) if name not in self._fields[move.name]]
            if lacking:
                yield f"the spec's `{move.name}` lacks arguments that the tool requires: {_names(lacking)}"
        if asked.demanded and not (isinstance(move, Call) and move.name in asked.demanded):
            yield "the program chose another step than `tool_choice` demands"


def _read(conversation: Conversation, entries: Sequence[Entry]) -> dict[int | None, str]:
    """Returns why tools' replies did not decode, by the positions of their messages."""
    faults = {}
    for entry in entries:
        if entry.move is not None and conversation.pending is None:
            try:
                conversation.record(entry.move)
            except Mismatch as error:
                raise TranscriptError(entry.position, f"the spec cannot account for this step: {error}") from None
        if fault := entry.conclude(conversation):
            faults[entry.reply_position] = fault
    return faults


def _turns(entry: Entry) -> Iterator[Message]:
    if isinstance(entry.move, Call):
        yield Message("assistant", "", entry.move)
    elif entry.move:
        yield Message("assistant", entry.move)
    if entry.reply is not None:
        yield Message("tool" if isinstance(entry.move, Call) else "user", entry.reply)


def _key(asked: ChatRequest, past: Sequence[Entry], move: Move) -> str:
    """Of all that the agent knew when it made the move. Clients differ in how they echo a message, but not in this."""
    events = [(_plain(entry.move), entry.reply, entry.error) for entry in past]
    return digest(json.dumps([asked.system, sorted(asked.tools), sorted(asked.demanded), events, _plain(move)]))


def _plain(move: Move | None) -> object:
    if isinstance(move, Call):
        with suppress(ValueError):
            return [move.name, dumps(to_json(read_value(move.arguments)))]
        return [move.name, move.arguments]
    return move


def _required(tool: Tool) -> list[str]:
    names = tool.parameters.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _not_offered(name: str, turn: Turn) -> Problem:
    message = f"the agent's next step is to call `{name}`, which this request does not offer in `tools`"
    if causes := rejections(turn.trace):
        message += f"; it came to that after these rejections: {', '.join(dict.fromkeys(causes))}"
    if {sample.clause for call in turn.trace.calls for sample in call.samples} == {FAILED}:
        return Problem(502, "upstream_error", message)
    return Problem(400, "tool_not_offered", message, "tools")


def _names(names: Collection[str]) -> str:
    return ", ".join(f"`{name[:64]}`" for name in [*names][:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
