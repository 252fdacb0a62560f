"""Progress messages. Long work writes them to the logger `severa.progress`, at the level INFO.

The command line, and a public function that is given `progress=`, listen to that logger while they work.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str], None]
"""What a caller passes as `progress=`, such as `print`."""

log = logging.getLogger(__name__)

_listener: ContextVar[logging.Handler | None] = ContextVar("listener", default=None)
_lock = threading.Lock()


class _Callback(logging.Handler):
    """Hands each message to a callable. An exception that it raises stops the work."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        # Calls that run at once in different threads each hear only their own work.
        if _listener.get() in (self, None):
            self._progress(record.getMessage())


@contextmanager
def reporting(progress: Progress | None) -> Iterator[None]:
    """Send the progress of the work in this block to `progress`. With None, it goes where `logging` would send it."""
    if progress is None:
        yield
        return
    handler = _Callback(progress)
    token = _listener.set(handler)
    with _lock:
        log.addHandler(handler)
        if not log.isEnabledFor(logging.INFO):
            # The application did not ask for these messages, so its own handlers must not get them.
            log.setLevel(logging.INFO)
            log.propagate = False
    try:
        yield
    finally:
        _listener.reset(token)
        with _lock:
            log.removeHandler(handler)
            if not log.propagate and not log.handlers:
                log.setLevel(logging.NOTSET)
                log.propagate = True
