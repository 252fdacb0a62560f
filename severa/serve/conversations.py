"""Serves an agent that holds conversations. The request's messages are its history."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from severa.agents.agent import Agent
from severa.conversations.conversation import Conversation, Turn
from severa.conversations.transcript import TranscriptEntry, TranscriptError
from severa.models.chat import Call, Message
from severa.models.prompting.framing import Framing
from severa.models.prompting.tool_errors import reads_as_error
from severa.models.prompting.turns import APOLOGY, Move
from severa.runtime.boundary import Mismatch
from severa.runtime.jsontext import read_value
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED, Trace
from severa.serve.arguments import required, with_nulls
from severa.serve.decisions import Decision, rejections
from severa.serve.problems import Problem, invalid
from severa.serve.relay import Offer, Relay, Visit
from severa.serve.requests import ChatRequest
from severa.serve.shelf import Shelf
from severa.store import digest

MAX_KEPT, MAX_KEPT_BYTES = 1_000, 64 * 2**20
_NAMES_SHOWN = 20
_UNFIT = "does not fit the spec's type for that reply, so the call failed; `--log-text` logs why"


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
        notes = [f"messages[{at}] {_UNFIT}" for at in faults]
        relay.visit, relay.offer = visit, self._offer(asked, conversation, visit)
        turn = conversation.step()
        relay.offer = None
        if isinstance(turn.move, Call) and turn.move.name not in asked.tools:
            move, note = _apology(conversation, turn.move.name, turn.trace)
            notes.append(note)
        else:
            move = self._written(turn, asked)
            self._shelf.put(_key(asked, asked.entries, move), (conversation, relay), asked.size)
        return Decision(move, turn.trace, [*self._notes(asked, move), *notes], [*faults.values()])

    def _check(self, asked: ChatRequest) -> None:
        if asked.wants_json:
            raise invalid("response_format", "is not supported: this agent speaks, or calls a tool")
        if asked.demanded and asked.demanded.isdisjoint(self._fields):
            raise invalid("tool_choice", f"demands a tool that the spec does not know; it has {_names(self._fields)}")
        for entry in asked.entries:
            # It may have been carried out, so it cannot be taken to have failed.
            if isinstance(entry.move, Call) and entry.reply is None:
                raise TranscriptError(entry.position, "a tool call has no `tool` message with its result")

    def _resume(self, asked: ChatRequest, visit: Visit) -> tuple[Conversation, Relay, Sequence[TranscriptEntry]]:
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
        if turns and turns[-1].role == "assistant":  # a provider would take that for the start of its own reply
            turns.append(Message("user", ""))
        framing = Framing(system, tools, turns, asked.sampling, asked.max_tokens, asked.seed, visit.via)
        return Offer(self._dialogue, conversation.history, framing, names, may_speak=not asked.demanded)

    def _written(self, turn: Turn, asked: ChatRequest) -> Move:
        if not isinstance(turn.move, Call):
            return turn.move
        forms = [self._dialogue.arguments(turn.action, sparse=sparse) for sparse in (True, False)]
        schema = asked.tools[turn.move.name].parameters
        return Call(turn.move.name, dumps(with_nulls(forms[0], forms[1], schema, schema)))

    def _notes(self, asked: ChatRequest, move: Move) -> Iterator[str]:
        if unknown := [name for name in asked.tools if name not in self._fields]:
            yield f"the spec does not know these tools, so they are never offered or called: {_names(unknown)}"
        if isinstance(move, Call):
            schema = asked.tools[move.name].parameters
            lacking = [name for name in required(schema) if name not in self._fields[move.name]]
            if lacking:
                yield f"the spec's `{move.name}` lacks arguments that the tool requires: {_names(lacking)}"
            if any(last.carried_out is False and _plain(last.move) == _plain(move) for last in asked.entries[-1:]):
                yield "this repeats the call that has just failed; a fallback should look for a `Failed` outcome first"
        if asked.demanded and not (isinstance(move, Call) and move.name in asked.demanded):
            yield "the program chose another step than `tool_choice` demands"


def _read(conversation: Conversation, entries: Sequence[TranscriptEntry]) -> dict[int | None, str]:
    """Returns why tools' replies did not decode, by the positions of their messages.

    A call that is none of the spec's actions can be left out of the history only if its tool refused it.
    """
    faults = {}
    for entry in entries:
        if entry.move is not None and conversation.pending is None:
            try:
                conversation.record(entry.move)
            except Mismatch as error:
                if entry.carried_out is False:
                    continue
                raise TranscriptError(entry.position, f"the spec cannot account for this step: {error}") from None
        if fault := entry.conclude(conversation):
            faults[entry.reply_position] = fault
    return faults


def _turns(entry: TranscriptEntry) -> Iterator[Message]:
    if isinstance(entry.move, Call):
        yield Message("assistant", "", entry.move)
    elif entry.move:
        yield Message("assistant", entry.move)
    if entry.error and entry.reply is not None and not reads_as_error(entry.reply):
        yield Message("tool", f"Error: {entry.reply}")  # the model is not shown the message's flag
    elif entry.reply is not None:
        yield Message("tool" if isinstance(entry.move, Call) else "user", entry.reply)


def _key(asked: ChatRequest, past: Sequence[TranscriptEntry], move: Move) -> str:
    """Of all that the agent knew when it made the move. Clients differ in how they echo a message, but not in this."""
    events = [(_plain(entry.move), entry.reply, entry.error) for entry in past]
    tools = sorted(map(repr, asked.tools.values()))
    return digest(json.dumps([asked.system, tools, sorted(asked.demanded), events, _plain(move)]))


def _plain(move: Move | None) -> object:
    if isinstance(move, Call):
        with suppress(ValueError):
            return [move.name, dumps(to_json(read_value(move.arguments)))]
        return [move.name, move.arguments]
    return move


def _apology(conversation: Conversation, name: str, trace: Trace) -> tuple[Move, str]:
    """Words in place of a call that the client cannot make, if they meet the contract; and a note that says so."""
    message = f"the agent's next step is to call `{name}`, which this request does not offer in `tools`"
    if causes := rejections(trace):
        message += f"; it came to that after these rejections: {', '.join(dict.fromkeys(causes))}"
    if {sample.clause for call in trace.calls for sample in call.samples} == {FAILED}:
        raise Problem(502, "upstream_error", message)
    if conversation.broken(APOLOGY, undecided=True):
        raise Problem(400, "tool_not_offered", message, "tools")
    return APOLOGY, f"{message}; the server apologised instead"


def _names(names: Collection[str]) -> str:
    return ", ".join(f"`{name[:64]}`" for name in [*names][:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
