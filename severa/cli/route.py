"""`severa route`."""

from __future__ import annotations

import sys
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH, model_sources


@click.command()
@click.argument("agent", type=PATH)
@options.models
@click.option("--data", type=PATH, metavar="FILE", show_default="the spec's", help="Questions with their answers.")
@click.option("--out", type=PATH, default="out/router", metavar="DIR", help="For the fitted routers and the runs.")
@options.replace
@click.option("--train", type=click.IntRange(2), metavar="N", show_default="the rest", help="Questions to fit on.")
@click.option("--test", type=click.IntRange(1), metavar="N", show_default="a third", help="Questions to score on.")
@click.option("--latency", default=0.5, metavar="SHARE", help="The aim, as a share of the best fixed pair's latency.")
@click.option("--tune", metavar="MODEL", help="Also tune this hf: model as a router.")
@click.option("--epochs", type=click.IntRange(1, 1000), default=6, metavar="N", help="For --tune.")
@click.option("--clock", type=click.Choice(["wall", "cpu"]), default="wall", help="cpu suits local models only.")
@options.seed
@options.max_calls
@options.max_tokens
@options.as_json
def route(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Fit a router, and compare it with every fixed pair and the oracle.

    Name the router with --model NAME=router:FILE. To resume a run that was stopped, repeat its command.
    """
    with console(as_json) as out:
        done = severa.fit_router(models=model_sources(models), progress=out.progress, **settings)
        out.result(done, done.to_json())
        sys.exit(done.exit_status)
