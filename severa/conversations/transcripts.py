"""A list of chat messages, OpenAI's, Anthropic's or τ²'s, as the events of a conversation.

Everything that the agent said is an event of its own, and the user's words answer only the agent's very last move.
So a "yes" can never reach back, past other speech or a call, to a summary that it did not answer.
Nothing is passed over: a message with a field or a part that is not understood cannot be read.
"""

from __future__ import annotations

import json
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from severa.conversations import message_fields as fields
from severa.errors import InputError
from severa.models.chat import Call
from severa.models.prompting.tool_errors import reads_as_error
from severa.runtime.public import to_json

if TYPE_CHECKING:
    from severa.conversations.conversation import Conversation

_ERROR = "Error: "
_MESSAGE_TYPES = (None, "", "message", "text", "system", "human", "ai", "tool", "tool_result")
_GOOD_STATUSES = ("success", "succeeded", "completed", "ok")
_TEXT_PARTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_UNSPOKEN_PARTS = ("thinking", "redacted_thinking", "reasoning")
_MEDIA_PARTS = ("image_url", "input_image", "image", "input_audio", "file", "input_file", "document")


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
        self._unmarked: set[int] = set()
        """The user's messages with calls whose `requestor` is given neither there nor in the result that follows."""

    def read(self, position: int, message: object) -> None:
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise ValueError("a message must be an object with a `role`")
        if message.get("type") not in _MESSAGE_TYPES:
            raise ValueError(f"a message of type {json.dumps(str(message['type'])[:40])} is not understood")
        if message.get("example"):
            raise ValueError("this message is marked as an example, and so is no part of the conversation")
        match message["role"].strip().lower():
            case "system" | "developer":
                _words(fields.INSTRUCTIONS.read(message, "this message").get("content"))
            case "assistant":
                self._assistant(position, fields.ASSISTANT.read(message, "this message"))
            case "user":
                self._user(position, fields.USER.read(message, "this message"))
            case "tool" if "tool_messages" in message:
                for result in _objects(fields.RESULTS.read(message, "this message"), "tool_messages"):
                    self._result(position, result)
            case "tool" | "function":
                self._result(position, message)
            case role:
                raise ValueError(f"the role {json.dumps(role[:40])} is not system, developer, user, assistant or tool")

    def finish(self) -> list[Entry]:
        if self._unmarked:
            raise TranscriptError(
                min(self._unmarked), "a user's message has `tool_calls` that are not marked as the user's"
            )
        for index, texts in self._heard.items():
            self._entries[index].reply = "\n".join(texts)
        return self._entries

    def _assistant(self, position: int, message: Mapping[str, Any]) -> None:
        uses, content = _blocks(message.get("content"), "tool_use")
        listed, legacy = _objects(message, "tool_calls"), message.get("function_call")
        # LangChain keeps Anthropic's blocks, and lists the same calls again.
        copies = {(_id(call.get("id")), _call(call)) for call in listed}
        uses = [use for use in uses if (_id(use.get("id")), _call(use)) not in copies]
        calls = [*uses, *listed, *([{"function": legacy}] if legacy else [])]
        if _has_lost_calls(message, [*map(_call, calls)]):
            raise ValueError("this message records a tool call, but not under `tool_calls`")
        if message.get("parsed") and not isinstance(fields.json_in(_words(content)), Mapping | list):
            raise ValueError("this message has a `parsed` value, which could be a move, and no JSON text for it")
        if (text := "\n".join(filter(None, (_words(content), _words(message.get("refusal")))))).strip():
            self._entries.append(Entry(position, text.encode(errors="replace").decode()))  # no half surrogate pairs
        for call in calls:
            if self._batch.closed:
                self._earlier |= {id: calls for id, calls in self._batch.by_id.items() if id}
                self._batch = _Batch()
            self._entries.append(entry := Entry(position, _call(call)))
            self._batch.calls.append(entry)
            self._batch.by_id[_id(call.get("id"))].append(entry)

    def _user(self, position: int, message: Mapping[str, Any]) -> None:
        # A τ² customer may work with tools of their own, which the agent does not see.
        own = _objects(message, "tool_calls")
        if any(call.get("requestor") != "user" for call in own):
            self._unmarked.add(position)
        results, content = _blocks(message.get("content"), "tool_result")
        for result in results:
            self._result(position, result)
        if (own or results) and not content:
            return
        if not self._entries or isinstance(self._entries[-1].move, Call):
            self._entries.append(Entry(position, None))
        self._heard.setdefault(len(self._entries) - 1, []).append(_words(content))
        self._entries[-1].reply_position = position
        self._batch.closed = True

    def _result(self, position: int, given: Mapping[str, Any]) -> None:
        result = fields.RESULT.read(given, "a tool's result")
        if result.get("requestor") == "user":
            self._unmarked.discard(position - 1)
            return
        id = _id(next((result[key] for key in ("tool_call_id", "tool_use_id", "id") if key in result), None))
        entry, content = self._answered(id), result.get("content")
        if not id and isinstance(entry.move, Call) and (result.get("name") or entry.move.name) != entry.move.name:
            raise ValueError(
                f"this result has no id, and is not named after the next open call, `{entry.move.name[:80]}`"
            )
        parts = isinstance(content, list) and content and all(_is_text_part(part) for part in content)
        entry.reply = _words(content) if parts or content is None else _json_text(content)
        entry.error = _is_flagged(result) or entry.reply.startswith(_ERROR)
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


