"""`severa.write_report`: reads the parts of a page, fills its template, and writes it."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from severa.agents.outputs import OutputFile, opening_with
from severa.errors import UsageError, explaining_exhaustion
from severa.progress import Progress, log, reporting
from severa.report.page import charts
from severa.report.page.blocks import MAX_ROWS, Note, ReportPart
from severa.report.page.fit import FitPlotter
from severa.report.page.sources import files_read, read_parts
from severa.version import __version__

_PAGE = opening_with(
    "a page of `severa report`",
    r'\s*<!DOCTYPE html>\n(.*\n){1,20}<link rel="icon" href="data:,">\n<title>[^<]* · severa</title>',
)


@dataclass(frozen=True)
class WrittenReport:
    """A finished `severa report`. It can stand for its page's path."""

    path: Path
    parts: Sequence[ReportPart]

    def __fspath__(self) -> str:
        return str(self.path)

    def to_json(self) -> dict[str, Any]:
        """Return what `severa report --json` prints."""
        parts = [
            {
                "kind": part.kind,
                "path": part.place,
                "headline": part.headline,
                "guarantee": part.guarantee.standing,
                "notices": [notice.text for notice in part.notices],
            }
            for part in self.parts
        ]
        return {"ok": True, "page": str(self.path), "parts": parts}

    def __str__(self) -> str:
        lines = [f"Written to {self.path}"]
        for part in self.parts:
            lines += [f"  {part.kind}: {part.headline}", *(f"    note: {notice.text}" for notice in part.notices)]
        return "\n".join(lines)


@explaining_exhaustion()
def write_report(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | None = None,
    run_externs: bool = False,
    progress: Progress | None = None,
) -> WrittenReport:
    """Write one HTML page for bundles, training folders, records of `eval` and `replay`, and `prune traces`' pictures.

    The page goes to `out`, or else beside the first of the `paths`. A bundle's fit is drawn against `data`, or else
    its test rows. Its own externs are run only with `run_externs`.
    """
    places = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not places:
        raise UsageError("there is nothing to report: name a folder")
    page = Path(out) if out else _beside(places[0])
    data_path = Path(data) if data else None
    inputs = [data_path, *(file for place in places for file in files_read(place))]
    output = OutputFile(page, _PAGE, inputs)
    output.check()

    plotter = FitPlotter(data_path, run_externs)
    parts = []
    with reporting(progress):
        for place in places:
            log.info(f"reading {place}")
            parts += read_parts(place, plotter)
    if data and not any(section.title == "Fit" for part in parts for section in part.sections):
        parts[0].notices.append(Note("`--data` was not used: it is for the fit of a numeric agent's bundle.", "warn"))
    with output.replacing() as file:
        file.write(_template().render(parts=parts))
    return WrittenReport(page, parts)


def _beside(place: Path) -> Path:
    """The default path of the page."""
    named = place if place.name not in ("", "..") else place.resolve()
    return named.parent / f"{named.name.removesuffix('.jsonl') or 'report'}.html"


@functools.cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.globals |= {"frame": charts, "max_rows": MAX_ROWS, "version": __version__}
    return templates.get_template("page.html")
