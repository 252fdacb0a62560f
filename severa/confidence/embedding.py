"""From texts to vectors of length 1, or of zeros for an empty text."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from severa.errors import ModelError, UsageError
from severa.runtime.model import describe_error

Matrix = NDArray[np.float32]

BUILT_IN = "built-in"
_WIDTH = 384
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Embedder(Protocol):
    def __call__(self, texts: Sequence[str]) -> Matrix:
        """A row for each text. Safe to call from many threads."""


def open_embedder(name: str) -> Embedder:
    if name == BUILT_IN:
        return hashed_grams
    if isinstance(name, str) and name.startswith("hf:") and name != "hf:":
        return _SentenceModel(name.removeprefix("hf:"))
    raise UsageError(
        f"there is no embedder `{name}`\n"
        f"  help: write `{BUILT_IN}`, or `hf:` and a model such as `hf:sentence-transformers/all-MiniLM-L6-v2`"
    )


def hashed_grams(texts: Sequence[str]) -> Matrix:
    """Counts of short runs of characters, hashed with a sign. It needs no model, and takes any script.

    Each line weighs the same, so that a long passage does not drown the question beside it. Half of the runs have
    all digits made zeros, so that numbers of a size look alike. Banks store these vectors: a change is a new format.
    """
    lines = [(at, line) for at, text in enumerate(texts) for line in text.casefold().split("\n") if line.strip()]
    padded = [f" {line} " for _, line in lines]
    codes = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    shapes = np.where((codes >= ord("0")) & (codes <= ord("9")), np.uint64(ord("0")), codes)
    line_of = np.repeat(np.arange(len(lines)), [len(line) for line in padded])
    counts = np.zeros(len(lines) * _WIDTH)
    for size, letters in ((3, codes), (4, shapes), (5, codes), (6, shapes)):
        starts = max(len(letters) - size + 1, 0)
        hashes = np.full(starts, size, np.uint64)
        for offset in range(size):
            hashes = (hashes ^ letters[offset : offset + starts]) * _MIXER
            hashes ^= hashes >> np.uint64(29)
        hashes = (hashes * _MIXER >> np.uint64(33)).astype(np.int64)
        signs = (hashes % 2 * 2 - 1) * (line_of[:starts] == line_of[size - 1 :])
        counts += np.bincount(line_of[:starts] * _WIDTH + hashes // 2 % _WIDTH, signs, len(counts))
    rows = counts.astype(np.float32).reshape(-1, _WIDTH)
    vectors = np.zeros((len(texts), _WIDTH), np.float32)
    for (at, _), row in zip(lines, unit(np.sign(rows) * np.sqrt(np.abs(rows))), strict=True):
        vectors[at] += row
    return unit(vectors)


def unit(rows: Matrix) -> Matrix:
    scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return scaled


class _SentenceModel:
    def __init__(self, name: str) -> None:
        if not find_spec("sentence_transformers"):
            raise ModelError(f"`hf:{name}` needs sentence-transformers\n  help: install severa's `retrieval` extra")
        self._name, self._lock = name, threading.Lock()
        self._model: Any = None

    def __call__(self, texts: Sequence[str]) -> Matrix:
        from sentence_transformers import SentenceTransformer

        distinct = {text: at for at, text in enumerate(dict.fromkeys(texts))}
        try:
            with self._lock:
                if self._model is None:
                    self._model = SentenceTransformer(self._name, trust_remote_code=False)
                vectors = np.asarray(self._model.encode(list(distinct), show_progress_bar=False), np.float32)
        except Exception as error:
            raise ModelError(f"the embedder `hf:{self._name}` cannot be run: {describe_error(error)}") from None
        vectors[[at for text, at in distinct.items() if not text.strip()]] = 0
        return unit(vectors)[[distinct[text] for text in texts]]
