"""Recognises an earlier output of `severa prune traces`.

It has the user's own format, so it can bear no mark. It is known by a hash in the cache, or else by its likeness to the
input.
"""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from severa.agents.outputs import Kind
from severa.errors import DataError
from severa.learn.prune_traces.rows import TraceFile, read_traces
from severa.store import Store, cache_folder, digest


def pruned_from(source: TraceFile, field: str | None) -> Kind:
    """The kind of file that pruning `source` may replace."""

    def recognises(path: Path) -> bool:
        if _hashes().read(_key(path)) == _sha256(path):
            return True
        try:
            return _is_shortened(read_traces(path, field), source)
        except DataError:
            return False

    return Kind("an earlier pruning of these traces", recognises)


def remember(path: Path) -> None:
    """Note that this file is an output, so that it is still known as one once its input has changed."""
    with suppress(OSError):  # a cache that cannot be written must not stop the work
        _hashes().write(_key(path), _sha256(path))


def _is_shortened(file: TraceFile, source: TraceFile) -> bool:
    """Whether it is the source's first rows, or all of them, with nothing changed but for cuts in their reasoning."""
    if file.title or not _frame(source).startswith(_frame(file)):
        return False
    return all(_is_cut_from(one.text, whole.text) for one, whole in zip(file.thoughts, source.thoughts, strict=False))


def _frame(file: TraceFile) -> str:
    """All but the reasoning. Space is left out, since a cut may leave some at the end of a <think> block."""
    return re.sub(r"\s|\\[nrt]", "", "".join(file.rewritten(dict.fromkeys(range(len(file.thoughts)), ""))))


def _is_cut_from(text: str, whole: str) -> bool:
    rest = iter(whole)
    return all(character in rest for character in text)


def _hashes() -> Store:
    return Store(cache_folder() / "pruned-traces")


def _key(path: Path) -> str:
    return digest(str(path.resolve()))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
