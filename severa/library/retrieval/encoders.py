"""The embedder and the reranker: models of sentence-transformers, each loaded once in a process."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from severa.errors import ModelError
from severa.library.retrieval.cache import Arrays, cached_arrays
from severa.precision import fastest_type
from severa.runtime.model import describe_error

Vectors = NDArray[np.float32]

_CHUNK_SIZE = 256  # passages: each chunk is kept as soon as it is embedded, so Ctrl-C loses little
_BATCH_SIZE = 8
_lock = threading.Lock()  # a tokenizer cannot be used from two threads


def embed_passages(name: str, version: str, texts: Sequence[str]) -> Vectors:
    """Return a unit vector for each passage, from the cache where it has them.

    `version` is the state of the model's files, if it is a folder.
    """

    def embed(start: int) -> Arrays:
        if len(texts) > _CHUNK_SIZE:
            print(f"embedding the corpus: {start:,} of {len(texts):,} passages", file=sys.stderr, flush=True)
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
    with _lock:
        pairs = [(query, text) for text in texts]
        return np.asarray(
            _load("CrossEncoder", name).predict(pairs, batch_size=_BATCH_SIZE // 2, show_progress_bar=False)
        )


def _embed(name: str, texts: Sequence[str], role: str) -> Vectors:
    with _lock:
        model = _load("SentenceTransformer", name)
        encode = model.encode_query if role == "query" else model.encode_document
        # The E5 models were trained with these prefixes, and their files do not say so.
        prefix = f"{role}: " if re.search(r"\be5-(small|base|large)", name) else None
        vectors = encode(
            [*texts], prompt=prefix, batch_size=_BATCH_SIZE, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, np.float32)


@cache
def _load(kind: str, name: str) -> Any:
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
