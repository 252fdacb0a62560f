"""Turns texts into vectors, and cases into the rows of features that a bank stores."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from severa.confidence.records import MAX_CHARACTERS, AnswerCase
from severa.errors import ModelError, UsageError
from severa.runtime.model import describe_error

Matrix = NDArray[np.float32]

BUILT_IN = "built-in"
TEXTS = 3
"""A row of features starts with the vectors of this many texts."""
SCALARS = 3
"""It ends with this many numbers."""
_WIDTH = 384
"""Of the built-in embedder's vectors: the number of buckets that n-grams are hashed into."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)
"""2**64 over the golden ratio, the multiplier of Fibonacci hashing."""
_BYTES_A_HALF_FLOAT = 2


class Embedder(Protocol):
    """Turns each text into a vector of length 1, or into zeros if it is empty."""

    def __call__(self, texts: Sequence[str]) -> Matrix:
        """Return a row for each text. Safe to call from many threads."""


def open_embedder(name: str) -> Embedder:
    """Open `built-in`, or `hf:` and a sentence-transformers model, which is loaded when it is first used."""
    if name == BUILT_IN:
        return hashed_grams
    if isinstance(name, str) and name.startswith("hf:") and name != "hf:":
        return _SentenceModel(name.removeprefix("hf:"))
    raise UsageError(
        f"there is no embedder `{name}`\n"
        f"  help: write `{BUILT_IN}`, or `hf:` and a model such as `hf:sentence-transformers/all-MiniLM-L6-v2`"
    )


def hashed_grams(texts: Sequence[str]) -> Matrix:
    """Embed texts by signed feature hashing of their character n-grams. It needs no model, and takes any script.

    Each line weighs the same, so that a long passage does not drown the question beside it. Half of the n-grams have
    all digits made zeros, so that numbers of a size look alike. Banks store these vectors: a change is a new format.
    """
    lines = []
    text_of_line = []
    for index, text in enumerate(texts):
        for line in text.casefold().split("\n"):
            if line.strip():
                lines.append(f" {line} ")  # padded, so that its first and last words have edges like the others
                text_of_line.append(index)
    counts = _gram_counts(lines)
    line_vectors = unit_rows(np.sign(counts) * np.sqrt(np.abs(counts)))  # the root damps repeated n-grams
    vectors = np.zeros((len(texts), _WIDTH), np.float32)
    for index, line_vector in zip(text_of_line, line_vectors, strict=True):
        vectors[index] += line_vector
    return unit_rows(vectors)


def _gram_counts(lines: Sequence[str]) -> Matrix:
    """For each line, the signed counts of its n-grams by bucket. All lines are hashed at once, as one array."""
    codes = np.frombuffer("".join(lines).encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    is_digit = (codes >= ord("0")) & (codes <= ord("9"))
    digits_zeroed = np.where(is_digit, np.uint64(ord("0")), codes)
    line_of = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    counts = np.zeros(len(lines) * _WIDTH)
    for size, letters in ((3, codes), (4, digits_zeroed), (5, codes), (6, digits_zeroed)):
        # A multiply-xorshift hash of the n-gram at every start at once, seeded with its size.
        starts = max(len(letters) - size + 1, 0)
        hashes = np.full(starts, size, np.uint64)
        for offset in range(size):
            hashes = (hashes ^ letters[offset : offset + starts]) * _MIXER
            hashes ^= hashes >> np.uint64(29)
        mixed = (hashes * _MIXER >> np.uint64(33)).astype(np.int64)
        # The lowest bit gives the sign, and the rest the bucket. An n-gram across two lines counts for nothing.
        within_one_line = line_of[:starts] == line_of[size - 1 :]
        signs = np.where(within_one_line, mixed % 2 * 2 - 1, 0)
        buckets = line_of[:starts] * _WIDTH + mixed // 2 % _WIDTH
        counts += np.bincount(buckets, weights=signs, minlength=len(counts))
    return counts.astype(np.float32).reshape(-1, _WIDTH)


def unit_rows(rows: Matrix) -> Matrix:
    """Scale each row to length 1. A row of zeros stays as it is."""
    scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return scaled


class _SentenceModel:
    """A sentence-transformers model, which one thread at a time may run."""

    def __init__(self, name: str) -> None:
        if not find_spec("sentence_transformers"):
            raise ModelError(f"`hf:{name}` needs sentence-transformers\n  help: install severa's `retrieval` extra")
        self._name = name
        self._lock = threading.Lock()
        self._model: Any = None

    def __call__(self, texts: Sequence[str]) -> Matrix:
        from sentence_transformers import SentenceTransformer

        # Each distinct text is encoded once, into this row.
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        try:
            with self._lock:
                if self._model is None:
                    self._model = SentenceTransformer(self._name, trust_remote_code=False)
                vectors = np.asarray(self._model.encode(list(distinct), show_progress_bar=False), np.float32)
        except Exception as error:
            raise ModelError(f"the embedder `hf:{self._name}` cannot be run: {describe_error(error)}") from None
        empty_rows = [row for text, row in distinct.items() if not text.strip()]
        vectors[empty_rows] = 0
        return unit_rows(vectors)[[distinct[text] for text in texts]]


# Features


def case_features(cases: Sequence[AnswerCase], embed: Embedder) -> Matrix:
    """Return a row for each case.

    It holds the vectors of the task, the reflection and the reasoning; the stated confidence; and the logs of the
    lengths of the reasoning and the reflection.
    """
    texts = []
    scalars = []
    for case in cases:
        texts += [case.task, case.reflection, case.reasoning[-MAX_CHARACTERS:]]
        scalars.append((case.stated, np.log1p(len(case.reasoning)), np.log1p(len(case.reflection))))
    vectors = embed(texts).reshape(len(cases), -1)
    return np.hstack([vectors, np.array(scalars, np.float32)])


def pack_features(rows: Matrix) -> list[bytes]:
    """Return each row as a bank stores it: in half precision, the scalars first, and without the zeros at its end.

    In that order the vectors of empty texts, which are common, take no room.
    """
    rows = np.roll(rows, SCALARS, axis=1)
    used_columns = np.flatnonzero(rows.any(0)).max(initial=0) + 1
    return [row.tobytes().rstrip(b"\0") for row in rows[:, :used_columns].astype("<f2")]


def unpack_features(blobs: Sequence[bytes], width: int) -> Matrix:
    """Undo `pack_features`, for vectors of this width."""
    # Rounded up, since the zeros that were stripped may include a byte of the last number.
    longest = math.ceil(max(map(len, blobs)) / _BYTES_A_HALF_FLOAT)
    used_columns = max(SCALARS, longest)
    padded = b"".join([blob.ljust(_BYTES_A_HALF_FLOAT * used_columns, b"\0") for blob in blobs])
    stored = np.frombuffer(padded, "<f2").reshape(len(blobs), used_columns)
    rows = np.zeros((len(blobs), TEXTS * width + SCALARS), np.float32)
    rows[:, : used_columns - SCALARS] = stored[:, SCALARS:]
    rows[:, -SCALARS:] = stored[:, :SCALARS]
    return rows
