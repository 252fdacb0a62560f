"""The fields that a logged message may have.

A field that is not listed here could hold a call, or mark a result as failed, so a message that has one is not read.
A field that is null or empty holds nothing, whatever it is called.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple


def squashed(key: object) -> str:
    """A name in lower case, without underscores or hyphens."""
    return str(key).lower().replace("_", "").replace("-", "")


class Fields:
    """The names that one kind of object may have, in any case and with or without underscores."""

    def __init__(self, *lists: str) -> None:
        self._names = {squashed(name): name for names in lists for name in names.split()}

    def __contains__(self, key: object) -> bool:
        return squashed(key) in self._names

    def read(self, given: Mapping[Any, Any], owner: str) -> dict[str, Any]:
        """The known fields that are not null, by their listed names. Raises `ValueError` if another is not empty."""
        found: dict[str, Any] = {}
        for key, value in given.items():
            name = self._names.get(squashed(key))
            if name is None and not is_empty(value):
                raise ValueError(not_understood(key, owner))
            if name is None or value is None or (name in found and is_empty(value)):
                continue
            if not is_empty(found.get(name)) and found[name] != value:
                raise ValueError(f"{owner} gives `{name}` twice, in different spellings")
            found[name] = value
        return found


_LABELS = (
    "role type id name metadata conversation_id session_id thread_id user_id request_id message_id trace_id span_id "
    "index turn timestamp time created created_at model usage cost latency latency_ms duration duration_ms weight "
    "cache_control"
)
_TAU2 = (
    "turn_idx raw_data requestor generation_time_seconds is_audio is_final_chunk contains_speech chunk_id source "
    "utterance_ids"
)
_LANGCHAIN = "additional_kwargs response_metadata usage_metadata example"
_REASONING = (
    "reasoning reasoning_content reasoning_details thinking thinking_blocks extra_content provider_specific_fields"
)
_OPENAI_REPLY = "annotations parsed finish_reason logprobs status phase"
_ANTHROPIC_REPLY = "stop_reason stop_sequence stop_details container context_management diagnostics"
_FLAGS = "error is_error status outcome success ok"

INSTRUCTIONS = Fields("content", _LABELS, _TAU2, _LANGCHAIN)
USER = Fields("content tool_calls status", _LABELS, _TAU2, _LANGCHAIN)
ASSISTANT = Fields(
    "content refusal tool_calls function_call",
    *(_LABELS, _TAU2, _LANGCHAIN, _REASONING, _OPENAI_REPLY, _ANTHROPIC_REPLY),
)
RESULT = Fields("content tool_call_id tool_use_id tool_name toolset_name artifact", _FLAGS, _LABELS, _TAU2, _LANGCHAIN)
RESULTS = Fields("tool_messages", _LABELS, _TAU2)
CALL = Fields(
    "id type index function name arguments args input requestor parsed_arguments caller toolset_name cache_control",
    "extra_content provider_specific_fields",
)
FUNCTION = Fields("name arguments parsed_arguments")
TEXT_PART = Fields(
    "type text refusal id index annotations citations logprobs parsed parsed_output cache_control",
    "prompt_cache_breakpoint",
)

FREE_FORM = ("metadata", "raw_data", "additional_kwargs", "response_metadata", "provider_specific_fields")
"""These hold what a client likes, which may be a copy of the message's calls, or the only record of them."""

_CALL_WORD = re.compile(
    r"\w*(?:(?:tool|function)(?:call|use|invocation|output|result)|(?:mcp|search|shell|computer)call)s?"
)
_NAME_KEYS = ("name", "toolname", "tool", "function", "functionname", "action")
_ARGUMENT_KEYS = ("arguments", "args", "input", "toolinput", "toolargs", "actioninput")


class StrayCall(NamedTuple):
    """Something like a tool call, in a field that is not read for calls. Its parts are None if they are not plain."""

    name: str | None
    arguments: object


def is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str | list | tuple | Mapping) and not value)


def not_understood(key: object, owner: str) -> str:
    return (
        f"the field {json.dumps(str(key)[:40])} of {owner} is not understood, and could hold a move or an error; "
        "if it holds neither, put it under `metadata`"
    )


def stray_calls(values: Iterable[object]) -> Iterator[StrayCall]:
    """What is like a tool call, at any depth, in JSON text too. Tools' names alone, or counts, are only labels."""
    waiting = [(value, False) for value in values]
    while waiting:
        value, is_called_one = waiting.pop()
        value = json_in(value)
        if isinstance(value, list):
            waiting += [(item, is_called_one) for item in value]
        elif isinstance(value, Mapping) and not all(isinstance(part, int) for part in value.values()):
            fields = {squashed(key): part for key, part in value.items()}
            name = next((fields[key] for key in _NAME_KEYS if isinstance(fields.get(key), str)), None)
            arguments = [fields[key] for key in _ARGUMENT_KEYS if key in fields]
            if name and arguments:
                yield StrayCall(name, json_in(arguments[0]))
            elif isinstance(fields.get("function"), Mapping):
                waiting.append((fields["function"], is_called_one))
            elif is_called_one or _CALL_WORD.fullmatch(squashed(fields.get("type"))):
                yield StrayCall(name, None)
            else:
                waiting += [(part, bool(_CALL_WORD.fullmatch(key))) for key, part in fields.items()]


def json_in(value: object) -> object:
    """The object or array that a text holds. Anything else is left as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def announces_calls(fields: Mapping[str, object]) -> bool:
    """Whether a message, or the choice that holds it, says that it ended to make a call."""
    return any(
        fields.get(key) in ("tool_calls", "function_call", "tool_use") for key in ("finish_reason", "stop_reason")
    )
