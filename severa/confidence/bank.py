"""The experience bank: graded answers, by call site. docs/confidence.md gives its format."""

from __future__ import annotations

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from severa.confidence.embedding import BUILT_IN, open_embedder
from severa.confidence.index import MOST_READ, Index
from severa.confidence.records import Case, Record, example_of
from severa.confidence.space import FEWEST_TO_FIT, features
from severa.confidence.storage import connected, create_tables, made_with, packed, transaction, unpacked
from severa.errors import DataError, UsageError

NEIGHBOURS = 50
_REFIT_AFTER = 0.25
"""The share of a site's records that may change before its space is fitted again, so that adding stays linear."""
_EMBEDDED_AT_ONCE = 500
_CASE = "site, task, answer, reflection, stated, reasoning"


@dataclass(frozen=True)
class Tally:
    records: int = 0
    correct: int = 0
    source: str = ""
    """The models that gave, and reflected on, the latest of them."""

    @property
    def can_be_fitted(self) -> bool:
        return self.records >= FEWEST_TO_FIT and 0 < self.correct < self.records


class Bank:
    """Opens the file, or makes it. Any number of threads and processes may read it and add to it.

    `embedder` is `built-in` or `hf:` and a sentence-transformers model. A bank keeps the one that it was made with.
    """

    def __init__(self, path: str | os.PathLike[str], embedder: str | None = None) -> None:
        self.path = Path(path).absolute()
        found = None
        if os.path.isfile(self.path):  # noqa: PTH113 (`Path.is_file` raises for a name that is too long)
            with transaction(self.path) as database:
                found = made_with(database, self.path)
        self.embedder = found[0] if found else embedder or BUILT_IN
        self._embed = open_embedder(self.embedder)
        made, width = found or self._create()
        if made != (embedder or self.embedder):
            raise UsageError(f"{path} was made with the embedder `{made}`\n  help: use that, or name a new bank")
        self._index = Index(width)

    def __len__(self) -> int:
        return sum(tally.records for tally in self.tallies().values())

    def tallies(self) -> dict[str, Tally]:
        with transaction(self.path) as database:
            rows = database.execute("SELECT site, records, correct, source FROM sites")
            return {site: Tally(*rest) for site, *rest in rows}

    def add(self, records: Iterable[Record], source: str = "") -> None:
        """All of them or none. A record replaces an earlier one of the same example, task and answer."""
        fresh = {(record.case.site, _identity(record)): record for record in records}
        cases, blobs = [record.case for record in fresh.values()], list[bytes]()
        for start in range(0, len(cases), _EMBEDDED_AT_ONCE):
            blobs += packed(features(cases[start : start + _EMBEDDED_AT_ONCE], self._embed))
        sites: dict[str, list[tuple[bytes, Record, bytes]]] = {}
        for ((site, identity), record), blob in zip(fresh.items(), blobs, strict=True):
            sites.setdefault(site, []).append((identity, record, blob))
        with transaction(self.path, writing=True) as database:
            for site, entries in sites.items():
                self._add(database, site, entries)
                database.execute("UPDATE sites SET source = ? WHERE site = ?", (source, site))

    def nearest(self, case: Case, count: int = NEIGHBOURS, *, most_read: int = MOST_READ) -> list[Record]:
        """The records of the case's site that are most like it, in order, among the `most_read` that lie closest."""
        # Rounded as the records are, so that a case meets its own record exactly.
        row, found = unpacked(packed(features([case], self._embed)), self._index.width), []
        with transaction(self.path) as database:
            for id in self._index.nearest(database, case.site, row, count, most_read):
                query = f"SELECT {_CASE}, correct, lesson, example FROM records WHERE id = ?"
                [(*told, correct, lesson, example)] = database.execute(query, (id,))
                found.append(Record(Case(*told), bool(correct), lesson, example))
        return found

    def without(self, examples: Iterable[str], path: Path) -> Bank:
        """A copy at `path` that knows nothing of these examples: its spaces too are fitted without them."""
        with connected(self.path) as source, connected(path.absolute(), "rwc") as target:
            source.backup(target)
        copy = Bank(path)
        copy._embed = self._embed
        with transaction(copy.path, writing=True) as database:
            query = "SELECT id, site, correct FROM records WHERE example = ?"
            gone = [row for example in set(examples) for row in database.execute(query, (example,))]
            _remove(database, gone)
            for site in {site for _, site, _ in gone}:
                copy._refit(database, site)
        return copy

    def _create(self) -> tuple[str, int]:
        width = self._embed([""]).shape[1]  # first, so that an embedder that cannot run leaves no file
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            raise DataError(f"cannot make a bank at {self.path}: {getattr(error, 'strerror', error)}") from None
        with transaction(self.path, writing=True, mode="rwc") as database:
            if not (found := made_with(database, self.path)):  # another process may have come first
                create_tables(database, self.embedder, width)
        return found or (self.embedder, width)

    def _add(self, database: sqlite3.Connection, site: str, entries: Sequence[tuple[bytes, Record, bytes]]) -> None:
        database.execute("INSERT OR IGNORE INTO sites (site) VALUES (?)", (site,))
        before, ids = _tally(database, site), []
        query = "SELECT id, site, correct FROM records WHERE site = ? AND identity = ?"
        _remove(database, [row for identity, _, _ in entries for row in database.execute(query, (site, identity))])
        columns = f"identity, example, correct, {_CASE}, lesson, features"
        for identity, record, blob in entries:
            values = (identity, _example(record), int(record.correct), *vars(record.case).values(), record.lesson, blob)
            ids.append(
                database.execute(f"INSERT INTO records ({columns}) VALUES (?{', ?' * 10})", values).lastrowid or 0
            )
        _count(database, site, len(entries), sum(int(record.correct) for _, record, _ in entries))
        [(changes_left,)] = database.execute("SELECT changes_left FROM sites WHERE site = ?", (site,))
        if changes_left < 0 or _tally(database, site).can_be_fitted != before.can_be_fitted:
            self._refit(database, site)
        else:
            self._index.place(database, site, ids, [blob for _, _, blob in entries])

    def _refit(self, database: sqlite3.Connection, site: str) -> None:
        self._index.refit(database, site)
        database.execute("UPDATE sites SET changes_left = round(records * ?) WHERE site = ?", (_REFIT_AFTER, site))


def _example(record: Record) -> str:
    return record.example or example_of(record.case.task)


def _identity(record: Record) -> bytes:
    return hashlib.sha256(ascii([_example(record), record.case.task, record.case.answer]).encode()).digest()[:16]


def _tally(database: sqlite3.Connection, site: str) -> Tally:
    return Tally(*database.execute("SELECT records, correct FROM sites WHERE site = ?", (site,)).fetchone())


def _count(database: sqlite3.Connection, site: str, records: int, correct: int) -> None:
    changes = "records = records + ?, correct = correct + ?, changes_left = changes_left - ?"
    database.execute(f"UPDATE sites SET {changes} WHERE site = ?", (records, correct, abs(records), site))


def _remove(database: sqlite3.Connection, rows: Iterable[tuple[int, str, int]]) -> None:
    for id, site, correct in rows:
        database.execute("DELETE FROM records WHERE id = ?", (id,))
        database.execute("DELETE FROM places WHERE record = ?", (id,))
        _count(database, site, -1, -correct)
