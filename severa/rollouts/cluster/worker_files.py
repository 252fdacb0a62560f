"""The files on a Ray worker: its scratch folder, and in it the files of jobs and copies of models' folders."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from severa.errors import ModelError
from severa.models.local.chat import locate
from severa.rollouts.fingerprint import files_key
from severa.store import digest

_PREFIX = "severa-worker-"
_SECONDS_TO_LOCK = 60
"""A younger folder is left alone, since its worker may not have locked it yet."""
_CHUNK_BYTES = 64 * 2**20


class FileChunk(NamedTuple):
    """The bytes at an offset in a file."""

    name: str
    offset: int
    data: bytes


class ModelFolder(NamedTuple):
    """An `hf:` model in a folder of the driver's. A worker that cannot see that very folder is sent a copy."""

    path: str
    version: str

    def chunks(self) -> Iterator[FileChunk]:
        """On the driver, read the folder's files, in order."""
        try:
            for path in sorted(Path(self.path).iterdir()):
                if path.is_file() and not path.name.startswith("."):
                    with path.open("rb") as file:
                        for offset in range(0, path.stat().st_size, _CHUNK_BYTES):
                            yield FileChunk(path.name, offset, file.read(_CHUNK_BYTES))
        except OSError as error:
            raise ModelError(f"`hf:{self.path}` cannot be read: {error.strerror}") from None

    def is_visible(self) -> bool:
        """Whether this machine has the same version at the same path, as on a shared disk."""
        with suppress(ModelError):
            return locate(self.path, Path()) == self
        return False

    def copy_in(self, scratch: Path) -> Path:
        """Where a worker keeps its copy."""
        return scratch / f"model-{digest(repr(tuple(self)))[:16]}"

    def write(self, scratch: Path, chunk: FileChunk) -> None:
        """On a worker, add the next chunk to the copy."""
        folder = self.copy_in(scratch)
        folder.mkdir(exist_ok=True)
        with (folder / chunk.name).open("ab" if chunk.offset else "wb") as file:
            file.write(chunk.data)


def new_scratch() -> Path:
    """Make a worker's folder, which is locked for as long as this process lives.

    A worker that is killed cannot remove its folder, so this removes those on this machine that nobody has locked.
    """
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    if sys.platform != "win32":
        with suppress(OSError):
            _lock(folder)
        for other in folder.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - _SECONDS_TO_LOCK:
                    descriptor = _lock(other)
                    shutil.rmtree(other, ignore_errors=True)
                    os.close(descriptor)
    return folder


def install_files(scratch: Path, files: Mapping[str, bytes]) -> Path:
    """Write a job's files into a folder, put that first on `sys.path` in place of any other job's, and return it.

    Modules stay imported for as long as the files are the same, and so do the models that they have loaded.
    """
    folder = scratch / files_key(files)[:16]
    if not folder.exists():
        folder.mkdir()
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    if sys.path[0] != str(folder):
        sys.path[:] = [str(folder), *(entry for entry in sys.path if not entry.startswith(str(scratch)))]
        for name, module in list(sys.modules.items()):
            # Through `__dict__`, since to ask a lazy module for an attribute would import it.
            source = getattr(module, "__dict__", {}).get("__file__")
            if str(source).startswith(str(scratch)):
                del sys.modules[name]
    return folder


def _lock(folder: Path) -> int:
    """Lock a folder until the descriptor that this returns is closed. Raises OSError if another holds the lock."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
