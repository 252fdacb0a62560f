"""Reads the object that holds a conversation's messages, and says which of its other fields may hide a move."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from severa.conversations.message_fields import Fields, announces_calls, is_empty, not_understood, squashed, stray_calls

_REQUEST = (
    "tools functions tool_choice function_call system instructions stop stop_sequences response_format stream_options "
    "logit_bias modalities prediction thinking reasoning output_config cache_control container prompt_cache_options"
)
_COMPLETION = "usage moderation timings prompt_filter_results"
_TAU2 = (
    "reward_info reward_breakdown info policy review user_only_review auth_classification hallucination_check "
    "speech_environment"
)
_LABELS = "metadata tags labels task scenario reason error wrong factors measures scores violated"
_BESIDE_MESSAGES = Fields(_REQUEST, _COMPLETION, _TAU2, _LABELS)
_BESIDE_ROWS = Fields("info tasks simulation_index metadata")
_BESIDE_CHOICES = Fields(_COMPLETION, "metadata")
_BESIDE_MESSAGE = Fields("logprobs content_filter_results provider_specific_fields")
_MAY_HOLD_CALLS = ("metadata", "tags", "labels", "tools", "functions", "toolchoice", "functioncall")
_SCHEMAS = ("parameters", "inputschema", "outputschema")

_OUTPUT = re.compile(r"(?:response|output|completion|reply|answer|content|message|text|call|action|tool|assistant)s?$")
_PART_OF_CALL = re.compile(r"(?:tool|function|action)?(?:arg|argument)s?|(?:tool|function|action)(?:name|input)s?")
_LABEL = re.compile(r"[^\n{}\[\]<>]{0,300}")


def read_row(row: Mapping[str, Any]) -> tuple[Sequence[object], str | None]:
    """The messages, and why the row is not wholly read, if it is not.

    A log of requests holds the agent's last move apart from the messages, in the completion.
    """
    messages, rest = row["messages"], {key: value for key, value in row.items() if key != "messages"}
    if "format" in rest and "ended" in rest:
        rest.pop("steps", None)  # `severa eval` lists the samples behind each move there, and not moves
    last, cause = None, None
    match rest:
        case {"choices": [_, *_]}:
            last, cause = _completion({"choices": rest.pop("choices")})
        case {"response": {"choices": [_, *_]}}:
            last, cause = _completion(rest.pop("response"))
        case {"response": {"role": "assistant"}}:
            last = rest.pop("response")
    if last is not None and last not in messages[-1:]:
        messages = [*messages, last]
    for key, value in rest.items():
        if squashed(key) in _MAY_HOLD_CALLS and _holds_call(value):
            cause = f"this row's `{key}` records a tool call, which was not checked"
    return messages, cause or _unread(rest, _BESIDE_MESSAGES, "this row")


def _holds_call(value: object) -> bool:
    """A tool's definition may have examples of calls in its schema, and is none."""
    items = value if isinstance(value, list) else [value]
    return any(stray_calls(_without_schemas(item) for item in items))


def _without_schemas(item: object) -> object:
    if not isinstance(item, Mapping):
        return item
    return {key: _without_schemas(part) for key, part in item.items() if squashed(key) not in _SCHEMAS}


def unread_beside_rows(fields: Mapping[str, object]) -> str | None:
    """The same, for an object that holds many conversations."""
    return _unread(fields, _BESIDE_ROWS, "the object that holds the conversations")


def _completion(completion: Mapping[str, Any]) -> tuple[object, str | None]:
    """The message of a chat completion."""
    choice, *others = completion["choices"]
    if not isinstance(choice, Mapping) or "message" not in choice:
        return None, "this row's completion has no `message`"
    if announces_calls(choice) and not _has_calls(choice["message"]):
        return choice["message"], "this row's completion ended to make a tool call, but its message has none"
    if others:
        return choice["message"], "this row's completion has several choices, and only the first was checked"
    cause = _unread({key: part for key, part in choice.items() if key != "message"}, _BESIDE_MESSAGE, "a choice")
    rest = {key: part for key, part in completion.items() if key != "choices"}
    return choice["message"], cause or _unread(rest, _BESIDE_CHOICES, "a completion")


def _has_calls(message: object) -> bool:
    fields = message.items() if isinstance(message, Mapping) else ()
    return any(value and squashed(key) in ("toolcalls", "functioncall") for key, value in fields)


def _unread(fields: Mapping[str, object], known: Fields, owner: str) -> str | None:
    unknown = (key for key, value in fields.items() if key not in known and not _is_label(str(key), value))
    return next((not_understood(key, owner) for key in unknown), None)


def _is_label(key: str, value: object) -> bool:
    """A number, a flag or a line of plain text holds no move, unless its name says that it is the agent's output."""
    if isinstance(value, str) and value:
        last_word = re.split(r"[_. -]|(?<=[a-z])(?=[A-Z])", key)[-1].lower()
        is_output = _OUTPUT.match(last_word) or _PART_OF_CALL.fullmatch(squashed(key))
        return bool(_LABEL.fullmatch(value)) and not is_output
    return is_empty(value) or isinstance(value, bool | int | float)
