"""What environment variables say about language models: their servers, keys, time-outs and limits."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import parse_qsl, urlsplit

from severa.errors import ModelError
from severa.models.secrets import basic_token

Number = TypeVar("Number", int, float)

_MAX_TIMEOUT = 365 * 24 * 3600  # sockets refuse an infinite one


@dataclass(frozen=True)
class Endpoint:
    """A provider's server, and how to authenticate with it."""

    url: str
    """Without its login and its query, so it can be shown and logged."""
    official: bool
    """Whether it is the provider's own, and not a compatible server."""
    key_name: str
    """The environment variable that holds the key."""
    key: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    query: dict[str, str] = field(repr=False)


def endpoint(url_name: str, official_url: str, *key_names: str) -> Endpoint:
    """Read the server that these environment variables name. Raises `ModelError`.

    The first of `key_names` that is set holds the key. Only the official server is sure to need one.
    """
    key_name = next((name for name in key_names if _variable(name)), key_names[0])
    key = _variable(key_name)
    try:
        parts = urlsplit(_variable(url_name) or official_url)
        # Reading `port` raises `ValueError` for one that is no number, or is out of range.
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ModelError(f"{url_name} is not an http or https URL\n  help: write one such as `{official_url}`")
    login, _, host = parts.netloc.rpartition("@")
    url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
    if url == official_url and not key:
        raise ModelError(f"{key_name} is not set\n  help: set it, or set {url_name} to a server that needs no key")
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{key_name} holds a character that cannot be in a key")
    headers = {"Authorization": f"Basic {basic_token(login)}"} if login else {}
    return Endpoint(
        url,
        official=url == official_url,
        key_name=key_name,
        key=key or "unset",  # the SDKs refuse to start without one
        headers=headers,
        query=dict(parse_qsl(parts.query)),
    )


def timeout(default: float) -> float:
    """The seconds that a server has for one reply."""
    return min(_positive("SEVERA_TIMEOUT", float) or default, _MAX_TIMEOUT)


def reply_tokens() -> int | None:
    """The user's limit on the length of one reply. It overrides a prompt's own."""
    return _positive("SEVERA_REPLY_TOKENS", int)


def reasoning_wanted() -> bool | None:
    """Whether the user wants a local model to reason before it answers. None leaves it to the model."""
    text = _variable("SEVERA_REASONING").lower() or "auto"
    if text not in ("auto", "on", "off"):
        raise ModelError(f"SEVERA_REASONING must be `auto`, `on` or `off`, not `{text}`")
    return None if text == "auto" else text == "on"


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _positive(name: str, kind: type[Number]) -> Number | None:
    """Read an environment variable as a number above 0. None if it is not set."""
    text = _variable(name)
    if not text:
        return None
    with suppress(ValueError):
        number = kind(text)
        if number > 0:
            return number
    expected = "a whole number" if kind is int else "a number"
    raise ModelError(f"{name} must be {expected} above 0, not `{text}`")
