"""`anthropic:NAME`: the Messages API. It takes no seed."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from severa.models.chat import CUT_OFF, REFUSED, Call, Completion, Message, Prompt, Tool
from severa.models.kinds import LanguageModelKind
from severa.models.prompting.plain import alternating, without_system, without_tools
from severa.models.prompting.replies import call_of
from severa.models.prompting.schemas import strict_form
from severa.models.providers.remote import RemoteChat, text_of, thinking_of, token_count
from severa.models.settings import endpoint, timeout
from severa.runtime.trace import Usage

DEFAULT_TOKENS = 16_000
"""The API demands a limit, and a model's thinking counts towards it."""

_TOKENS_OF_ANY_MODEL = 4_096
"""The limit to fall back on, if a model refuses a higher one."""
_SAMPLING = {"top_p": "top_p", "temperature": "temperature", "stop": "stop_sequences"}
"""The sampling parameters that the API has, with its names for them."""
_FEATURES = {
    **_SAMPLING,
    "schema": r"output.?(config|format)|schema|structured|grammar",
    "max_tokens": r"max_tokens",
    "tools": r"tool",
    "system": r"\bsystem\b",
}
_FINAL_STOPS = {"refusal": REFUSED, "max_tokens": CUT_OFF, "model_context_window_exceeded": CUT_OFF}
"""The values of `stop_reason` after which asking again is of no use, each with its failure."""


class AnthropicKind(LanguageModelKind):
    """The kind `anthropic:`."""

    def open_backend(self, name: str, *, folder: Path, seed: int, seconds: float) -> RemoteChat:
        return RemoteChat(AnthropicApi(name), timeout(seconds))


class AnthropicApi:
    """The wire format of the Messages API, as a `ProviderApi`."""

    features: Mapping[str, str] = _FEATURES

    def __init__(self, model: str) -> None:
        self.name = f"anthropic:{model}"
        self.model = model
        keys = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"
        self.endpoint = endpoint("ANTHROPIC_BASE_URL", "https://api.anthropic.com", *keys)

    def connect(self) -> tuple[ModuleType, Any]:
        import anthropic

        server = self.endpoint
        is_api_key = server.key_name == "ANTHROPIC_API_KEY"
        client = anthropic.Anthropic(
            api_key=server.key if is_api_key else None,
            auth_token=None if is_api_key else server.key,
            base_url=server.url,
            default_headers=server.headers,
            default_query=server.query,
            max_retries=0,  # `RemoteChat` does the retrying
            open_telemetry=False,
        )
        return anthropic, client.messages.with_streaming_response.create

    def request(self, prompt: Prompt, lacking: Set[str]) -> dict[str, Any]:
        limit = prompt.max_tokens or DEFAULT_TOKENS
        if "max_tokens" in lacking:
            limit = min(limit, _TOKENS_OF_ANY_MODEL)
        request: dict[str, Any] = {"model": self.model, "max_tokens": limit}
        usable = (prompt.sampling.keys() & _SAMPLING.keys()) - lacking
        if usable:
            request["extra_body"] = {_SAMPLING[name]: prompt.sampling[name] for name in usable}
        strict = prompt.schema and strict_form(prompt.schema)
        if strict and "$defs" not in strict and "schema" not in lacking:  # it enforces no recursive schema
            request["output_config"] = {"format": {"type": "json_schema", "schema": strict}}
        if "tools" in lacking or not prompt.tools:
            prompt = without_tools(prompt)
        else:
            request["tools"] = [_tool(tool) for tool in prompt.tools]
        if "system" in lacking:
            prompt = without_system(prompt)

        # This API has the system message apart from the turns.
        turns = alternating(prompt.messages)
        system = [turn.text for turn in turns if turn.role == "system"]
        if system:
            request["system"] = "\n\n".join(system)
        request["messages"] = [_message(turn, position) for position, turn in enumerate(turns) if turn.role != "system"]
        return request

    def completion(self, body: Any) -> Completion | None:
        if not (isinstance(body, dict) and isinstance(body.get("content"), list | str)):
            return None
        content = body["content"]
        completion = Completion(text_of(content), _usage(body.get("usage")), reasoning=thinking_of(content))
        stop = str(body.get("stop_reason"))
        if stop in _FINAL_STOPS:
            return replace(completion, failure=_FINAL_STOPS[stop], final=True)
        if stop == "schema_enforcement_failed":
            return replace(completion, failure="the reply does not match its schema")
        return completion.calling(_calls(content))


def _usage(counts: object) -> Usage:
    return Usage(
        input_tokens=token_count(counts, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
        output_tokens=token_count(counts, "output_tokens"),
        reasoning_tokens=token_count(counts, "thinking_tokens", within="output_tokens_details"),
    )


def _tool(tool: Tool) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, "input_schema": tool.parameters}


def _message(turn: Message, position: int) -> dict[str, Any]:
    """Write a turn. A call's id is made from its position, and its result is always the next turn."""
    if turn.role == "tool":
        result = {"type": "tool_result", "tool_use_id": f"call_{position - 1}", "content": turn.text}
        return {"role": "user", "content": [result]}
    if turn.call:
        blocks: list[dict[str, Any]] = []
        if turn.text.strip():
            blocks.append({"type": "text", "text": turn.text})
        arguments = json.loads(turn.call.arguments)
        blocks.append({"type": "tool_use", "id": f"call_{position}", "name": turn.call.name, "input": arguments})
        return {"role": "assistant", "content": blocks}
    return {"role": turn.role, "content": turn.text}


def _calls(blocks: Any) -> Iterator[Call]:
    for block in blocks:
        match block:
            case {"type": "tool_use", "name": str(name)}:
                yield call_of(name, block.get("input"))
