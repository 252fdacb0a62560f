"""`severa report`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH


@click.command()
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="DIR...")
@click.option("--out", type=PATH, metavar="FILE", show_default="DIR.html", help="The page to write.")
@click.option("--data", type=PATH, metavar="FILE", show_default="its test rows", help="To draw a bundle's fit against.")
@click.option("--run-externs", is_flag=True, help="Run the program's own Python externs to draw its fit.")
@options.as_json
def report(paths: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """Write one self-contained HTML page for a search, a training run, an evaluation or a replay.

    DIR is a bundle, a training run's folder, the `--out` of `eval` or `replay`, or the pictures of `prune traces`.
    It may also be the file that a failed search names, or that `severa eval --trace` wrote.
    """
    with console(as_json) as out:
        done = severa.write_report(paths, progress=out.progress, **settings)
        out.result(done, done.to_json())
