"""The folder that `severa route` writes. Each question's runs are kept as they end, so a stopped command resumes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from severa.agents.origins import Origins
from severa.errors import UsageError
from severa.files import never_widen, private_folder
from severa.learn.router.grid import Record
from severa.store import Store, digest

_RUNS = "runs-v1"


class Journal:
    """`setup` is all that a run depends on, beside its question."""

    def __init__(self, folder: Path, setup: object) -> None:
        self.folder, self._setup, self._store = folder, json.dumps(setup), Store(folder / _RUNS)
        with self.writing():
            if folder.is_dir() and any(folder.iterdir()) and not (folder / _RUNS).is_dir():
                raise UsageError(f"{folder} holds other files\n  help: name a new folder with `--out`")
            (folder / _RUNS).mkdir(parents=True, exist_ok=True)

    def key(self, *what: object) -> str:
        return digest(self._setup + repr(what))

    def has(self, key: str) -> bool:
        return self._store.read(key) is not None

    def kept(self, key: str, make: Callable[[], Record]) -> Record:
        """A run that ended in an error is tried again next time."""
        if (record := self._store.read(key)) is None:
            record = json.loads(json.dumps(make()))
            runs = [run for row in record.get("runs", [[record]]) for run in row]
            if not any(run["error"] for run in runs):
                with self.writing():
                    self._store.write(key, record)
        return dict(record)

    def write(self, files: Mapping[str, bytes], origins: Origins) -> None:
        """All the files are written before any takes an old one's place, so a full disk costs no fitted router."""
        with self.writing(), private_folder(self.folder) as drafts:
            for name, data in files.items():
                origins.write(drafts, name, data)
                never_widen(drafts / name, self.folder / name)
            for name in files:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (drafts / name).replace(self.folder / name)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot write in {self.folder}: {error.strerror or error}") from None
