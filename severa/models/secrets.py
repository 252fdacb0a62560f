"""Keeps keys out of errors, traces and the cache."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from urllib.parse import unquote

HIDDEN = "[hidden]"

_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "HF_TOKEN")
_URLS = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "HF_ENDPOINT")
_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUERY_VALUE = re.compile(r"[?&][^=&]*(?:key|token|secret|sig|code|auth|pass)[^=&]*=([^&#]+)", re.IGNORECASE)
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{6,}")  # servers quote a wrong key in part


def scrub(message: str) -> str:
    """For a message from a server or a library."""
    return _KEY_LIKE.sub(HIDDEN, _LOGIN.sub(HIDDEN, _hide(message, shortest=4)))


def scrub_reply(text: str) -> str:
    """For a model's words. Local servers are given keys such as `none` or `anything`, and those words must stay."""
    return _hide(text, shortest=10)


def basic_token(login: str) -> str:
    """What HTTP sends for the `user:password` of a URL."""
    user, _, password = login.partition(":")
    return b64encode(f"{unquote(user)}:{unquote(password)}".encode(errors="replace")).decode()


def _hide(text: str, shortest: int) -> str:
    secrets = [os.environ.get(name, "").strip() for name in _KEYS]
    for url in [os.environ.get(name, "") for name in _URLS]:
        secrets += _QUERY_VALUE.findall(url)
        for login in _LOGIN.findall(url):
            secrets += [login.partition(":")[2] or login, basic_token(login)]
    for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, HIDDEN)
    return text
