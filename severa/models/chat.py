"""The seam to language models: a `Chat` takes a `Prompt`, and returns one `Completion`.

These types belong to no provider. Each back end translates them to and from its own format.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from severa.runtime.trace import IN_MEMORY, NO_USAGE, Usage

Schema = Mapping[str, Any]
Role = Literal["system", "user", "assistant", "tool"]

# A completion's `failure` starts with one of these, where callers need to tell its cause.
CUT_OFF = "the reply was cut off at its limit of tokens, which SEVERA_REPLY_TOKENS sets"
OVERFULL = "the prompt does not fit in the model's context"
REFUSED = "the model refused to answer"
TIMED_OUT = "the call timed out"

SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "reasoning_effort", "stop")
"""The sampling parameters that a prompt may set."""
VIA = "X-Severa-Via"
"""The HTTP header that carries a prompt's `via`."""


@dataclass(frozen=True)
class Tool:
    """A function that a model may call, with the JSON Schema of its arguments."""

    name: str
    parameters: Schema
    description: str = ""


@dataclass(frozen=True)
class Call:
    """A call of a tool. The arguments stay JSON text, so that no real is rounded on the way."""

    name: str
    arguments: str = "{}"

    def __str__(self) -> str:
        """How a model that has no channel for tools is asked to write it."""
        return f'{{"name": {json.dumps(self.name)}, "arguments": {self.arguments}}}'


@dataclass(frozen=True)
class Message:
    """One turn of a prompt."""

    role: Role
    text: str
    call: Call | None = None
    """A tool call. Only an assistant makes one, and the next message is the tool's result."""


@dataclass(frozen=True)
class Prompt:
    """All that a language model is asked. Every field goes into the cache's key."""

    messages: tuple[Message, ...]
    max_tokens: int | None = None
    """The limit on the reply's length. None leaves it to the back end."""
    draw: int = 0
    """Tells apart repeated samples of one prompt. It goes into the sampling seed and the cache key."""
    schema: Schema | None = None
    """The JSON object that is asked for. The messages describe it too, since a server may ignore this."""
    tools: tuple[Tool, ...] = ()
    """The model may call one of these, or answer in words."""
    sampling: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Settings among `SAMPLING`, as OpenAI defines them. A back end goes without those that it lacks."""
    via: str = ""
    """The `severa serve` processes that this question came through. It is sent as `VIA`, so each can spot a loop."""


@dataclass(frozen=True)
class Completion:
    """A language model's reply, or the reason why it gave none."""

    text: str = ""
    """The answer, without any blocks of reasoning."""
    usage: Usage = NO_USAGE
    failure: str = ""
    """Why there is no answer: a refusal, a cut-off reply, a time-out, a server's error or an overfull context."""
    final: bool = False
    """Whether asking again would only fail in the same way."""
    call: Call | None = None
    """The first tool call, if there is one."""
    transient: bool = False
    """Whether the failure was the server's and not the model's, so that a later run may fare better."""
    later: tuple[Call, ...] = ()
    """The calls that were proposed together with `call`, which is the first."""
    reasoning: str = ""
    """What the model thought before it answered, as far as it shows that."""
    tokens: Any = field(default=None, repr=False, compare=False, metadata=IN_MEMORY)
    """The `TokenSequence` behind it, where training needs that. It is passed on to the `Reply`, and is never cached."""

    @property
    def calls(self) -> tuple[Call, ...]:
        return (self.call, *self.later) if self.call else ()

    def calling(self, calls: Iterable[Call]) -> Completion:
        """A copy with these calls in place of its own."""
        rest = iter(calls)
        return replace(self, call=next(rest, None), later=tuple(rest))


class Chat(Protocol):
    """A language model."""

    def complete(self, prompt: Prompt) -> Completion:
        """Answer a prompt. It is safe to call from many threads. A misconfigured model raises `ModelError`."""


def sampling_seed(seed: int, prompt: Prompt) -> int:
    """Derive a prompt's own seed from the user's, so that the samples of a data set are independent."""
    texts = [message.text for message in prompt.messages]
    hashed = hashlib.sha256(ascii([seed, prompt.draw, texts]).encode()).digest()
    return int.from_bytes(hashed[:4]) >> 1  # every server takes 31 bits


def estimate_usage(prompt: Prompt, reply: str, reasoning: str = "") -> Usage:
    """Estimate the tokens of a call, for a model that does not count them."""
    parts = []
    for message in prompt.messages:
        parts.append(message.text)
        if message.call:
            parts.append(message.call.arguments)
    parts += [f"{tool.name}{tool.description}{tool.parameters}" for tool in prompt.tools]
    reasoning_tokens = _estimate_tokens(reasoning)
    return Usage(
        input_tokens=_estimate_tokens("".join(parts)),
        output_tokens=_estimate_tokens(reply) + reasoning_tokens,
        reasoning_tokens=reasoning_tokens,
    )


def _estimate_tokens(text: str) -> int:
    """Four characters to a token, rounded up."""
    return (len(text) + 3) // 4
