"""Finds what a folder or a file holds, and reads it into the parts of a page."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from severa.agents.bundle import read_manifest, written_files
from severa.agents.records import EVALUATION, RECORD_FORMAT, REPLAY
from severa.errors import UsageError
from severa.lang.source import encoding_of
from severa.learn.workspace import METRICS, RECORD
from severa.proof.files import MANIFEST
from severa.report.page import bundles, evaluations, graphs, guarantee, replays, searches, trainings
from severa.report.page.blocks import MISSHAPEN, Note, Part, damage
from severa.report.page.fit import Fitting
from severa.report.page.words import Json, count

LONGEST_LINE = 50_000_000
_RECORDS = {"evaluation": evaluations.part, "replay": replays.part, "search": searches.failed}
_PICTURES = "[0-9][0-9][0-9][0-9]*.svg"
_HELP = "name a bundle, a training run's folder, the `--out` of `eval` or `replay`, or the pictures of `prune traces`"


class Lines:
    """The objects of a JSON Lines file, read anew each time. A line that holds none is passed over, and noted."""

    def __init__(self, path: Path, skip: int = 0) -> None:
        self.path, self.skip = path, skip
        self.damaged: set[int] = set()

    def __iter__(self) -> Iterator[Json]:
        seen = 0
        with self.path.open("rb") as raw:
            encoding = encoding_of(raw.read(4))
        # A line that does not decode is damaged, and its escaped bytes say so when it is encoded again.
        with self.path.open(encoding=encoding, errors="surrogateescape") as file:
            for number, text in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
                if len(text) == LONGEST_LINE:
                    raise UsageError(f"line {number} of {self.path} is over {LONGEST_LINE:,} characters")
                try:
                    row = json.loads(text.encode())
                except (ValueError, RecursionError):
                    row = None
                if isinstance(row, dict):
                    if (seen := seen + 1) > self.skip:
                        yield row
                elif text.strip():
                    self.damaged.add(number)

    def noted_in(self, part: Part) -> Part:
        if self.damaged:
            lost = f"{count(len(self.damaged), 'line')} of `{self.path.name}` could not be read"
            part.notices.append(Note(f"{lost}; the first is line {min(self.damaged)}.", "warn"))
        return part


def files_read(place: Path) -> list[Path]:
    """The files from which `read_parts` may take what it shows."""
    if not os.path.isdir(place):  # noqa: PTH112 (never raises)
        return [place]
    records = [place / name for name in (METRICS, RECORD, EVALUATION, REPLAY)]
    return [file for file in (*written_files(place), *records, *place.glob(_PICTURES)) if file.exists()]


def read_parts(place: Path, fitting: Fitting) -> list[Part]:
    try:
        parts = list(_of_folder(place, fitting)) if place.is_dir() else [_of_file(place)]
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or place}: {error.strerror}\n  help: {_HELP}") from None
    except MISSHAPEN as error:
        raise UsageError(f"what {place} holds is damaged: {damage(error)}") from None
    if not parts:
        raise UsageError(f"{place} holds nothing to report\n  help: {_HELP}")
    return parts


def _of_folder(folder: Path, fitting: Fitting) -> Iterator[Part]:
    if (folder / MANIFEST).exists():
        yield bundles.part(folder, read_manifest(folder), fitting)
    if (folder / METRICS).exists():
        head = _head(folder / RECORD) if (folder / RECORD).exists() else None
        promise, metrics = guarantee.of_record(head["program"]) if head else guarantee.UNKNOWN, Lines(folder / METRICS)
        yield metrics.noted_in(trainings.part(str(folder), promise, head["figures"] if head else {}, list(metrics)))
    yield from (_of_file(folder / name) for name in (EVALUATION, REPLAY) if (folder / name).exists())
    if pictures := sorted(folder.glob(_PICTURES)):
        yield graphs.part(str(folder), pictures)


def _of_file(path: Path) -> Part:
    head = _head(path)
    if head.get("record") in _RECORDS:
        rows = Lines(path, skip=1)
        return rows.noted_in(_RECORDS[head["record"]](str(path), head, rows))
    if head.keys() & {"trace", "steps"} and "violated" in head:
        rows = Lines(path)
        return rows.noted_in(evaluations.of_trace(str(path), rows))
    raise UsageError(f"{path} is neither a record of severa's nor the `--trace` of `severa eval`\n  help: {_HELP}")


def _head(path: Path) -> Json:
    head = next(chain(Lines(path), [{}]))
    if "record" in head and head["format"] > RECORD_FORMAT:
        raise UsageError(f"{path} is a record of format {head['format']}, from a later severa\n  help: upgrade severa")
    return head
