"""`openai:NAME`: the Chat Completions API, at OpenAI or on any compatible server."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from severa.models.chat import CUT_OFF, REFUSED, SAMPLING, Call, Completion, Message, Prompt, Tool, sampling_seed
from severa.models.kinds import LanguageModelKind
from severa.models.prompting.plain import alternating, with_tools_described, without_system, without_tools
from severa.models.prompting.replies import call_of
from severa.models.prompting.schemas import strict_form
from severa.models.providers.remote import RemoteChat, text_of, thinking_of, token_count
from severa.models.settings import endpoint, timeout
from severa.runtime.trace import Usage

_FEATURES = {
    **{name: rf"\b{name}\b" for name in SAMPLING},
    "seed": r"\bseed\b",
    "max_completion_tokens": r"max_(completion_)?tokens",
    "schema": r"response.?format|schema|structured|grammar",
    "tools": r"tool|function",
    "system": r"\bsystem\b|developer instruction|alternate",
    "max_tokens": r"max_tokens",
}


class OpenAiKind(LanguageModelKind):
    """The kind `openai:`."""

    def open_backend(self, name: str, *, folder: Path, seed: int, seconds: float) -> RemoteChat:
        return RemoteChat(OpenAiApi(name, seed), timeout(seconds))


class OpenAiApi:
    """The wire format of the Chat Completions API, as a `ProviderApi`."""

    features: Mapping[str, str] = _FEATURES

    def __init__(self, model: str, seed: int) -> None:
        self.name = f"openai:{model}"
        self.model = model
        self.seed = seed
        self.endpoint = endpoint("OPENAI_BASE_URL", "https://api.openai.com/v1", "OPENAI_API_KEY")

    def connect(self) -> tuple[ModuleType, Any]:
        import openai

        server = self.endpoint
        client = openai.OpenAI(
            api_key=server.key,
            base_url=server.url,
            default_headers=server.headers,
            default_query=server.query,
            max_retries=0,  # `RemoteChat` does the retrying
        )
        return openai, client.chat.completions.with_streaming_response.create

    def request(self, prompt: Prompt, lacking: Set[str]) -> dict[str, Any]:
        request: dict[str, Any] = {"model": self.model}
        request |= {name: value for name, value in prompt.sampling.items() if name not in lacking}
        if "seed" not in lacking:
            request["seed"] = sampling_seed(self.seed, prompt)
        # The first is OpenAI's name for the limit, and the second is the only one that some servers know.
        limits = [name for name in ("max_completion_tokens", "max_tokens") if name not in lacking]
        if prompt.max_tokens and limits:
            request[limits[0]] = prompt.max_tokens
        if prompt.schema and "schema" not in lacking:
            strict = strict_form(prompt.schema)
            form = {"name": "reply", "schema": strict or prompt.schema, "strict": strict is not None}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        if "tools" in lacking or not prompt.tools:
            prompt = without_tools(prompt)
        else:
            request["tools"] = [_tool(tool) for tool in prompt.tools]
            # Some servers take the tools and never show them to the model.
            if not self.endpoint.official:
                prompt = with_tools_described(prompt)
        if "system" in lacking:
            prompt = without_system(prompt)
        turns = alternating(prompt.messages)
        request["messages"] = [_message(turn, position) for position, turn in enumerate(turns)]
        return request

    def completion(self, body: Any) -> Completion | None:
        match body:
            case {"choices": [{"message": dict(message)} as choice, *_]} if choice.get("finish_reason") != "error":
                text = text_of(message.get("content"))
                stop = choice.get("finish_reason")
            case _:
                return None
        # Compatible servers show reasoning in any of three places.
        reasoning = (
            text_of(message.get("reasoning_content"))
            or text_of(message.get("reasoning"))
            or thinking_of(message.get("content"))
        )
        completion = Completion(text, _usage(body.get("usage")), reasoning=reasoning)
        if message.get("refusal") or stop == "content_filter":
            return replace(completion, text=text_of(message.get("refusal")) or text, failure=REFUSED, final=True)
        if stop == "length":
            return replace(completion, failure=CUT_OFF, final=True)
        return completion.calling(_calls(message.get("tool_calls")))


def _usage(counts: object) -> Usage:
    reasoning = token_count(counts, "reasoning_tokens", within="completion_tokens_details")
    return Usage(
        input_tokens=token_count(counts, "prompt_tokens"),
        output_tokens=token_count(counts, "completion_tokens"),
        reasoning_tokens=reasoning or token_count(counts, "reasoning_tokens"),
    )


def _tool(tool: Tool) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    return {"type": "function", "function": {"name": tool.name, **described, "parameters": tool.parameters}}


def _message(turn: Message, position: int) -> dict[str, Any]:
    """A call's id is made from its position. It has nine letters and digits, as Mistral's models demand."""
    message: dict[str, Any] = {"role": turn.role, "content": turn.text}
    if turn.call:
        function = {"name": turn.call.name, "arguments": turn.call.arguments}
        message["tool_calls"] = [{"id": f"call{position:05}", "type": "function", "function": function}]
    if turn.role == "tool":
        message["tool_call_id"] = f"call{position - 1:05}"
    return message


def _calls(entries: object) -> Iterator[Call]:
    if not isinstance(entries, list):
        return
    for entry in entries:
        match entry:
            case {"function": {"name": str(name)} as function}:
                yield call_of(name, function.get("arguments"))
