"""The user's corpus: where it is, how it is read, and the bodies of the externs in contracts/retrieval.dfy.

Bundles name this module in their `{:extern}`s, so it cannot move.
"""

from __future__ import annotations

import os
import sys
import threading
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from severa.errors import DataError
from severa.lang.program import Program
from severa.models.local.chat import locate
from severa.runtime.public import Data
from severa.tasks.tables import EmptyTableError, data_error, quote, read_table

if TYPE_CHECKING:
    from severa.library.retrieval.corpus import Corpus, Encoders, Passage

NAMES = ("corpus.jsonl", "corpus.json", "corpus.csv", "corpus.tsv")
MAX_CHARACTERS = 100_000

_COLUMNS = {"id": ("id",), "title": ("title",), "text": ("text", "contents", "content", "passage")}
"""For each field of a passage, the names that its column may have, the preferred one first."""
_lock = threading.Lock()


def retrieve(question: str, how: Data, count: int, *, program_folder: Path) -> list[dict[str, str]]:
    """Return at most `count` passages for a question, the best first. `how` is the spec's choice of retriever."""
    corpus = open_corpus(program_folder)
    passages = corpus.search(question, how.kind.lower(), count, parts=how.fields.get("parts", ()))
    return [dict(vars(passage)) for passage in passages]


def average_idf(question: str, *, program_folder: Path) -> float:
    """Return how rare the question's words are in the corpus, as their mean inverse document frequency."""
    return round(open_corpus(program_folder).average_idf(question), 6)


def uses_corpus(program: Program) -> bool:
    """Return whether the program declares one of this module's externs."""
    return any(routine.setting("extern") == __name__ for routine in program.routines.values())


def corpus_beside(folder: Path) -> Path | None:
    """Return the corpus file in a program's folder, if there is one."""
    return next((folder / name for name in NAMES if (folder / name).is_file()), None)


def find_corpus(folder: Path) -> Path | None:
    """Return the corpus file that SEVERA_CORPUS names, or else the one in a program's folder."""
    named = os.environ.get("SEVERA_CORPUS", "").strip()
    return Path(named) if named else corpus_beside(folder)


def corpus_state(folder: Path) -> tuple[Path, tuple[int, int], Encoders]:
    """Return all that decides what a retriever finds: the file, its size and time, and the models."""
    from severa.library.retrieval.corpus import Encoders

    path = find_corpus(folder)
    if path is None:
        raise DataError(f"there is no corpus in {folder}\n  help: put {NAMES[0]} there, or name one with SEVERA_CORPUS")
    try:
        stat = path.stat()
    except OSError as error:
        raise data_error(path, None, f"cannot read the corpus: {error.strerror}", "check SEVERA_CORPUS") from None
    embedder, version = locate(os.environ.get("SEVERA_EMBEDDER") or Encoders.embedder, Path())
    reranker, _ = locate(os.environ.get("SEVERA_RERANKER") or Encoders.reranker, Path())
    return path.absolute(), (stat.st_size, stat.st_mtime_ns), Encoders(embedder, reranker, version)


def open_corpus(folder: Path) -> Corpus:
    """Return the corpus of the program in `folder`. It is read once in a process, and again if its file changes."""
    with _lock:
        return _read_corpus(*corpus_state(folder))


@lru_cache(maxsize=2)
def _read_corpus(path: Path, state: tuple[int, int], models: Encoders) -> Corpus:
    """Read a corpus. `state` is only part of the cache's key."""
    from severa.library.retrieval.corpus import Corpus

    passages = read_passages(path)
    if not passages:
        print(f"warning: the corpus {path} has no passages", file=sys.stderr)
    return Corpus(passages, models)


def read_passages(path: Path) -> list[Passage]:
    """Read a corpus file. Raises DataError.

    A row with no text is left out. With no column of ids, a passage's id is its number.
    """
    from severa.library.retrieval.corpus import Passage

    try:
        table = read_table(path, [name for names in _COLUMNS.values() for name in names])
    except EmptyTableError:
        return []
    columns: dict[str, list[object]] = {}
    for field, names in _COLUMNS.items():
        present = [name for name in names if name in table.columns]
        if present:
            columns[field] = table.columns[present[0]]
    if "text" not in columns:
        fix = f"add it, or rename one of {', '.join(map(quote, table.header[:12]))}"
        raise data_error(path, table.header_line, "the corpus has no column `text`", fix)
    passages = []
    lines: dict[str, int] = {}  # of each id
    for row, line in enumerate(table.lines):
        cells = {field: _cell_text(path, line, field, column[row]) for field, column in columns.items()}
        passage = Passage(cells.get("id", str(row + 1)), cells.get("title", ""), cells["text"])
        if not passage.text:
            continue
        if not passage.id or passage.id in lines:
            cause = f"the id of line {lines[passage.id]}, {quote(passage.id)}" if passage.id else "no id"
            raise data_error(path, line, f"this passage has {cause}", "give each its own, or remove the column")
        passages.append(passage)
        lines[passage.id] = line
    return passages


def _cell_text(path: Path, line: int, field: str, cell: object) -> str:
    if isinstance(cell, list | dict | bool):
        raise data_error(path, line, f"`{field}` is not text", "write a string there")
    text = "" if cell is None else str(cell).strip()
    if len(text) > MAX_CHARACTERS:
        raise data_error(path, line, f"`{field}` has over {MAX_CHARACTERS:,} characters", "split it into paragraphs")
    return text.encode(errors="replace").decode()
