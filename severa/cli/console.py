"""How commands print, and how they fail.

Results go to standard output; progress, errors and whatever the user's own code prints go to standard error.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, NoReturn

from severa.errors import SeveraError, UsageError, explaining_exhaustion

EXIT_INTERRUPTED = 130  # what a shell gives for Ctrl-C


class Console:
    """A command's two streams.

    With `as_json`, results are JSON. With `annotated`, GitHub reads both streams for workflow commands, and a file's
    name must not be able to give one.
    """

    def __init__(self, as_json: bool, annotated: bool) -> None:
        self.as_json = as_json
        self.annotated = annotated
        self._out = sys.stdout  # the real one, before `console` redirects it
        self._started = time.monotonic()

    def progress(self, message: str) -> None:
        """Print a progress message, with the time since the command began."""
        message = message.replace("\n", "\n         | ")
        self.say(f"[{time.monotonic() - self._started:5.1f}s] {message}")

    def say(self, message: str) -> None:
        """Print a note, a warning or an error to standard error."""
        from severa.lang.source import printable

        if self.annotated:
            message = "severa: " + " ".join(message.split()).replace("##[", "## [")
        print(printable(message), file=sys.stderr, flush=True)

    def result(self, text: object, form: Any) -> None:
        """Print the command's result: `text` for people, or `form` with `--json`."""
        from severa.lang.source import printable

        if self.as_json:
            self.write_json(form)
        else:
            self.write(printable(str(text)))

    def write_json(self, form: Any) -> None:
        """Print JSON to standard output."""
        from severa.runtime.public import dumps

        self.write(dumps(form, plain=True))

    def write(self, text: str) -> None:
        """Print to standard output, with escapes for what its encoding lacks."""
        encoding = self._out.encoding or "utf-8"
        try:
            print(text.encode(encoding, "backslashreplace").decode(encoding), file=self._out, flush=True)
        except BrokenPipeError:
            raise
        except OSError:
            # Python would try what is left in the buffer again as it exits, and print that failure too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._out.fileno())
            raise


@contextmanager
def console(as_json: bool, *, annotated: bool = False) -> Iterator[Console]:
    """Run a command's body: show its progress, and turn its errors into a message and an exit status."""
    from severa.progress import reporting  # `--help` need not wait for `logging`

    out = Console(as_json, annotated)
    try:
        with redirect_stdout(sys.stderr), explaining_exhaustion(), reporting(out.progress):
            yield out
    except SeveraError as error:
        _fail(out, error)
    except BrokenPipeError:
        raise  # the reader has gone, and click ends quietly
    except OSError as error:
        _fail(out, UsageError(str(error)))
    except KeyboardInterrupt:
        out.say("interrupted")
        sys.exit(EXIT_INTERRUPTED)


def _fail(out: Console, error: SeveraError) -> NoReturn:
    diagnostics = getattr(error, "diagnostics", ())
    with suppress(OSError):  # the streams may be on the disk that is full
        out.say(str(error) if diagnostics else f"error: {error}")
        if out.as_json:
            found = [diagnostic.to_json() for diagnostic in diagnostics]
            out.write_json({"ok": False, "error": str(error), "kind": type(error).__name__, "diagnostics": found})
        elif out.annotated:
            from severa.report.github import command

            out.write(command("error", str(error), title="severa"))
    sys.exit(error.exit_status)
