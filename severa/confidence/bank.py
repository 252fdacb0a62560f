"""The experience bank: graded answers by call site, in one SQLite file. docs/methods/confidence.md gives its format."""

from __future__ import annotations

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

from severa.confidence.embedding import BUILT_IN, case_features, open_embedder, pack_features, unpack_features
from severa.confidence.index import MAX_KEYS_READ, MIN_RECORDS_TO_FIT, NeighbourIndex
from severa.confidence.records import AnswerCase, BankRecord, example_key
from severa.errors import DataError, UsageError

NEIGHBOURS = 50
"""How many of the nearest records Recall goes by."""
_REFIT_AFTER = 0.25
"""The share of a site's records that may change before its space is fitted again, so that adding stays linear."""
_EMBEDDED_AT_ONCE = 500
_CASE_COLUMNS = "site, task, answer, reflection, stated, reasoning"
"""In the order of the fields of `AnswerCase`."""

FORMAT = 1
_APPLICATION = int.from_bytes(b"SVXP")
"""SQLite's application id, which tells a bank from any other database."""
_WAIT_SECONDS = 120
_TABLES = (
    "CREATE TABLE bank (embedder TEXT NOT NULL, width INTEGER NOT NULL)",
    """CREATE TABLE sites (
        site TEXT PRIMARY KEY, source TEXT NOT NULL DEFAULT '', records INTEGER NOT NULL DEFAULT 0,
        correct INTEGER NOT NULL DEFAULT 0, changes_left INTEGER NOT NULL DEFAULT 0)""",
    "CREATE TABLE spaces (site TEXT PRIMARY KEY, stamp TEXT NOT NULL, arrays BLOB NOT NULL)",
    """CREATE TABLE records (
        id INTEGER PRIMARY KEY, identity BLOB NOT NULL, example TEXT NOT NULL, correct INTEGER NOT NULL,
        site TEXT NOT NULL, task TEXT NOT NULL, answer TEXT NOT NULL, reflection TEXT NOT NULL, stated REAL NOT NULL,
        reasoning TEXT NOT NULL, lesson TEXT NOT NULL, features BLOB NOT NULL, UNIQUE (site, identity))""",
    "CREATE INDEX records_by_example ON records (example)",
    """CREATE TABLE places (
        site TEXT NOT NULL, cell INTEGER NOT NULL, record INTEGER NOT NULL UNIQUE, key BLOB NOT NULL,
        PRIMARY KEY (site, cell, record)) WITHOUT ROWID""",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


@dataclass(frozen=True)
class SiteTally:
    """How many records a bank has of one site, and how many of them were right."""

    records: int = 0
    correct: int = 0
    source: str = ""
    """The models that gave, and reflected on, the latest of them."""

    @property
    def can_be_fitted(self) -> bool:
        """Whether there are enough records, of both outcomes, to learn what foretells success."""
        return self.records >= MIN_RECORDS_TO_FIT and 0 < self.correct < self.records


class _EmbedderInfo(NamedTuple):
    """The embedder that a bank was made with, and the width of its vectors."""

    name: str
    width: int


class _NewRow(NamedTuple):
    """A record on its way into the bank."""

    identity: bytes
    record: BankRecord
    features: bytes


class Bank:
    """An experience bank. Opening a file that is missing makes it. Any number of threads and processes may use it.

    `embedder` is `built-in` or `hf:` and a sentence-transformers model. A bank keeps the one that it was made with.
    """

    def __init__(self, path: str | os.PathLike[str], embedder: str | None = None) -> None:
        self.path = Path(path).absolute()
        stored = None
        if os.path.isfile(self.path):  # noqa: PTH113 (`Path.is_file` raises for a name that is too long)
            with _transaction(self.path) as database:
                stored = _read_header(database, self.path)
        self.embedder = stored.name if stored else (embedder or BUILT_IN)
        self._embed = open_embedder(self.embedder)
        stored = stored or self._create()
        if stored.name != (embedder or self.embedder):
            raise UsageError(f"{path} was made with the embedder `{stored.name}`\n  help: use that, or name a new bank")
        self._index = NeighbourIndex(stored.width)

    def __len__(self) -> int:
        return sum(tally.records for tally in self.tallies().values())

    def tallies(self) -> dict[str, SiteTally]:
        """Count the records of each site."""
        with _transaction(self.path) as database:
            rows = database.execute("SELECT site, records, correct, source FROM sites")
            return {site: SiteTally(*rest) for site, *rest in rows}

    def add(self, records: Iterable[BankRecord], source: str = "") -> None:
        """Add all of the records, or none. One replaces an earlier one of the same example, task and answer.

        `source` names the models that they come from.
        """
        latest = {(record.case.site, _identity(record)): record for record in records}
        # Embedding is slow, so it is done before the lock is taken.
        cases = [record.case for record in latest.values()]
        blobs: list[bytes] = []
        for start in range(0, len(cases), _EMBEDDED_AT_ONCE):
            blobs += pack_features(case_features(cases[start : start + _EMBEDDED_AT_ONCE], self._embed))
        rows_by_site: dict[str, list[_NewRow]] = {}
        for ((site, identity), record), blob in zip(latest.items(), blobs, strict=True):
            rows_by_site.setdefault(site, []).append(_NewRow(identity, record, blob))
        with _transaction(self.path, writing=True) as database:
            for site, rows in rows_by_site.items():
                self._add_at_site(database, site, rows)
                database.execute("UPDATE sites SET source = ? WHERE site = ?", (source, site))

    def nearest(self, case: AnswerCase, count: int = NEIGHBOURS, *, most_read: int = MAX_KEYS_READ) -> list[BankRecord]:
        """Return the records of the case's site that are most like it, in order, among the `most_read` closest."""
        # Rounded as the records are, so that a case meets its own record exactly.
        features = unpack_features(pack_features(case_features([case], self._embed)), self._index.width)
        query = f"SELECT {_CASE_COLUMNS}, correct, lesson, example FROM records WHERE id = ?"
        found = []
        with _transaction(self.path) as database:
            for record_id in self._index.nearest(database, case.site, features, count, most_read):
                [(*case_fields, correct, lesson, example)] = database.execute(query, (record_id,))
                found.append(BankRecord(AnswerCase(*case_fields), bool(correct), lesson, example))
        return found

    def without(self, examples: Iterable[str], path: Path) -> Bank:
        """Make a copy at `path` that knows nothing of these examples: its spaces too are fitted without them."""
        with _connection(self.path) as source, _connection(path.absolute(), "rwc") as target:
            source.backup(target)
        copy = Bank(path)
        copy._embed = self._embed  # a model is loaded only once
        with _transaction(copy.path, writing=True) as database:
            query = "SELECT id, site, correct FROM records WHERE example = ?"
            gone = [row for example in set(examples) for row in database.execute(query, (example,))]
            _remove(database, gone)
            for site in {site for _, site, _ in gone}:
                copy._refit(database, site)
        return copy

    def _create(self) -> _EmbedderInfo:
        """Make the file and its tables. Returns the embedder that it then has."""
        width = self._embed([""]).shape[1]  # first, so that an embedder that cannot run leaves no file
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            raise DataError(f"cannot make a bank at {self.path}: {getattr(error, 'strerror', error)}") from None
        with _transaction(self.path, writing=True, mode="rwc") as database:
            stored = _read_header(database, self.path)  # another process may have come first
            if stored is None:
                stored = _EmbedderInfo(self.embedder, width)
                for statement in _TABLES:
                    database.execute(statement)
                database.execute("INSERT INTO bank VALUES (?, ?)", stored)
        return stored

    def _add_at_site(self, database: sqlite3.Connection, site: str, rows: Sequence[_NewRow]) -> None:
        """Add rows in place of any with their identities, and bring the site's counts and index up to date."""
        database.execute("INSERT OR IGNORE INTO sites (site) VALUES (?)", (site,))
        could_be_fitted = _tally(database, site).can_be_fitted
        query = "SELECT id, site, correct FROM records WHERE site = ? AND identity = ?"
        replaced: list[tuple[int, str, int]] = []
        for row in rows:
            replaced += database.execute(query, (site, row.identity))
        _remove(database, replaced)
        ids = [_insert(database, row) for row in rows]
        _update_counts(database, site, records=len(rows), correct=sum(int(row.record.correct) for row in rows))

        # The space is fitted again after many changes, or when the site first has, or ceases to have, enough to fit.
        [(changes_left,)] = database.execute("SELECT changes_left FROM sites WHERE site = ?", (site,))
        if changes_left < 0 or _tally(database, site).can_be_fitted != could_be_fitted:
            self._refit(database, site)
        else:
            self._index.insert(database, site, ids, [row.features for row in rows])

    def _refit(self, database: sqlite3.Connection, site: str) -> None:
        self._index.refit(database, site)
        database.execute("UPDATE sites SET changes_left = round(records * ?) WHERE site = ?", (_REFIT_AFTER, site))


# Rows


def _example(record: BankRecord) -> str:
    return record.example or example_key(record.case.task)


def _identity(record: BankRecord) -> bytes:
    """What a record shares with the one that it replaces."""
    return hashlib.sha256(ascii([_example(record), record.case.task, record.case.answer]).encode()).digest()[:16]


def _insert(database: sqlite3.Connection, row: _NewRow) -> int:
    """Add a row to `records`, and return its id."""
    record = row.record
    columns = f"identity, example, correct, {_CASE_COLUMNS}, lesson, features"
    case_fields = vars(record.case).values()
    values = (row.identity, _example(record), int(record.correct), *case_fields, record.lesson, row.features)
    placeholders = ", ".join("?" for _ in values)
    return database.execute(f"INSERT INTO records ({columns}) VALUES ({placeholders})", values).lastrowid or 0


def _tally(database: sqlite3.Connection, site: str) -> SiteTally:
    return SiteTally(*database.execute("SELECT records, correct FROM sites WHERE site = ?", (site,)).fetchone())


def _update_counts(database: sqlite3.Connection, site: str, records: int, correct: int) -> None:
    """Add to a site's counts. A record that comes or goes is one change towards its next refit."""
    changes = "records = records + ?, correct = correct + ?, changes_left = changes_left - ?"
    database.execute(f"UPDATE sites SET {changes} WHERE site = ?", (records, correct, abs(records), site))


def _remove(database: sqlite3.Connection, rows: Iterable[tuple[int, str, int]]) -> None:
    """Delete records, each given by its id, site and outcome."""
    for record_id, site, correct in rows:
        database.execute("DELETE FROM records WHERE id = ?", (record_id,))
        database.execute("DELETE FROM places WHERE record = ?", (record_id,))
        _update_counts(database, site, records=-1, correct=-correct)


# The file


@contextmanager
def _connection(path: Path, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    """Open a connection for one use, so that nothing is shared between threads or across a fork.

    The journal is SQLite's default: unlike a write-ahead log, it leaves one file, which a read-only bundle can hold.
    """
    try:
        address = f"{path.as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            yield database
    except sqlite3.OperationalError as error:
        raise DataError(f"the experience bank {path} cannot be used: {error}") from None
    except (sqlite3.Error, ValueError, TypeError, KeyError, EOFError, BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is not an experience bank, or is damaged: {error}") from None


@contextmanager
def _transaction(path: Path, *, writing: bool = False, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    """All that is inside happens, or none of it. A writer takes its lock first, and so waits instead of failing."""
    with _connection(path, mode) as database:
        database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        yield database
        database.execute("COMMIT")


def _read_header(database: sqlite3.Connection, path: Path) -> _EmbedderInfo | None:
    """Check that the file is a bank, and return its embedder. None for a file with nothing in it yet."""
    [(application,)] = database.execute("PRAGMA application_id")
    [(version,)] = database.execute("PRAGMA user_version")
    if not (application or version or database.execute("SELECT 1 FROM sqlite_master").fetchone()):
        return None
    if application != _APPLICATION or version < 1:
        raise DataError(f"{path} is a database, but not an experience bank\n  help: name a new file")
    if version > FORMAT:
        raise DataError(
            f"{path} is an experience bank of format {version}, from a later severa\n  help: upgrade severa"
        )
    [(embedder, width)] = database.execute("SELECT embedder, width FROM bank")
    return _EmbedderInfo(embedder, width)
