"""A corpus, and its four retrievers. Whatever they are asked, they return only its own passages."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from severa.library.retrieval.indexes import Bm25Index, Vectors, embed_passages, embed_query, relevance
from severa.library.retrieval.words import comparison_sides, next_hop, terms

MAX_PARTS = 4
"""How many simpler questions are searched for, beside the whole one."""
_RERANKED_PER_RESULT = 3
_MIN_RERANKED = 10
_MAX_RERANKED = 100


@dataclass(frozen=True)
class Passage:
    """One piece of a corpus, which an answer can cite by its id."""

    id: str
    title: str
    text: str


@dataclass(frozen=True)
class Encoders:
    """The models for dense retrieval. Each is a name on the Hugging Face hub, or a folder."""

    embedder: str = "intfloat/e5-small-v2"
    reranker: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    version: str = ""
    """The state of the embedder's files, if it is a folder."""


class Corpus:
    """Passages, and the indexes by which they are searched.

    Safe to use from many threads. Each index is made, or read from the cache, when it is first needed.
    """

    def __init__(self, passages: Sequence[Passage], models: Encoders) -> None:
        self.passages = passages
        self.models = models
        self._texts = [f"{passage.title}. {passage.text}" if passage.title else passage.text for passage in passages]
        self._lock = threading.Lock()
        self._lexical: Bm25Index | None = None
        self._vectors: Vectors | None = None

    def average_idf(self, query: str) -> float:
        """Return how rare the query's terms are in this corpus, on average."""
        return self._bm25().average_idf(query)

    def search(self, query: str, retriever: str, count: int, parts: Sequence[str] = ()) -> list[Passage]:
        """Return at most `count` passages, the best first.

        `retriever` is `bm25`, `dense`, `reranked` or `decomposed`. `parts` are simpler questions, for the last.
        """
        if not (count and self.passages and terms(query)):
            return []
        if retriever == "decomposed":
            found = self._decomposed(query, count, parts)
        else:
            retrievers = {"bm25": self._matching, "dense": self._nearest, "reranked": self._reranked}
            found = retrievers[retriever](query, count)
        return [self.passages[position] for position in found]

    def _matching(self, query: str, count: int) -> list[int]:
        """Rank by BM25, and leave out the passages that share no term with the query."""
        scores = self._bm25().scores(query)
        return [position for position in _top_positions(scores, count) if scores[position] > 0]

    def _nearest(self, query: str, count: int) -> list[int]:
        """Rank by the cosine similarity of embeddings."""
        with self._lock:
            if self._vectors is None:
                self._vectors = embed_passages(self.models.embedder, self.models.version, self._texts)
        return _top_positions(self._vectors @ embed_query(self.models.embedder, query), count)

    def _reranked(self, query: str, count: int) -> list[int]:
        """Rank the nearest passages again with a cross-encoder. Any that are wanted beyond those keep their order."""
        size = min(max(_RERANKED_PER_RESULT * count, _MIN_RERANKED), _MAX_RERANKED)
        nearest = self._nearest(query, max(size, count))
        scores = relevance(self.models.reranker, query, [self._texts[i] for i in nearest[:size]])
        reranked = [nearest[place] for place in _top_positions(scores, size)]
        return [*reranked, *nearest[size:]][:count]

    def _decomposed(self, query: str, count: int, parts: Sequence[str]) -> list[int]:
        """Let the rankings for the question and for its parts take turns, each giving its best new passage."""
        whole = self._reranked(query, count)
        # With no parts given, the question is taken for a comparison or else for one that needs two hops.
        parts = [part for part in parts if terms(part)]
        if not parts:
            parts = comparison_sides(query) or [next_hop(query, self._texts[whole[0]])]
        rankings = [iter(whole)]
        for part in parts[:MAX_PARTS]:
            if part:
                rankings.append(iter(self._reranked(part, count)))

        found: dict[int, None] = {}  # an ordered set
        for _ in range(len(whole)):
            for ranking in rankings:
                best_new = next((position for position in ranking if position not in found), None)
                if best_new is not None:
                    found[best_new] = None
        return list(found)[:count]

    def _bm25(self) -> Bm25Index:
        with self._lock:
            self._lexical = self._lexical or Bm25Index(self._texts)
            return self._lexical


def _top_positions(scores: NDArray[Any], count: int) -> list[int]:
    """Return the positions of the highest scores, the best first. Of equal ones, the earlier comes first."""
    return list(map(int, np.argsort(-scores, kind="stable")[:count]))
