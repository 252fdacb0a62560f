"""Reads the body of a request for a chat completion.

severa's own reader parses the JSON, since numbers must stay exact, nesting bounded, and no key be given twice. pydantic
then validates the fields, and `conversations.formats` reads the messages, just as it reads a log for `severa replay`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from severa.conversations.formats.messages import read_messages
from severa.conversations.transcript import TranscriptEntry
from severa.models.chat import SAMPLING, Tool
from severa.models.providers.remote import text_of
from severa.runtime.boundary import exact_number
from severa.runtime.jsontext import JsonReader
from severa.serve.errors import ApiError, invalid_value

MAX_NESTING = 100

_SYSTEM_ROLES = ("system", "developer")
_UNSUPPORTED = {
    "functions": "use `tools`",
    "function_call": "use `tool_choice`",
    "logprobs": "a reply is written from the checked value, and not by the model",
    "audio": "only text and tool calls can be checked",
}
_COMPLAINTS = {
    "bool_type": "must be true or false",
    "int_type": "must be an integer",
    "string_type": "must be a string",
    "list_type": "must be an array",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "greater_than_equal": "must be {ge} or more",
    "value_error": "{error}",
}
"""For each type of pydantic's errors, what is said after the field's name. It is filled in from the error's context."""


@dataclass(frozen=True)
class ChatRequest:
    """What a client asks for, once its request has been validated."""

    model: str
    """It is only echoed."""
    system: str
    """The system and developer messages, joined."""
    entries: list[TranscriptEntry]
    """The other messages."""
    last_words: str | None
    """The last message, if it is the user's."""
    tools: dict[str, Tool]
    """The client's tools, by name. None of them, if `tool_choice` is `none`."""
    demanded: frozenset[str]
    """The tools of which `tool_choice` wants one called. Empty if speech will do."""
    wants_json: bool
    sampling: dict[str, Any]
    max_tokens: int | None
    seed: int
    stream: bool
    stream_usage: bool
    size: int
    """The body's length in bytes."""


def read_request(raw: bytes) -> ChatRequest:
    """Parse and validate a body. Raises `ApiError` or `TranscriptError`."""
    try:
        body = _Body.model_validate(_parse_json(raw))
    except ValidationError as error:
        raise _invalid_field(error.errors()[0]) from None

    entries = read_messages(body.messages)  # which also checks that each is an object with a role
    system = [text_of(message.get("content")) for message in body.messages if _role(message) in _SYSTEM_ROLES]
    last = body.messages[-1]
    tools = {tool.name: Tool(tool.name, tool.parameters, tool.description) for tool in body.tools}
    return ChatRequest(
        model=body.model,
        system="\n\n".join(system),
        entries=entries,
        last_words=text_of(last.get("content")) if _role(last) == "user" else None,
        tools={} if body.tool_choice == "none" else tools,
        demanded=_demanded_tools(body.tool_choice, tools),
        wants_json=body.response_format.get("type", "text") != "text",
        sampling={name: getattr(body, name) for name in SAMPLING if getattr(body, name) is not None},
        max_tokens=body.max_tokens,
        seed=body.seed,
        stream=body.stream,
        stream_usage=body.stream_options.include_usage,
        size=len(raw),
    )


# The fields


def _number_from(low: int, high: int) -> PlainValidator:
    """A validator that compares a number exactly, and only then rounds it to a float."""

    def validate(value: Any) -> float:
        if type(value) not in (int, Fraction) or not low <= value <= high:
            raise ValueError(f"must be a number from {low} to {high}")
        return float(value)

    return PlainValidator(validate)


def _function_of(tool: object) -> object:
    """The part of an entry of `tools` that defines its function."""
    match tool:
        case {"function": {"name": str()} as function}:
            return function
        case {"type": str(kind)} if kind != "function":
            return {"name": f"(a tool of type {kind})"}  # a name that no spec has, so that the tool is only noted
    raise ValueError('must be {"type": "function", "function": {"name": ...}}')


class _JsonObject(BaseModel):
    """An object in a body. Null is the same as absent, and a field that is not declared is ignored."""

    model_config = ConfigDict(strict=True, frozen=True, extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}


