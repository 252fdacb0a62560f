"""Reads a list of chat messages, in OpenAI's, Anthropic's, LangChain's or τ²'s format, into a transcript.

Nothing is passed over: a message with a field or a part that is not understood cannot be read. The helpers here say so
by raising `ValueError`, to which `read_messages` adds the message's position.
"""

from __future__ import annotations

import json
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from severa.conversations.formats import fields
from severa.conversations.transcript import TranscriptEntry, TranscriptError
from severa.models.chat import Call
from severa.runtime.public import to_json

_ERROR_PREFIX = "Error: "
_LOST_CALL = "this message records a tool call, but not under `tool_calls`"
_MESSAGE_TYPES = (None, "", "message", "text", "system", "human", "ai", "tool", "tool_result")
_GOOD_STATUSES = ("success", "succeeded", "completed", "ok")
_BAD_STATUSES = ("error", "failed", "failure")
_TEXT_PARTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
"""For each type of content part that is speech, the key of its text."""
_UNSPOKEN_PARTS = ("thinking", "redacted_thinking", "reasoning")
_MEDIA_PARTS = ("image_url", "input_image", "image", "input_audio", "file", "input_file", "document")
_RESULT_ID_KEYS = ("tool_call_id", "tool_use_id", "id")
_RESULT_NAME_KEYS = ("name", "tool_name")
_ARGUMENT_KEYS = ("arguments", "args", "input")

JsonObject = Mapping[str, Any]


def read_messages(messages: Sequence[object]) -> list[TranscriptEntry]:
    """Return a conversation's entries in the order of their moves. Raises `TranscriptError`.

    Text beside calls comes before them, with the same position. System and developer messages, and assistant messages
    with neither text nor calls, make no entry.

    >>> [(e.move, e.reply) for e in read_messages([{"role": "user", "content": "Hi"}])]
    [(None, 'Hi')]
    """
    reader = _MessageReader()
    for position, message in enumerate(messages):
        try:
            reader.read(position, message)
        except RecursionError:
            raise TranscriptError(position, "it is nested too deep") from None
        except ValueError as error:
            raise TranscriptError(position, str(error)) from None
    return reader.finish()


@dataclass
class _CallBatch:
    """Calls made in a row, with no result or word from the user between them."""

    calls: deque[TranscriptEntry] = field(default_factory=deque)
    by_id: defaultdict[str, deque[TranscriptEntry]] = field(default_factory=lambda: defaultdict(deque))
    closed: bool = False
    """Whether a result or the user's words have come, so that the next call starts another batch."""


