"""Serves an agent that holds conversations. The request's messages are its history, and the reply is its next step.

The API is stateless, and so is the guarantee: every step is checked against the history that the client sent. A
conversation is cached between requests only for its queued calls, and to save reading that history again.
"""

from __future__ import annotations

import json
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from severa.agents.agent import Agent
from severa.conversations.conversation import Conversation, Turn
from severa.conversations.transcript import TranscriptEntry, TranscriptError
from severa.models.chat import Call, Message, Schema
from severa.models.prompting.framing import Framing
from severa.models.prompting.schemas import resolve_schema
from severa.models.prompting.tool_errors import reads_as_error
from severa.models.prompting.turns import APOLOGY, Move
from severa.runtime.boundary import Mismatch
from severa.runtime.jsontext import read_value
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED, Trace
from severa.serve.context import ClientMiddleware, RequestContext, StepOptions
from severa.serve.errors import ApiError, invalid_value
from severa.serve.requests import ChatRequest
from severa.serve.responses import AgentDecision, rejections
from severa.store import digest

T = TypeVar("T")

MAX_CACHED = 1_000
MAX_CACHED_BYTES = 64 * 2**20
"""A conversation counts with the size of its last request."""

# A note quotes the client's own tool names, of which there may be any number, of any length.
_MAX_NAMES_SHOWN = 20
_MAX_NAME_LENGTH = 64
_UNDECODED = "does not fit the spec's type for that reply, so the call failed; `--log-text` logs why"


@dataclass(frozen=True)
class _Session:
    """A conversation, and the middleware that its models are wrapped in."""

    conversation: Conversation
    middleware: ClientMiddleware


