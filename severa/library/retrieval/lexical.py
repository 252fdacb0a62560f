"""Lexical search with BM25, whose weights come from bm25s."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from severa.library.retrieval.cache import Arrays, cached_arrays
from severa.library.retrieval.words import average_idf, terms

_SETTINGS = {"k1": 1.2, "b": 0.75, "method": "lucene"}


class Bm25Index:
    """An inverted index. It has a sparse column of weights for each term, so a query reads only its own terms'."""

    def __init__(self, texts: Sequence[str]) -> None:
        index = cached_arrays(["bm25", _SETTINGS, texts], lambda: _weigh(texts))
        self._size = len(texts)
        self._weights = index["data"]
        self._rows = index["indices"]
        vocabulary = index["terms"].tobytes().decode().split()
        starts = index["indptr"].tolist()
        self._columns = {term: slice(starts[i], starts[i + 1]) for i, term in enumerate(vocabulary)}

    def scores(self, query: str) -> NDArray[np.float64]:
        """Return each text's score, which is zero if it shares no term with the query."""
        scores = np.zeros(self._size)
        for column in self._columns_of(query):
            scores[self._rows[column]] += self._weights[column]
        return scores

    def average_idf(self, query: str) -> float:
        return average_idf(self._size, [column.stop - column.start for column in self._columns_of(query)])

    def _columns_of(self, query: str) -> list[slice]:
        return [self._columns.get(term, slice(0, 0)) for term in terms(query)]


def _weigh(texts: Sequence[str]) -> Arrays:
    """Compute the weights as a CSC matrix of texts by terms, with the terms in the order of its columns."""
    import bm25s

    numbers: dict[str, int] = {}
    numbered = [[numbers.setdefault(term, len(numbers)) for term in terms(text)] for text in texts]
    scores = {"data": np.zeros(0), "indices": np.zeros(0, int), "indptr": np.zeros(1, int)}
    if numbers:
        index = bm25s.BM25(**_SETTINGS)
        index.index((numbered, numbers), create_empty_token=False, show_progress=False)
        scores = {name: index.scores[name] for name in scores}
    return {**scores, "terms": np.frombuffer(" ".join(numbers).encode(), np.uint8)}