class _MessageReader:
    """Takes one conversation's messages in order, and pairs each move with its reply."""

    def __init__(self) -> None:
        self._entries: list[TranscriptEntry] = []
        self._user_texts: dict[int, list[str]] = {}
        """What the user said, by the index of the entry that it answers."""
        self._batch = _CallBatch()
        self._earlier_calls: dict[str, deque[TranscriptEntry]] = {}
        """The calls of earlier batches, by id. A late result may still answer one."""
        self._unmarked: set[int] = set()
        """The user's messages with calls whose `requestor` is given neither there nor in the result that follows."""

    def read(self, position: int, message: object) -> None:
        """Take the next message. Raises `ValueError` if any of it is not understood."""
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise ValueError("a message must be an object with a `role`")
        if message.get("type") not in _MESSAGE_TYPES:
            raise ValueError(f"a message of type {json.dumps(str(message['type'])[:40])} is not understood")
        if message.get("example"):
            raise ValueError("this message is marked as an example, and so is no part of the conversation")
        match message["role"].strip().lower():
            case "system" | "developer":
                # Instructions are no event. They are read only to refuse what is not understood.
                instructions = fields.INSTRUCTIONS.read(message, "this message")
                _text_of(instructions.get("content"))
                _refuse_stray_calls(instructions, own_tools=())
            case "assistant":
                self._read_assistant(position, fields.ASSISTANT.read(message, "this message"))
            case "user":
                self._read_user(position, fields.USER.read(message, "this message"))
            case "tool" if "tool_messages" in message:  # τ²'s several results in one message
                holder = fields.RESULTS.read(message, "this message")
                answered = self._read_results(position, _objects(holder, "tool_messages"), holder)
                _refuse_stray_calls(holder, answered)
            case "tool" | "function":
                self._read_result(position, message)
            case role:
                raise ValueError(f"the role {json.dumps(role[:40])} is not system, developer, user, assistant or tool")

    def finish(self) -> list[TranscriptEntry]:
        """Return the entries, once every message has been read."""
        if self._unmarked:
            cause = "a user's message has `tool_calls` that are not marked as the user's"
            raise TranscriptError(min(self._unmarked), cause)
        for index, texts in self._user_texts.items():
            self._entries[index].reply = "\n".join(texts)
        return self._entries

    def _read_assistant(self, position: int, message: JsonObject) -> None:
        tool_uses, content = _split_blocks(message.get("content"), "tool_use")
        calls = _calls_of(message, tool_uses)
        if _has_lost_calls(message, [call for _, call in calls]):
            raise ValueError(_LOST_CALL)
        words = _text_of(content)
        if message.get("parsed") and not isinstance(fields.json_in(words), Mapping | list):
            raise ValueError("this message has a `parsed` value, which could be a move, and no JSON text for it")
        speech = "\n".join(text for text in (words, _text_of(message.get("refusal"))) if text)
        if speech.strip():
            # JSON can hold half of a surrogate pair, which is not a character.
            self._entries.append(TranscriptEntry(position, speech.encode(errors="replace").decode()))
        for call_id, call in calls:
            self._add_call(call_id, TranscriptEntry(position, call))

    def _add_call(self, call_id: str, entry: TranscriptEntry) -> None:
        """Append a call's entry, and leave it open for its result."""
        if self._batch.closed:
            # A call with no id can be answered only within its own batch.
            self._batch.by_id.pop("", None)
            self._earlier_calls.update(self._batch.by_id)
            self._batch = _CallBatch()
        self._entries.append(entry)
        self._batch.calls.append(entry)
        self._batch.by_id[call_id].append(entry)

    def _read_user(self, position: int, message: JsonObject) -> None:
        # In τ²'s format a user may work with tools of their own, which the agent does not see.
        own_calls = _objects(message, "tool_calls")
        if any(call.get("requestor") != "user" for call in own_calls):
            self._unmarked.add(position)
        # In Anthropic's, tools' results come in a user's message.
        results, content = _split_blocks(message.get("content"), "tool_result")
        answered = self._read_results(position, results, message)
        _refuse_stray_calls(message, answered | {call.name for call in fields.stray_calls(own_calls)})
        if (own_calls or results) and not content:
            return
        # The words answer the last entry if it is speech. After a call, or at the start, they are an entry apart.
        if not self._entries or isinstance(self._entries[-1].move, Call):
            self._entries.append(TranscriptEntry(position, move=None))
        self._user_texts.setdefault(len(self._entries) - 1, []).append(_text_of(content))
        self._entries[-1].reply_position = position
        self._batch.closed = True

    def _read_results(self, position: int, results: Sequence[JsonObject], holder: JsonObject) -> set[str | None]:
        """Read the results inside the message `holder`, and return the names of the tools that they answer."""
        # A flag on the whole message does not say which call failed, so none counts as a success.
        all_failed = bool(results) and _is_flagged_as_error(holder)
        return {self._read_result(position, result, failed=all_failed) for result in results}

    def _read_result(self, position: int, given: JsonObject, *, failed: bool = False) -> str | None:
        """Give a result to the call that it answers, and return that tool's name. None if the call was the user's."""
        result = fields.RESULT.read(given, "a tool's result")
        if result.get("requestor") == "user":
            self._unmarked.discard(position - 1)
            return None
        call_id = _id_text(next((result[key] for key in _RESULT_ID_KEYS if key in result), None))
        entry = self._take_open_call(call_id)
        assert isinstance(entry.move, Call)
        tool = entry.move.name
        # Paired by position alone, results that come out of order would give one call another's success.
        if not call_id and any(result.get(key) and result[key] != tool for key in _RESULT_NAME_KEYS):
            raise ValueError(f"this result has no id, and is not named after the next open call, `{tool[:80]}`")
        _refuse_stray_calls(result, {tool})
        entry.reply = _result_text(result.get("content"))
        entry.error = failed or _is_flagged_as_error(result) or entry.reply.startswith(_ERROR_PREFIX)
        entry.reply_position = position
        self._batch.closed = True
        return tool

    def _take_open_call(self, call_id: str) -> TranscriptEntry:
        """The first open call with that id, or else, if either side gives no id, the first in position."""
        batch = self._batch
        if call_id:
            queues = [batch.by_id.get(call_id), self._earlier_calls.get(call_id), batch.by_id.get("")]
        else:
            queues = [batch.calls]
        for queue in queues:
            while queue:
                entry = queue.popleft()
                if entry.reply is None:
                    return entry
        with_id = f", with the id {json.dumps(call_id[:80])}," if call_id else ""
        raise ValueError(f"this result{with_id} answers no open call")


# Tool calls


def _calls_of(message: JsonObject, tool_uses: Sequence[JsonObject]) -> list[tuple[str, Call]]:
    """An assistant's calls with their ids: Anthropic's blocks, `tool_calls`, and OpenAI's older `function_call`."""
    listed = [_read_call(call) for call in _objects(message, "tool_calls")]
    # LangChain keeps Anthropic's blocks, and lists the same calls again.
    copies = set(listed)
    calls = [call for call in map(_read_call, tool_uses) if call not in copies] + listed
    if legacy := message.get("function_call"):
        calls.append(_read_call({"function": legacy}))
    return calls