class ConversationHandler:
    """Decides the next step of any number of conversations with one agent. It is safe to call from many threads."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._dialogue = agent.conversation().dialogue
        self._spec_tools: dict[str, list[str]] = {}
        """The spec's tools as clients name them, each with the names of its arguments."""
        for action, tool in zip(self._dialogue.actions.values(), self._dialogue.tools(), strict=True):
            self._spec_tools[action.form.kind] = list(tool.parameters["properties"])
        self._sessions = LruCache[_Session](MAX_CACHED, MAX_CACHED_BYTES)

    def decide(self, request: ChatRequest, context: RequestContext) -> AgentDecision:
        """Bring a conversation up to date with the request's messages, and run the agent for one step."""
        self._check(request)
        session, new_entries = self._resume(request, context)
        decoding_errors = _record(session.conversation, new_entries)
        notes = [f"messages[{position}] {_UNDECODED}" for position in decoding_errors]

        session.middleware.context = context
        session.middleware.step = self._step_options(request, session.conversation, context)
        turn = session.conversation.step()
        session.middleware.step = None  # so that the cache does not hold the request

        # A model is held to the client's tools, but a fallback may call any of the spec's.
        if isinstance(turn.move, Call) and turn.move.name not in request.tools:
            # The session is dropped, since it now waits for the result of a call that will not be made.
            notes.append(_check_apology(session.conversation, turn.move.name, turn.trace))
            move: Move = APOLOGY
        else:
            move = self._write_move(turn, request)
            self._sessions.put(_session_key(request, request.entries, move), session, request.size)
        notes = [*self._notes(request, move), *notes]
        return AgentDecision(move, turn.trace, notes, list(decoding_errors.values()))

    def _check(self, request: ChatRequest) -> None:
        """Refuse a request that no step could answer."""
        if request.wants_json:
            raise invalid_value("response_format", "is not supported: this agent speaks, or calls a tool")
        if request.demanded and request.demanded.isdisjoint(self._spec_tools):
            known = _list_names(self._spec_tools)
            raise invalid_value("tool_choice", f"demands a tool that the spec does not know; it has {known}")
        for entry in request.entries:
            # It may have been carried out, so it cannot be taken to have failed.
            if isinstance(entry.move, Call) and entry.reply is None:
                raise TranscriptError(entry.position, "a tool call has no `tool` message with its result")

    def _resume(self, request: ChatRequest, context: RequestContext) -> tuple[_Session, Sequence[TranscriptEntry]]:
        """Find the session that made the last move, or else start one. Also returns the entries that it lacks."""
        moves = [(index, entry.move) for index, entry in enumerate(request.entries) if entry.move is not None]
        if moves:
            index, last_move = moves[-1]
            session = self._sessions.take(_session_key(request, request.entries[:index], last_move))
            if session:
                return session, request.entries[index:]
        middleware = ClientMiddleware(self._agent.models, context)
        conversation = Conversation(self._agent.machine, middleware.models)
        return _Session(conversation, middleware), request.entries

    def _step_options(self, request: ChatRequest, conversation: Conversation, context: RequestContext) -> StepOptions:
        """What the model is shown, and may propose: the client's messages, and the tools that the spec has too."""
        allowed = frozenset(request.demanded or request.tools).intersection(self._spec_tools)
        # A framing's tools go by the names that models know, which may differ from the client's.
        tools = {
            name: request.tools[action.form.kind]
            for name, action in self._dialogue.actions.items()
            if action.form.kind in allowed
        }
        system = request.system
        if request.demanded:
            system = f"{system}\n\nYour next reply must be a tool call.".lstrip()
        turns = [message for entry in request.entries for message in _messages_of(entry)]
        if turns and turns[-1].role == "assistant":  # a provider would take that for the start of its own reply
            turns.append(Message("user", ""))
        framing = Framing(
            system=system,
            tools=tools,
            turns=turns,
            sampling=request.sampling,
            max_tokens=request.max_tokens,
            seed=request.seed,
            via=context.via,
        )
        return StepOptions(self._dialogue, conversation.history, framing, allowed, may_speak=not request.demanded)

    def _write_move(self, turn: Turn, request: ChatRequest) -> Move:
        """Write a call's arguments as the client's own schema for that tool wants them."""
        if not isinstance(turn.move, Call):
            return turn.move
        sparse = self._dialogue.arguments(turn.action, sparse=True)
        full = self._dialogue.arguments(turn.action, sparse=False)
        schema = request.tools[turn.move.name].parameters
        return Call(turn.move.name, dumps(_with_required_nulls(sparse, full, schema, root=schema)))

    def _notes(self, request: ChatRequest, move: Move) -> Iterator[str]:
        """Yield what the client's developer should know of this step."""
        unknown = [name for name in request.tools if name not in self._spec_tools]
        if unknown:
            yield f"the spec does not know these tools, so they are never offered or called: {_list_names(unknown)}"
        if isinstance(move, Call):
            required = _required_fields(request.tools[move.name].parameters)
            lacking = [name for name in required if name not in self._spec_tools[move.name]]
            if lacking:
                yield f"the spec's `{move.name}` lacks arguments that the tool requires: {_list_names(lacking)}"
            last = request.entries[-1] if request.entries else None
            if last and last.carried_out is False and _canonical(last.move) == _canonical(move):
                yield "this repeats the call that has just failed; a fallback should look for a `Failed` outcome first"
        if request.demanded and not (isinstance(move, Call) and move.name in request.demanded):
            yield "the program chose another step than `tool_choice` demands"


# From the client's messages


def _record(conversation: Conversation, entries: Sequence[TranscriptEntry]) -> dict[int | None, str]:
    """Add entries to a conversation's history. Returns why tools' replies did not decode, by their positions."""
    decoding_errors = {}
    for entry in entries:
        # A resumed conversation has made the first entry's move itself, and waits only for its outcome.
        if entry.move is not None and conversation.pending is None:
            try:
                conversation.record(entry.move)
            except Mismatch as error:
                # A call that is none of the spec's actions can be left out of the history only if its tool refused it.
                if entry.carried_out is False:
                    continue
                raise TranscriptError(entry.position, f"the spec cannot account for this step: {error}") from None
        if decoding_error := entry.conclude(conversation):
            decoding_errors[entry.reply_position] = decoding_error
    return decoding_errors


