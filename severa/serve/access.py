"""What a request must pass before its body is parsed: authentication, loop detection, and the limits on a body.

This is the server's auth middleware. The endpoint calls it, and ASGI does not, so that a refusal gets a request id and
a line of the log like any other error.
"""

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
from severa.serve.errors import ApiError

_BODY_SECONDS = 60
_SERVER_ID = re.compile(r"\b[0-9a-f]{16}\b")
_MAX_HOPS = 16


class Authenticator:
    """Demands the API key, if the server has one. Otherwise it keeps web pages from reaching a server on loopback."""

    def __init__(self, key: str | None) -> None:
        if key is not None and not re.fullmatch(r"[!-~]+", key):
            raise UsageError("the key must be ASCII letters, digits or punctuation, and not empty")
        self._key_digest = _digest(key) if key else None

    def check(self, request: Request) -> None:
        """Raise `ApiError` unless the request may be served."""
        if self._key_digest:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(_digest(given.strip()), self._key_digest)  # in constant time
            if not matches or scheme.lower() != "bearer":
                raise ApiError(401, "invalid_api_key", "send this server's API key, as `Authorization: Bearer KEY`")
            return
        local_address = request.scope.get("server")
        if local_address and is_loopback(local_address[0]):
            _refuse_web_pages(request)


class LoopDetector:
    """Notices a request that this server sent itself, even through others, by its random id in the header `VIA`."""

    def __init__(self) -> None:
        self._server_id = secrets.token_hex(8)

    def check(self, request: Request) -> None:
        """Raise `ApiError` if the request has been through this server already."""
        if self._server_id in request.headers.get(VIA, ""):
            message = "this is `severa serve` itself; its OPENAI_BASE_URL must name the model"
            raise ApiError(508, "loop_detected", message)

    def via(self, request: Request) -> str:
        """The header for requests to the upstream: the servers that this one came through, and then this server."""
        earlier = _SERVER_ID.findall(request.headers.get(VIA, ""))
        return " ".join([*earlier[-_MAX_HOPS:], self._server_id])


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Receive a JSON body, within the limits on its size and on its time. Raises `ApiError`."""

    def check_size(size: int) -> None:
        if size > max_bytes:
            raise ApiError(413, "request_too_large", f"the body has over {max_bytes:,} bytes; see --max-bytes")

    # A web page can send other types without asking the server first.
    media_type, _, _ = request.headers.get("content-type", "").partition(";")
    if media_type.strip().lower() != "application/json":
        raise ApiError(415, "unsupported_media_type", "send the header `Content-Type: application/json`")
    with suppress(ValueError):  # a chunked body declares no length
        check_size(int(request.headers.get("content-length", "")))
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                check_size(len(body))
    except (TimeoutError, ClientDisconnect):
        raise ApiError(408, "incomplete_request", f"the body did not arrive within {_BODY_SECONDS} s") from None
    return bytes(body)


def is_loopback(host: str) -> bool:
    """Whether an address or a host name stands for this machine. No name is looked up."""
    with suppress(ValueError):
        address = ip_address(host)
        ipv4 = getattr(address, "ipv4_mapped", None)  # as in `::ffff:127.0.0.1`
        return (ipv4 or address).is_loopback
    last_label = host.lower().rstrip(".").rpartition(".")[2]
    return last_label == "localhost"


def _refuse_web_pages(request: Request) -> None:
    """A page in the user's browser can reach loopback, and by DNS rebinding even under the page's own name."""
    urls = {
        "Host": [f"//{host}" for host in request.headers.getlist("host")],
        "Origin": request.headers.getlist("origin"),
    }
    for header, values in urls.items():
        if not all(is_loopback(_host_of(value)) for value in values):
            message = f"without a key, this server takes only requests whose `{header}` is this machine; see --key"
            raise ApiError(403, "foreign_origin", message)


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them does not give away the key's."""
    return hashlib.sha256(key.encode()).digest()
