"""`severa prune`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH
from severa.cli.prune_weights import weights
from severa.errors import ModelError


@click.group()
def prune() -> None:
    """Shorten reasoning traces, or sparsify a tuned model."""


@prune.command(context_settings={"show_default": True})
@click.argument("path", type=PATH, metavar="IN")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The same rows, pruned.")
@click.option("--field", metavar="NAME", show_default="thinking", help="Holds the reasoning; a.b reaches into objects.")
@click.option("--pictures", type=PATH, metavar="DIR", show_default="beside OUT", help="For the SVG of each graph.")
@click.option("--no-pictures", is_flag=True, help="Draw none.")
@click.option("--tokenizer", metavar="NAME-OR-PATH", show_default="an estimate", help="Counts the tokens.")
@click.option("--paper", is_flag=True, help="The paper's settings: --split triggers --no-protect.")
@click.option("--descendants", "-k", type=click.IntRange(0), default=2, metavar="K", help="Cut a review with fewer.")
@click.option("--depth", "-m", type=float, default=0.9, metavar="M", help="Cut a review past M of the answer's depth.")
@click.option(
    "--split",
    type=click.Choice(["sentences", "triggers"], case_sensitive=False),
    show_default="sentences; triggers with --model",
    help="What starts a step.",
)
@click.option("--protect/--no-protect", default=None, show_default="protect", help="Keep the answer's ancestors.")
@click.option(
    "--model",
    callback=options.one_model,
    metavar="MODEL",
    show_default="none needed",
    help="A language model to build the graphs.",
)
@click.option("--workers", type=click.IntRange(1, 512), metavar="N", show_default="8", help="Traces at once for it.")
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@options.as_json
def traces(pictures: Path | None, no_pictures: bool, as_json: bool, **settings: Any) -> None:
    """Cut needless checks from reasoning traces. The final answer and its corrections always stay.

    IN is JSON Lines, with the reasoning in a field, in <think> blocks or in chat messages; or what
    `severa run --trace` or `severa eval --trace` wrote.
    """
    with console(as_json) as out:
        from severa.learn.prune_traces.savings import INTERRUPTED

        done = severa.prune_traces(pictures=not no_pictures and (pictures or True), progress=out.progress, **settings)
        failed = done.stopped or (done.each and all(one.failure for one in done.each))
        out.result(done, {"ok": not failed, **done.to_json()})
        if done.stopped == INTERRUPTED:
            raise KeyboardInterrupt
        if failed:
            sys.exit(ModelError.exit_status)


prune.add_command(weights)
