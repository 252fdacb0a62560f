"""Progress messages. Long work writes them to the logger `severa.progress`, at the level INFO.

The command line, and a public function that is given `progress=`, also get the messages of their own work, however
`logging` is configured. A context variable says whose work it is, so a thread that does part of that work must run in a
copy of its starter's context.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str], None]
"""What a caller passes as `progress=`, such as `print`. An exception that it raises stops the work."""


class _Listener:
    """The callback of one `reporting` block.

    It is not a `logging.Handler`. That would get the messages of every thread, and only while the logger is enabled,
    which is the application's to decide.
    """

    def __init__(self, progress: Progress) -> None:
        self.active = True
        """False once the block has ended. A daemon thread may outlive it."""
        self._progress = progress
        self._lock = threading.RLock()

    def tell(self, message: str) -> None:
        with self._lock:  # one message at a time, so that the callback need not be thread-safe
            if self.active:
                self._progress(message)


_listeners: ContextVar[tuple[_Listener, ...]] = ContextVar("listeners", default=())
"""Those of the `reporting` blocks that the current work is in, innermost last."""


class _ProgressLog:
    """Sends each message to the logger, and to the innermost `reporting` block that has a callback."""

    def __init__(self) -> None:
        self.disabled = False
        """Whether this whole process says nothing, as all but the first of several that train together do."""
        self._logger = logging.getLogger(__name__)

    def info(self, message: str) -> None:
        if self.disabled:
            return
        self._logger.info(message, stacklevel=2)
        if listeners := _listeners.get():
            listeners[-1].tell(message)


log = _ProgressLog()


@contextmanager
def reporting(progress: Progress | None) -> Iterator[None]:
    """Send the progress of the work in this block to `progress`. With None, an enclosing block still gets it.

    >>> with reporting(print):
    ...     log.info("3 of 8")
    3 of 8
    """
    if progress is None:
        yield
        return
    listener = _Listener(progress)
    _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        listener.active = False
        # Not `reset`: a pool's block is held open by its user, who may end it out of order, or in another thread.
        _listeners.set(tuple(other for other in _listeners.get() if other.active))
