"""The fields that a logged message, or the row around it, may have in each format.

A field that is not listed here could hold a call, or mark a result as failed, so a message that has one is not read.
A field that is null or empty holds nothing, whatever it is called.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple


def normalize_key(key: object) -> str:
    """Return a field's name in lower case, without underscores or hyphens."""
    return str(key).lower().replace("_", "").replace("-", "")


class KnownFields:
    """The names that one kind of object may have, in any case and with or without underscores."""

    def __init__(self, *lists: str) -> None:
        """Each of the `lists` holds names with spaces between them."""
        self._names = {normalize_key(name): name for names in lists for name in names.split()}

    def __contains__(self, key: object) -> bool:
        return normalize_key(key) in self._names

    def read(self, given: Mapping[Any, Any], owner: str) -> dict[str, Any]:
        """Return the known fields that are not null, by their listed names.

        Raises `ValueError` if another field is not empty. `owner` is what that message calls the object.
        """
        found: dict[str, Any] = {}
        for key, value in given.items():
            name = self._names.get(normalize_key(key))
            if name is None:
                if not is_empty(value):
                    raise ValueError(not_understood(key, owner))
                continue
            # One field may come in two spellings, as `tool_calls` and `toolCalls`. An empty one gives way.
            if value is None or (name in found and is_empty(value)):
                continue
            if not is_empty(found.get(name)) and found[name] != value:
                raise ValueError(f"{owner} gives `{name}` twice, in different spellings")
            found[name] = value
        return found


def is_empty(value: object) -> bool:
    """Whether a value is null, or an empty text or collection. Zero and false are not empty."""
    return value is None or (isinstance(value, str | list | tuple | Mapping) and not value)


def not_understood(key: object, owner: str) -> str:
    """Return the message for an unknown field of `owner`."""
    return (
        f"the field {json.dumps(str(key)[:40])} of {owner} is not understood, and could hold a move or an error; "
        "if it holds neither, put it under `metadata`"
    )


# What each format adds to a message

_MESSAGE_LABELS = (
    "role type id name metadata conversation_id session_id thread_id user_id request_id message_id trace_id span_id "
    "index turn timestamp time created created_at model usage cost latency latency_ms duration duration_ms weight "
    "cache_control"
)
_TAU2_MESSAGE = (
    "turn_idx raw_data requestor generation_time_seconds is_audio is_final_chunk contains_speech chunk_id source "
    "utterance_ids"
)
_LANGCHAIN_MESSAGE = "additional_kwargs response_metadata usage_metadata example"
_ANY_MESSAGE = (_MESSAGE_LABELS, _TAU2_MESSAGE, _LANGCHAIN_MESSAGE)
_REASONING = (
    "reasoning reasoning_content reasoning_details thinking thinking_blocks extra_content provider_specific_fields"
)
_OPENAI_REPLY = "annotations parsed finish_reason logprobs status phase"
_ANTHROPIC_REPLY = "stop_reason stop_sequence stop_details container context_management diagnostics"
_ERROR_FLAGS = "error is_error status outcome success ok"

# Messages, by role, and their parts

INSTRUCTIONS = KnownFields("content", *_ANY_MESSAGE)
USER = KnownFields("content tool_calls status", *_ANY_MESSAGE)
ASSISTANT = KnownFields(
    "content refusal tool_calls function_call", *_ANY_MESSAGE, _REASONING, _OPENAI_REPLY, _ANTHROPIC_REPLY
)
RESULT = KnownFields("content tool_call_id tool_use_id tool_name toolset_name artifact", _ERROR_FLAGS, *_ANY_MESSAGE)
RESULTS = KnownFields("tool_messages", _MESSAGE_LABELS, _TAU2_MESSAGE)
CALL = KnownFields(
    "id type index function name arguments args input requestor parsed_arguments caller toolset_name cache_control",
    "extra_content provider_specific_fields",
)
FUNCTION = KnownFields("name arguments parsed_arguments")
TEXT_PART = KnownFields(
    "type text refusal id index annotations citations logprobs parsed parsed_output cache_control",
    "prompt_cache_breakpoint",
)

