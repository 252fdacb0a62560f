"""Calls a program's externs in another process, so that one which hangs, crashes or prints costs only itself."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple

from severa.errors import ExternError
from severa.lang.program import Program

# Run as a file, it does not import this package, and Z3 with it.
_WORKER = Path(__file__).with_name("worker.py")
_MOST_RESTARTS = 3


class Reply(NamedTuple):
    kind: str
    """One of: value, raised, mistyped, hindered (by the machine), died, late, missing, spared (not called at all)."""
    content: Any
    """The public value, or else what went wrong."""
    seconds: float = 0


class Sandbox:
    """Each extern has `call_seconds` for a call, and is spared further calls once it has used its `allowance`."""

    def __init__(self, program: Program, folder: Path, *, import_seconds: float, call_seconds: float) -> None:
        self.program, self.folder = program, folder
        self.import_seconds, self.call_seconds = import_seconds, call_seconds
        self.replies: dict[str, dict[tuple[Any, ...], Reply]] = defaultdict(dict)
        self.spent: dict[str, float] = defaultdict(float)
        self.allowance: dict[str, float] = defaultdict(lambda: 2 * call_seconds)
        self._loaded: dict[str, Reply] = {}
        self._restarts: Counter[str] = Counter()
        self._ready: set[str] = set()
        self._worker: tuple[subprocess.Popen[bytes], Connection[Any, Any]] | None = None

    def externs(self) -> dict[str, Callable[..., Any]]:
        """Stand-ins for a `Machine`."""
        return {name: partial(self._value, name) for name, r in self.program.routines.items() if r.has("extern")}

    def load(self, name: str) -> Reply:
        """Import an extern. The value is the list of constants in its code."""
        if name not in self._ready and self._loaded.get(name, Reply("value", None)).kind == "value":
            self._loaded[name] = self._ask(name, None, self.import_seconds)
            self._ready.add(name)
        return self._loaded[name]

    def call(self, name: str, args: tuple[Any, ...]) -> Reply:
        """The same arguments are sent only once."""
        reply = self.replies[name].get(args) or self.call_again(name, args)
        if reply.kind != "spared":
            self.replies[name][args] = reply
        return reply

    def call_again(self, name: str, args: tuple[Any, ...]) -> Reply:
        if self._is_spared(name) or self.load(name).kind != "value":
            return Reply("spared", "it was not called")
        reply = self._ask(name, args, self.call_seconds)
        self.spent[name] += reply.seconds
        if reply.kind == "late" and any(earlier.kind == "value" for earlier in self.replies[name].values()):
            # It is slow on this input only, and other inputs are still worth trying.
            self.allowance[name] += self.call_seconds
        return reply

    def _is_spared(self, name: str) -> bool:
        return self.spent[name] >= self.allowance[name] or self._restarts[name] >= _MOST_RESTARTS

    def close(self) -> None:
        if self._worker:
            process, connection = self._worker
            with suppress(ProcessLookupError, PermissionError):  # macOS gives these for a group that is already dead
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            connection.close()
        self._worker, self._ready = None, set()

    def _value(self, name: str, *args: Any) -> Any:
        reply = self.call(name, args)
        if reply.kind != "value":
            raise ExternError(reply.content)
        return reply.content

    def _ask(self, name: str, args: tuple[Any, ...] | None, seconds: float) -> Reply:
        try:
            connection = self._connection()
            connection.send((name, args, seconds))
            if connection.poll(seconds):
                return Reply(*connection.recv())
            reply = Reply("late", f"it took over {seconds:g} s", seconds)
        except (EOFError, ConnectionError):
            reply = Reply("died", "it ended the Python process")
        self._restarts[name] += 1
        self.close()
        return reply

    def _connection(self) -> Connection[Any, Any]:
        if self._worker is None:
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", _WORKER, str(theirs.fileno())],
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    process_group=0,
                )
            self._worker = process, ours
            ours.send((self.program, self.folder))
        return self._worker[1]
