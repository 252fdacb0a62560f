"""Files that a command writes for its user: checked before the work, and whole or untouched after it.

An output replaces only an earlier output of its kind, and never a file that the same command reads or also writes, or a
file of any bundle. It is no more readable than the command's inputs.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from severa.agents.bundle import bundle_contents
from severa.errors import UsageError
from severa.files import atomic_write, copy_mode, restrict
from severa.proof.files import is_bundle
from severa.runtime.public import dumps

STANDARD_INPUT = Path("/dev/stdin")
"""Stands for the input `-`, which a shell may have taken from a file."""
_HELP = "write somewhere else, so that it is not overwritten"
_OPENING_LENGTH = 100_000  # characters


@dataclass(frozen=True)
class OutputKind:
    """A kind of output: what a message calls it, and the test of whether severa wrote a file as one."""

    name: str
    recognises: Callable[[Path], bool]


def json_lines(name: str, *layouts: str) -> OutputKind:
    """Return the kind of JSON Lines file in which every row has the keys of one layout, in order, and no others.

    A layout is a list of keys with spaces between them.
    """
    known = [layout.split() for layout in layouts]

    def fits(line: bytes) -> bool:
        try:
            # Only the keys matter. Integers stay text, since Python refuses to read very long ones.
            return line.startswith(b"{") and list(json.loads(line, parse_int=str)) in known
        except (ValueError, RecursionError):
            return False

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return all(map(fits, file))

    return OutputKind(name, recognises)


def opening_with(name: str, pattern: str) -> OutputKind:
    """Return the kind of text file whose start matches a regular expression."""

    def recognises(path: Path) -> bool:
        with path.open(encoding="utf-8", errors="replace") as file:
            return re.match(pattern, file.read(_OPENING_LENGTH)) is not None

    return OutputKind(name, recognises)


@dataclass(frozen=True)
class OutputFile:
    """A file that a command is to write, and the files that it is made from. A folder stands for all that is in it."""

    path: Path
    kind: OutputKind
    inputs: Sequence[Path | None] = ()

    def check(self, *others: Path | None) -> None:
        """Refuse, before the work, a place that cannot be written or where something would be lost.

        `others` are the command's other outputs, and any further files that it reads.
        """
        path = self.path
        used = [*self.inputs, *others]
        with writing(path):
            if _is_stream(path):
                return
            _check_writable(path)
            check_not_used([path], used)
            if folder := _folder_holding(path, used):
                raise UsageError(f"{path} is in {folder}, which this command reads\n  help: {_HELP}")
            _check_not_in_a_bundle(path)
            self._check_kind()

    @contextmanager
    def replacing(self) -> Iterator[TextIO]:
        """Yield a draft, open for writing, which takes the file's place if the block ends well."""
        with writing(self.path):
            if self.path.exists() and not self.path.is_file():
                raise UsageError(f"{self.path} is not a plain file\n  help: name a new file")
            target = _real(self.path)
            with atomic_write(target) as draft:
                # Only a lone surrogate cannot be encoded, and its backslash form is its JSON form.
                with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                    yield file
                if target.exists():
                    self._check_kind()  # it may have come during the work
                    copy_mode(target, draft)
                restrict(draft, self.inputs)

    def write_lines(self, forms: Iterable[Any]) -> None:
        """Write JSON Lines to the file, or to a stream such as /dev/stderr."""
        with writing(self.path):
            opened = self.path.open("a", encoding="utf-8") if _is_stream(self.path) else self.replacing()
            with opened as file:
                file.writelines(f"{dumps(form, plain=True)}\n" for form in forms)

    def _check_kind(self) -> None:
        """Refuse to replace a file that has contents, unless it is an earlier output of this kind."""
        if self.path.exists() and self.path.stat().st_size and not self.kind.recognises(self.path):
            raise UsageError(
                f"{self.path} exists and is not {self.kind.name}\n"
                "  help: name another file, or delete this one if it is not needed"
            )


def check_not_used(outputs: Iterable[Path], used: Iterable[Path | None]) -> None:
    """Refuse files or folders that are, or that hold, one of the paths `used`, by whatever name or link."""
    taken: dict[object, Path] = {}  # each used path, by its own identity and by that of every folder above it
    for path in filter(None, used):
        for place in (path, *_real(path).parents):
            taken[_identity(place)] = path
    for output in outputs:
        if clash := taken.get(_identity(output)):
            verb = "is" if _identity(output) == _identity(clash) else "holds"
            alias = "" if clash == output else f" ({clash})"
            raise UsageError(f"{output} {verb} the input, or another output, of this command{alias}\n  help: {_HELP}")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write at `path` into a `UsageError`."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None


def _check_writable(path: Path) -> None:
    real = _real(path)
    if real.is_dir():
        raise UsageError(f"cannot write {path}: {path} is not a plain file")
    above = next(folder for folder in real.parents if folder.exists())
    if not above.is_dir():
        raise UsageError(f"cannot write {path}: {above} is not a folder")
    if not all(os.access(place, os.W_OK) for place in (real, above) if place.exists()):
        raise UsageError(f"cannot write {path}: permission denied")


def _check_not_in_a_bundle(path: Path) -> None:
    # The path may be a link that leads into a bundle, or a bundle's own link that leads out of it.
    link = _real(path.parent) / path.name
    for folder in filter(is_bundle, {*_real(path).parents, *link.parents}):
        contents = bundle_contents(folder)
        if _identity(path) in map(_identity, contents) or _folder_holding(path, contents):
            raise UsageError(f"{path} is a file of the bundle {folder}\n  help: {_HELP}")


def _folder_holding(path: Path, folders: Iterable[Path | None]) -> Path | None:
    """Return the one of these folders that the file is in, if the file exists."""
    if not path.exists():
        return None
    above = {_identity(folder) for folder in _real(path).parents}
    return next((folder for folder in folders if folder and _identity(folder) in above), None)


def _identity(path: Path) -> object:
    """Return a value that is equal for all names of one file, whether or not it exists yet."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return _real(path)
    return status.st_dev, status.st_ino


def _real(path: Path) -> Path:
    """Return the path with its links followed, as far as it exists."""
    try:
        return Path(os.path.realpath(path))
    except ValueError:  # a name that no file can have
        return path


def _is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or one of the process's own streams, where writing replaces nothing."""
    if not path.exists() or path.is_dir():
        return False
    return not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd"))
