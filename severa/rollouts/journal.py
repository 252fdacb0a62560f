"""Finished runs, written down as they end, so that a kill loses none. docs/scale.md gives the format."""

from __future__ import annotations

import json
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from severa.errors import UsageError
from severa.models.secrets import scrub_reply
from severa.rollouts.encoding import decode, encode
from severa.rollouts.work import Work
from severa.store import cache_folder, digest

JOURNAL_FORMAT = 1
_KEPT_SECONDS = 7 * 24 * 3600
_MOST_COMPLETE = 64


def journal_folder() -> Path:
    """Where evaluations keep theirs."""
    return cache_folder() / "journals"


class Journal:
    """The results of one list of items. Safe to use from many threads."""

    def __init__(self, path: Path, work: Work, items: Sequence[Any], warn: Callable[[str], None]) -> None:
        self.path, self._work, self._items, self._warn = path, work, items, warn
        self._lock, self._begun, self._warned = threading.Lock(), False, False

    def read(self) -> dict[int, Any]:
        """By position. A line that is torn, damaged or about another item is passed over, and its run is made again."""
        found = {}
        for line in self._lines():
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                entry = json.loads(line)
                if entry["format"] > JOURNAL_FORMAT:
                    raise UsageError(
                        f"{self.path} is a journal of format {entry['format']}, from a later severa\n"
                        "  help: upgrade severa, or discard it with `--restart`"
                    )
                item = self._items[position := entry["position"]]
                if position >= 0 and entry["check"] == self._check(item, entry["result"]):
                    found[position] = decode(entry["result"], self._work.known(item))
        return found

    def write(self, position: int, result: Any) -> None:
        """A run is worth more than its copy, so a failure to write only warns."""
        item = self._items[position]
        try:
            nodes = encode(result, self._work.known(item))
            entry = {"format": JOURNAL_FORMAT, "position": position, "check": self._check(item, nodes), "result": nodes}
            self._append(scrub_reply(json.dumps(entry, separators=(",", ":"))))
        except (OSError, TypeError) as error:
            with self._lock:
                first, self._warned = not self._warned, True
            if first:
                cause = getattr(error, "strerror", None) or error
                self._warn(f"warning: finished runs cannot be kept in {self.path.parent}: {cause}")

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _append(self, line: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, open(self.path, "a", encoding="ascii", opener=partial(os.open, mode=0o600)) as file:
            may_be_torn, self._begun = not self._begun and file.tell() > 0, True
            file.write("\n" * may_be_torn + line + "\n")

    def _lines(self) -> Iterator[bytes]:
        with suppress(OSError), self.path.open("rb") as file:
            yield from file

    def _check(self, item: Any, nodes: object) -> str:
        return digest(self._work.describe(item) + json.dumps(nodes))


class Journals:
    """Those of one pool. One that is complete stays until the pool closes, since its results may not be saved yet."""

    def __init__(self, folder: Path, restart: bool, warn: Callable[[str], None]) -> None:
        self._folder, self._restart, self._warn = folder, restart, warn
        self._opened: Counter[str] = Counter()
        self._complete: list[Journal] = []
        with suppress(OSError):
            for path in folder.glob("runs-*.jsonl"):
                if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    path.unlink()

    def open(self, fingerprint: str, work: Work, items: Sequence[Any]) -> Journal:
        """To read every item would slow quick evaluations, so the name holds two and each line checks its own."""
        key = digest(repr([fingerprint, len(items), work.describe(items[0]), work.describe(items[-1])]))[:32]
        self._opened[key] += 1  # what is asked for twice is run twice
        journal = Journal(self._folder / f"runs-{key}-{self._opened[key]}.jsonl", work, items, self._warn)
        if self._restart:
            journal.remove()
        return journal

    def completed(self, journal: Journal) -> None:
        self._complete.append(journal)
        if len(self._complete) > _MOST_COMPLETE:
            self._complete.pop(0).remove()

    def remove_complete(self) -> None:
        for journal in self._complete:
            journal.remove()
