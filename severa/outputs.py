"""Files that a command writes for its user: checked before the work, and whole or untouched after it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from severa.errors import UsageError


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse a file that could not be written, or that is one of the command's own inputs."""
    with writing(path):
        if any(given and given.exists() and path.exists() and path.samefile(given) for given in inputs):
            raise UsageError(f"{path} is the input, and writing there would overwrite it\n  help: name another file")
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
        if nearest.is_dir() == (nearest == path):
            raise UsageError(f"cannot write {path}: {nearest} is not a {'plain file' if nearest == path else 'folder'}")
        if not os.access(nearest, os.W_OK):
            raise UsageError(f"cannot write {path}: permission denied")


@contextmanager
def replacing_file(path: Path) -> Iterator[TextIO]:
    """Yields a draft, which takes the place of `path` if the block ends well."""
    with writing(path):
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a plain file\n  help: name a new file")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".severa-{os.getpid()}-{path.name[:100]}")
        try:
            # Only a lone surrogate cannot be encoded, and its backslash form is its JSON form.
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None
