"""`openai:NAME`: the Chat Completions API, at OpenAI or on any compatible server."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from types import ModuleType
from typing import Any

from severa.models.chat import CUT_OFF, REFUSED, SAMPLING, Call, Completion, Message, Prompt, Tool, sampling_seed
from severa.models.prompting.plain import alternating, with_tools_described, without_system, without_tools
from severa.models.prompting.replies import call_of
from severa.models.prompting.schemas import strict_form
from severa.models.providers.remote import count, text_of, thinking_of
from severa.models.settings import endpoint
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


class OpenAiApi:
    features: Mapping[str, str] = _FEATURES

    def __init__(self, model: str, seed: int) -> None:
        self.name, self.model, self.seed = f"openai:{model}", model, seed
        self.endpoint = endpoint("OPENAI_BASE_URL", "https://api.openai.com/v1", "OPENAI_API_KEY")

    def connect(self) -> tuple[ModuleType, Any]:
        import openai

        at = self.endpoint
        client = openai.OpenAI(
            api_key=at.key, base_url=at.url, default_headers=at.headers, default_query=at.query, max_retries=0
        )
        return openai, client.chat.completions.with_streaming_response.create

    def request(self, prompt: Prompt, lacking: Set[str]) -> dict[str, Any]:
        request: dict[str, Any] = {"model": self.model}
        request |= {name: value for name, value in prompt.sampling.items() if name not in lacking}
        if "seed" not in lacking:
            request["seed"] = sampling_seed(self.seed, prompt)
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
            prompt = prompt if self.endpoint.official else with_tools_described(prompt)
        turns = alternating((without_system(prompt) if "system" in lacking else prompt).messages)
        return request | {"messages": [_message(turn, position) for position, turn in enumerate(turns)]}

    def completion(self, body: Any) -> Completion | None:
        match body:
            case {"choices": [{"message": dict(message)} as choice, *_]} if choice.get("finish_reason") != "error":
                text, stop = text_of(message.get("content")), choice.get("finish_reason")
            case _:
                return None
        counts = body.get("usage")
        thought = count(counts, "reasoning_tokens", within="completion_tokens_details")
        thought = thought or count(counts, "reasoning_tokens")
        usage = Usage(count(counts, "prompt_tokens"), count(counts, "completion_tokens"), thought)
        reasoning = text_of(message.get("reasoning_content")) or text_of(message.get("reasoning"))
        said = Completion(text, usage, reasoning=reasoning or thinking_of(message.get("content")))
        if message.get("refusal") or stop == "content_filter":
            return replace(said, text=text_of(message.get("refusal")) or text, failure=REFUSED, final=True)
        if stop == "length":
            return replace(said, failure=CUT_OFF, final=True)
        return said.calling(_calls(message.get("tool_calls")))


def _tool(tool: Tool) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    return {"type": "function", "function": {"name": tool.name, **described, "parameters": tool.parameters}}


def _message(turn: Message, position: int) -> dict[str, Any]:
    """An id has nine letters and digits, as Mistral's models demand."""
    message: dict[str, Any] = {"role": turn.role, "content": turn.text}
    if turn.call:
        function = {"name": turn.call.name, "arguments": turn.call.arguments}
        message["tool_calls"] = [{"id": f"call{position:05}", "type": "function", "function": function}]
    if turn.role == "tool":
        message["tool_call_id"] = f"call{position - 1:05}"
    return message


def _calls(entries: object) -> Iterator[Call]:
    for entry in entries if isinstance(entries, list) else []:
        match entry:
            case {"function": {"name": str(name)} as function}:
                yield call_of(name, function.get("arguments"))
