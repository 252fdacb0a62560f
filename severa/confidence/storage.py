"""A bank's SQLite file: its tables, its version, and transactions that any thread or process may open."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from severa.confidence.embedding import Matrix
from severa.confidence.space import SCALARS, TEXTS
from severa.errors import DataError

FORMAT = 1
_APPLICATION = int.from_bytes(b"SVXP")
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


@contextmanager
def connected(path: Path, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    """A connection of its own, so nothing is shared between threads or across a fork.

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
def transaction(path: Path, *, writing: bool = False, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    """All that is inside happens, or none of it. A writer takes its lock first, and so waits instead of failing."""
    with connected(path, mode) as database:
        database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        yield database
        database.execute("COMMIT")


def made_with(database: sqlite3.Connection, path: Path) -> tuple[str, int] | None:
    """The embedder and the width of its vectors. None for a file with nothing in it yet."""
    [(application,)], [(version,)] = (database.execute(f"PRAGMA {name}") for name in ("application_id", "user_version"))
    if not (application or version or database.execute("SELECT 1 FROM sqlite_master").fetchone()):
        return None
    if application != _APPLICATION or version < 1:
        raise DataError(f"{path} is a database, but not an experience bank\n  help: name a new file")
    if version > FORMAT:
        raise DataError(
            f"{path} is an experience bank of format {version}, from a later severa\n  help: upgrade severa"
        )
    [(embedder, width)] = database.execute("SELECT embedder, width FROM bank")
    return embedder, width


def create_tables(database: sqlite3.Connection, embedder: str, width: int) -> None:
    for statement in _TABLES:
        database.execute(statement)
    database.execute("INSERT INTO bank VALUES (?, ?)", (embedder, width))


def packed(rows: Matrix) -> list[bytes]:
    """The scalars, then the vectors. Those of empty texts are zeros at the end, which are not stored."""
    rows = np.roll(rows, SCALARS, 1)
    used = np.flatnonzero(rows.any(0)).max(initial=0) + 1
    return [row.tobytes().rstrip(b"\0") for row in rows[:, :used].astype("<f2")]


def unpacked(blobs: Sequence[bytes], width: int) -> Matrix:
    used = max(SCALARS, (max(map(len, blobs)) + 1) // 2)
    stored = np.frombuffer(b"".join([blob.ljust(2 * used, b"\0") for blob in blobs]), "<f2").reshape(len(blobs), used)
    rows = np.zeros((len(blobs), TEXTS * width + SCALARS), np.float32)
    rows[:, : used - SCALARS], rows[:, -SCALARS:] = stored[:, SCALARS:], stored[:, :SCALARS]
    return rows
