"""Results go to standard output; progress, errors and whatever the user's own code prints go to standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from severa.errors import SeveraError, UsageError

INTERRUPTED = 130


class Console:
    """With `annotated`, GitHub reads both streams for commands, and a file's name must not be able to give one."""

    def __init__(self, as_json: bool, annotated: bool) -> None:
        self.as_json, self.annotated, self._out, self._started = as_json, annotated, sys.stdout, time.monotonic()

    def progress(self, message: str) -> None:
        message = message.replace("\n", "\n         | ")
        self.say(f"[{time.monotonic() - self._started:5.1f}s] {message}")

    def say(self, message: str) -> None:
        from severa.lang.source import printable

        if self.annotated:
            message = "severa: " + " ".join(message.split()).replace("##[", "## [")
        print(printable(message), file=sys.stderr, flush=True)

    def result(self, text: object, form: Any) -> None:
        from severa.lang.source import printable

        self.write_json(form) if self.as_json else self.write(printable(str(text)))

    def write_json(self, form: Any) -> None:
        from severa.runtime.public import dumps

        self.write(dumps(form, plain=True))

    def write(self, text: str) -> None:
        encoding = self._out.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=self._out, flush=True)


@contextmanager
def console(as_json: bool, *, annotated: bool = False) -> Iterator[Console]:
    """Runs a command's body, and turns severa's errors into a message and an exit status."""
    opened = Console(as_json, annotated)
    try:
        with redirect_stdout(sys.stderr):
            yield opened
    except SeveraError as error:
        diagnostics = getattr(error, "diagnostics", ())
        opened.say(str(error) if diagnostics else f"error: {error}")
        if as_json:
            found = [diagnostic.to_json() for diagnostic in diagnostics]
            opened.write_json({"ok": False, "error": str(error), "kind": type(error).__name__, "diagnostics": found})
        elif annotated:
            from severa.report.github import command

            opened.write(command("error", str(error), title="severa"))
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        opened.say("interrupted")
        sys.exit(INTERRUPTED)


def write_lines(path: Path, forms: Iterable[Any]) -> None:
    """Write JSON Lines."""
    from severa.runtime.public import dumps

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{dumps(form, plain=True)}\n" for form in forms), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
