"""A list of chat messages, OpenAI's or τ²'s, as the events of a conversation.

Everything that the agent said is an event of its own, and the user's words answer only the agent's very last move.
So a "yes" can never reach back, past other speech or a call, to a summary that it did not answer.
"""

from __future__ import annotations

import json
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from severa.errors import InputError
from severa.models.chat import Call
from severa.models.tool_errors import reads_as_error
from severa.runtime.public import to_json

if TYPE_CHECKING:
    from severa.agents.conversation import Conversation

_ERROR = "Error: "
_SPELLINGS = {"toolcalls": "tool_calls", "toolcallid": "tool_call_id", "functioncall": "function_call"}
"""Some SDKs log these keys in camel case, and a call under an unknown key would go unchecked."""
_TEXT_PARTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_UNSPOKEN_PARTS = ("thinking", "redacted_thinking", "reasoning")
_MEDIA_PARTS = ("image_url", "input_image", "image", "input_audio", "file", "input_file")


class TranscriptError(InputError):
    """The message at `position` cannot be read."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(f"messages[{position}]: {cause}")
        self.position = position


@dataclass
class Entry:
    """One event: a move of the agent, and what came of it."""

    position: int
    """Of the message that holds the move, from 0."""
    move: str | Call | None
    """None where the user spoke unasked: to open, or straight after a call."""
    reply: str | None = None
    """The tool's result, or all that the user said before the next move. None if the messages hold no reply."""
    error: bool = False
    reply_position: int | None = None

    @property
    def carried_out(self) -> bool | None:
        """Whether the tool did it, as far as its reply tells. None for speech, and for a call with no reply."""
        if self.reply is None or not isinstance(self.move, Call):
            return None
        return not (self.error or reads_as_error(self.reply))

    def conclude(self, conversation: Conversation) -> str:
        """Give the reply to a conversation whose pending move is this one. With none, a call fails; speech hears "".

        If a tool's reply does not decode, this returns why.
        """
        if isinstance(self.move, Call):
            return conversation.receive(self.reply or "", error=self.error or self.reply is None)
        conversation.hear(self.reply or "")
        return ""


def read_messages(messages: Sequence[object]) -> list[Entry]:
    """The entries in the order of their moves. Text beside calls comes before them, with the same position.

    System and developer messages, and assistant messages with neither text nor calls, are no events.

    >>> [(e.move, e.reply) for e in read_messages([{"role": "user", "content": "Hi"}])]
    [(None, 'Hi')]
    """
    reader = _Reader()
    for position, message in enumerate(messages):
        try:
            reader.read(position, message)
        except (ValueError, RecursionError) as error:
            cause = "it is nested too deep" if isinstance(error, RecursionError) else str(error)
            raise TranscriptError(position, cause) from None
    return reader.finish()


@dataclass
class _Batch:
    """The calls made since the last result or word from the user."""

    calls: deque[Entry] = field(default_factory=deque)
    by_id: defaultdict[str, deque[Entry]] = field(default_factory=lambda: defaultdict(deque))
    closed: bool = False


class _Reader:
    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._heard: dict[int, list[str]] = {}
        self._batch = _Batch()
        self._earlier: dict[str, deque[Entry]] = {}

    def read(self, position: int, message: object) -> None:
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise ValueError("a message must be an object with a `role`")
        message = {
            _SPELLINGS.get(str(key).lower().replace("_", ""), str(key)): part
            for key, part in message.items()
            if part is not None
        }
        match message["role"].strip().lower():
            case "system" | "developer":
                pass
            case "assistant":
                self._assistant(position, message)
            case "user":
                self._user(position, message)
            case "tool" | "function":
                for result in _objects(message, "tool_messages") if "tool_messages" in message else [message]:
                    self._result(position, result)
            case role:
                raise ValueError(f"the role {json.dumps(role[:40])} is not system, developer, user, assistant or tool")

    def finish(self) -> list[Entry]:
        for index, texts in self._heard.items():
            self._entries[index].reply = "\n".join(texts)
        return self._entries

    def _assistant(self, position: int, message: Mapping[str, Any]) -> None:
        if (text := _words(message.get("content") or message.get("refusal"))).strip():
            self._entries.append(Entry(position, text.encode(errors="replace").decode()))  # no half surrogate pairs
        legacy = message.get("function_call")
        for call in [*_objects(message, "tool_calls"), *([{"function": legacy}] if legacy else [])]:
            if self._batch.closed:
                self._earlier |= {id: calls for id, calls in self._batch.by_id.items() if id}
                self._batch = _Batch()
            self._entries.append(entry := Entry(position, _call(call)))
            self._batch.calls.append(entry)
            self._batch.by_id[_id(call.get("id"))].append(entry)

    def _user(self, position: int, message: Mapping[str, Any]) -> None:
        if message.get("tool_calls") and not message.get("content"):
            return  # a τ² customer at work with tools of their own, which the agent does not see
        if not self._entries or isinstance(self._entries[-1].move, Call):
            self._entries.append(Entry(position, None))
        self._heard.setdefault(len(self._entries) - 1, []).append(_words(message.get("content")))
        self._entries[-1].reply_position = position
        self._batch.closed = True

    def _result(self, position: int, message: Mapping[str, Any]) -> None:
        if message.get("requestor") == "user":
            return
        entry, content = self._answered(_id(message.get("tool_call_id", message.get("id")))), message.get("content")
        parts = isinstance(content, list) and content and all(_is_text_part(part) for part in content)
        entry.reply = _words(content) if parts or content is None else _json_text(content)
        entry.error = bool(message.get("error") or message.get("is_error")) or entry.reply.startswith(_ERROR)
        entry.reply_position = position
        self._batch.closed = True

    def _answered(self, id: str) -> Entry:
        """The first open call with that id, or else, if either side gives no id, the first in position."""
        batch = self._batch
        for calls in (batch.by_id.get(id), self._earlier.get(id), batch.by_id.get("")) if id else (batch.calls,):
            while calls:
                if (entry := calls.popleft()).reply is None:
                    return entry
        raise ValueError(f"this result{f', with the id {json.dumps(id[:80])},' if id else ''} answers no open call")


def _objects(message: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    items = message.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        raise ValueError(f"`{key}` must be an array of objects")
    return items


def _call(call: Mapping[str, Any]) -> Call:
    function = call.get("function") or call
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise ValueError("a tool call must have a `name`, or a `function` that has one")
    arguments = function.get("arguments")
    return Call(function["name"], "{}" if arguments in (None, "") else _json_text(arguments))


def _id(value: object) -> str:
    return "" if value is None else str(value)


def _json_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=to_json)


def _words(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise ValueError("`content` must be a string, null or an array of parts")
    return "\n".join(filter(None, map(_part, content)))


def _is_text_part(part: object) -> bool:
    kind = part.get("type") if isinstance(part, Mapping) else None
    return isinstance(part, Mapping) and isinstance(kind, str) and isinstance(part.get(_TEXT_PARTS.get(kind)), str)


def _part(part: Any) -> str:
    """A part of an unknown type may be a call, so it is never passed over."""
    if isinstance(part, str):
        return part
    if _is_text_part(part):
        return str(part[_TEXT_PARTS[part["type"]]])
    kind = part.get("type") if isinstance(part, Mapping) else None
    if kind in _MEDIA_PARTS:
        return f"[{kind}]"
    if kind in _UNSPOKEN_PARTS:
        return ""
    raise ValueError(f"a content part of type {json.dumps(str(kind)[:40])} cannot be read as text")
