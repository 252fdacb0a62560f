"""Classifies a provider's errors. Servers agree on statuses far less than on words, so both are read."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto

from severa.models.secrets import scrub

_MAX_MESSAGE = 400


class ErrorCause(Enum):
    """Why a request to a provider failed."""

    AUTH = auto()
    """The key is wrong, or its account may not do this or has no credit."""
    NOT_FOUND = auto()
    """There is no such model, or no such API at this address."""
    UNREACHABLE = auto()
    CONTEXT_LENGTH = auto()
    """The prompt, with the room that was asked for its reply, does not fit in the model's context."""
    CONTENT_FILTER = auto()
    """A content filter stopped the prompt."""
    BAD_REQUEST = auto()
    """The server does not take this request, and may take a plainer one."""
    RATE_LIMIT = auto()
    TIMEOUT = auto()
    SERVER = auto()
    """The server failed, or sent something that is not a reply."""


class ProviderError(Exception):
    """A failed request. Its text is one line that holds no key, and so is safe to show."""

    def __init__(self, cause: ErrorCause, message: str, retry_after: float | None = None) -> None:
        printable = scrub(message).encode(errors="replace").decode()
        super().__init__(" ".join(printable.split())[:_MAX_MESSAGE])
        self.cause = cause
        self.retry_after = retry_after
        """The seconds that the server asked us to wait, if it did."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_CONTEXT_LENGTH = _any_of(
    r"context[ _](length|window|size|limit)",
    r"(prompt|input|request) is too long",
    r"maximum (model|prompt) length",
    r"max.model.len",
    r"exceeds the maximum number of tokens",
    r"`inputs` tokens",
)
_CONTENT_FILTER = _any_of(r"content[ _](management )?(filter|policy)", r"flagged", r"usage polic")
_AUTH = _any_of(r"api[ _-]?key", r"credit balance")
_NO_SUCH_MODEL = _any_of(
    r"model_not_found",
    r"\b(invalid|unknown|no such|not a valid) model",
    r"\bmodel\b.{0,100}(not found|not exist)",
    r"pinned to",
)
_UNSUPPORTED = _any_of(r"support", r"jinja", r"must alternate")


def http_error(status: int, body: object, headers: Mapping[str, str]) -> ProviderError:
    """Classify an error response by its status and its parsed body."""
    message = _message_in(body)
    text = f"HTTP {status}: {message}".removesuffix(": ")
    return ProviderError(_classify(status, message), text, _retry_after(headers))


def _classify(status: int, message: str) -> ErrorCause:
    """The first rule that matches decides, so what the message says outranks a vague status.

    >>> _classify(400, "prompt is too long").name, _classify(400, "unknown field").name
    ('CONTEXT_LENGTH', 'BAD_REQUEST')
    """
    if status == 429:
        return ErrorCause.AUTH if "insufficient_quota" in message else ErrorCause.RATE_LIMIT
    if status == 413 or _CONTEXT_LENGTH.search(message):
        return ErrorCause.CONTEXT_LENGTH
    if status in (400, 403) and _CONTENT_FILTER.search(message):
        return ErrorCause.CONTENT_FILTER
    if status in (401, 402, 403, 407) or (status == 400 and _AUTH.search(message)):
        return ErrorCause.AUTH
    if _NO_SUCH_MODEL.search(message):
        return ErrorCause.NOT_FOUND
    # "Contact support" is not about what the server supports.
    lacks_feature = _UNSUPPORTED.search(message) and "contact" not in message
    if status == 501 or (status in (404, 500) and lacks_feature):
        return ErrorCause.BAD_REQUEST
    # A redirect, or a loop of servers (508), also means that the base URL is wrong.
    if status in (404, 405, 410, 508) or status < 400:
        return ErrorCause.NOT_FOUND
    if status >= 500 or status in (408, 409):
        return ErrorCause.SERVER
    return ErrorCause.BAD_REQUEST


def _message_in(body: object) -> str:
    """Find the message in any of the shapes in which servers send one."""
    match body:
        case {"error": inner} if isinstance(inner, dict):
            return _message_in(inner)
        case {"message": str(message), "code": str(code)}:
            return f"{message} ({code})"
        case {"message": inner} | {"detail": inner} | {"error": inner}:
            return _message_in(inner)
        case {"loc": place, "msg": message}:  # pydantic's, whose `input` repeats the prompt
            return f"{place}: {message}"
        case list():
            return "; ".join(map(_message_in, body))
        case str() | None:
            return body or ""
    return json.dumps(body, default=str)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds to wait, from a header that gives milliseconds, seconds or a date."""
    from email.utils import parsedate_to_datetime

    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) / per_second)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
