"""`severa judge`, and the option that other commands share with it."""

from __future__ import annotations

from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH

judge_option = click.option("--judge", metavar="MODEL", help="Who finds first errors: a MODEL, or a trained judge.")


@click.command()
@click.argument("runs", type=PATH)
@judge_option
@click.option("--room", type=int, metavar="N", show_default="200000", help="Characters of a run in one prompt.")
@click.option(
    "--examples",
    type=options.OUTPUT,
    metavar="FILE",
    help="Write the labelled runs here, as training data for a judge.",
)
@options.workers
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@options.as_json
def judge(as_json: bool, **settings: Any) -> None:
    """Have a judge name the first wrong step of recorded runs, and score it on those with labels.

    RUNS is JSON or JSON Lines, or - for stdin. A run has `messages`, or a `task` and `steps`; its label is
    `first_error`, or a list `wrong`. Steps count from 0.
    """
    with console(as_json) as out:
        given = {name: value for name, value in settings.items() if value is not None}
        done = severa.judge_runs(progress=out.progress, **given)
        out.result(done, {"ok": not (done.first_errors and done.first_errors.stop), **done.to_json()})
        if done.first_errors:
            done.first_errors.raise_failure()
