"""Finds a case's nearest records without reading them all.

Each record has a *key*: its features, projected into a space in which cases are near each other if they are alike in
what has foretold success. The keys are in an inverted file index: each is filed under the nearest of some k-means
centres, its *cell*, and a query reads only the nearest cells. Writers keep the index whole in the transaction that
changes the records, so readers need no right to write.
"""

from __future__ import annotations

import io
import sqlite3
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from severa.confidence.embedding import SCALARS, TEXTS, Matrix, unit_rows, unpack_features

MAX_KEYS_READ = 4_000
"""How many keys one query reads. Up to this many records at a site, the search is exact."""
MIN_RECORDS_TO_FIT = 50
_MAX_RECORDS_FITTED = 4_000
_CHUNK = 2_000
"""So many records are unpacked at once, which bounds the memory."""

_COMPONENTS = 30
"""How many principal components are kept of each text's vector."""
_MIN_SPREAD = 1e-4
_REGRESSION_STEPS = 1_500
_LEARNING_RATE = 0.15
_WEIGHT_DECAY = 0.01

_KEYS_PER_CELL = 128
_MAX_CELLS = 2_048
_KMEANS_SAMPLE = 20_000
_KMEANS_ROUNDS = 6


@dataclass(frozen=True)
class KeySpace:
    """One site's linear map from features to keys, and its cells. A bank stores the fields by their names."""

    centre: Matrix
    axes: Matrix
    """Empty where there was too little to fit: a key is then the task's vector as it is."""
    cells: Matrix
    """The centre of each cell."""

    @staticmethod
    def fit(features: Matrix, outcomes: Matrix) -> KeySpace:
        """Fit a map under which distance means a difference in what foretells success. It has no cells yet.

        Its three steps are linear, and so fold into the one matrix `axes`.
        """
        centre = features.mean(0)
        empty = np.zeros((0, 0), np.float32)
        if len(features) < MIN_RECORDS_TO_FIT or outcomes.min() == outcomes.max():
            return KeySpace(centre, axes=empty, cells=empty)

        # Reduce each text's vector to its principal components.
        centred = features - centre
        axes = _principal_axes(centred)

        # Standardise each column.
        spread = (centred @ axes).std(0)
        varies = spread > _MIN_SPREAD  # scaling up a flat column would make much of its rounding
        axes = axes[:, varies] / spread[varies]

        # Stretch each column by its weight in a logistic regression of the outcomes.
        weights = np.abs(_logistic_weights(centred @ axes, outcomes))
        if not weights.any():
            return KeySpace(centre, axes=empty, cells=empty)
        return KeySpace(centre, axes=axes * weights / weights.max(), cells=empty)

    def keys(self, features: Matrix) -> Matrix:
        """Return a key of length 1 for each row of features."""
        if self.axes.size:
            return unit_rows((features - self.centre) @ self.axes)
        return unit_rows(features[:, : _vector_width(features)].copy())

    def cells_of(self, keys: Matrix) -> NDArray[np.intp]:
        """Return the number of the nearest cell for each key."""
        parts = np.array_split(keys, len(keys) // 4096 + 1)  # to bound the memory
        return np.concatenate([(part @ self.cells.T).argmax(1) for part in parts])

    def with_cells(self, keys: Matrix) -> KeySpace:
        """Return the space with cells for these keys, by spherical k-means. A cell that ends up empty is dropped."""
        sample = keys[np.random.default_rng(0).permutation(len(keys))[:_KMEANS_SAMPLE]]
        cell_count = min(len(keys) // _KEYS_PER_CELL + 1, _MAX_CELLS)
        space = replace(self, cells=sample[:cell_count])
        # Lloyd's algorithm: each centre moves to the mean direction of the keys that are nearest to it.
        for _ in range(_KMEANS_ROUNDS):
            nearest = space.cells_of(sample)
            sums = np.zeros_like(space.cells)
            np.add.at(sums, nearest, sample)
            space = replace(self, cells=unit_rows(sums[np.unique(nearest)]))
        return space

    def to_bytes(self) -> bytes:
        """Return it as a bank stores it: an `.npz` file."""
        buffer = io.BytesIO()
        np.savez_compressed(buffer, centre=self.centre, axes=self.axes, cells=self.cells)
        return buffer.getvalue()

    @staticmethod
    def from_bytes(data: bytes) -> KeySpace:
        """Read what `to_bytes` wrote."""
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return KeySpace(arrays["centre"], arrays["axes"], arrays["cells"])


def _principal_axes(centred: Matrix) -> Matrix:
    """A block-diagonal map: the leading principal components of each text's vector, and the scalars as they are."""
    width = _vector_width(centred)
    axes = np.zeros((centred.shape[1], TEXTS * _COMPONENTS + SCALARS), np.float32)
    for text in range(TEXTS):
        rows = slice(text * width, (text + 1) * width)
        vectors = centred[:, rows]
        if vectors.any():
            eigenvectors = np.linalg.eigh(vectors.T @ vectors).eigenvectors
            leading = eigenvectors[:, -_COMPONENTS:]  # they come by rising eigenvalue
            first_column = text * _COMPONENTS
            axes[rows, first_column : first_column + leading.shape[1]] = leading
    axes[-SCALARS:, -SCALARS:] = np.eye(SCALARS)
    return axes


def _logistic_weights(columns: Matrix, outcomes: Matrix) -> Matrix:
    """The weights of a logistic regression with weight decay, by gradient descent."""
    weights = np.zeros(columns.shape[1], np.float32)
    bias = 0.0
    for _ in range(_REGRESSION_STEPS):
        predicted = (1 + np.tanh((columns @ weights + bias) / 2)) / 2  # the sigmoid, in a form that cannot overflow
        errors = predicted - outcomes
        weights -= _LEARNING_RATE * (errors @ columns / len(errors) + _WEIGHT_DECAY * weights)
        bias -= _LEARNING_RATE * float(errors.sum()) / len(errors)
    return weights


def _vector_width(features: Matrix) -> int:
    """The width of one text's vector in these rows."""
    return int(features.shape[1] - SCALARS) // TEXTS


class NeighbourIndex:
    """Reads and writes a bank's tables `spaces` and `places`. `width` is that of the embedder's vectors."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._spaces: dict[str, tuple[str, KeySpace]] = {}
        """For each site, the stamp of the space that was read last, and that space."""

    def nearest(
        self, database: sqlite3.Connection, site: str, features: Matrix, count: int, max_read: int
    ) -> list[int]:
        """Return the ids of the `count` records nearest to one row of features, and among equals the newest first."""
        space = self._space(database, site)
        if space is None:
            return []
        [key] = space.keys(features)

        # Read cells, the nearest first, until there are enough keys. Keys have length 1, so a product is a cosine.
        nearest_cells = np.argsort(-(space.cells @ key), kind="stable").tolist()
        read: list[tuple[int, bytes]] = []
        query = "SELECT record, key FROM places WHERE site = ? AND cell = ? ORDER BY record DESC LIMIT ?"
        for cell in nearest_cells:
            read += database.execute(query, (site, cell, max_read - len(read)))
            if len(read) >= max_read:
                break

        # Rank those keys exactly.
        ids = np.array([record_id for record_id, _ in read], np.int64)
        packed_keys = b"".join([blob for _, blob in read])
        keys = np.frombuffer(packed_keys, "<f4").reshape(len(read), len(key))
        similarities = (keys @ key).round(6)  # so that equal keys tie, however the sums were rounded
        order = np.lexsort((-ids, -similarities))  # by the last array first
        return [int(record_id) for record_id in ids[order[:count]]]

    def insert(self, database: sqlite3.Connection, site: str, ids: Sequence[int], blobs: Sequence[bytes]) -> None:
        """File new records, with these packed features, in the space as it stands."""
        space = self._space(database, site)
        assert space, "a site's first records make its space"
        _file_keys(database, site, space, ids, self._keys(space, blobs))

    def refit(self, database: sqlite3.Connection, site: str) -> None:
        """Make the space anew from the site's records, and file them all again."""
        for table in ("places", "spaces"):
            database.execute(f"DELETE FROM {table} WHERE site = ?", (site,))
        # Identities are hashes, so this is a fair sample.
        query = "SELECT features, correct FROM records WHERE site = ? ORDER BY identity LIMIT ?"
        sample = database.execute(query, (site, _MAX_RECORDS_FITTED)).fetchall()
        if not sample:
            return
        blobs, outcomes = zip(*sample, strict=True)
        space = KeySpace.fit(unpack_features(blobs, self.width), np.array(outcomes, np.float32))

        ids: list[int] = []
        key_chunks = []
        rows = database.execute("SELECT id, features FROM records WHERE site = ?", (site,))
        while chunk := rows.fetchmany(_CHUNK):
            ids += [record_id for record_id, _ in chunk]
            key_chunks.append(self._keys(space, [blob for _, blob in chunk]))
        keys = np.concatenate(key_chunks)
        space = space.with_cells(keys)
        database.execute("INSERT INTO spaces VALUES (?, ?, ?)", (site, uuid.uuid4().hex, space.to_bytes()))
        _file_keys(database, site, space, ids, keys)

    def _keys(self, space: KeySpace, blobs: Sequence[bytes]) -> Matrix:
        """The keys of some packed rows of features."""
        chunks = (blobs[start : start + _CHUNK] for start in range(0, len(blobs), _CHUNK))
        return np.concatenate([space.keys(unpack_features(chunk, self.width)) for chunk in chunks])

    def _space(self, database: sqlite3.Connection, site: str) -> KeySpace | None:
        """The site's space. It is read again only when some writer has made a new one."""
        row = database.execute("SELECT stamp FROM spaces WHERE site = ?", (site,)).fetchone()
        if row is None:
            return None
        [stamp] = row
        known_stamp, space = self._spaces.get(site, (None, None))
        if space is None or known_stamp != stamp:
            [(arrays,)] = database.execute("SELECT arrays FROM spaces WHERE site = ?", (site,))
            space = KeySpace.from_bytes(arrays)
            self._spaces[site] = stamp, space
        return space


def _file_keys(database: sqlite3.Connection, site: str, space: KeySpace, ids: Sequence[int], keys: Matrix) -> None:
    """Store each record's key under its nearest cell."""
    cells = space.cells_of(keys).tolist()
    blobs = [bytes(key) for key in keys.astype("<f4")]
    # In the order of the table's primary key, in which SQLite inserts fastest.
    places = sorted(zip(cells, ids, blobs, strict=True))
    database.executemany("INSERT INTO places VALUES (?, ?, ?, ?)", ((site, *place) for place in places))
