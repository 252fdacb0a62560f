"""Runs a program so that neither it nor its children outlive the call, however severa ends.

The program gets a process group of its own, which is killed when the call ends. No Python code runs when severa is
killed, and none runs in a worker thread on Ctrl-C, so two tiny processes stand guard, joined by pipes:

    severa ──▶ relay (in severa's group) ──▶ watchdog (leads the program's group)

Nothing is ever written to the pipes. When severa dies, or a signal to its group ends the relay, the watchdog reads
end-of-file and kills its own group.
"""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

_RELAY = ("/bin/sh", "-c", "read line")
_WATCHDOG = ("/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0")
_POLL_SECONDS = 0.1

_this_thread = threading.local()


@dataclass(frozen=True)
class ProcessResult:
    """How a program ended, and what it printed."""

    status: int | None
    """The exit status, negative for a signal, or None if the wall clock ran out."""
    stdout: str
    stderr: str


def run_contained(
    command: Sequence[str | Path], *, wall_limit: float, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> ProcessResult:
    """Run `command` for at most `wall_limit` seconds. Raises OSError if it cannot be started."""
    # Files, not pipes: reading a pipe would wait for every child that has inherited it.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with _guarded_group() as group:
            program = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=cwd, env=env, process_group=group
            )
            try:
                status = _wait(program, wall_limit)
            finally:
                program.kill()
                program.wait()
        return ProcessResult(status, _text(out), _text(err))


@contextmanager
def worker_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """A thread pool whose programs are killed, and whose queue is dropped, when its `with` block is left.

    A plain pool would wait for them, even on a KeyboardInterrupt. Collect the results inside the block.
    """
    abandoned = threading.Event()

    def start_worker() -> None:
        _this_thread.abandoned = abandoned  # `_wait` polls it

    pool = ThreadPoolExecutor(workers, initializer=start_worker)
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def _guarded_group() -> Iterator[int]:
    """A new process group, killed on leaving. Its id cannot be reused before then, as its leader is not yet reaped."""
    with subprocess.Popen(_RELAY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as relay:
        watchdog = subprocess.Popen(
            _WATCHDOG, stdin=relay.stdout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        )
        try:
            yield watchdog.pid
        finally:
            with suppress(ProcessLookupError, PermissionError):  # macOS gives these for a group that is already dead
                os.killpg(watchdog.pid, signal.SIGKILL)
            relay.kill()
            watchdog.wait()


def _wait(program: subprocess.Popen[bytes], wall_limit: float) -> int | None:
    """The program's exit status, or None if the time ran out or this thread's `worker_pool` was left."""
    deadline = time.monotonic() + wall_limit
    abandoned: threading.Event = getattr(_this_thread, "abandoned", threading.Event())
    while not abandoned.is_set():
        left = deadline - time.monotonic()
        if left <= 0:
            break
        with suppress(subprocess.TimeoutExpired):
            return program.wait(min(left, _POLL_SECONDS))
    return None


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode("utf-8", errors="replace")
