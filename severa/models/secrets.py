"""Keeps API keys and passwords out of errors, traces and the cache.

The secrets are read from the environment at each call, so a key that is set later is hidden too.
"""

from __future__ import annotations

import os
import re
from base64 import b64encode
from urllib.parse import unquote

HIDDEN = "[hidden]"

# The variables that hold secrets. `protect_variables` adds those of any other kind of model.
_KEYS = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "HF_TOKEN"]
_URLS = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "HF_ENDPOINT"]
_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUERY_VALUE = re.compile(r"[?&][^=&]*(?:key|token|secret|sig|code|auth|pass)[^=&]*=([^&#]+)", re.IGNORECASE)
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{6,}")  # servers quote a wrong key in part


def protect_variables(kind: str) -> None:
    """From now on, hide what is in the usual variables of a kind of model: `KIND_API_KEY` and `KIND_BASE_URL`."""
    key = f"{kind.upper()}_API_KEY"
    if key not in _KEYS:
        _URLS.append(f"{kind.upper()}_BASE_URL")
        _KEYS.append(key)


def scrub(message: str) -> str:
    """Hide the secrets in a message from a server or a library, and whatever else looks like a key or a login."""
    message = _hide(message, shortest=4)
    message = _LOGIN.sub(HIDDEN, message)
    return _KEY_LIKE.sub(HIDDEN, message)


def scrub_reply(text: str) -> str:
    """Hide the secrets in a model's words.

    Local servers are given keys such as `none` or `anything`, and those words must stay, so a short key is not hidden.
    """
    return _hide(text, shortest=10)


def holds_secret(name: str) -> bool:
    """Whether a model's name has a key in it, or a URL, which may hold one."""
    return scrub_reply(name) != name or "://" in name


def basic_token(login: str) -> str:
    """What HTTP sends for the `user:password` of a URL."""
    user, _, password = login.partition(":")
    return b64encode(f"{unquote(user)}:{unquote(password)}".encode(errors="replace")).decode()


def _hide(text: str, shortest: int) -> str:
    # The longest go first, since one secret may be part of another.
    for secret in sorted(_secrets(), key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, HIDDEN)
    return text


def _secrets() -> set[str]:
    """The keys in the environment, and the passwords and tokens in its URLs, in each form that may be quoted."""
    secrets = [os.environ.get(name, "").strip() for name in _KEYS]
    for name in _URLS:
        url = os.environ.get(name, "")
        secrets += _QUERY_VALUE.findall(url)
        for login in _LOGIN.findall(url):
            _, _, password = login.partition(":")
            secrets += [password or login, basic_token(login)]
    return {*secrets, *map(unquote, secrets)}
