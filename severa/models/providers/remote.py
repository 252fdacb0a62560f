"""A model on a server: retries with backoff, and finds by trial which parts of the API the server lacks.

A call goes down through `complete`, `_negotiate`, `_send_with_backoff` and `_send`, each of which handles one kind of
failure. A misconfiguration raises `ModelError`. Any other failure becomes a failed completion, for a guard to cover.
"""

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
from typing import Any, Protocol, assert_never

from severa.errors import ModelError
from severa.models.chat import OVERFULL, REFUSED, TIMED_OUT, VIA, Call, Completion, Prompt, estimate_usage
from severa.models.prompting.replies import split_reasoning, written_call
from severa.models.providers.errors import ErrorCause, ProviderError, http_error
from severa.models.secrets import scrub, scrub_reply
from severa.models.settings import Endpoint, reply_tokens
from severa.runtime.jsontext import read_value
from severa.runtime.model import describe_error
from severa.runtime.trace import Usage

INITIAL_BACKOFF = 0.5
"""The seconds before the first retry. Each further wait is twice as long, less some jitter."""

_MAX_ATTEMPTS = {ErrorCause.RATE_LIMIT: 6, ErrorCause.SERVER: 3, ErrorCause.UNREACHABLE: 3}
"""Other errors are not retried."""
_CONNECT_SECONDS = 15
_MAX_RESPONSE_BYTES = 50_000_000


class ProviderApi(Protocol):
    """One provider's wire format, and its SDK."""

    name: str
    """The MODEL, for messages and for the cache."""
    endpoint: Endpoint
    features: Mapping[str, str]
    """What a request can do without, the least missed first. Each has a pattern for the errors that blame it."""

    def connect(self) -> tuple[ModuleType, Any]:
        """Return the SDK, and its method that sends a request and streams the response."""

    def request(self, prompt: Prompt, lacking: Set[str]) -> dict[str, Any]:
        """The arguments of that method for a prompt, without the features that are `lacking`."""

    def completion(self, body: Any) -> Completion | None:
        """Read a response's JSON. None if it is not a reply."""


