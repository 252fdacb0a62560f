"""Finds the conversations in a log, and says which rows cannot be trusted to have been read whole.

A row is a conversation (an array of messages, or an object with `messages`), a collection of those, or one loose
message. Loose messages are grouped by the conversation that they name.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.conversations.formats import fields
from severa.conversations.formats.fields import KnownFields, normalize_key
from severa.conversations.formats.json_stream import END, DamagedRow, JsonRow, read_json_rows

_CONTAINERS = ("simulations", "conversations")
_NO_CONVERSATION = "this is no conversation: expected an array of messages, or an object that has one as `messages`"

_Id = str | int


@dataclass(frozen=True)
class UnreadableRow:
    """A row of a log that was not checked, or not wholly."""

    line: int
    cause: str


@dataclass(frozen=True)
class LoggedConversation:
    """The messages of one conversation in a log, which have not been read yet."""

    line: int
    messages: Sequence[object]
    labels: Mapping[str, Any]
    """The object that held the messages, if one did."""
    damage: UnreadableRow | None = None
    """What cut the messages short, or was left unread beside them."""


LogItem = LoggedConversation | UnreadableRow


def read_log(path: Path) -> Iterator[LogItem]:
    """Read the conversations of a JSON or JSON Lines file, one at a time. The path `-` is standard input."""
    return find_conversations(read_json_rows(path, _CONTAINERS, _unread_beside_conversations))


def find_conversations(rows: Iterable[JsonRow]) -> Iterator[LogItem]:
    """Find the conversations in decoded rows. Rows that are themselves messages make up one, unless they name more."""
    loose: list[JsonRow] = []
    for line, value in rows:
        # Whatever stands among loose messages is one of them, so that it cannot be passed over.
        is_among_loose = loose and value is not END and _messages_in(value) is None
        if _is_message(value) or is_among_loose:
            loose.append((line, value))
            continue
        yield from _from_loose_messages(loose)
        loose.clear()
        if value is not END:
            yield from _from_row(line, value)
    yield from _from_loose_messages(loose)


def _from_loose_messages(loose: list[JsonRow]) -> Iterator[LogItem]:
    """Group a run of rows that are single messages into conversations, by the ids that they carry."""
    # A damaged row may belong to any of the conversations, so they all end there.
    intact: list[JsonRow] = []
    damage = None
    for line, value in loose:
        if isinstance(value, DamagedRow):
            damage = UnreadableRow(line, value.cause)
            break
        intact.append((line, value))

    ids = _conversation_ids([message for _, message in intact])
    names = set(ids) - {None}
    if len(names) == 1:  # the messages that name no conversation can only belong to that one
        ids = [next(iter(names))] * len(ids)
    rows_by_name: dict[_Id | None, list[JsonRow]] = {}
    for name, row in zip(ids, intact, strict=True):
        rows_by_name.setdefault(name, []).append(row)

    for name, rows in rows_by_name.items():
        line, _ = rows[0]
        messages = [message for _, message in rows]
        if name is None and names:
            yield UnreadableRow(line, "this message does not say which of the log's conversations it belongs to")
        elif cause := _why_mixed(messages):
            yield UnreadableRow(line, cause)
        else:
            yield LoggedConversation(line, messages, {"id": name}, damage)


def _from_row(line: int, value: object) -> Iterator[LogItem]:
    """Read a row that is one conversation, an array of them, or an object that holds such an array."""
    if isinstance(value, Mapping) and _messages_in(value) is None:
        container = next((key for key in _CONTAINERS if value.get(key)), None)
        if container:
            if cause := _unread_beside_conversations(_without(value, container)):
                yield UnreadableRow(line, cause)
            value = value[container]
    if isinstance(value, list) and value and _messages_in(value) is None:
        yield from (_from_conversation(line, item) for item in value)
    else:
        yield _from_conversation(line, value)


def _from_conversation(line: int, value: object) -> LogItem:
    """Read a value that should be exactly one conversation."""
    messages = _messages_in(value)
    if messages is None:
        return UnreadableRow(line, value.cause if isinstance(value, DamagedRow) else _NO_CONVERSATION)
    if cause := _why_mixed(messages):
        return UnreadableRow(line, cause)
    if not isinstance(value, Mapping):
        return LoggedConversation(line, messages, labels={})
    messages, cause = _read_row(value)
    damage = UnreadableRow(line, cause) if cause else None
    return LoggedConversation(line, messages, labels=value, damage=damage)


def _is_message(value: object) -> bool:
    return isinstance(value, Mapping) and "role" in value and "messages" not in value


def _messages_in(value: object) -> Sequence[object] | None:
    """The messages of a value that is one conversation, or else None."""
    if isinstance(value, Mapping):
        messages = value.get("messages")
        return messages if isinstance(messages, list) else None
    if isinstance(value, list) and any(map(_is_message, value)):
        return value
    return None


def _without(row: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {other: value for other, value in row.items() if other != key}


# The fields beside a conversation's messages, any of which may hide a move

_MAY_HOLD_CALLS = ("metadata", "tags", "labels", "tools", "functions", "toolchoice", "functioncall")
_SCHEMA_KEYS = ("parameters", "inputschema", "outputschema")
_OUTPUT = re.compile(r"(?:response|output|completion|reply|answer|content|message|text|call|action|tool|assistant)s?$")
_PART_OF_CALL = re.compile(r"(?:tool|function|action)?(?:arg|argument)s?|(?:tool|function|action)(?:name|input)s?")
_PLAIN_LINE = re.compile(r"[^\n{}\[\]<>]{0,300}")
_WORD_BREAK = re.compile(r"[_. -]|(?<=[a-z])(?=[A-Z])")


def _read_row(row: Mapping[str, Any]) -> tuple[Sequence[object], str | None]:
    """The messages of an object that holds one conversation, and why it is not wholly read, if it is not."""
    messages = row["messages"]
    rest = _without(row, "messages")
    if _is_evaluation_row(rest):
        # These hold the samples behind its moves and a finding about one, and no other move.
        rest.pop("steps", None)
        rest.pop("first_error", None)

    # A log of requests holds the agent's last move apart from the messages, in the completion.
    last_message = cause = None
    match rest:
        case {"choices": [_, *_]}:
            last_message, cause = _read_completion({"choices": rest.pop("choices")})
        case {"response": {"choices": [_, *_]}}:
            last_message, cause = _read_completion(rest.pop("response"))
        case {"response": {"role": "assistant"}}:
            last_message = rest.pop("response")
    if last_message is not None and last_message not in messages[-1:]:
        messages = [*messages, last_message]

    for key, value in rest.items():
        if normalize_key(key) in _MAY_HOLD_CALLS and _holds_call(value):
            cause = f"this row's `{key}` records a tool call, which was not checked"
    return messages, cause or _unread_field(rest, fields.BESIDE_MESSAGES, "this row")


def _is_evaluation_row(row: Mapping[str, Any]) -> bool:
    """Whether `severa eval` wrote this row. Others' logs use its keys too, so its `steps` must be guard calls."""
    steps = row.get("steps")
    if not (isinstance(row.get("format"), int) and "ended" in row and isinstance(steps, list)):
        return False
    for step in steps:
        if not isinstance(step, list) or not all(isinstance(call, Mapping) and "samples" in call for call in step):
            return False
    return True


