"""Tells from a server's error what kind of trouble it is. Servers agree on statuses far less than on words."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto

from severa.models.secrets import scrub


class Kind(Enum):
    KEY = auto()
    """The key is wrong, or its account may not do this or has no credit."""
    MISSING = auto()
    """There is no such model, or no such API at this address."""
    UNREACHABLE = auto()
    OVERFULL = auto()
    REFUSED = auto()
    """A content filter stopped the prompt."""
    REJECTED = auto()
    """The server does not take this request, and may take a plainer one."""
    RATE = auto()
    TIMEOUT = auto()
    SERVER = auto()


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFULL = _words(
    r"context[ _](length|window|size|limit)",
    r"(prompt|input|request) is too long",
    r"maximum (model|prompt) length",
    r"max.model.len",
    r"exceeds the maximum number of tokens",
    r"`inputs` tokens",
)
_FILTER = _words(r"content[ _](management )?(filter|policy)", r"flagged", r"usage polic")
_KEY = _words(r"api[ _-]?key", r"credit balance")
_MISSING = _words(
    r"model_not_found",
    r"\b(invalid|unknown|no such|not a valid) model",
    r"\bmodel\b.{0,100}(not found|not exist)",
    r"pinned to",
)
_UNSUPPORTED = _words(r"support", r"jinja", r"must alternate")


class Fault(Exception):
    """Its text is safe to show."""

    def __init__(self, kind: Kind, message: str, wait: float | None = None) -> None:
        super().__init__(" ".join(scrub(message).encode(errors="replace").decode().split())[:400])
        self.kind, self.wait = kind, wait


def fault_of(status: int, body: object, headers: Mapping[str, str]) -> Fault:
    message = _message(body)
    return Fault(_kind(status, message), f"HTTP {status}: {message}".removesuffix(": "), _retry_after(headers))


def _kind(status: int, message: str) -> Kind:
    if status == 429:
        return Kind.KEY if "insufficient_quota" in message else Kind.RATE
    if status == 413 or _OVERFULL.search(message):
        return Kind.OVERFULL
    if status in (400, 403) and _FILTER.search(message):
        return Kind.REFUSED
    if status in (401, 402, 403, 407) or (status == 400 and _KEY.search(message)):
        return Kind.KEY
    if _MISSING.search(message):
        return Kind.MISSING
    if status == 501 or (status in (404, 500) and _UNSUPPORTED.search(message) and "contact" not in message):
        return Kind.REJECTED
    if status in (404, 405, 410, 508) or status < 400:
        return Kind.MISSING
    return Kind.SERVER if status >= 500 or status in (408, 409) else Kind.REJECTED


def _message(body: object) -> str:
    match body:
        case {"error": inner} if isinstance(inner, dict):
            return _message(inner)
        case {"message": str(message), "code": str(code)}:
            return f"{message} ({code})"
        case {"message": inner} | {"detail": inner} | {"error": inner}:
            return _message(inner)
        case {"loc": place, "msg": message}:  # pydantic's, whose `input` repeats the prompt
            return f"{place}: {message}"
        case list():
            return "; ".join(map(_message, body))
        case str() | None:
            return body or ""
    return json.dumps(body, default=str)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) / unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
