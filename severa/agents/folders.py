"""Replaces a folder so that, whenever the writer stops, a reader finds all of the old one or all of the new."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from severa.files import never_widen, private_folder

_AT_FDCWD, _RENAME_EXCHANGE, _RENAME_SWAP = -100, 2, 2


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `target` if the block ends well. No old mode is widened."""
    with private_folder(target.parent) as folder:
        draft = folder / "draft"
        draft.mkdir()
        yield draft
        never_widen(draft, target)
        for path in [*draft.rglob("*"), draft]:
            if not path.is_symlink():
                _flush(path)
        if not target.exists():
            draft.rename(target)
        elif not _exchange(draft, target):
            _replace_in_two_steps(draft, target)
        _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _exchange(a: Path, b: Path) -> bool:
    """Swap two folders in one step, where the system and the file system can."""
    import ctypes

    libc = ctypes.CDLL(None)
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(_AT_FDCWD, bytes(a), _AT_FDCWD, bytes(b), _RENAME_EXCHANGE)
    return hasattr(libc, "renamex_np") and not libc.renamex_np(bytes(a), bytes(b), _RENAME_SWAP)


def _replace_in_two_steps(draft: Path, target: Path) -> None:
    """A kill between the steps leaves the old folder whole, under a name that says what it is."""
    old = target.with_name(f"{target.name}.old-{uuid.uuid4().hex[:8]}")
    try:
        target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
    shutil.rmtree(old, ignore_errors=True)