def _read_call(given: JsonObject) -> tuple[str, Call]:
    """A call's id, and the call. Its name and arguments are in the object itself, in its `function`, or in both."""
    forms = [fields.CALL.read(given, "a tool call")]
    function = forms[0].get("function")
    if isinstance(function, Mapping):
        forms.append(fields.FUNCTION.read(function, "a tool call's `function`"))
    names = [form["name"] for form in forms if form.get("name")]
    if not names or not isinstance(names[0], str):
        raise ValueError("a tool call must have a `name`, or a `function` that has one")
    arguments = []
    for form in forms:
        arguments += [form[key] for key in _ARGUMENT_KEYS if form.get(key, "") != ""]
    if names[-1] != names[0] or any(other != arguments[0] for other in arguments):
        raise ValueError("a tool call gives its name or its arguments twice, and they differ")
    arguments_text = _json_text(arguments[0]) if arguments else "{}"
    return _id_text(given.get("id")), Call(names[0], arguments_text)


def _has_lost_calls(message: JsonObject, calls: Sequence[Call]) -> bool:
    """Whether the message shows a call that is not among those that were read. A copy of one of them is none."""
    known = [(call.name, fields.json_in(call.arguments)) for call in calls]
    strays = fields.stray_calls(message.get(key) for key in fields.FREE_FORM)
    if any((stray.name, stray.arguments or {}) not in known for stray in strays):
        return True
    return fields.announces_calls(message) and not calls


def _refuse_stray_calls(message: JsonObject, own_tools: Collection[str | None]) -> None:
    """Refuse a message that is not the agent's, if its free-form fields record a call with arguments.

    It may repeat the calls that it makes or answers, which are those of `own_tools`.
    """
    for stray in fields.stray_calls(message[key] for key in fields.FREE_FORM if key in message):
        if stray.arguments is not None and stray.name not in own_tools:
            raise ValueError(_LOST_CALL)


def _id_text(value: object) -> str:
    return "" if value is None else str(value)


# Tools' results


def _result_text(content: object) -> str:
    """A result is text, parts of text, or any JSON value."""
    if content is None:
        return ""
    if isinstance(content, list) and content and all(map(_is_text_part, content)):
        return _text_of(content)
    return _json_text(content)


def _is_flagged_as_error(result: JsonObject) -> bool:
    """Whether a format's own mark says that the call failed. A status that is not known to be good is a failure.

    τ² has `error`, Anthropic `is_error` and `status`, MCP `isError`, LangChain `status`, and Pydantic AI `outcome`.
    """
    if result.get("error") or result.get("is_error"):
        return True
    if any(result.get(key, True) is not True for key in ("success", "ok")):
        return True
    if any(str(result.get(key, "success")).lower() not in _GOOD_STATUSES for key in ("status", "outcome")):
        return True
    if any(_holds_error_flag(result.get(key), _BAD_STATUSES) for key in fields.FREE_FORM):
        return True
    # An artifact is the tool's data, and a record's own status may well be "failed", as a payment's may.
    return _holds_error_flag(result.get("artifact"), bad_statuses=["error"])


def _holds_error_flag(extra: object, bad_statuses: Collection[str]) -> bool:
    """Whether a client's own data beside a result marks it as an error."""
    extra = fields.json_in(extra)
    if not isinstance(extra, Mapping):
        return False
    flags = {fields.normalize_key(key): value for key, value in extra.items()}
    if flags.get("error") or flags.get("iserror"):
        return True
    if flags.get("success") is False or flags.get("ok") is False:
        return True
    return str(flags.get("status")).lower() in bad_statuses


# Content


def _objects(message: JsonObject, key: str) -> list[JsonObject]:
    """The array of objects under `key`, which may be missing."""
    items = message.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        raise ValueError(f"`{key}` must be an array of objects")
    return items


def _split_blocks(content: object, kind: str) -> tuple[list[JsonObject], object]:
    """Anthropic's content blocks of that type, and the rest of the content."""
    if not isinstance(content, list):
        return [], content
    blocks = [part for part in content if _type_of(part) == kind]
    rest = [part for part in content if _type_of(part) != kind]
    return blocks, rest


def _text_of(content: object) -> str:
    """The speech in a message's content, with a line break between its parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise ValueError("`content` must be a string, null or an array of parts")
    return "\n".join(text for text in map(_part_text, content) if text)


def _part_text(part: Any) -> str:
    """The speech in one part of a content. A part of an unknown type may be a call, so it is never passed over."""
    if isinstance(part, str):
        return part
    kind = _type_of(part)
    if _is_text_part(part):
        return str(fields.TEXT_PART.read(part, "a text part")[_TEXT_PARTS[part["type"]]])
    if kind in _MEDIA_PARTS:
        return f"[{kind}]"
    if kind in _UNSPOKEN_PARTS:
        return ""
    raise ValueError(f"a content part of type {json.dumps(str(kind)[:40])} cannot be read as text")


def _is_text_part(part: Any) -> bool:
    kind = _type_of(part)
    return isinstance(kind, str) and isinstance(part.get(_TEXT_PARTS.get(kind)), str)


def _type_of(part: object) -> object:
    return part.get("type") if isinstance(part, Mapping) else None


def _json_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=to_json)