def _blocks(content: object, kind: str) -> tuple[list[Mapping[str, Any]], object]:
    """Anthropic's content blocks of that type, and the rest of the content."""
    if not isinstance(content, list):
        return [], content
    blocks = [part for part in content if isinstance(part, Mapping) and part.get("type") == kind]
    return blocks, [part for part in content if not (isinstance(part, Mapping) and part.get("type") == kind)]


def _call(given: Mapping[str, Any]) -> Call:
    call = fields.CALL.read(given, "a tool call")
    forms = [call]
    if isinstance(call.get("function"), Mapping):
        forms.append(fields.FUNCTION.read(call["function"], "a tool call's `function`"))
    names = [form["name"] for form in forms if form.get("name")]
    if not names or not isinstance(names[0], str):
        raise ValueError("a tool call must have a `name`, or a `function` that has one")
    arguments = [form[key] for form in forms for key in ("arguments", "args", "input") if form.get(key, "") != ""]
    if names[-1] != names[0] or any(other != arguments[0] for other in arguments):
        raise ValueError("a tool call gives its name or its arguments twice, and they differ")
    return Call(names[0], _json_text(arguments[0]) if arguments else "{}")


def _has_lost_calls(message: Mapping[str, Any], calls: Sequence[Call]) -> bool:
    """Whether the message shows a call that is not among those that were read. A copy of one of them is none."""
    copies = [(call.name, fields.json_in(call.arguments)) for call in calls]
    strays = fields.stray_calls(map(message.get, fields.FREE_FORM))
    is_lost = any((stray.name, stray.arguments or {}) not in copies for stray in strays)
    return is_lost or (fields.announces_calls(message) and not calls)


def _is_flagged(result: Mapping[str, Any]) -> bool:
    """Whether a format's own mark says that the call failed. A status that is not known to be good is a failure.

    τ² has `error`, Anthropic `is_error` and `status`, MCP `isError`, LangChain `status`, and Pydantic AI `outcome`.
    """
    return (
        bool(result.get("error") or result.get("is_error"))
        or any(result.get(key, True) is not True for key in ("success", "ok"))
        or any(str(result.get(key, "success")).lower() not in _GOOD_STATUSES for key in ("status", "outcome"))
        or any(_holds_flag(result.get(key)) for key in (*fields.FREE_FORM, "artifact"))
    )


def _holds_flag(extra: object) -> bool:
    """Whether a client's own data beside a result marks it as an error."""
    flags = {fields.squashed(key): value for key, value in extra.items()} if isinstance(extra, Mapping) else {}
    is_error = flags.get("error") or flags.get("iserror") or flags.get("status") == "error"
    return bool(is_error) or flags.get("success") is False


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
        return str(fields.TEXT_PART.read(part, "a text part")[_TEXT_PARTS[part["type"]]])
    kind = part.get("type") if isinstance(part, Mapping) else None
    if kind in _MEDIA_PARTS:
        return f"[{kind}]"
    if kind in _UNSPOKEN_PARTS:
        return ""
    raise ValueError(f"a content part of type {json.dumps(str(kind)[:40])} cannot be read as text")