def _read_completion(completion: Mapping[str, Any]) -> tuple[object, str | None]:
    """The message of a chat completion, and why the completion is not wholly read, if it is not."""
    choice, *other_choices = completion["choices"]
    if not isinstance(choice, Mapping) or "message" not in choice:
        return None, "this row's completion has no `message`"
    message = choice["message"]
    if fields.announces_calls(choice) and not _has_calls(message):
        return message, "this row's completion ended to make a tool call, but its message has none"
    if other_choices:
        return message, "this row's completion has several choices, and only the first was checked"
    cause = _unread_field(_without(choice, "message"), fields.BESIDE_MESSAGE, "a choice")
    return message, cause or _unread_field(_without(completion, "choices"), fields.BESIDE_CHOICES, "a completion")


def _has_calls(message: object) -> bool:
    if not isinstance(message, Mapping):
        return False
    return any(value and normalize_key(key) in ("toolcalls", "functioncall") for key, value in message.items())


def _holds_call(value: object) -> bool:
    """Whether a field records a call. A tool's definition may have examples of calls in its schema, and is none."""
    items = value if isinstance(value, list) else [value]
    return any(fields.stray_calls(_without_schemas(item) for item in items))


def _without_schemas(item: object) -> object:
    if not isinstance(item, Mapping):
        return item
    return {key: _without_schemas(part) for key, part in item.items() if normalize_key(key) not in _SCHEMA_KEYS}


