"""The folder that `severa route` writes. Each question's runs are kept as they end, so a stopped command resumes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from severa.agents.origins import Origins
from severa.errors import UsageError
from severa.files import never_widen, private_folder
from severa.rollouts.memo import Memo
from severa.store import digest

_RUNS = "runs-v1"


class RouterFolder:
    """Holds the fitted routers, any tuned adapter, the table, and the memo of runs.

    Args:
        path: The folder, which is made if it is missing. It must be empty, or an earlier one of this kind.
        setup: All that a run depends on beside its question, as JSON. Runs of another setup are not found.
    """

    def __init__(self, path: Path, setup: object) -> None:
        self.path = path
        self.runs = Memo(path / _RUNS, scope=json.dumps(setup), on_write_error=self._refuse)
        with self.writing():
            if path.is_dir() and any(path.iterdir()) and not (path / _RUNS).is_dir():
                raise UsageError(f"{path} holds other files\n  help: name a new folder with `--out`")
            (path / _RUNS).mkdir(parents=True, exist_ok=True)

    def adapter_path(self, *made_from: object) -> Path:
        """The place of the adapter that this setup makes from these things. One that is there is not tuned again."""
        return self.path / f"adapter-{digest(self.runs.scope + repr(made_from))[:12]}"

    def write(self, files: Mapping[str, bytes], origins: Origins) -> None:
        """Write files. All are drafted before any takes an old one's place, so a full disk costs no fitted router."""
        with self.writing(), private_folder(self.path) as drafts:
            for name, data in files.items():
                origins.write(drafts, name, data)
                never_widen(drafts / name, self.path / name)
            for name in files:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (drafts / name).replace(self.path / name)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn the system's refusal to write in the folder into a `UsageError`."""
        try:
            yield
        except OSError as error:
            self._refuse(error)

    def _refuse(self, error: OSError) -> NoReturn:
        raise UsageError(f"cannot write in {self.path}: {error.strerror or error}") from None
