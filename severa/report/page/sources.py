"""Finds what a folder or a file holds, and reads it into the parts of a page."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path

from severa.agents.bundle import read_manifest, written_files
from severa.agents.records import EVALUATION, RECORD_FORMAT, REPLAY
from severa.errors import UsageError
from severa.lang.source import encoding_of
from severa.learn.workspace import METRICS, RECORD
from severa.proof.files import MANIFEST
from severa.report.page import bundles, evaluations, graphs, guarantee, trainings
from severa.report.page.blocks import MALFORMED_JSON, Note, ReportPart, describe_damage
from severa.report.page.fit import FitPlotter
from severa.report.page.formatting import Json, count

MAX_LINE_CHARS = 50_000_000
_PART_BY_RECORD = {
    "evaluation": evaluations.evaluation_part,
    "replay": evaluations.replay_part,
    "search": bundles.failed_search_part,
}
_PICTURES = "[0-9][0-9][0-9][0-9]*.svg"
_HELP = "name a bundle, a training run's folder, the `--out` of `eval` or `replay`, or the pictures of `prune traces`"


class JsonLines:
    """The objects of a JSON Lines file, read anew each time. A line that holds none is passed over, and noted."""

    def __init__(self, path: Path, skip: int = 0) -> None:
        self.path = path
        self.skip = skip
        self.damaged: set[int] = set()
        """The numbers of the lines that were passed over."""

    def __iter__(self) -> Iterator[Json]:
        seen = 0
        with self.path.open("rb") as raw:
            encoding = encoding_of(raw.read(4))
        # A line that does not decode is damaged, and its escaped bytes say so when it is encoded again.
        with self.path.open(encoding=encoding, errors="surrogateescape") as file:
            # Reading is bounded, so that a huge file with no line break cannot fill the memory.
            lines = iter(lambda: file.readline(MAX_LINE_CHARS), "")
            for number, text in enumerate(lines, start=1):
                if len(text) == MAX_LINE_CHARS:
                    raise UsageError(f"line {number} of {self.path} is over {MAX_LINE_CHARS:,} characters")
                try:
                    row = json.loads(text.encode())
                except (ValueError, RecursionError):
                    row = None
                if isinstance(row, dict):
                    seen += 1
                    if seen > self.skip:
                        yield row
                elif text.strip():
                    self.damaged.add(number)

    def with_damage_noted(self, part: ReportPart) -> ReportPart:
        """Add a notice of the damaged lines, if there were any, to the part that was made from this file."""
        if self.damaged:
            lost = f"{count(len(self.damaged), 'line')} of `{self.path.name}` could not be read"
            part.notices.append(Note(f"{lost}; the first is line {min(self.damaged)}.", "warn"))
        return part


def files_read(place: Path) -> list[Path]:
    """Return the files from which `read_parts` may take what it shows."""
    if not os.path.isdir(place):  # noqa: PTH112 (never raises)
        return [place]
    records = [place / name for name in (METRICS, RECORD, EVALUATION, REPLAY)]
    return [file for file in (*written_files(place), *records, *place.glob(_PICTURES)) if file.exists()]


def read_parts(place: Path, plotter: FitPlotter) -> list[ReportPart]:
    """Make a part for each thing that a folder or a file holds. Raises `UsageError` if that is nothing."""
    try:
        parts = list(_of_folder(place, plotter)) if place.is_dir() else [_of_file(place)]
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or place}: {error.strerror}\n  help: {_HELP}") from None
    except MALFORMED_JSON as error:
        raise UsageError(f"what {place} holds is damaged: {describe_damage(error)}") from None
    if not parts:
        raise UsageError(f"{place} holds nothing to report\n  help: {_HELP}")
    return parts


def _of_folder(folder: Path, plotter: FitPlotter) -> Iterator[ReportPart]:
    if (folder / MANIFEST).exists():
        yield bundles.bundle_part(folder, read_manifest(folder), plotter)
    if (folder / METRICS).exists():
        yield _of_training(folder)
    for name in (EVALUATION, REPLAY):
        if (folder / name).exists():
            yield _of_file(folder / name)
    if pictures := sorted(folder.glob(_PICTURES)):
        yield graphs.graphs_part(str(folder), pictures)


def _of_training(folder: Path) -> ReportPart:
    head = _head(folder / RECORD) if (folder / RECORD).exists() else None
    promise = guarantee.of_record(head["program"]) if head else guarantee.UNKNOWN
    settings = head["figures"] if head else {}
    steps = JsonLines(folder / METRICS)
    return steps.with_damage_noted(trainings.training_part(str(folder), promise, settings, list(steps)))


def _of_file(path: Path) -> ReportPart:
    head = _head(path)
    if head.get("record") in _PART_BY_RECORD:
        rows = JsonLines(path, skip=1)
        return rows.with_damage_noted(_PART_BY_RECORD[head["record"]](str(path), head, rows))
    # A `--trace` file has no head: its first line is already a run on an example, or an episode.
    if "violated" in head and ("trace" in head or "steps" in head):
        rows = JsonLines(path)
        return rows.with_damage_noted(evaluations.trace_part(str(path), rows))
    raise UsageError(f"{path} is neither a record of severa's nor the `--trace` of `severa eval`\n  help: {_HELP}")


def _head(path: Path) -> Json:
    """A file's first object, which says what kind of record it is."""
    head: Json = next(iter(JsonLines(path)), {})
    if "record" in head and head["format"] > RECORD_FORMAT:
        raise UsageError(f"{path} is a record of format {head['format']}, from a later severa\n  help: upgrade severa")
    return head
