"""Writes files and folders atomically, with permissions no wider than those of their sources or of what they replace.

A file is drafted in a private folder, given its mode there, and only then put in its place.
"""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ALL_PERMISSIONS = 0o777

# From <fcntl.h> and <stdio.h>: Linux's `renameat2` and macOS's `renamex_np` can swap two paths.
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_RENAME_SWAP = 2


@contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a draft to write, which replaces `path` in one step if the block ends well. Raises OSError.

    Readers see the old file or the new one, whenever the writer is killed. Only its owner can read a `private` file.
    """
    with private_folder(path.parent) as folder:
        draft = folder / path.name
        yield draft
        if private:
            draft.chmod(stat.S_IRUSR | stat.S_IWUSR)
        draft.replace(path)


@contextmanager
def atomic_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, which replaces `target` if the block ends well. Raises OSError.

    Readers see all of the old folder or all of the new, whenever the writer stops. No old mode is widened.
    """
    with private_folder(target.parent) as folder:
        draft = folder / "draft"
        draft.mkdir()
        yield draft
        never_widen(draft, target)
        # The contents reach the disk before the rename does, or a power cut could leave empty files in place.
        for path in [*draft.rglob("*"), draft]:
            if not path.is_symlink():
                _flush(path)
        if not target.exists():
            draft.rename(target)
        elif not _exchange(draft, target):
            _replace_in_two_steps(draft, target)
        _flush(target.parent)


@contextmanager
def private_folder(above: Path) -> Iterator[Path]:
    """Yield a hidden folder for drafts inside `above`, which only its owner can enter."""
    above.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".severa-", dir=above, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def restrict(path: Path, sources: Iterable[Path | None], *, by_folders: bool = True) -> None:
    """Close a file, or a folder and its files, to the group or to others if they cannot read all of the `sources`.

    A source that is a folder stands for its files. With `by_folders`, one is private too if it lies in a private folder
    that `path` is not in.
    """
    group = path.stat().st_gid
    shared_folders = set(path.resolve().parents)
    allowed = _ALL_PERMISSIONS
    source_files = (file for place in sources if place for file in _tree(place))
    for source in source_files:
        with suppress(OSError, ValueError):  # a place where an input might have been
            allowed &= _audience(source, group)
            if by_folders:
                for folder in set(source.resolve().parents) - shared_folders:
                    allowed &= _audience(folder, group)
        if allowed == stat.S_IRWXU:  # It is already private, so no further source can narrow it.
            break
    if allowed == _ALL_PERMISSIONS:
        return
    for file in _tree(path):
        if file == path or not file.is_symlink():
            _narrow(file, allowed)


def copy_mode(original: Path, copy: Path) -> None:
    """Give a file the mode of another, whatever the umask."""
    copy.chmod(_mode_in_group(original, copy.stat().st_gid))


def never_widen(draft: Path, old: Path) -> None:
    """Take from a file, or from a folder and its files, each permission that its namesake in `old` lacks."""
    for file in _tree(draft):
        earlier = old / file.relative_to(draft)
        if not file.is_symlink() and earlier.exists():
            _narrow(file, _mode_in_group(earlier, file.stat().st_gid))


def _audience(path: Path, group: int) -> int:
    """Return every permission for the owner, and for the group or others if they can read the file or the folder."""
    mode = _mode_in_group(path, group)
    group_needs, others_need = (stat.S_IXGRP, stat.S_IXOTH) if path.is_dir() else (stat.S_IRGRP, stat.S_IROTH)
    audience = stat.S_IRWXU
    if mode & group_needs:
        audience |= stat.S_IRWXG
    if mode & others_need:
        audience |= stat.S_IRWXO
    return audience


def _mode_in_group(path: Path, group: int) -> int:
    """Return the file's mode as it would be for a file of `group`, which does not get what another group had."""
    status = path.stat()
    mode = stat.S_IMODE(status.st_mode)
    if status.st_gid == group:
        return mode
    # To the old file, the new group's members may be mere others. So they keep only what the group and others both had.
    others_as_group = (mode & stat.S_IRWXO) << 3
    return (mode & ~stat.S_IRWXG) | (mode & others_as_group)


def _narrow(path: Path, allowed: int) -> None:
    """Take from a file each permission that is not `allowed`."""
    mode = stat.S_IMODE(path.stat().st_mode)
    excess = mode & _ALL_PERMISSIONS & ~allowed
    if excess:
        path.chmod(mode & ~excess)


def _tree(top: Path) -> Iterator[Path]:
    """Yield a path and, if it is a folder, all that is under it."""
    yield top
    if os.path.isdir(top):  # noqa: PTH112 (never raises)
        yield from top.rglob("*")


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
    """Move the old folder aside, and then the new one in.

    A kill between the steps leaves the old folder whole, under a name that says what it is.
    """
    old = target.with_name(f"{target.name}.old-{os.urandom(4).hex()}")
    try:
        target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
    shutil.rmtree(old, ignore_errors=True)
