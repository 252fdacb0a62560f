"""Joins a Ray cluster that is already running. It never starts one."""

from __future__ import annotations

import logging
import os
import socket
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from severa.errors import UsageError
from severa.lang.source import printable
from severa.models.secrets import scrub
from severa.rollouts.cluster.errors import ClusterError, cause_of

if TYPE_CHECKING:
    from severa.rollouts.cluster.driver import Driver

_CONNECT_SECONDS = 3
_JOIN_SECONDS = 30
_HELP = "  help: run severa on a node of the cluster, and give the address that `ray start --head` printed"


@contextmanager
def open_cluster(address: str) -> Iterator[Driver]:
    """The backend for the cluster at `address`. A process that has joined a cluster already stays in that one."""
    endpoint = _endpoint(address)
    if not find_spec("ray"):
        raise ClusterError("`--ray` needs Ray\n  help: install severa's `ray` extra, as in `pip install 'severa[ray]'`")
    if endpoint:
        _check_listening(address, endpoint)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    from severa.rollouts.cluster.driver import Driver

    with ExitStack() as stack:
        if not ray.is_initialized():
            _join(address)
            stack.callback(ray.shutdown)
        yield stack.enter_context(closing(Driver()))


def _endpoint(address: str) -> tuple[str, int] | None:
    """The host and port of an address. None for `auto`, which is whichever cluster Ray finds."""
    if address == "auto" and os.environ.get("RAY_ADDRESS", "auto") in ("auto", ""):
        return None
    named = os.environ["RAY_ADDRESS"] if address == "auto" else str(address)
    with suppress(ValueError):
        parts = urlsplit(named if "://" in named else f"//{named}")
        is_plain = parts.scheme in ("", "ray") and not parts.path and not parts.username
        if is_plain and parts.hostname and parts.port:
            return parts.hostname, parts.port
    raise UsageError(
        f"`{printable(scrub(named))[:100]}` is not the address of a Ray cluster\n"
        "  help: write HOST:PORT, ray://HOST:PORT or auto"
    )


def _check_listening(address: str, endpoint: tuple[str, int]) -> None:
    """Fail at once if nothing listens there. Ray itself would try for minutes."""
    try:
        socket.create_connection(endpoint, _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ClusterError(f"no Ray cluster answers at `{address}`: {cause}\n{_HELP}") from None


def _join(address: str) -> None:
    """Call `ray.init` on a thread, which can be given up, and from which Ray leaves the handlers of signals alone."""
    import ray

    joined: Future[None] = Future()

    def join() -> None:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        threading.Thread(target=join, daemon=True).start()
        try:
            joined.result(_JOIN_SECONDS)
        except Exception as error:
            cause = cause_of(error) if joined.done() else f"it did not answer as Ray does in {_JOIN_SECONDS} seconds"
            raise ClusterError(f"cannot join a Ray cluster at `{address}`: {cause}\n{_HELP}") from None
