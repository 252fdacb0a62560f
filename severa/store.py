"""What severa's caches share: their folder, and entries that are either whole or absent."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any


def cache_folder(chosen: str | os.PathLike[str] | None = None) -> Path:
    """The folder chosen, else the one that SEVERA_CACHE names, else the user's."""
    if not (folder := chosen or os.environ.get("SEVERA_CACHE")):
        import platformdirs

        folder = platformdirs.user_cache_path("severa")
    return Path(folder).expanduser().absolute()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class Store:
    """One file of JSON for each key, which is a digest. Any number of processes may share a store, or be killed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, key: str) -> Any:
        """None if the entry is missing, damaged, another key's or another user's."""
        try:
            with self._path(key).open(encoding="ascii") as file:
                if os.name == "posix" and os.fstat(file.fileno()).st_uid != os.geteuid():
                    return None
                checksum, _, body = file.read().partition("\n")
            return json.loads(body) if checksum == digest(key + body) else None
        except (OSError, ValueError):
            return None

    def write(self, key: str, value: object) -> None:
        """Raises OSError."""
        from severa.files import atomic_write  # whose imports a run that only reads need not wait for

        body = json.dumps(value)
        with atomic_write(self._path(key), private=True) as draft:
            draft.write_text(f"{digest(key + body)}\n{body}", encoding="ascii")

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key
