"""A decision in OpenAI's forms: one completion, or a stream of chunks."""

from __future__ import annotations

import json
import secrets
import time
from typing import Any

from severa.models.chat import Call
from severa.serve.decisions import Decision


def completion(decision: Decision, id: str, model: str) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": decision.move}
    if isinstance(decision.move, Call):
        function = {"name": decision.move.name, "arguments": decision.move.arguments}
        call = {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    read, written = decision.trace.usage.input_tokens, decision.trace.usage.output_tokens
    return {
        "id": id,
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        "severa": decision.to_json(),
    }


def events(whole: dict[str, Any], with_usage: bool) -> str:
    """Server-sent events for a finished completion. No part of a reply can be checked before it is whole."""
    [choice] = whole["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": 0, **call} for call in delta["tool_calls"]]
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "severa": whole["severa"]},
        *[{"choices": [], "usage": whole["usage"]}] * with_usage,
    ]
    head = {"object": "chat.completion.chunk"} | {key: whole[key] for key in ("id", "created", "model")}
    return "".join(f"data: {data}\n\n" for data in [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"])
