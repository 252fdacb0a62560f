"""Runs the application on a socket until it is stopped."""

from __future__ import annotations

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from severa.errors import UsageError
from severa.serve.access import is_loopback
from severa.serve.app import LOG

_GRACE_SECONDS = 3
_BACKLOG = 2048


class Listener:
    """A listening socket, on which an application can then be served.

    It takes its port at once, so that a port in use is known before a long proof, and its address can be shown.
    """

    def __init__(self, host: str, port: int) -> None:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            # A name with both kinds of address gets the one that every client tries.
            family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
            self.socket = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
            if os.name == "posix":  # elsewhere this would let two servers share the port
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(address)
            self.socket.listen(_BACKLOG)
        except (OSError, UnicodeError) as error:
            raise UsageError(
                f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', None) or error}\n"
                "  help: choose another --host or --port; `--port 0` takes any free port"
            ) from None
        self.host, self.port = self.socket.getsockname()[:2]
        url_host = f"[{self.host}]" if ":" in self.host else self.host
        self.url = f"http://{url_host}:{self.port}/v1"

    def warnings(self, keyed: bool) -> Iterator[str]:
        """Yield what the operator should know of this address. `keyed` says whether clients need an API key."""
        if not (keyed or is_loopback(self.host)):
            yield "other machines can reach this server, and spend your model's tokens; set a key with --key"
        with suppress(ValueError):
            upstream = urlsplit(os.environ.get("OPENAI_BASE_URL", "").strip())
            same_host = upstream.hostname == self.host or is_loopback(upstream.hostname or "")
            if same_host and upstream.port == self.port:
                yield "OPENAI_BASE_URL names this server itself; here it must name the model's server, or be unset"

    def server(self, app: ASGIApp) -> uvicorn.Server:
        """Make a server for the application, without starting it. It logs nothing, since the application does."""
        settings = uvicorn.Config(
            app, log_level="critical", lifespan="off", proxy_headers=False, timeout_graceful_shutdown=_GRACE_SECONDS
        )
        return uvicorn.Server(settings)

    def serve(self, app: ASGIApp) -> None:
        """Serve until Ctrl-C, after which the requests under way get a few seconds to end. Logs to standard error."""
        LOG.addHandler(logging.StreamHandler(sys.stderr))
        LOG.setLevel(logging.INFO)
        LOG.propagate = False
        self.server(app).run([self.socket])
