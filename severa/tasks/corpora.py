"""The user's corpus: where it is, how it is read, and the bodies of the externs in contracts/retrieval.dfy."""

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
from severa.tasks.tables import EmptyTable, data_error, quote, read_table

if TYPE_CHECKING:
    from severa.library.retrieval.corpus import Corpus, Encoders, Passage

NAMES = ("corpus.jsonl", "corpus.json", "corpus.csv", "corpus.tsv")
MAX_CHARACTERS = 100_000

_COLUMNS = {"id": ("id",), "title": ("title",), "text": ("text", "contents", "content", "passage")}
_lock = threading.Lock()


def retrieve(question: str, how: Data, count: int, *, program_folder: Path) -> list[dict[str, str]]:
    corpus = open_corpus(program_folder)
    return [dict(vars(p)) for p in corpus.search(question, how.kind.lower(), count, how.fields.get("parts", ()))]


def average_idf(question: str, *, program_folder: Path) -> float:
    return round(open_corpus(program_folder).average_idf(question), 6)


def uses_corpus(program: Program) -> bool:
    return any(routine.setting("extern") == __name__ for routine in program.routines.values())


def corpus_beside(folder: Path) -> Path | None:
    return next((folder / name for name in NAMES if (folder / name).is_file()), None)


def corpus_state(folder: Path) -> tuple[Path, tuple[int, int], Encoders]:
    """All that decides what a retriever returns: the file, its size and time, and the models."""
    from severa.library.retrieval.corpus import Encoders

    named = os.environ.get("SEVERA_CORPUS", "").strip()
    if (path := Path(named) if named else corpus_beside(folder)) is None:
        raise DataError(f"there is no corpus in {folder}\n  help: put {NAMES[0]} there, or name one with SEVERA_CORPUS")
    try:
        stat = path.stat()
    except OSError as error:
        raise data_error(path, None, f"cannot read the corpus: {error.strerror}", "check SEVERA_CORPUS") from None
    embedder, version = locate(os.environ.get("SEVERA_EMBEDDER") or Encoders.embedder, Path())
    reranker, _ = locate(os.environ.get("SEVERA_RERANKER") or Encoders.reranker, Path())
    return path.absolute(), (stat.st_size, stat.st_mtime_ns), Encoders(embedder, reranker, version)


def open_corpus(folder: Path) -> Corpus:
    """It is read once in a process, and again if its file changes."""
    with _lock:
        return _opened(*corpus_state(folder))


@lru_cache(maxsize=2)
def _opened(path: Path, state: tuple[int, int], models: Encoders) -> Corpus:
    from severa.library.retrieval.corpus import Corpus

    if not (passages := read_passages(path)):
        print(f"warning: the corpus {path} has no passages", file=sys.stderr)
    return Corpus(passages, models)


def read_passages(path: Path) -> list[Passage]:
    """A row with no text is left out. With no column of ids, a passage's id is its number."""
    from severa.library.retrieval.corpus import Passage

    try:
        table = read_table(path, [name for names in _COLUMNS.values() for name in names])
    except EmptyTable:
        return []
    columns = {
        field: table.columns[name] for field, names in _COLUMNS.items() for name in names[::-1] if name in table.columns
    }
    if "text" not in columns:
        fix = f"add it, or rename one of {', '.join(map(quote, table.header[:12]))}"
        raise data_error(path, table.header_line, "the corpus has no column `text`", fix)
    passages, lines = [], dict[str, int]()
    for row, line in enumerate(table.lines):
        cells = {field: _text(path, line, field, cells[row]) for field, cells in columns.items()}
        passage = Passage(cells.get("id", str(row + 1)), cells.get("title", ""), cells["text"])
        if not passage.text:
            continue
        if not passage.id or passage.id in lines:
            cause = f"the id of line {lines[passage.id]}, {quote(passage.id)}" if passage.id else "no id"
            raise data_error(path, line, f"this passage has {cause}", "give each its own, or remove the column")
        passages.append(passage)
        lines[passage.id] = line
    return passages


def _text(path: Path, line: int, field: str, cell: object) -> str:
    if isinstance(cell, list | dict | bool):
        raise data_error(path, line, f"`{field}` is not text", "write a string there")
    if len(text := "" if cell is None else str(cell).strip()) > MAX_CHARACTERS:
        raise data_error(path, line, f"`{field}` has over {MAX_CHARACTERS:,} characters", "split it into paragraphs")
    return text.encode(errors="replace").decode()
