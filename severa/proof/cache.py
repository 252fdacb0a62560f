"""What earlier runs of Dafny found, kept on disk. "The cache" in docs/internals/guarantee.md says why it can be
believed.

`VerdictCache` is the store, in which `schedule` keeps Dafny's report on each text. `ResultCache` keeps each file's
result there too, good while no file that it depended on has changed. Reading one parses nothing.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from severa.lang.source import MAX_SOURCE_BYTES, NOWHERE, Diagnostic, Source, Span
from severa.proof.results import FileResult, TrustedDeclaration
from severa.proof.toolchain import Dafny, find_dafny, installation, solver_version, stamp
from severa.store import Store, cache_folder, digest

_PACKAGE = Path(__file__).resolve().parent.parent
# The packages that have a say in a verdict. They are hashed whole, so a new or renamed module needs no entry here.
# `analysis` can refute a proved program, and `api` holds the examiner that asks it to.
_DECIDING_CODE = ("lang", "library", "logic", "runtime", "proof", "analysis", "api")


class VerdictCache:
    """A store of JSON entries, each found by a subject, which is any JSON. Another build of severa sees none."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = cache_folder(folder)
        self._store = Store(self.folder / "verdicts")

    def get(self, *subject: object) -> Any:
        """The entry for a subject, or None."""
        return self._store.read(_key(subject))

    def put(self, value: object, *subject: object) -> None:
        """Keep an entry for a subject. A cache that cannot be written costs only time."""
        with suppress(OSError):
            self._store.write(_key(subject), value)

    def tree_around(self, paths: Iterable[Path]) -> Path | None:
        """The checked folder or repository that this cache is in, if any. Whoever writes there could forge a proof."""
        # The store may be a link to somewhere else, so both places count.
        folders = [self.folder, Path(os.path.realpath(self.folder / "verdicts"))]
        home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (`Path.home` raises if there is none)
        for given in paths:
            path = Path(os.path.realpath(given))
            repository = next((above for above in (path, *path.parents) if os.path.lexists(above / ".git")), None)
            own_folder = path.parent if path.is_file() else None
            # A file in the home folder, or a repository of its settings, does not make all of it a checked tree.
            implied = [tree for tree in (repository, own_folder) if tree and not home.is_relative_to(tree)]
            for tree in (path, *implied):
                if any(folder.is_relative_to(tree) for folder in folders):
                    return tree
        return None


def _key(subject: object) -> str:
    return digest(json.dumps([_own_code(), subject]))


@functools.cache
def _own_code() -> str:
    """A digest of the code between a file and its verdict, Dafny's command line included."""
    from severa.version import __version__

    code = hashlib.sha256(__version__.encode())
    paths = [path for package in _DECIDING_CODE for path in (_PACKAGE / package).rglob("*")]
    for path in sorted(paths):
        if path.suffix in (".py", ".json"):
            code.update(hashlib.sha256(path.read_bytes()).digest())
    return code.hexdigest()


# A failed proof is not here: what is said of it depends on a search against the clock, and on the user's externs.
_CACHED_VERDICTS = ("proved", "spec only", "refused")


@dataclass(frozen=True)
class FileRecord:
    """A file's result, and where its program came from."""

    result: FileResult
    sources: tuple[str, ...] = ()
    """The real paths of the files that its program's declarations came from."""


def snapshot(paths: Iterable[Path]) -> dict[str, list[str]]:
    """The state of each path when it first comes up, to be compared later."""
    states: dict[str, list[str]] = {}
    for path in paths:
        states.setdefault(str(path), _state(path))
    return states


