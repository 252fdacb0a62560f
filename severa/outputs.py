"""Files that a command writes for its user: checked before the work, and whole or untouched after it.

No output may replace a file that the same command reads or also writes, or a file of any bundle.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from severa.agents.bundle import bundle_contents, is_bundle
from severa.errors import UsageError
from severa.runtime.public import dumps

STANDARD_INPUT = Path("/dev/stdin")
"""Stands for the input `-`, which a shell may have taken from a file."""
_HELP = "write somewhere else, so that it is not overwritten"


def check_output(path: Path, *used: Path | None) -> None:
    """Refuse a file that could not be written, that is a bundle's, or that is among those `used`.

    Those are the command's inputs and its other outputs. A folder stands for all the files that are in it.
    """
    with writing(path):
        if not _is_stream(path):
            _check_writable(path)
            check_not_used([path], used)
            if folder := _holder(path, used):
                raise UsageError(f"{path} is in {folder}, which this command reads\n  help: {_HELP}")
            _check_not_in_a_bundle(path)


def check_not_used(outputs: Iterable[Path], used: Iterable[Path | None]) -> None:
    """Refuse files or folders that are, or that hold, one of the paths `used`, by whatever name or link."""
    taken = {_identity(place): path for path in filter(None, used) for place in (path, *_real(path).parents)}
    for output in outputs:
        if path := taken.get(_identity(output)):
            verb = "is" if _identity(output) == _identity(path) else "holds"
            alias = "" if path == output else f" ({path})"
            raise UsageError(f"{output} {verb} the input, or another output, of this command{alias}\n  help: {_HELP}")


@contextmanager
def replacing_file(path: Path) -> Iterator[TextIO]:
    """Yields a draft, which takes the place and the mode of the file at `path` if the block ends well."""
    with writing(path):
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a plain file\n  help: name a new file")
        target = _real(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".severa-{os.getpid()}-{target.name[:100]}")
        try:
            # Only a lone surrogate cannot be encoded, and its backslash form is its JSON form.
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_lines(path: Path, forms: Iterable[Any]) -> None:
    """Write JSON Lines to a file, or to a stream such as /dev/stderr."""
    with writing(path), path.open("a", encoding="utf-8") if _is_stream(path) else replacing_file(path) as file:
        file.writelines(f"{dumps(form, plain=True)}\n" for form in forms)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write at `path` into a `UsageError`."""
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
    for folder in filter(is_bundle, {*_real(path).parents, *_real(path.parent).joinpath(path.name).parents}):
        contents = bundle_contents(folder)
        if _identity(path) in map(_identity, contents) or _holder(path, contents):
            raise UsageError(f"{path} is a file of the bundle {folder}\n  help: {_HELP}")


def _holder(path: Path, folders: Iterable[Path | None]) -> Path | None:
    """The one of these folders that the file is in, if the file exists."""
    above = {_identity(folder) for folder in _real(path).parents} if path.exists() else set()
    return next((folder for folder in folders if folder and _identity(folder) in above), None)


def _identity(path: Path) -> object:
    """Equal for all names of one file, whether or not it exists yet."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return _real(path)
    return status.st_dev, status.st_ino


def _real(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except ValueError:  # a name that no file can have
        return path


def _is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or one of the process's own streams, where writing replaces nothing."""
    if not path.exists() or path.is_dir():
        return False
    return not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd"))