class _ToolDefinition(_JsonObject):
    name: str
    parameters: dict[str, Any] = {}
    description: str = ""


class _StreamOptions(_JsonObject):
    include_usage: bool = False


class _Body(_JsonObject):
    """The fields that change the reply or its form. Of several that are wrong, the first here is reported."""

    functions: Any = None
    function_call: Any = None
    logprobs: Any = None
    audio: Any = None
    n: int = 1
    messages: list[Any] = Field(default=[], validate_default=True)
    tools: list[Annotated[_ToolDefinition, BeforeValidator(_function_of)]] = Field(default=[], fail_fast=True)
    model: str = ""
    tool_choice: Any = None
    response_format: dict[str, Any] = {}
    temperature: Annotated[float | None, _number_from(0, 2)] = None
    top_p: Annotated[float | None, _number_from(0, 1)] = None
    frequency_penalty: Annotated[float | None, _number_from(-2, 2)] = None
    presence_penalty: Annotated[float | None, _number_from(-2, 2)] = None
    reasoning_effort: str | None = None
    stop: list[str] | None = None
    max_tokens: int | None = Field(None, ge=1, validation_alias=AliasChoices("max_completion_tokens", "max_tokens"))
    seed: int = 0
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()

    @field_validator(*_UNSUPPORTED)
    @classmethod
    def _refuse_unsupported(cls, value: object, info: ValidationInfo) -> None:
        if value:
            raise ValueError(f"is not supported: {_UNSUPPORTED[str(info.field_name)]}")

    @field_validator("n")
    @classmethod
    def _one_choice(cls, n: int) -> int:
        if n != 1:
            raise ValueError("must be 1: a conversation has one next step")
        return n

    @field_validator("messages")
    @classmethod
    def _some_messages(cls, messages: list[Any]) -> list[Any]:
        if not messages:
            raise ValueError("must be an array of one message or more")
        return messages

    @field_validator("reasoning_effort")
    @classmethod
    def _empty_is_absent(cls, effort: str) -> str | None:
        return effort or None

    @field_validator("stop", mode="plain")
    @classmethod
    def _stop_sequences(cls, stop: object) -> list[str] | None:
        if not stop:
            return None
        sequences: list[Any] = stop if isinstance(stop, list) else [stop]
        if not all(isinstance(sequence, str) for sequence in sequences):
            raise ValueError("must be a string or an array of strings")
        return sequences


def _invalid_field(error: ErrorDetails) -> ApiError:
    """Word one of pydantic's errors. Its own message is not for JSON's types, and it would repeat the input."""
    # A field goes by its own name, and an item of an array as `tools[2]`.
    *outer, last = error["loc"]
    param = last if isinstance(last, str) else f"{outer[-1]}[{last}]"
    complaint = _COMPLAINTS.get(error["type"], "is not valid")
    return invalid_value(param, complaint.format_map(error.get("ctx", {})))


def _demanded_tools(choice: object, tools: Mapping[str, Tool]) -> frozenset[str]:
    """Read `tool_choice` as the tools of which one must be called."""
    match choice:
        case None | "auto" | "none":
            return frozenset()
        case "required" if tools:
            return frozenset(tools)
        case {"function": {"name": str(name)}} if name in tools:
            return frozenset([name])
    complaint = "must be `auto` or `none`; or, with `tools`, `required` or one of those functions"
    raise invalid_value("tool_choice", complaint)


def _role(message: Mapping[str, Any]) -> str:
    return str(message["role"]).strip().lower()


# The JSON


def _parse_json(raw: bytes) -> dict[str, Any]:
    try:
        body = JsonReader(_bounded_number, MAX_NESTING).value(raw.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ApiError(400, "invalid_json", "the body is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise ApiError(400, "invalid_json", f"the body cannot be read as JSON: {error}") from None
    if not isinstance(body, dict):
        raise ApiError(400, "invalid_json", "the body must be a JSON object")
    return body


def _bounded_number(text: str) -> Fraction:
    """Read a number exactly, within limits. A few bytes could otherwise ask for many thousands of digits."""
    if len(text) > 100 or re.search(r"[eE][+-]?0*[1-9]\d{3}", text):
        raise ValueError("A number has over 100 characters, or an exponent over 999")
    return exact_number(text)
