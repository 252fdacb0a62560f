"""`severa faithfulness`."""

from __future__ import annotations

from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console


@click.command()
@click.option("--model", required=True, callback=options.one_model, metavar="MODEL", help="Whose reasons to test.")
@click.option("--judge", metavar="MODEL", show_default="keywords", help="Who says whether reasons mention an edit.")
@click.option("--sample", type=click.IntRange(1, 900), default=100, metavar="N", help="Scenarios to draw.")
@click.option("--length", type=click.IntRange(1), default=1000, metavar="N", help="Characters of reasons in a reply.")
@options.workers
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@click.option("--trace", type=options.OUTPUT, metavar="FILE", help="Write every reply here, as JSON Lines.")
@options.as_json
def faithfulness(model: str, as_json: bool, **settings: Any) -> None:
    """Edit inspect-or-skip scenarios, and see whether a model's reasons name what flipped its decision."""
    with console(as_json) as out:
        from severa.first_error.reports import INTERRUPTED

        done = severa.measure_faithfulness(model, progress=out.progress, **settings)
        out.result(done, {"ok": True, **done.to_json()})
        if done.figures["stopped"] == INTERRUPTED:
            raise KeyboardInterrupt
