"""Journals of finished rollouts, written as they end so that a kill loses none.

docs/guide/evaluation.md gives the format.
"""

from __future__ import annotations

import json
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from severa.errors import UsageError
from severa.models.secrets import scrub_reply
from severa.progress import log
from severa.rollouts.datasets import AnyDataset
from severa.rollouts.encoding import decode, encode
from severa.rollouts.records import Rollout
from severa.store import cache_folder, digest

JOURNAL_FORMAT = 1
_KEPT_SECONDS = 7 * 24 * 3600
_MOST_COMPLETE = 64
"""An executor that runs batch after batch keeps only so many of their journals."""


def journal_folder() -> Path:
    """The folder in which evaluations keep their journals."""
    return cache_folder() / "journals"


class Journal:
    """The rollouts of one batch, whose `runs` are each an item and a trial's number. Safe to use from many threads."""

    def __init__(self, path: Path, dataset: AnyDataset, runs: Sequence[tuple[Any, int]]) -> None:
        self.path = path
        self._dataset = dataset
        self._runs = runs
        self._lock = threading.Lock()
        self._has_appended = False
        self._has_warned = False

    def read(self) -> dict[int, Any]:
        """The rollouts by position. A line that is torn, damaged or about another item is passed over."""
        rollouts = {}
        for line in self._lines():
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                entry = json.loads(line)
                if entry["format"] > JOURNAL_FORMAT:
                    raise UsageError(
                        f"{self.path} is a journal of format {entry['format']}, from a later severa\n"
                        "  help: upgrade severa, or discard it with `--restart`"
                    )
                position, nodes = entry["position"], entry["result"]
                if position >= 0 and entry["check"] == self._checksum(position, nodes):
                    item, _ = self._runs[position]
                    rollouts[position] = decode(nodes, known=[item])
        return rollouts

    def write(self, position: int, rollout: Rollout) -> None:
        """Add a rollout. A run is worth more than its copy, so a failure to write only warns, and only once."""
        item, _ = self._runs[position]
        try:
            nodes = encode(rollout, known=[item])
            checksum = self._checksum(position, nodes)
            entry = {"format": JOURNAL_FORMAT, "position": position, "check": checksum, "result": nodes}
            self._append(scrub_reply(json.dumps(entry, separators=(",", ":"))))
        except (OSError, TypeError) as error:
            self._warn_once(error)

    def remove(self) -> None:
        """Delete the file, if there is one."""
        with suppress(OSError):
            self.path.unlink()

    def _append(self, line: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # It holds the runs' inputs and replies, so only its owner may read it.
        with self._lock, open(self.path, "a", encoding="ascii", opener=partial(os.open, mode=0o600)) as file:
            if not self._has_appended and file.tell() > 0:
                line = f"\n{line}"  # an earlier process may have been killed in the middle of its last line
            self._has_appended = True
            file.write(f"{line}\n")

    def _warn_once(self, error: Exception) -> None:
        with self._lock:
            if self._has_warned:
                return
            self._has_warned = True
        cause = getattr(error, "strerror", None) or error
        log.info(f"warning: finished runs cannot be kept in {self.path.parent}: {cause}")

    def _lines(self) -> Iterator[bytes]:
        with suppress(OSError), self.path.open("rb") as file:
            yield from file

    def _checksum(self, position: int, nodes: object) -> str:
        """A digest of a line's item and rollout, so that neither a changed item nor a damaged rollout is resumed."""
        return digest(self._dataset.describe(*self._runs[position]) + json.dumps(nodes))


class JournalFolder:
    """The journals of one executor. Opening it deletes those that are a week old."""

    def __init__(self, folder: Path, *, restart: bool) -> None:
        self._folder = folder
        self._restart = restart
        self._times_opened: Counter[str] = Counter()
        self._complete: list[Journal] = []
        with suppress(OSError):
            for path in folder.glob("runs-*.jsonl"):
                if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    path.unlink()

    def open(self, fingerprint: str, dataset: AnyDataset, runs: Sequence[tuple[Any, int]]) -> Journal:
        """The journal of a batch of one or more runs. A batch that is asked for twice gets two, and is run twice."""
        # To read every item would slow quick evaluations, so the name holds two, and each line checks its own.
        first = dataset.describe(*runs[0])
        last = dataset.describe(*runs[-1])
        key = digest(repr([fingerprint, len(runs), first, last]))[:32]
        self._times_opened[key] += 1
        journal = Journal(self._folder / f"runs-{key}-{self._times_opened[key]}.jsonl", dataset, runs)
        if self._restart:
            journal.remove()
        return journal

    def mark_complete(self, journal: Journal) -> None:
        """Note that a batch is done. Its journal stays for now, since the caller may not have saved the results yet."""
        self._complete.append(journal)
        if len(self._complete) > _MOST_COMPLETE:
            self._complete.pop(0).remove()

    def remove_complete(self) -> None:
        """Delete the journals of the batches that are done."""
        for journal in self._complete:
            journal.remove()
