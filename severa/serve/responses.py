"""What the agent released for one request, and its forms: a completion, a stream of chunks, and fields of the log."""

from __future__ import annotations

import json
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from severa.models.chat import Call
from severa.runtime.trace import FAILED, Sample, Trace


@dataclass(frozen=True)
class AgentDecision:
    """What the agent released for one request, and how it came to that."""

    move: str | Call
    """The words or the tool call, written from the value that met the contract."""
    trace: Trace
    notes: Sequence[str] = ()
    """Where the request could not be followed."""
    decoding_errors: Sequence[str] = ()
    """Why tools' replies did not decode. These may quote them."""

    @property
    def outcome(self) -> str:
        """`accepted` if no guard fell back, and otherwise `abstained`, `repair` or `fallback`."""
        fell_back = [call for call in self.trace.calls if call.fell_back]
        if not fell_back:
            return "accepted"
        if self.trace.abstained:
            return "abstained"
        return "repair" if all(call.repaired for call in fell_back) else "fallback"

    def to_json(self) -> dict[str, Any]:
        """The response's field `severa`, which is logged too. It holds nothing that a user, tool or model wrote."""
        samples = _samples(self.trace)
        summary: dict[str, Any] = {
            "released": "call" if isinstance(self.move, Call) else "text",
            "tool": self.move.name if isinstance(self.move, Call) else None,
            "outcome": self.outcome,
        }
        if self.trace.confidence is not None:
            summary["confidence"] = self.trace.confidence
        return summary | {
            "samples": sum(not sample.queued for sample in samples),
            "queued": any(sample.queued for sample in samples),
            "rejected": rejections(self.trace),
            "notes": [*self.notes, *self.trace.notes],
        }

    def texts(self) -> dict[str, Any]:
        """What `to_json` leaves out, and `--log-text` adds to the log."""
        rejected = [sample.reason for sample in _samples(self.trace) if not sample.accepted]
        return {
            "text": self.move.arguments if isinstance(self.move, Call) else self.move,
            "reasons": [*self.decoding_errors, *rejected],
        }


def rejections(trace: Trace) -> list[str]:
    """For each rejected sample, the rule that it broke, or how its call failed."""
    causes = []
    for sample in _samples(trace):
        if sample.accepted:
            continue
        if sample.clause == FAILED:
            # Without the words of the server or the exception, which may quote a prompt.
            summary = re.split(r": | [(]", sample.reason)[0]
            causes.append(f"({summary})")
        else:
            causes.append(sample.clause)
    return causes


def completion_json(decision: AgentDecision, id: str, model: str) -> dict[str, Any]:
    """Write a decision as OpenAI's chat completion. Its usage is the sum over all samples."""
    message: dict[str, Any]
    if isinstance(decision.move, Call):
        function = {"name": decision.move.name, "arguments": decision.move.arguments}
        call = {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        finish_reason = "tool_calls"
    else:
        message = {"role": "assistant", "content": decision.move}
        finish_reason = "stop"
    usage = decision.trace.usage
    return {
        "id": id,
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
        },
        "severa": decision.to_json(),
    }


def event_stream(completion: dict[str, Any], *, with_usage: bool) -> str:
    """Write a finished completion as server-sent events.

    The whole reply is one chunk, since no part of it can be checked before it is whole.
    """
    [choice] = completion["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": 0, **call} for call in delta["tool_calls"]]
    ending = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [ending], "severa": completion["severa"]},
    ]
    if with_usage:
        chunks.append({"choices": [], "usage": completion["usage"]})
    head = {"object": "chat.completion.chunk"} | {key: completion[key] for key in ("id", "created", "model")}
    events = [json.dumps(head | chunk) for chunk in chunks]
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


def _samples(trace: Trace) -> list[Sample]:
    return [sample for call in trace.calls for sample in call.samples]
