"""The results of earlier runs, each good while no file that it depended on has changed. Reading one parses nothing."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from severa.lang.source import MAX_SOURCE_BYTES, NOWHERE, Diagnostic, Source, Span
from severa.proof.cache import VerdictCache
from severa.proof.results import Result
from severa.proof.toolchain import Dafny, find_dafny, installation, solver_version, stamp
from severa.proof.trust import Trusted

# A failed proof is not here: what is said of it depends on a search against the clock, and on the user's externs.
_LASTING = ("proved", "spec only", "refused")


@dataclass(frozen=True)
class Record:
    result: Result
    sources: tuple[str, ...] = ()
    """The real paths of the files that its program's declarations came from."""


def snapshot(paths: Iterable[Path]) -> dict[str, list[str]]:
    """The state of each path when it first comes up."""
    states: dict[str, list[str]] = {}
    for path in paths:
        states.setdefault(str(path), _state(path))
    return states


class Records:
    """For one spec and time limit."""

    def __init__(self, cache: VerdictCache, spec: Path | None, time_limit: int) -> None:
        self.cache = cache
        # The library's files are found from where severa is installed.
        self._setting = [__file__, str(spec), spec and os.path.realpath(spec), time_limit]
        self._installation = [installation(), sys.path]
        self._versions: list[str] | None = None
        known = cache.get("toolchain", self._installation)
        if known and stamp(Path(known["z3"][0])) == known["z3"]:
            self._versions = known["versions"]

    def confirm_toolchain(self) -> Dafny:
        """Ask Dafny and Z3 for their versions, which until now are taken from an earlier run."""
        dafny = find_dafny()
        self._versions = [dafny.version, solver_version(dafny.z3)]
        self.cache.put({"z3": stamp(dafny.z3), "versions": self._versions}, "toolchain", self._installation)
        return dafny

    def get(self, path: Path) -> Record | None:
        entry = self._versions and self.cache.get(*self._subject(path))
        if not entry or not _unchanged(entry["files"]):
            return None
        sources = [NOWHERE.source, *(Source(*source) for source in entry["texts"])]
        diagnostics = tuple(_diagnostic(fields, sources) for fields in entry["diagnostics"])
        trusted = tuple(Trusted(*fields) for fields in entry["trusted"])
        return Record(Result(path, entry["verdict"], diagnostics, trusted, entry["dafny"]), tuple(entry["sources"]))

    def put(self, record: Record, files: Mapping[str, list[str]]) -> None:
        """`files` is a snapshot from before the program was read, so a change made since then is noticed."""
        result = record.result
        if result.verdict not in _LASTING or not self._versions or not _unchanged(files):
            return
        numbers = {NOWHERE.source: 0}

        def place(span: Span) -> list[int]:
            return [numbers.setdefault(span.source, len(numbers)), span.start, span.end]

        diagnostics = [
            [d.code, d.message, place(d.span), d.help, [[place(span), note] for span, note in d.related], d.severity]
            for d in result.diagnostics
        ]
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
        return ["file", self._setting, self._versions, str(path), os.path.realpath(path)]


def _diagnostic(fields: list[Any], sources: list[Source]) -> Diagnostic:
    def span(number: int, start: int, end: int) -> Span:
        return Span(sources[number], start, end) if number else NOWHERE

    code, message, place, help, related, severity = fields
    return Diagnostic(code, message, span(*place), help, tuple((span(*at), note) for at, note in related), severity)


def _unchanged(files: Mapping[str, list[str]]) -> bool:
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
