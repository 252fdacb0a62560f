"""The space in which cases are near each other if they are alike in what has foretold success."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from severa.confidence.embedding import Embedder, Matrix, unit
from severa.confidence.records import MOST_CHARACTERS, Case

FEWEST_TO_FIT = 50
TEXTS, SCALARS = 3, 3
_COMPONENTS = 30
_STEPS, _RATE, _DECAY = 1_500, 0.15, 0.01
_FLAT = 1e-4
_KEYS_A_CELL, _MOST_CELLS, _CELL_SAMPLE, _CELL_ROUNDS = 128, 2_048, 20_000, 6


def features(cases: Sequence[Case], embed: Embedder) -> Matrix:
    """The vectors of the task, the reflection and the reasoning; the stated confidence; the logs of two lengths."""
    texts = [text for c in cases for text in (c.task, c.reflection, c.reasoning[-MOST_CHARACTERS:])]
    scalars = [(case.stated, np.log1p(len(case.reasoning)), np.log1p(len(case.reflection))) for case in cases]
    return np.hstack([embed(texts).reshape(len(cases), -1), np.array(scalars, np.float32)])


@dataclass(frozen=True)
class Space:
    centre: Matrix
    axes: Matrix
    """Empty where there was too little to fit: a key is then the task's vector as it is."""
    cells: Matrix
    """The middles of groups of keys. A query reads only the nearest groups."""

    def keys(self, rows: Matrix) -> Matrix:
        return unit((rows - self.centre) @ self.axes if self.axes.size else rows[:, : _width(rows)].copy())

    def cells_of(self, keys: Matrix) -> NDArray[np.intp]:
        return np.concatenate([(part @ self.cells.T).argmax(1) for part in np.array_split(keys, len(keys) // 4096 + 1)])

    def divided(self, keys: Matrix) -> Space:
        """With cells for these keys, by k-means on the sphere."""
        sample = keys[np.random.default_rng(0).permutation(len(keys))[:_CELL_SAMPLE]]
        space = replace(self, cells=sample[: min(len(keys) // _KEYS_A_CELL + 1, _MOST_CELLS)])
        for _ in range(_CELL_ROUNDS):
            sums = np.zeros_like(space.cells)
            np.add.at(sums, found := space.cells_of(sample), sample)
            space = replace(self, cells=unit(sums[np.unique(found)]))
        return space

    def to_bytes(self) -> bytes:
        np.savez_compressed(buffer := io.BytesIO(), **vars(self))
        return buffer.getvalue()

    @staticmethod
    def from_bytes(data: bytes) -> Space:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return Space(arrays["centre"], arrays["axes"], arrays["cells"])


def fit(rows: Matrix, outcomes: Matrix) -> Space:
    """Steps 1 to 4 of Recall as one linear map: principal components, standardised, weighted by a regression."""
    centre, width, nothing = rows.mean(0), _width(rows), np.zeros((0, 0), np.float32)
    if len(rows) < FEWEST_TO_FIT or outcomes.min() == outcomes.max():
        return Space(centre, nothing, nothing)
    centred = rows - centre
    axes = np.zeros((rows.shape[1], TEXTS * _COMPONENTS + SCALARS), np.float32)
    for text in range(TEXTS):
        if (part := centred[:, text * width : (text + 1) * width]).any():
            leading = np.linalg.eigh(part.T @ part).eigenvectors[:, -_COMPONENTS:]
            axes[text * width : (text + 1) * width, text * _COMPONENTS :][:, : leading.shape[1]] = leading
    axes[-SCALARS:, -SCALARS:] = np.eye(SCALARS)
    spread = (centred @ axes).std(0)
    axes = axes[:, spread > _FLAT] / spread[spread > _FLAT]  # scaling up a flat column would make much of its rounding
    weights = np.abs(_regression(centred @ axes, outcomes))
    return Space(centre, axes * weights / weights.max() if weights.any() else nothing, nothing)


def _regression(columns: Matrix, outcomes: Matrix) -> Matrix:
    weights, bias = np.zeros(columns.shape[1], np.float32), 0.0
    for _ in range(_STEPS):
        errors = (1 + np.tanh((columns @ weights + bias) / 2)) / 2 - outcomes
        weights -= _RATE * (errors @ columns / len(errors) + _DECAY * weights)
        bias -= _RATE * float(errors.sum()) / len(errors)
    return weights


def _width(rows: Matrix) -> int:
    return int(rows.shape[1] - SCALARS) // TEXTS
