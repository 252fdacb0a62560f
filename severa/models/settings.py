"""What the environment says about language models."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import parse_qsl, urlsplit

from severa.errors import ModelError
from severa.models.secrets import basic_token

Number = TypeVar("Number", int, float)

_A_YEAR = 365 * 24 * 3600


@dataclass(frozen=True)
class Endpoint:
    url: str
    """Without its login and its query, so it can be shown and logged."""
    official: bool
    key_name: str
    key: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    query: dict[str, str] = field(repr=False)


def endpoint(url_name: str, official_url: str, *key_names: str) -> Endpoint:
    """The server that these environment variables name. Only the official one is sure to need a key."""
    key_name = next((name for name in key_names if os.environ.get(name, "").strip()), key_names[0])
    key = os.environ.get(key_name, "").strip()
    try:
        parts = urlsplit(os.environ.get(url_name, "").strip() or official_url)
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
    return Endpoint(url, url == official_url, key_name, key or "unset", headers, dict(parse_qsl(parts.query)))


def timeout(default: float) -> float:
    """The seconds that a server has for one reply."""
    return min(_positive("SEVERA_TIMEOUT", float) or default, _A_YEAR)


def reply_tokens() -> int | None:
    """The user's limit on the length of one reply. It overrides a prompt's own."""
    return _positive("SEVERA_REPLY_TOKENS", int)


def reasoning_wanted() -> bool | None:
    """Whether the user wants a local model to reason before it answers. None leaves it to the model."""
    text = os.environ.get("SEVERA_REASONING", "").strip().lower() or "auto"
    if text not in ("auto", "on", "off"):
        raise ModelError(f"SEVERA_REASONING must be `auto`, `on` or `off`, not `{text}`")
    return None if text == "auto" else text == "on"


def _positive(name: str, kind: type[Number]) -> Number | None:
    if not (text := os.environ.get(name, "").strip()):
        return None
    with suppress(ValueError):
        if (number := kind(text)) > 0:
            return number
    raise ModelError(f"{name} must be a {'whole ' * (kind is int)}number above 0, not `{text}`")
