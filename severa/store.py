"""What severa's caches share: their folder, their hash, and a key-value store whose entries are whole or absent."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any


def cache_folder(chosen: str | os.PathLike[str] | None = None) -> Path:
    """Return the folder of severa's caches: the one chosen, else the one that SEVERA_CACHE names, else the user's."""
    folder = chosen or os.environ.get("SEVERA_CACHE")
    if not folder:
        import platformdirs

        folder = platformdirs.user_cache_path("severa")
    return Path(folder).expanduser().absolute()


def digest(text: str) -> str:
    """Return the SHA-256 of any text, in hexadecimal."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class Store:
    """A key-value store on disk, with one file of JSON for each key.

    A key is a `digest`. Any number of processes may share a store, or be killed while they write to it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, key: str) -> Any:
        """Return the key's value, or None if the entry is missing, damaged, another key's or another user's."""
        try:
            with self._path(key).open(encoding="ascii") as file:
                # An entry can say that a program is proved, so one that another user planted is not believed.
                if os.name == "posix" and os.fstat(file.fileno()).st_uid != os.geteuid():
                    return None
                checksum, _, body = file.read().partition("\n")
            return json.loads(body) if checksum == digest(key + body) else None
        except (OSError, ValueError):
            return None

    def write(self, key: str, value: object) -> None:
        """Store a JSON value, where only this user can read it. Raises OSError."""
        from severa.files import atomic_write  # whose imports a run that only reads need not wait for

        body = json.dumps(value)
        with atomic_write(self._path(key), private=True) as draft:
            draft.write_text(f"{digest(key + body)}\n{body}", encoding="ascii")

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key
