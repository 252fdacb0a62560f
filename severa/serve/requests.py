"""Reads the body of a request for a chat completion."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from severa.conversations.formats.messages import read_messages
from severa.conversations.transcript import TranscriptEntry
from severa.models.chat import Tool
from severa.models.providers.remote import text_of
from severa.runtime.boundary import exact_number
from severa.runtime.jsontext import JsonReader
from severa.serve.problems import Problem, invalid

MAX_NESTING = 100

_RANGES = {"temperature": (0, 2), "top_p": (0, 1), "frequency_penalty": (-2, 2), "presence_penalty": (-2, 2)}
_SYSTEM = ("system", "developer")
_KINDS = {bool: "true or false", int: "an integer", str: "a string", list: "an array", dict: "an object"}
_UNSUPPORTED = {
    "functions": "use `tools`",
    "function_call": "use `tool_choice`",
    "logprobs": "a reply is written from the checked value, and not by the model",
    "audio": "only text and tool calls can be checked",
}


@dataclass(frozen=True)
class ChatRequest:
    model: str
    system: str
    entries: list[TranscriptEntry]
    last_words: str | None
    """The last message, if it is the user's."""
    tools: dict[str, Tool]
    """None of them, if `tool_choice` is `none`."""
    demanded: frozenset[str]
    """The tools of which `tool_choice` wants one called. Empty if speech will do."""
    wants_json: bool
    sampling: dict[str, Any]
    max_tokens: int | None
    seed: int
    stream: bool
    stream_usage: bool
    size: int


def read_request(raw: bytes) -> ChatRequest:
    """Raises `Problem` or `TranscriptError`. Fields that change neither the reply nor its form are ignored."""
    body = _parse(raw)
    for name, reason in _UNSUPPORTED.items():
        if body.get(name):
            raise invalid(name, f"is not supported: {reason}")
    if _field(body, "n", int) not in (None, 1):
        raise invalid("n", "must be 1: a conversation has one next step")
    if not (messages := _field(body, "messages", list)):
        raise invalid("messages", "must be an array of one message or more")
    entries = read_messages(messages)
    roles = [message["role"].strip().lower() for message in messages]
    system = [text_of(m.get("content")) for m, role in zip(messages, roles, strict=True) if role in _SYSTEM]
    tools = {tool.name: tool for tool in _tools(_field(body, "tools", list) or [])}
    return ChatRequest(
        model=_field(body, "model", str) or "",
        system="\n\n".join(system),
        entries=entries,
        last_words=text_of(messages[-1].get("content")) if roles[-1] == "user" else None,
        tools={} if body.get("tool_choice") == "none" else tools,
        demanded=_demanded(body.get("tool_choice"), tools),
        wants_json=(_field(body, "response_format", dict) or {}).get("type", "text") != "text",
        sampling=dict(_sampling(body)),
        max_tokens=_max_tokens(body),
        seed=_field(body, "seed", int) or 0,
        stream=bool(_field(body, "stream", bool)),
        stream_usage=bool(_field(_field(body, "stream_options", dict) or {}, "include_usage", bool)),
        size=len(raw),
    )


def _parse(raw: bytes) -> dict[str, Any]:
    try:
        body = JsonReader(_number, MAX_NESTING).value(raw.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Problem(400, "invalid_json", "the body is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise Problem(400, "invalid_json", f"the body cannot be read as JSON: {error}") from None
    if not isinstance(body, dict):
        raise Problem(400, "invalid_json", "the body must be a JSON object")
    return body


def _number(text: str) -> Fraction:
    """Numbers are exact, so a few bytes could otherwise ask for many thousands of digits."""
    if len(text) > 100 or re.search(r"[eE][+-]?0*[1-9]\d{3}", text):
        raise ValueError("A number has over 100 characters, or an exponent over 999")
    return exact_number(text)


def _field(body: Mapping[str, Any], name: str, kind: type) -> Any:
    """Null is the same as absent."""
    value = body.get(name)
    if value is not None and type(value) is not kind:
        raise invalid(name, f"must be {_KINDS[kind]}")
    return value


def _tools(entries: list[object]) -> Iterator[Tool]:
    for position, entry in enumerate(entries):
        match entry:
            case {"function": {"name": str(name)} as function}:
                yield Tool(name, _field(function, "parameters", dict) or {}, _field(function, "description", str) or "")
            case {"type": str(kind)} if kind != "function":
                yield Tool(f"(a tool of type {kind})", {})  # under a name that no spec has, so that it is only noted
            case _:
                raise invalid(f"tools[{position}]", 'must be {"type": "function", "function": {"name": ...}}')


def _demanded(choice: object, tools: Mapping[str, Tool]) -> frozenset[str]:
    match choice:
        case None | "auto" | "none":
            return frozenset()
        case "required" if tools:
            return frozenset(tools)
        case {"function": {"name": str(name)}} if name in tools:
            return frozenset([name])
    raise invalid("tool_choice", "must be `auto` or `none`; or, with `tools`, `required` or one of those functions")


def _sampling(body: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for name, (low, high) in _RANGES.items():
        if (value := body.get(name)) is not None:
            if type(value) not in (int, Fraction) or not low <= value <= high:
                raise invalid(name, f"must be a number from {low} to {high}")
            yield name, float(value)
    if effort := _field(body, "reasoning_effort", str):
        yield "reasoning_effort", effort
    if stop := body.get("stop"):
        stops = stop if isinstance(stop, list) else [stop]
        if not all(isinstance(one, str) for one in stops):
            raise invalid("stop", "must be a string or an array of strings")
        yield "stop", stops


def _max_tokens(body: Mapping[str, Any]) -> int | None:
    for name in ("max_completion_tokens", "max_tokens"):
        if (limit := _field(body, name, int)) is not None:
            if limit < 1:
                raise invalid(name, "must be 1 or more")
            return int(limit)
    return None
