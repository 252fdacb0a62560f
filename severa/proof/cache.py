"""What Dafny has found, kept on disk."""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from severa.store import Store, cache_folder, digest

_PACKAGE = Path(__file__).resolve().parent.parent
_DECIDING_CODE = ("lang", "library", "logic", "runtime", "proof", "analysis", "diagnose")


class VerdictCache:
    """Entries are found by a subject, which is any JSON. Another build of severa sees none of them."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = cache_folder(folder)
        self._store = Store(self.folder / "verdicts")

    def get(self, *subject: object) -> Any:
        return self._store.read(_key(subject))

    def put(self, value: object, *subject: object) -> None:
        """A cache that cannot be written costs only time."""
        with suppress(OSError):
            self._store.write(_key(subject), value)

    def tree_around(self, paths: Iterable[Path]) -> Path | None:
        """The checked folder or repository that this cache is in, if any. Whoever writes there could forge a proof."""
        folders = [self.folder, Path(os.path.realpath(self.folder / "verdicts"))]
        home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (`Path.home` raises if there is none)
        for path in (Path(os.path.realpath(path)) for path in paths):
            repository = next((above for above in (path, *path.parents) if os.path.lexists(above / ".git")), None)
            implied = [tree for tree in (repository, path.parent if path.is_file() else None) if tree]
            # A file in the home folder, or a repository of its settings, does not make all of it a checked tree.
            for tree in (path, *(tree for tree in implied if not home.is_relative_to(tree))):
                if any(folder.is_relative_to(tree) for folder in folders):
                    return tree
        return None


def _key(subject: object) -> str:
    return digest(json.dumps([_own_code(), subject]))


@functools.cache
def _own_code() -> str:
    """A digest of the code between a file and its verdict, Dafny's command line included."""
    from severa.version import __version__

    code = hashlib.sha256(__version__.encode())
    for path in sorted(path for name in _DECIDING_CODE for path in (_PACKAGE / name).rglob("*")):
        if path.suffix in (".py", ".json"):
            code.update(hashlib.sha256(path.read_bytes()).digest())
    return code.hexdigest()