class ResultCache:
    """The results of files, for one spec and time limit."""

    def __init__(self, cache: VerdictCache, spec: Path | None, time_limit: int) -> None:
        self.cache = cache
        # The library's files are found from where severa is installed.
        self._setting = [__file__, str(spec), spec and os.path.realpath(spec), time_limit]
        self._installation = [installation(), sys.path]
        self._versions: list[str] | None = None
        # Asking Dafny its version is slow, so an earlier answer stands while Dafny's and Z3's files are unchanged.
        known = cache.get("toolchain", self._installation)
        if known and stamp(Path(known["z3"][0])) == known["z3"]:
            self._versions = known["versions"]

    def confirm_toolchain(self) -> Dafny:
        """Ask Dafny and Z3 for their versions, which until now are taken from an earlier run."""
        dafny = find_dafny()
        self._versions = [dafny.version, solver_version(dafny.z3)]
        self.cache.put({"z3": stamp(dafny.z3), "versions": self._versions}, "toolchain", self._installation)
        return dafny

    def get(self, path: Path) -> FileRecord | None:
        """A file's earlier result, if none of the files that had a say in it has changed."""
        entry = self._versions and self.cache.get(*self._subject(path))
        if not entry or not _unchanged(entry["files"]):
            return None
        sources = [NOWHERE.source, *(Source(name, text) for name, text in entry["texts"])]
        result = FileResult(
            path,
            entry["verdict"],
            diagnostics=tuple(_decode_diagnostic(fields, sources) for fields in entry["diagnostics"]),
            trusted=tuple(TrustedDeclaration(*fields) for fields in entry["trusted"]),
            dafny=entry["dafny"],
        )
        return FileRecord(result, tuple(entry["sources"]))

    def put(self, record: FileRecord, files: Mapping[str, list[str]]) -> None:
        """Keep a result. `files` is a snapshot from before the program was read, so a later change is noticed."""
        result = record.result
        if result.verdict not in _CACHED_VERDICTS or not self._versions or not _unchanged(files):
            return
        # Each source is stored once, and a span names it by number. Number 0 is for no place, and is not stored.
        numbers = {NOWHERE.source: 0}
        diagnostics = [_encode_diagnostic(diagnostic, numbers) for diagnostic in result.diagnostics]
        entry = {
            "files": files,
            "verdict": result.verdict,
            "diagnostics": diagnostics,
            "texts": [[source.name, source.text] for source in numbers][1:],
            "trusted": list(map(astuple, result.trusted)),
            "dafny": result.dafny,
            "sources": record.sources,
        }
        self.cache.put(entry, *self._subject(result.path))

    def _subject(self, path: Path) -> list[object]:
        """What a file's entry is found by: all that decides its result, apart from the files' contents."""
        return ["file", self._setting, self._versions, str(path), os.path.realpath(path)]


def _encode_diagnostic(diagnostic: Diagnostic, numbers: dict[Source, int]) -> list[Any]:
    """A diagnostic as JSON. A source that is not in `numbers` is added to it."""

    def place(span: Span) -> list[int]:
        return [numbers.setdefault(span.source, len(numbers)), span.start, span.end]

    own_place = place(diagnostic.span)
    related = [[place(span), note] for span, note in diagnostic.related]
    return [diagnostic.code, diagnostic.message, own_place, diagnostic.help, related, diagnostic.severity]


def _decode_diagnostic(fields: list[Any], sources: list[Source]) -> Diagnostic:
    """Read what `_encode_diagnostic` wrote, given the sources in the order of their numbers."""

    def span(number: int, start: int, end: int) -> Span:
        return Span(sources[number], start, end) if number else NOWHERE

    code, message, place, help, related, severity = fields
    notes = tuple((span(*other_place), note) for other_place, note in related)
    return Diagnostic(code, message, span(*place), help, notes, severity)


def _unchanged(files: Mapping[str, list[str]]) -> bool:
    """Whether every path is still as a `snapshot` found it."""
    return all(_state(Path(name)) == state for name, state in files.items())


def _state(path: Path) -> list[str]:
    """Where a path leads, which decides where its includes are looked for, and what is there."""
    try:
        real = os.path.realpath(path)
        if not path.is_file():
            return [real, "not a file" if path.exists() else "absent"]
        with path.open("rb") as file:
            return [real, hashlib.sha256(file.read(MAX_SOURCE_BYTES + 1)).hexdigest()]
    except (OSError, ValueError) as error:
        return [type(error).__name__]