class RemoteChat:
    """A `Chat` over a provider's API. `seconds` is the time that the server has for one reply."""

    def __init__(self, api: ProviderApi, seconds: float) -> None:
        self.api = api
        self.seconds = seconds
        self.reply_tokens = reply_tokens()
        self.identity = f"{api.name} {api.endpoint.url} {self.reply_tokens}"
        self._unsupported: set[tuple[str, int]] = set()
        """The features that the server has been found to lack, by `_feature_key`."""
        self._has_answered = False
        """Until it has, a failure is more likely a misconfiguration than an outage."""
        self._has_called_tools = False
        self._lock = threading.Lock()
        self._connection: tuple[ModuleType, Any] | None = None

    def complete(self, prompt: Prompt) -> Completion:
        prompt = replace(prompt, max_tokens=self.reply_tokens or prompt.max_tokens)
        try:
            completion = self._negotiate(prompt)
        except ProviderError as error:
            return self._failed_completion(error)
        self._has_answered = True
        self._note_ignored_features(prompt, completion)
        return _normalized(completion, prompt)

    def _negotiate(self, prompt: Prompt) -> Completion:
        """Send ever plainer requests until one is taken: drop the feature that an error names, or else each in turn."""
        known = {feature for feature in self.api.features if _feature_key(feature, prompt) in self._unsupported}
        named: dict[str, ErrorCause] = {}  # dropped because an error named them
        guessed: list[str] = []  # dropped on trial, after an error that named nothing
        headers = {"extra_headers": {VIA: prompt.via}} if prompt.via else {}
        while True:
            lacking = {*known, *named, *guessed}
            try:
                completion = self._send_with_backoff(self.api.request(prompt, lacking) | headers)
                break
            except ProviderError as error:
                suspects = self._suspects(error, prompt, lacking)
                blamed = [name for name in suspects if re.search(self.api.features[name], str(error), re.IGNORECASE)]
                if blamed:
                    named[blamed[0]] = error.cause
                elif suspects and error.cause is ErrorCause.BAD_REQUEST:
                    guessed.append(suspects[0])
                else:
                    raise

        # Remember what was refused, so that later calls need no trial. A full context says nothing of other prompts.
        # Of the guesses only the last may have mattered, and a guess is too weak a reason to overrule a caller's
        # sampling parameter from now on.
        refused = [feature for feature, cause in named.items() if cause is ErrorCause.BAD_REQUEST]
        if guessed and guessed[-1] not in prompt.sampling:
            refused.append(guessed[-1])
        self._unsupported.update(_feature_key(feature, prompt) for feature in refused)
        return completion

    def _suspects(self, error: ProviderError, prompt: Prompt, lacking: set[str]) -> list[str]:
        """The features that the failed request used, and without which it might succeed."""
        if error.cause not in (ErrorCause.BAD_REQUEST, ErrorCause.CONTEXT_LENGTH):
            return []
        # A feature was used if the request is different without it.
        request = self.api.request(prompt, lacking)
        used = [feature for feature in self.api.features if self.api.request(prompt, lacking | {feature}) != request]
        if error.cause is ErrorCause.CONTEXT_LENGTH:  # the room asked for the reply may be all that does not fit
            return [feature for feature in used if feature.endswith("_tokens")]
        return used

    def _note_ignored_features(self, prompt: Prompt, completion: Completion) -> None:
        """Some servers accept a feature that they lack, which only their reply shows."""
        if completion.call is not None:
            self._has_called_tools = True
        # A call in the text, from a server that has never made a proper one, shows that it has no tool calling.
        if prompt.tools and not self._has_called_tools and written_call(completion.text):
            self._unsupported.add(_feature_key("tools", prompt))
        if prompt.max_tokens and completion.usage.output_tokens > prompt.max_tokens:
            self._unsupported.add(_feature_key("max_completion_tokens", prompt))

    def _send_with_backoff(self, request: dict[str, Any]) -> Completion:
        """Retry transient errors, with exponential backoff or after the wait that the server asks for.

        The waits together take no longer than one reply may.
        """
        attempts = 0
        waited = 0.0
        while True:
            try:
                return self._send(request)
            except ProviderError as error:
                wait = error.retry_after
                if wait is None:
                    wait = INITIAL_BACKOFF * 2**attempts * random.uniform(0.75, 1)
                attempts += 1
                waited += wait
                wrong_address = error.cause is ErrorCause.UNREACHABLE and not self._has_answered
                out_of_attempts = attempts >= _MAX_ATTEMPTS.get(error.cause, 1)
                if wrong_address or out_of_attempts or waited > self.seconds:
                    raise
                sleep(wait)

    def _send(self, request: dict[str, Any]) -> Completion:
        """Make one HTTP request. Raises `ProviderError`."""
        import httpx2

        sdk, create = self._connect()
        limits = httpx2.Timeout(self.seconds, connect=min(self.seconds, _CONNECT_SECONDS))
        try:
            text = self._receive(create(**request, timeout=limits))
        except sdk.APIStatusError as error:
            raise http_error(error.status_code, error.body, error.response.headers) from None
        except (sdk.APIConnectionError, httpx2.HTTPError) as error:
            # The SDK wraps an error in sending, but not one in reading the stream.
            origin = error.__cause__ if isinstance(error, sdk.APIConnectionError) else error
            if isinstance(origin, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise ProviderError(ErrorCause.UNREACHABLE, str(origin)) from None
            cause = ErrorCause.TIMEOUT if isinstance(origin, httpx2.TimeoutException) else ErrorCause.SERVER
            raise ProviderError(cause, f"the connection broke: {origin}") from None
        return self._parse(text)

    def _receive(self, exchange: AbstractContextManager[Any]) -> str:
        """Read a response within one deadline.

        The SDK's time-out starts afresh at each byte, and some servers send blanks to keep a connection open.
        """
        deadline = monotonic() + self.seconds
        received = bytearray()
        with exchange as response:
            for chunk in response.iter_bytes():
                received += chunk
                if monotonic() > deadline:
                    raise ProviderError(ErrorCause.TIMEOUT, "")
                if len(received) > _MAX_RESPONSE_BYTES:
                    raise ProviderError(ErrorCause.SERVER, f"its response has over {_MAX_RESPONSE_BYTES:,} bytes")
        return received.decode(errors="replace")

    def _parse(self, text: str) -> Completion:
        try:
            body = read_value(text)  # not the SDK's parser, which would round the numbers in a tool call
        except ValueError:
            raise ProviderError(ErrorCause.SERVER, "its response is not JSON") from None
        if completion := self.api.completion(body):
            return completion
        match body:  # gateways pass on an error with the status 200
            case {"error": {"code": int(status)}} if status >= 400:
                raise http_error(status, body, {})
            case {"error": _}:
                raise http_error(500, body, {})
        raise ProviderError(ErrorCause.SERVER, "its response holds no reply")

    def _connect(self) -> tuple[ModuleType, Any]:
        with self._lock:
            try:
                self._connection = self._connection or self.api.connect()
            except Exception as error:  # a broken installation, or settings that the SDK reads itself
                raise ModelError(f"`{self.api.name}` cannot be opened: {scrub(describe_error(error))}") from None
            return self._connection

    def _failed_completion(self, error: ProviderError) -> Completion:
        """Report an error that no retry got past. A misconfiguration raises, since a fallback would hide it."""
        name = self.api.name
        url = self.api.endpoint.url
        match error.cause:
            case ErrorCause.AUTH:
                help = f"check {self.api.endpoint.key_name} and its account"
                raise ModelError(f"{url} will not serve `{name}` ({error})\n  help: {help}") from None
            case ErrorCause.NOT_FOUND:
                raise ModelError(f"{url} has no `{name}` ({error})\n  help: check the name and the base URL") from None
            case ErrorCause.UNREACHABLE:
                help = "check the base URL, and the server"
                raise ModelError(f"{url} cannot be reached ({error})\n  help: {help}") from None
            case ErrorCause.BAD_REQUEST:
                if not self._has_answered:
                    raise ModelError(f"{url} rejects even the plainest request for `{name}` ({error})") from None
                failure = f"the server rejected the request ({error})"
            case ErrorCause.CONTEXT_LENGTH:
                failure = f"{OVERFULL} ({error})"
            case ErrorCause.CONTENT_FILTER:
                failure = f"{REFUSED} ({error})"
            case ErrorCause.RATE_LIMIT:
                failure = f"the server's rate limit did not lift in time ({error})"
            case ErrorCause.TIMEOUT:
                failure = f"{TIMED_OUT} after {self.seconds:g} s, which SEVERA_TIMEOUT sets"
            case ErrorCause.SERVER:
                failure = f"the server failed ({error})"
            case _:
                assert_never(error.cause)
        final = error.cause not in (ErrorCause.TIMEOUT, ErrorCause.SERVER)
        # Nothing here was paid for, so none of it is worth caching.
        return Completion(failure=failure, final=final, transient=True)


def _feature_key(feature: str, prompt: Prompt) -> tuple[str, int]:
    """A feature, with the value that the prompt gives it.

    What a caller chooses may be refused just for its value, and one client's mistake must not cost the others.
    """
    value: object
    if feature == "tools":
        value = prompt.tools
    elif feature.endswith("_tokens"):
        value = prompt.max_tokens
    else:
        value = prompt.sampling.get(feature)
    return feature, hash(repr(value))


def _normalized(completion: Completion, prompt: Prompt) -> Completion:
    """Move inline reasoning out of the text, hide keys, and estimate the tokens that the server did not count."""
    calls = [Call(scrub_reply(call.name), scrub_reply(call.arguments)) for call in completion.calls]
    inline_reasoning, text = split_reasoning(completion.text)
    reasoning = "\n\n".join(filter(None, [completion.reasoning.strip(), inline_reasoning]))
    estimate = estimate_usage(prompt, text + "".join(call.arguments for call in calls), reasoning)
    usage = _completed_usage(completion.usage, estimate)
    return replace(completion.calling(calls), text=scrub_reply(text), usage=usage, reasoning=scrub_reply(reasoning))


def _completed_usage(counted: Usage, estimate: Usage) -> Usage:
    """The server's counts, with estimates for those that it left out. The output includes the reasoning."""
    output = counted.output_tokens or estimate.output_tokens
    reasoning = counted.reasoning_tokens
    if reasoning > output:  # a server that counts the two apart
        output += reasoning
    if not reasoning:  # what a server shows and does not count gets its share of the output, by length
        reasoning = math.ceil(output * estimate.reasoning_tokens / max(estimate.output_tokens, 1))
    return Usage(counted.input_tokens or estimate.input_tokens, output, reasoning)


# Reading responses, which may lack any part or hold it in the wrong type


def token_count(usage: object, *names: str, within: str = "") -> int:
    """The sum of these fields of a server's `usage`, or of a table `within` it. Any of them may be missing."""
    if within and isinstance(usage, dict):
        usage = usage.get(within)
    if not isinstance(usage, dict):
        return 0
    counts = [usage.get(name) for name in names]
    return sum(count for count in counts if type(count) is int and count > 0)


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of blocks. Blocks of reasoning are left out."""
    if isinstance(content, str):
        return content
    return "".join(text_of(block.get("text")) for block in _blocks(content) if block.get("type") == "text")


def thinking_of(content: object) -> str:
    """The text of a message's blocks of reasoning."""
    texts = [text_of(block.get("thinking")) for block in _blocks(content)]
    return "\n\n".join(filter(None, texts))


def _blocks(content: object) -> list[dict[str, Any]]:
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
