"""Writing files: atomically, and with permissions no wider than those of their sources or of the file they replace.

A file is drafted in a private folder, given its mode there, and only then put in its place.
"""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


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
def private_folder(above: Path) -> Iterator[Path]:
    """A hidden folder for drafts, which only its owner can enter."""
    above.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".severa-", dir=above, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def restrict(path: Path, sources: Iterable[Path | None], *, by_folders: bool = True) -> None:
    """Close a file, or a folder and its files, to the group or to others if they cannot read all of the `sources`.

    A source that is a folder stands for its files. With `by_folders`, one is private too if it lies in a private folder
    that `path` is not in.
    """
    group, mode, shared = path.stat().st_gid, 0o777, set(path.resolve().parents)
    for source in (file for place in filter(None, sources) for file in _tree(place)):
        with suppress(OSError, ValueError):  # a place where an input might have been
            mode &= _audience(source, group)
            for folder in set(source.resolve().parents) - shared if by_folders else ():
                mode &= _audience(folder, group)
        if mode == stat.S_IRWXU:
            break
    for file in _tree(path) if mode != 0o777 else ():
        if file == path or not file.is_symlink():
            _narrow(file, mode)


def copy_mode(original: Path, copy: Path) -> None:
    """Give a file the mode of another, whatever the umask."""
    copy.chmod(_mode_in_group(original, copy.stat().st_gid))


def never_widen(draft: Path, old: Path) -> None:
    """Take from a file, or from a folder and its files, each permission that its namesake in `old` lacks."""
    for file in _tree(draft):
        if not file.is_symlink() and (earlier := old / file.relative_to(draft)).exists():
            _narrow(file, _mode_in_group(earlier, file.stat().st_gid))


def _audience(path: Path, group: int) -> int:
    """Every permission for the owner, and for the group or others if they can read the file or enter the folder."""
    mode, needed = _mode_in_group(path, group), stat.S_IXOTH if path.is_dir() else stat.S_IROTH
    return stat.S_IRWXU | (stat.S_IRWXG if mode & needed << 3 else 0) | (stat.S_IRWXO if mode & needed else 0)


def _mode_in_group(path: Path, group: int) -> int:
    """The file's mode, as it would be for a file of `group`, which does not get what another group was allowed."""
    status = path.stat()
    mode = stat.S_IMODE(status.st_mode)
    if status.st_gid == group:
        return mode
    return mode & ~stat.S_IRWXG | mode & (mode & stat.S_IRWXO) << 3


def _narrow(path: Path, allowed: int) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if excess := mode & 0o777 & ~allowed:
        path.chmod(mode & ~excess)


def _tree(top: Path) -> Iterator[Path]:
    yield top
    if os.path.isdir(top):  # noqa: PTH112 (never raises)
        yield from top.rglob("*")
