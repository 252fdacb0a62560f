"""A model on a server: waits out its faults, and finds by trial which parts of the API it lacks."""

from __future__ import annotations

import math
import random
import re
import threading
from collections.abc import Mapping, Set
from contextlib import AbstractContextManager
from dataclasses import replace
from time import monotonic, sleep
from types import ModuleType
from typing import Any, Protocol

from severa.errors import ModelError
from severa.models.chat import OVERFULL, REFUSED, TIMED_OUT, VIA, Call, Completion, Prompt, estimate_usage
from severa.models.prompting.replies import split_reasoning, written_call
from severa.models.providers.faults import Fault, Kind, fault_of
from severa.models.secrets import scrub, scrub_reply
from severa.models.settings import Endpoint, reply_tokens
from severa.runtime.jsontext import read_value
from severa.runtime.model import describe_error
from severa.runtime.trace import Usage

FIRST_PAUSE = 0.5
_TRIES = {Kind.RATE: 6, Kind.SERVER: 3, Kind.UNREACHABLE: 3}
_CONNECT_SECONDS = 15
_MAX_BYTES = 50_000_000


class Api(Protocol):
    """One provider's wire format, and its SDK."""

    name: str
    endpoint: Endpoint
    features: Mapping[str, str]
    """What a request can do without, the least missed first; each with the words of a server that lacks it."""

    def connect(self) -> tuple[ModuleType, Any]:
        """The SDK, and its method that sends a request and streams the response."""

    def request(self, prompt: Prompt, lacking: Set[str]) -> dict[str, Any]: ...

    def completion(self, body: Any) -> Completion | None:
        """None if the body is not a reply."""


