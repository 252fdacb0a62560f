"""The two indexes of a corpus, the models behind the dense one, and the cache that keeps both on disk.

The lexical index is BM25, with weights from bm25s. The embedder and the reranker are models of sentence-transformers,
each loaded once in a process. Both libraries are imported on first use.
"""

from __future__ import annotations

import json
import re
import threading
import warnings
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from severa.errors import ModelError
from severa.files import atomic_write
from severa.library.retrieval.words import average_idf, terms
from severa.precision import fastest_type
from severa.progress import log
from severa.runtime.model import describe_error
from severa.store import cache_folder, digest

# The cache. Each index is a file of plain arrays, named by a hash of all that it was made from.

CACHE_FORMAT = 1
"""Raise it when an index changes its shape or its making. Each format has its own folder."""

Arrays = dict[str, Any]


def cached_arrays(sources: object, make: Callable[[], Arrays]) -> Arrays:
    """Return what `make` gave for these `sources` before, or call it now. A damaged file is made again."""
    path = cache_folder() / f"indexes-v{CACHE_FORMAT}" / f"{digest(json.dumps(sources))}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        return dict(np.load(file, allow_pickle=False))
    arrays = make()
    try:
        with atomic_write(path, private=True) as draft:
            np.savez(draft, **arrays)
    except OSError as error:
        warnings.warn(f"an index cannot be cached in {path.parent}: {error.strerror}", stacklevel=1)
    return arrays


# Lexical search

_BM25_SETTINGS = {"k1": 1.2, "b": 0.75, "method": "lucene"}


class Bm25Index:
    """An inverted index. It has a sparse column of weights for each term, so a query reads only its own terms'."""

    def __init__(self, texts: Sequence[str]) -> None:
        index = cached_arrays(["bm25", _BM25_SETTINGS, texts], lambda: _bm25_weights(texts))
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
        """Return the mean inverse document frequency of the query's terms."""
        # A term's column has one weight for each text that holds it.
        frequencies = [column.stop - column.start for column in self._columns_of(query)]
        return average_idf(self._size, frequencies)

    def _columns_of(self, query: str) -> list[slice]:
        """Return where each of the query's terms has its weights. An unknown term has an empty column."""
        return [self._columns.get(term, slice(0, 0)) for term in terms(query)]


def _bm25_weights(texts: Sequence[str]) -> Arrays:
    """Compute the weights as a CSC matrix of texts by terms, with the terms in the order of its columns."""
    import bm25s

    term_ids: dict[str, int] = {}
    documents = []
    for text in texts:
        documents.append([term_ids.setdefault(term, len(term_ids)) for term in terms(text)])

    # A corpus with no terms gets an empty matrix.
    scores = {"data": np.zeros(0), "indices": np.zeros(0, int), "indptr": np.zeros(1, int)}
    if term_ids:
        index = bm25s.BM25(**_BM25_SETTINGS)
        index.index((documents, term_ids), create_empty_token=False, show_progress=False)
        scores = {name: index.scores[name] for name in scores}
    vocabulary = np.frombuffer(" ".join(term_ids).encode(), np.uint8)
    return {**scores, "terms": vocabulary}


# Dense search

Vectors = NDArray[np.float32]

_CHUNK_SIZE = 256  # passages: each chunk is kept as soon as it is embedded, so Ctrl-C loses little
_BATCH_SIZE = 8
_model_lock = threading.Lock()  # a tokenizer cannot be used from two threads


def embed_passages(name: str, version: str, texts: Sequence[str]) -> Vectors:
    """Return a unit vector for each passage, from the cache where it has them.

    `version` is the state of the model's files, if it is a folder.
    """

    def embed(start: int) -> Arrays:
        if len(texts) > _CHUNK_SIZE:
            log.info(f"embedding the corpus: {start:,} of {len(texts):,} passages")
        return {"vectors": _embed(name, texts[start : start + _CHUNK_SIZE], "passage")}

    chunks = []
    for start in range(0, len(texts), _CHUNK_SIZE):
        sources = [name, version, texts[start : start + _CHUNK_SIZE]]
        chunks.append(cached_arrays(sources, partial(embed, start))["vectors"])
    return np.concatenate(chunks)


def embed_query(name: str, query: str) -> Vectors:
    """Return the unit vector of a query."""
    return np.asarray(_embed(name, [query], "query")[0])


def relevance(name: str, query: str, texts: Sequence[str]) -> Vectors:
    """Return the reranker's score of each text for the query."""
    with _model_lock:
        pairs = [(query, text) for text in texts]
        return np.asarray(
            _load_model("CrossEncoder", name).predict(pairs, batch_size=_BATCH_SIZE // 2, show_progress_bar=False)
        )


def _embed(name: str, texts: Sequence[str], role: str) -> Vectors:
    """Return a unit vector for each text. `role` is `query` or `passage`."""
    with _model_lock:
        model = _load_model("SentenceTransformer", name)
        encode = model.encode_query if role == "query" else model.encode_document
        # The E5 models were trained with these prefixes, and their files do not say so.
        prefix = f"{role}: " if re.search(r"\be5-(small|base|large)", name) else None
        vectors = encode(
            [*texts], prompt=prefix, batch_size=_BATCH_SIZE, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, np.float32)


@cache
def _load_model(kind: str, name: str) -> Any:
    """Load a model. `kind` names its class in sentence-transformers."""
    if not find_spec("sentence_transformers"):
        raise ModelError(
            "every retriever but BM25 needs sentence-transformers\n"
            "  help: install severa's `retrieval` extra; in a checkout, `tools/install --train` does"
        )
    import huggingface_hub.constants
    import sentence_transformers

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        model = getattr(sentence_transformers, kind)(name, trust_remote_code=False)
        return model.to(fastest_type(model.device))
    except Exception as error:
        raise ModelError(f"the retrieval model `{name}` cannot be loaded: {describe_error(error)}") from None