def _unread_beside_conversations(siblings: Mapping[str, object]) -> str | None:
    return _unread_field(siblings, fields.BESIDE_CONVERSATIONS, "the object that holds the conversations")


def _unread_field(given: Mapping[str, object], known: KnownFields, owner: str) -> str | None:
    """The message for the first field that is neither known nor a mere label."""
    for key, value in given.items():
        if key not in known and not _is_label(str(key), value):
            return fields.not_understood(key, owner)
    return None


def _is_label(key: str, value: object) -> bool:
    """A number, a flag or a line of plain text holds no move, unless its name says that it is the agent's output.

    >>> _is_label("note", "a returning customer"), _is_label("finalResponse", "I cancelled it.")
    (True, False)
    """
    if isinstance(value, str) and value:
        last_word = _WORD_BREAK.split(key)[-1].lower()
        is_output = _OUTPUT.match(last_word) or _PART_OF_CALL.fullmatch(normalize_key(key))
        return bool(_PLAIN_LINE.fullmatch(value)) and not is_output
    return fields.is_empty(value) or isinstance(value, bool | int | float)


# Whose conversation a message belongs to, by the ids on it or in its `metadata`

_CONVERSATION_IDS = ("conversation", "thread", "chat", "dialogue", "dialog", "session")
"""An id of one of these names a conversation. The first that a log uses is taken."""
_PERSON_IDS = ("user", "customer", "account", "sender")
_EPISODE_IDS = ("trace", "run", "task", "episode", "ticket", "case")
"""An id of one of these may stand for a conversation, or change from turn to turn."""
_ID_HOLDERS = frozenset(map(normalize_key, fields.FREE_FORM))


def _conversation_ids(messages: Sequence[object]) -> list[_Id | None]:
    """For each message, the conversation that it names."""
    ids = [_ids_on(message) for message in messages]
    for kind in _CONVERSATION_IDS:
        if any(kind in own for own in ids):
            return [own.get(kind) for own in ids]
    return [None] * len(ids)


def _why_mixed(messages: Sequence[object]) -> str | None:
    """Why the messages may be of several conversations, in which one customer's sign-in would count for another."""
    names = set(_conversation_ids(messages)) - {None}
    if len(names) > 1:
        return "these messages name several conversations; give each conversation a row of its own"
    roles_and_ids = [
        (str(message.get("role")), _ids_on(message)) for message in messages if isinstance(message, Mapping)
    ]
    # Once the conversation is named, an episode's id is free to change from turn to turn.
    kinds = _PERSON_IDS if names else _PERSON_IDS + _EPISODE_IDS
    for kind in kinds:
        groups: dict[str, set[_Id]] = {}
        for role, ids in roles_and_ids:
            if kind in ids:
                # The agent may have a user id of its own, so people's ids are compared within a role.
                group = role if kind in _PERSON_IDS else ""
                groups.setdefault(group, set()).add(ids[kind])
        if any(len(different) > 1 for different in groups.values()):
            return (
                f"these messages have several {kind} ids, so they may be of several conversations; give each message "
                "the `conversation_id` of its own conversation"
            )
    return None


def _ids_on(message: object) -> dict[str, _Id]:
    """A message's ids, by what they identify: `user_id`, `userId`, `user` and `user: {id: ...}` all give "user"."""
    if not isinstance(message, Mapping):
        return {}
    extras = [part for key, part in message.items() if normalize_key(key) in _ID_HOLDERS and isinstance(part, Mapping)]
    found: dict[str, _Id] = {}
    for holder in (message, *extras):
        for key, value in holder.items():
            identifier = value.get("id") if isinstance(value, Mapping) else value
            if isinstance(identifier, _Id) and identifier != "":
                kind = normalize_key(key).removesuffix("uuid").removesuffix("id")
                found.setdefault(kind, identifier)
    return found
