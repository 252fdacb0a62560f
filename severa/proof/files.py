"""Finds the files under a path that hold programs, and names the files of a bundle. It imports no parser."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from severa.errors import UsageError
from severa.lang.source import Diagnostic

SPEC = "spec.dfy"
CANDIDATE = "candidate.dfy"
PROGRAM = "agent.dfy"
MANIFEST = "manifest.json"
_NOT_THE_USERS = ("node_modules", "site-packages")


def is_bundle(path: Path) -> bool:
    """Whether a folder holds a program and a manifest."""
    return (path / MANIFEST).is_file() and (path / PROGRAM).is_file()


def program_files(path: Path) -> list[Path]:
    """The file itself, or the Dafny files under a folder, hidden folders and installed packages aside."""
    try:
        if path.is_dir():
            found = sorted(_files_under(path))
        elif path.exists():
            found = [path]
        else:
            found = []
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None
    if not found:
        raise UsageError(f"there is no .dfy file under {path}" if path.is_dir() else f"{path} does not exist")
    return found


def is_fragment(file: Path, errors: Iterable[Diagnostic], included: Container[Path], named: Container[Path]) -> bool:
    """Whether a file lacks only what its includer declares, and so is checked as a part of that alone.

    `included` is the files that some program includes. One that the user `named`, or that has a role, must stand alone.
    """
    if file in named or file.name.lower() in (SPEC, CANDIDATE, PROGRAM):
        return False
    only_lacks_names = {error.code for error in errors} == {"unknown-name"}
    return only_lacks_names and file.resolve() in included


def _files_under(top: Path) -> Iterator[Path]:
    """The Dafny files under a folder, following links but entering no folder twice.

    A folder that cannot be listed is given too, so that it is reported as unreadable and the rest is still read.
    """
    seen: set[str] = set()
    errors: list[OSError] = []
    for folder, folders, files in os.walk(top, onerror=errors.append, followlinks=True):
        # `os.walk` enters only what is left in `folders`.
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_THE_USERS)
        found = (Path(folder, name) for name in files if name.lower().endswith(".dfy"))
        yield from (file for file in found if not _is_pipe(file))
    yield from (Path(error.filename) for error in errors)


def _is_pipe(file: Path) -> bool:
    """Whether this is a named pipe. Opening one would wait for a writer."""
    try:
        return file.is_fifo()
    except OSError:
        return False