def _messages_of(entry: TranscriptEntry) -> Iterator[Message]:
    """Yield an entry as the model is shown it."""
    if isinstance(entry.move, Call):
        yield Message("assistant", "", entry.move)
    elif entry.move:
        yield Message("assistant", entry.move)
    if entry.reply is None:
        return
    if entry.error and not reads_as_error(entry.reply):
        yield Message("tool", f"Error: {entry.reply}")  # the model is not shown the message's flag
    else:
        yield Message("tool" if isinstance(entry.move, Call) else "user", entry.reply)


# To the client's tools


def _check_apology(conversation: Conversation, tool: str, trace: Trace) -> str:
    """Check that an apology may stand in for a call that the client cannot make, and return a note that says so.

    Raises `ApiError` if the real trouble is a model that never answered, or if the contract forbids those words.
    """
    message = f"the agent's next step is to call `{tool}`, which this request does not offer in `tools`"
    if causes := rejections(trace):
        message += f"; it came to that after these rejections: {', '.join(dict.fromkeys(causes))}"
    clauses = {sample.clause for call in trace.calls for sample in call.samples}
    if clauses == {FAILED}:  # the model was asked, and every call failed
        raise ApiError(502, "upstream_error", message)
    if conversation.broken(APOLOGY, undecided=True):
        raise ApiError(400, "tool_not_offered", message, param="tools")
    return f"{message}; the server apologised instead"


def _with_required_nulls(sparse: Any, full: Any, schema: object, root: Schema) -> Any:
    """Put back, as null, the fields that a schema requires. `sparse` is `full` without its fields that are `None`.

    >>> _with_required_nulls([{}], [{"a": None, "b": None}], {"items": {"required": ["b", "c"]}}, {})
    [{'b': None}]
    """
    known = resolve_schema(schema, root)
    if isinstance(full, list):
        return [_with_required_nulls(*pair, known.get("items"), root) for pair in zip(sparse, full, strict=True)]
    if not isinstance(full, dict):
        return full

    schemas = known["properties"] if isinstance(known.get("properties"), dict) else {}
    required = _required_fields(known)
    fields = {}
    for name, value in full.items():
        if name in sparse or name in required:
            fields[name] = _with_required_nulls(sparse.get(name), value, schemas.get(name), root)
    return fields


def _required_fields(schema: Schema) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _list_names(names: Collection[str]) -> str:
    shown = [f"`{name[:_MAX_NAME_LENGTH]}`" for name in list(names)[:_MAX_NAMES_SHOWN]]
    if len(names) > _MAX_NAMES_SHOWN:
        shown.append("...")
    return ", ".join(shown)


# Between requests


def _session_key(request: ChatRequest, past: Sequence[TranscriptEntry], move: Move) -> str:
    """A digest of a move, and of all that the agent knew when it made it.

    Clients differ in how they echo a message, but not in this.
    """
    events = [(_canonical(entry.move), entry.reply, entry.error) for entry in past]
    tools = sorted(map(repr, request.tools.values()))
    return digest(json.dumps([request.system, tools, sorted(request.demanded), events, _canonical(move)]))


def _canonical(move: Move | None) -> object:
    """A move in a form that does not depend on how its JSON was laid out."""
    if not isinstance(move, Call):
        return move
    with suppress(ValueError):
        return [move.name, dumps(to_json(read_value(move.arguments)))]
    return [move.name, move.arguments]


class LruCache(Generic[T]):
    """A cache that evicts its least recently stored items, to stay within a count and a total weight.

    An item is taken out while it is used, so no two threads share one.
    """

    def __init__(self, max_items: int, max_weight: int) -> None:
        self._max_items = max_items
        self._max_weight = max_weight
        self._weight = 0
        self._items: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self._lock = threading.RLock()

    def take(self, key: str) -> T | None:
        """Remove and return an item, if it is there."""
        with self._lock:
            item, weight = self._items.pop(key, (None, 0))
            self._weight -= weight
            return item

    def put(self, key: str, item: T, weight: int) -> None:
        """Store an item, in place of any other with its key."""
        with self._lock:
            self.take(key)
            self._items[key] = (item, weight)
            self._weight += weight
            while len(self._items) > self._max_items or self._weight > self._max_weight:
                oldest = next(iter(self._items))
                self.take(oldest)
