"""Finds a case's nearest records without reading them all: each has a key, and is filed under the nearest cell.

Writers keep it whole in the transaction that changes the records, so readers need no right to write.
"""

from __future__ import annotations

import sqlite3
import uuid
from collections.abc import Sequence

import numpy as np

from severa.confidence.embedding import Matrix
from severa.confidence.space import Space, fit
from severa.confidence.storage import unpacked

MOST_READ = 4_000
"""Keys for one query. Up to this many records at a site, the search is exact."""
_MOST_FITTED = 4_000
_CHUNK = 2_000


class Index:
    def __init__(self, width: int) -> None:
        self.width = width
        self._spaces: dict[str, tuple[str, Space]] = {}

    def nearest(self, database: sqlite3.Connection, site: str, row: Matrix, count: int, most: int) -> list[int]:
        """The ids of records, the nearest first and among equals the newest."""
        if (space := self._space(database, site)) is None:
            return []
        [key], found = space.keys(row), list[tuple[int, bytes]]()
        for cell in np.argsort(-(space.cells @ key), kind="stable").tolist():
            query = "SELECT record, key FROM places WHERE site = ? AND cell = ? ORDER BY record DESC LIMIT ?"
            found += database.execute(query, (site, cell, most - len(found)))
            if len(found) >= most:
                break
        ids = np.array([id for id, _ in found], np.int64)
        keys = np.frombuffer(b"".join([key for _, key in found]), "<f4").reshape(len(found), len(key))
        return [int(id) for id in ids[np.lexsort((-ids, -(keys @ key).round(6)))[:count]]]

    def place(self, database: sqlite3.Connection, site: str, ids: Sequence[int], blobs: Sequence[bytes]) -> None:
        """File new records in the space as it stands."""
        space = self._space(database, site)
        assert space, "a site's first records make its space"
        self._file(database, site, space, ids, self._keys(space, blobs))

    def refit(self, database: sqlite3.Connection, site: str) -> None:
        """Make the space anew from the site's records, and file them all again."""
        for table in ("places", "spaces"):
            database.execute(f"DELETE FROM {table} WHERE site = ?", (site,))
        # Identities are hashes, so this is a fair sample.
        query = "SELECT features, correct FROM records WHERE site = ? ORDER BY identity LIMIT ?"
        if not (sample := database.execute(query, (site, _MOST_FITTED)).fetchall()):
            return
        blobs, outcomes = zip(*sample, strict=True)
        space, ids, parts = fit(unpacked(blobs, self.width), np.array(outcomes, np.float32)), list[int](), []
        rows = database.execute("SELECT id, features FROM records WHERE site = ?", (site,))
        while chunk := rows.fetchmany(_CHUNK):
            ids += [id for id, _ in chunk]
            parts.append(self._keys(space, [blob for _, blob in chunk]))
        space = space.divided(keys := np.concatenate(parts))
        database.execute("INSERT INTO spaces VALUES (?, ?, ?)", (site, uuid.uuid4().hex, space.to_bytes()))
        self._file(database, site, space, ids, keys)

    def _keys(self, space: Space, blobs: Sequence[bytes]) -> Matrix:
        chunks = (blobs[start : start + _CHUNK] for start in range(0, len(blobs), _CHUNK))
        return np.concatenate([space.keys(unpacked(chunk, self.width)) for chunk in chunks])

    def _file(self, database: sqlite3.Connection, site: str, space: Space, ids: Sequence[int], keys: Matrix) -> None:
        places = sorted(zip(space.cells_of(keys).tolist(), ids, map(bytes, keys.astype("<f4")), strict=True))
        database.executemany("INSERT INTO places VALUES (?, ?, ?, ?)", ((site, *place) for place in places))

    def _space(self, database: sqlite3.Connection, site: str) -> Space | None:
        """Read again only when some writer has made a new one."""
        if (row := database.execute("SELECT stamp FROM spaces WHERE site = ?", (site,)).fetchone()) is None:
            return None
        known = self._spaces.get(site)
        if known is None or known[0] != row[0]:
            [(arrays,)] = database.execute("SELECT arrays FROM spaces WHERE site = ?", (site,))
            known = self._spaces[site] = row[0], Space.from_bytes(arrays)
        return known[1]
