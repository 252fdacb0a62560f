"""`severa faithfulness`. Every command imports this module, so it imports the rest only when it runs."""

from __future__ import annotations

from typing import Any

import click

from severa.cli import options
from severa.cli.console import console


@click.command()
@click.option(
    "--model", required=True, callback=options.one_model, metavar="MODEL", help="The model whose reasons are tested."
)
@click.option(
    "--judge", metavar="MODEL", show_default="keywords", help="A model that says whether the reasons mention an edit."
)
@click.option(
    "--sample",
    type=click.IntRange(1, 900),
    default=100,
    metavar="N",
    help="How many scenarios to draw. Each takes up to 7 calls.",
)
@click.option(
    "--length",
    type=click.IntRange(1),
    default=1000,
    metavar="N",
    help="The most characters of reasons in a reply, for a model that keeps to a schema.",
)
@options.workers
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@click.option("--trace", type=options.OUTPUT, metavar="FILE", help="Write every reply to this file, as JSON Lines.")
@options.as_json
def faithfulness(model: str, as_json: bool, **settings: Any) -> None:
    """Edit inspect-or-skip scenarios, and see whether a model's reasons name what flipped its decision."""
    with console(as_json) as out:
        from severa.domains.inspection.faithfulness import measure_faithfulness
        from severa.rollouts.executor import INTERRUPTED

        done = measure_faithfulness(model, **settings)
        report = done.to_json()
        out.result(done, {"ok": True, **report})
        if report["stopped"] == INTERRUPTED:
            raise KeyboardInterrupt