class RemoteChat:
    def __init__(self, api: Api, seconds: float) -> None:
        self.api, self.seconds, self.reply_tokens = api, seconds, reply_tokens()
        self.identity = f"{api.name} {api.endpoint.url} {self.reply_tokens}"
        self._lessons: set[tuple[str, int]] = set()
        self._answered = self._called_tools = False
        self._lock = threading.Lock()
        self._connection: tuple[ModuleType, Any] | None = None

    def complete(self, prompt: Prompt) -> Completion:
        prompt = replace(prompt, max_tokens=self.reply_tokens or prompt.max_tokens)
        try:
            completion = self._negotiate(prompt)
        except Fault as fault:
            return self._failure(fault)
        self._answered = True
        self._notice_what_was_ignored(prompt, completion)
        calls = [Call(scrub_reply(call.name), scrub_reply(call.arguments)) for call in completion.calls]
        inline, text = split_reasoning(completion.text)
        reasoning = "\n\n".join(filter(None, [completion.reasoning.strip(), inline]))
        usage = _filled(completion.usage, estimate_usage(prompt, text + "".join(c.arguments for c in calls), reasoning))
        return replace(completion.calling(calls), text=scrub_reply(text), usage=usage, reasoning=scrub_reply(reasoning))

    def _negotiate(self, prompt: Prompt) -> Completion:
        """Drops the feature that an error names or, if it names none, each in turn."""
        known = {feature for feature in self.api.features if _lesson(feature, prompt) in self._lessons}
        named: dict[str, Kind] = {}
        guessed: list[str] = []
        while True:
            lacking = {*known, *named, *guessed}
            request = self.api.request(prompt, lacking)
            try:
                completion = self._persist(request | ({"extra_headers": {VIA: prompt.via}} if prompt.via else {}))
            except Fault as fault:
                if fault.kind not in (Kind.REJECTED, Kind.OVERFULL):
                    raise
                used = [f for f in self.api.features if self.api.request(prompt, lacking | {f}) != request]
                if fault.kind is Kind.OVERFULL:  # the room asked for the reply may be all that does not fit
                    used = [feature for feature in used if feature.endswith("_tokens")]
                if blamed := [f for f in used if re.search(self.api.features[f], str(fault), re.IGNORECASE)]:
                    named[blamed[0]] = fault.kind
                elif used and fault.kind is Kind.REJECTED:
                    guessed.append(used[0])
                else:
                    raise
            else:
                # A full context says nothing of other prompts. Only the last guess may have mattered, and a mere
                # guess is too little for which to overrule a caller's setting from now on.
                refused = [feature for feature, kind in named.items() if kind is Kind.REJECTED]
                refused += [feature for feature in guessed[-1:] if feature not in prompt.sampling]
                self._lessons.update(_lesson(feature, prompt) for feature in refused)
                return completion

    def _notice_what_was_ignored(self, prompt: Prompt, completion: Completion) -> None:
        self._called_tools |= completion.call is not None
        if prompt.tools and not self._called_tools and written_call(completion.text):
            self._lessons.add(_lesson("tools", prompt))
        if prompt.max_tokens and completion.usage.output_tokens > prompt.max_tokens:
            self._lessons.add(_lesson("max_completion_tokens", prompt))

    def _persist(self, request: dict[str, Any]) -> Completion:
        """The pauses together take no longer than one reply may."""
        tries, waited = 0, 0.0
        while True:
            try:
                return self._send(request)
            except Fault as fault:
                pause = FIRST_PAUSE * 2**tries * random.uniform(0.75, 1) if fault.wait is None else fault.wait
                tries, waited = tries + 1, waited + pause
                never_there = fault.kind is Kind.UNREACHABLE and not self._answered
                if never_there or tries >= _TRIES.get(fault.kind, 1) or waited > self.seconds:
                    raise
                sleep(pause)

    def _send(self, request: dict[str, Any]) -> Completion:
        import httpx2

        sdk, create = self._connect()
        limits = httpx2.Timeout(self.seconds, connect=min(self.seconds, _CONNECT_SECONDS))
        try:
            text = self._receive(create(**request, timeout=limits))
        except sdk.APIStatusError as error:
            raise fault_of(error.status_code, error.body, error.response.headers) from None
        except (sdk.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ if isinstance(error, sdk.APIConnectionError) else error
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise Fault(Kind.UNREACHABLE, str(cause)) from None
            kind = Kind.TIMEOUT if isinstance(cause, httpx2.TimeoutException) else Kind.SERVER
            raise Fault(kind, f"the connection broke: {cause}") from None
        try:
            body = read_value(text)
        except ValueError:
            raise Fault(Kind.SERVER, "its response is not JSON") from None
        if completion := self.api.completion(body):
            return completion
        match body:  # gateways pass on an error with the status 200
            case {"error": {"code": int(status)}} if status >= 400:
                raise fault_of(status, body, {})
            case {"error": _}:
                raise fault_of(500, body, {})
        raise Fault(Kind.SERVER, "its response holds no reply")

    def _receive(self, exchange: AbstractContextManager[Any]) -> str:
        """The SDK's time-out starts afresh at each byte, and some servers send blanks to keep a connection open."""
        deadline, received = monotonic() + self.seconds, bytearray()
        with exchange as response:
            for chunk in response.iter_bytes():
                received += chunk
                if monotonic() > deadline:
                    raise Fault(Kind.TIMEOUT, "")
                if len(received) > _MAX_BYTES:
                    raise Fault(Kind.SERVER, f"its response has over {_MAX_BYTES:,} bytes")
        return received.decode(errors="replace")

    def _connect(self) -> tuple[ModuleType, Any]:
        with self._lock:
            try:
                self._connection = self._connection or self.api.connect()
            except Exception as error:  # a broken installation, or settings that the SDK reads itself
                raise ModelError(f"`{self.api.name}` cannot be opened: {scrub(describe_error(error))}") from None
            return self._connection

    def _failure(self, fault: Fault) -> Completion:
        """A misconfiguration raises. Nothing here was paid for, so none of it is worth caching."""
        name, url, key = self.api.name, self.api.endpoint.url, self.api.endpoint.key_name
        errors = {
            Kind.KEY: f"{url} will not serve `{name}` ({fault})\n  help: check {key} and its account",
            Kind.MISSING: f"{url} has no `{name}` ({fault})\n  help: check the name and the base URL",
            Kind.UNREACHABLE: f"{url} cannot be reached ({fault})\n  help: check the base URL, and the server",
        }
        if not self._answered:
            errors[Kind.REJECTED] = f"{url} rejects even the plainest request for `{name}` ({fault})"
        if fault.kind in errors:
            raise ModelError(errors[fault.kind]) from None
        failures = {
            Kind.REJECTED: f"the server rejected the request ({fault})",
            Kind.OVERFULL: f"{OVERFULL} ({fault})",
            Kind.REFUSED: f"{REFUSED} ({fault})",
            Kind.RATE: f"the server's rate limit did not lift in time ({fault})",
            Kind.TIMEOUT: f"{TIMED_OUT} after {self.seconds:g} s, which SEVERA_TIMEOUT sets",
            Kind.SERVER: f"the server failed ({fault})",
        }
        final = fault.kind not in (Kind.TIMEOUT, Kind.SERVER)
        return Completion(failure=failures[fault.kind], final=final, transient=True)


def _filled(counted: Usage, guess: Usage) -> Usage:
    """Reasoning that a server shows and does not count gets its share of the output, by length."""
    written, thought = counted.output_tokens or guess.output_tokens, counted.reasoning_tokens
    if thought > written:  # a server that counts the two apart
        written += thought
    thought = thought or math.ceil(written * guess.reasoning_tokens / max(guess.output_tokens, 1))
    return Usage(counted.input_tokens or guess.input_tokens, written, thought)


def _lesson(feature: str, prompt: Prompt) -> tuple[str, int]:
    """What a caller chooses may be refused just for its value, so one client's mistake must not cost the others."""
    value = prompt.max_tokens if feature.endswith("_tokens") else prompt.sampling.get(feature)
    return feature, hash(repr(prompt.tools if feature == "tools" else value))


def count(usage: object, *names: str, within: str = "") -> int:
    """The sum of these fields of a server's `usage`, or of a table `within` it. Any of them may be missing."""
    usage = usage.get(within) if within and isinstance(usage, dict) else usage
    found = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    return sum(number for number in found if type(number) is int and number > 0)


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of blocks. Blocks of reasoning are left out."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    return "".join(text_of(b.get("text")) for b in content if isinstance(b, dict) and b.get("type") == "text")


def thinking_of(content: object) -> str:
    """The text of a message's blocks of reasoning."""
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    return "\n\n".join(filter(None, (text_of(block.get("thinking")) for block in blocks)))
