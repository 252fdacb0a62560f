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
from typing import Any, Literal, NamedTuple

from severa.errors import ExternError
from severa.lang.program import Program

# Run as a file, it does not import this package, and Z3 with it.
_WORKER = Path(__file__).with_name("worker.py")
_MOST_RESTARTS = 3


class ExternOutcome(NamedTuple):
    """What came of importing or calling an extern."""

    kind: Literal["value", "raised", "mistyped", "unavailable", "crashed", "timed out", "not imported", "skipped"]
    """It is "unavailable" if this machine lacks something that it needs, and "skipped" if it was not called at all."""
    content: Any
    """The public value, or else what went wrong."""
    seconds: float = 0

    @property
    def has_value(self) -> bool:
        return self.kind == "value"


class Sandbox:
    """Calls externs in a worker process, which is started again if one of them kills it.

    Each extern has `call_seconds` for a call, and further calls are skipped once it has used its `allowance`.
    """

    def __init__(self, program: Program, folder: Path, *, import_seconds: float, call_seconds: float) -> None:
        self.program = program
        self.folder = folder
        self.import_seconds = import_seconds
        self.call_seconds = call_seconds
        self.outcomes: dict[str, dict[tuple[Any, ...], ExternOutcome]] = defaultdict(dict)
        """For each extern, the outcome of each call so far, by its arguments."""
        self.spent: dict[str, float] = defaultdict(float)
        """For each extern, the seconds that its calls have taken."""
        self.allowance: dict[str, float] = defaultdict(lambda: 2 * call_seconds)
        self._loaded: dict[str, ExternOutcome] = {}
        self._restarts: Counter[str] = Counter()
        self._ready: set[str] = set()
        """The externs that the current worker has imported."""
        self._worker: tuple[subprocess.Popen[bytes], Connection[Any, Any]] | None = None

    def externs(self) -> dict[str, Callable[..., Any]]:
        """Return stand-ins for a `Machine`."""
        return {name: partial(self._value, name) for name, r in self.program.routines.items() if r.has("extern")}

    def load(self, name: str) -> ExternOutcome:
        """Import an extern. The value is the list of constants in its code."""
        has_failed = name in self._loaded and not self._loaded[name].has_value
        if name not in self._ready and not has_failed:
            self._loaded[name] = self._ask(name, None, self.import_seconds)
            self._ready.add(name)
        return self._loaded[name]

    def call(self, name: str, args: tuple[Any, ...]) -> ExternOutcome:
        """Call an extern. The same arguments are sent only once."""
        outcome = self.outcomes[name].get(args) or self.call_again(name, args)
        if outcome.kind != "skipped":
            self.outcomes[name][args] = outcome
        return outcome

    def call_again(self, name: str, args: tuple[Any, ...]) -> ExternOutcome:
        """Call an extern, even on arguments that it has had before."""
        if self._is_given_up(name) or not self.load(name).has_value:
            return ExternOutcome("skipped", "it was not called")
        outcome = self._ask(name, args, self.call_seconds)
        self.spent[name] += outcome.seconds
        if outcome.kind == "timed out" and any(earlier.has_value for earlier in self.outcomes[name].values()):
            # It is slow on this input only, and other inputs are still worth trying.
            self.allowance[name] += self.call_seconds
        return outcome

    def _is_given_up(self, name: str) -> bool:
        return self.spent[name] >= self.allowance[name] or self._restarts[name] >= _MOST_RESTARTS

    def close(self) -> None:
        """End the worker, and any process that an extern started. The next call starts another."""
        if self._worker:
            process, connection = self._worker
            with suppress(ProcessLookupError, PermissionError):  # macOS gives these for a group that is already dead
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            connection.close()
        self._worker = None
        self._ready = set()

    def _value(self, name: str, *args: Any) -> Any:
        outcome = self.call(name, args)
        if not outcome.has_value:
            raise ExternError(outcome.content)
        return outcome.content

    def _ask(self, name: str, args: tuple[Any, ...] | None, seconds: float) -> ExternOutcome:
        """Send the worker one request: to call an extern or, with no `args`, to import it."""
        try:
            connection = self._connection()
            connection.send((name, args, seconds))
            if connection.poll(seconds):
                return ExternOutcome(*connection.recv())
            outcome = ExternOutcome("timed out", f"it took over {seconds:g} s", seconds)
        except (EOFError, ConnectionError):
            outcome = ExternOutcome("crashed", "it ended the Python process")
        self._restarts[name] += 1
        self.close()
        return outcome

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
