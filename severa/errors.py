"""Every error that severa raises on purpose. Each carries the exit status that the command line gives it."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class SeveraError(Exception):
    """The base of all of severa's errors."""

    exit_status = 1
    trace: Any = None
    """If the error ended a run of an agent, that run's trace so far."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses' constructors differ, and an error must be able to cross from a worker process.
        return type(self).__new__, (type(self), *self.args), vars(self)


class UsageError(SeveraError):
    """An option, an argument or a file cannot be used as given."""

    exit_status = 2


class DataError(UsageError):
    """A data file cannot be read, or does not fit the agent's parameters and results."""


class InputError(UsageError):
    """The agent was called with a missing argument, or with one of the wrong type."""


class BundleError(UsageError):
    """A folder is not a bundle that this version can read, or a bundle cannot be written there."""


class ResourceError(UsageError):
    """The machine ran out of disk space or memory."""


class NotProvedError(SeveraError):
    """A program that must be proved before it runs was not, or differs from the one that was."""


class NoProgramError(SeveraError):
    """A search ended with no proved program."""


class ContractError(SeveraError):
    """A `requires` or an `ensures` was found false at run time, so nothing was returned."""

    def __init__(self, message: str, clause: str = "") -> None:
        super().__init__(message)
        self.clause = clause
        """The clause's id: the name of the predicate that it calls, or else its text."""


class PreconditionError(ContractError):
    """The input does not meet the agent's `requires`, or that could not be decided."""


class ExternError(SeveraError):
    """An extern cannot be imported, raised an exception, or returned a value of the wrong type."""


class LimitError(SeveraError):
    """A run went past a stated limit of depth, size or time."""


class DafnyError(SeveraError):
    """Dafny or Z3 is missing or failed. This says nothing about the program."""

    exit_status = 3


class ModelError(SeveraError):
    """A model is missing or misconfigured. A guard never hides this behind its fallback."""

    exit_status = 3


# The words in which the system, Python and native libraries report each.
_NO_SPACE = [*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "No usable temporary directory"]
_NO_MEMORY = [os.strerror(errno.ENOMEM), "can't start new thread", "can't allocate memory", "failed to map segment"]


@contextmanager
def explaining_exhaustion() -> Iterator[None]:
    """Turn a full disk or exhausted memory into a `ResourceError`. It can decorate a function too.

    Libraries report both under error types of their own, so the system's words are looked for.
    """
    try:
        yield
    except SeveraError:
        raise
    except Exception as error:
        if any(words in str(error) for words in _NO_SPACE):
            help = "free some space for the output, the cache (SEVERA_CACHE) and temporary files (TMPDIR)"
            raise ResourceError(f"a file could not be written: {error}\n  help: {help}") from error
        if isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY):
            help = "use less data, fewer `--workers` or a smaller model, or allow this process more memory"
            raise ResourceError(f"out of memory\n  help: {help}") from error
        raise