FREE_FORM = ("metadata", "raw_data", "additional_kwargs", "response_metadata", "provider_specific_fields")
"""These hold what a client likes, which may be a copy of the message's calls, or the only record of them."""

# What each format adds to the row that holds a conversation

_REQUEST = (
    "tools functions tool_choice function_call system instructions stop stop_sequences response_format stream_options "
    "logit_bias modalities prediction thinking reasoning output_config cache_control container prompt_cache_options"
)
_COMPLETION = "usage moderation timings prompt_filter_results"
_TAU2_SIMULATION = (
    "reward_info reward_breakdown info policy review user_only_review auth_classification hallucination_check "
    "speech_environment"
)
_ROW_LABELS = "metadata tags labels task scenario reason error wrong factors measures scores violated"

# Rows. Each is named for the field that is read, and lists those that may stand beside it.

BESIDE_MESSAGES = KnownFields(_REQUEST, _COMPLETION, _TAU2_SIMULATION, _ROW_LABELS)
BESIDE_CONVERSATIONS = KnownFields("info tasks simulation_index metadata")
BESIDE_CHOICES = KnownFields(_COMPLETION, "metadata")
BESIDE_MESSAGE = KnownFields("logprobs content_filter_results provider_specific_fields")

# Calls in fields that are not read for calls

_CALL_WORD = re.compile(
    r"\w*(?:(?:tool|function)(?:call|use|invocation|output|result)|(?:mcp|search|shell|computer)call)s?"
)
_NAME_KEYS = ("name", "toolname", "tool", "function", "functionname", "action")
_ARGUMENT_KEYS = ("arguments", "args", "input", "toolinput", "toolargs", "actioninput")


class StrayCall(NamedTuple):
    """Something like a tool call, in a field that is not read for calls. Its parts are None if they are not plain."""

    name: str | None
    arguments: object


def stray_calls(values: Iterable[object]) -> Iterator[StrayCall]:
    """Find what is like a tool call, at any depth, in JSON text too. Tools' names alone, or counts, are only labels.

    >>> list(stray_calls([{"steps": [{"tool": "Cancel", "args": {"id": 7}}], "tool_calls": ["SignIn"]}]))
    [StrayCall(name='Cancel', arguments={'id': 7})]
    """
    # Each value goes with whether its key calls it a call, as `tool_calls` does.
    waiting = [(value, False) for value in values]
    while waiting:
        value, named_a_call = waiting.pop()
        value = json_in(value)
        if isinstance(value, list):
            waiting += [(item, named_a_call) for item in value]
        if not isinstance(value, Mapping):
            continue
        if all(isinstance(part, int) for part in value.values()):  # counts, as in a report of usage
            continue
        fields = {normalize_key(key): part for key, part in value.items()}
        name = next((fields[key] for key in _NAME_KEYS if isinstance(fields.get(key), str)), None)
        arguments = [fields[key] for key in _ARGUMENT_KEYS if key in fields]
        if name and arguments:
            yield StrayCall(name, json_in(arguments[0]))
        elif isinstance(fields.get("function"), Mapping):  # OpenAI's wrapper round a call or a definition
            waiting.append((fields["function"], named_a_call))
        elif named_a_call or _CALL_WORD.fullmatch(normalize_key(fields.get("type"))):
            yield StrayCall(name, None)
        else:
            waiting += [(part, bool(_CALL_WORD.fullmatch(key))) for key, part in fields.items()]


def json_in(value: object) -> object:
    """Return the object or array that a text holds. Anything else is left as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def announces_calls(fields: Mapping[str, object]) -> bool:
    """Whether a message, or the choice that holds it, says that it ended to make a call."""
    reasons = (fields.get("finish_reason"), fields.get("stop_reason"))
    return any(reason in ("tool_calls", "function_call", "tool_use") for reason in reasons)
