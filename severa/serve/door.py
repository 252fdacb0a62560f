"""What a request must pass before its body is looked at."""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import re
import secrets
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request

from severa.errors import UsageError
from severa.models.chat import VIA
from severa.serve.problems import Problem

_BODY_SECONDS = 60
_MARK = re.compile(r"\b[0-9a-f]{16}\b")


class Door:
    def __init__(self, key: str | None, max_bytes: int) -> None:
        if key is not None and not re.fullmatch(r"[!-~]+", key):
            raise UsageError("the key must be ASCII letters, digits or punctuation, and not empty")
        self._key, self._max_bytes, self._mark = key and _digest(key), max_bytes, secrets.token_hex(8)

    def admit(self, request: Request) -> None:
        if self._mark in request.headers.get(VIA, ""):
            raise Problem(
                508, "loop_detected", "this is `severa serve` itself; its OPENAI_BASE_URL must name the model"
            )
        if self._key:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if not hmac.compare_digest(_digest(given.strip()), self._key) or scheme.lower() != "bearer":
                raise Problem(401, "invalid_api_key", "send this server's API key, as `Authorization: Bearer KEY`")
        elif is_loopback((request.scope.get("server") or [""])[0]):
            _refuse_web_pages(request)

    def via(self, request: Request) -> str:
        """For the upstream's request: the servers that this one came through, and this server."""
        return " ".join([*_MARK.findall(request.headers.get(VIA, ""))[-16:], self._mark])

    async def body(self, request: Request) -> bytes:
        # A page can send other types without asking the server first.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Problem(415, "unsupported_media_type", "send the header `Content-Type: application/json`")
        with suppress(ValueError):
            self._check_size(int(request.headers.get("content-length", "")))
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._check_size(len(body))
        except (TimeoutError, ClientDisconnect):
            raise Problem(408, "incomplete_request", f"the body did not arrive within {_BODY_SECONDS} s") from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise Problem(413, "request_too_large", f"the body has over {self._max_bytes:,} bytes; see --max-bytes")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def _refuse_web_pages(request: Request) -> None:
    """A page in the user's browser can reach loopback, by its own name too if it points that name here."""
    urls = {"Host": [f"//{host}" for host in request.headers.getlist("host")]}
    for header, values in (urls | {"Origin": request.headers.getlist("origin")}).items():
        if not all(is_loopback(_host_of(value)) for value in values):
            message = f"without a key, this server takes only requests whose `{header}` is this machine; see --key"
            raise Problem(403, "foreign_origin", message)


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them does not give away the key's."""
    return hashlib.sha256(key.encode()).digest()
