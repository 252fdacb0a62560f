"""Fills the page's template, and writes it."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from severa.agents.outputs import Output, opening_with
from severa.errors import UsageError, explaining_exhaustion
from severa.report.page import charts
from severa.report.page.blocks import MOST_ROWS, Note, Part, Progress
from severa.report.page.fit import Fitting
from severa.report.page.sources import files_read, read_parts
from severa.version import __version__

Place = str | os.PathLike[str]
_PAGE = opening_with(
    "a page of `severa report`",
    r'\s*<!DOCTYPE html>\n(.*\n){1,20}<link rel="icon" href="data:,">\n<title>[^<]* · severa</title>',
)


@dataclass(frozen=True)
class Report:
    """A finished `severa report`. It can stand for its page's path."""

    path: Path
    parts: Sequence[Part]

    def __fspath__(self) -> str:
        return str(self.path)

    def to_json(self) -> dict[str, Any]:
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
    paths: Place | Iterable[Place],
    out: Place | None = None,
    *,
    data: Place | None = None,
    run_externs: bool = False,
    progress: Progress | None = None,
) -> Report:
    """One page for bundles, training folders, records of `eval` and `replay`, and pictures of `prune traces`.

    A bundle's fit is drawn against `data`, or else its test rows. Its own externs are run only with `run_externs`.
    """
    places = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not places:
        raise UsageError("there is nothing to report: name a folder")
    page = Path(out) if out else _beside(places[0])
    output = Output(page, _PAGE, [Path(data) if data else None, *(file for one in places for file in files_read(one))])
    output.check()
    fitting, parts = Fitting(Path(data) if data else None, run_externs), []
    for place in places:
        if progress:
            progress(f"reading {place}")
        parts += read_parts(place, fitting)
    if data and not any(section.title == "Fit" for part in parts for section in part.sections):
        parts[0].notices.append(Note("`--data` was not used: it is for the fit of a numeric agent's bundle.", "warn"))
    with output.replacing() as file:
        file.write(_template().render(parts=parts))
    return Report(page, parts)


def _beside(place: Path) -> Path:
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
    templates.globals |= {"frame": charts, "most_rows": MOST_ROWS, "version": __version__}
    return templates.get_template("page.html")
