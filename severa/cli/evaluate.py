"""`severa eval`."""

from __future__ import annotations

import sys
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.judge import judge_option
from severa.cli.options import PATH, model_sources


@click.command("eval")
@click.argument("path", type=PATH, metavar="AGENT")
@click.option("--data", type=PATH, show_default="the spec's test rows", help="Examples, or an environment's files.")
@options.models
@click.option("--environment", metavar="NAME", help="Play its tasks, in place of what the spec names.")
@click.option("--customer", metavar="MODEL", show_default="scripted", help="Who plays the environment's customer.")
@click.option("--split", metavar="NAMES", show_default="test", help="train, validation, test or all; or several.")
@click.option("--tasks", metavar="ID,...", help="Play only these tasks.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Play only the first N tasks.")
@click.option("--trials", type=click.IntRange(1, 1000), metavar="K", help="Episodes of each task, for pass^k.")
@click.option("--max-steps", type=click.IntRange(1), metavar="N", show_default="100", help="For each episode.")
@judge_option
@options.bank
@click.option("--learn/--no-learn", default=True, help="Add the graded runs to that bank.")
@options.reflector
@click.option("--embedder", metavar="NAME", show_default="built-in", help="For a new bank; or hf:SENTENCE-MODEL.")
@click.option("--coverage", type=float, metavar="SHARE", show_default="0.9", help="Suggest {:abstain} for this.")
@click.option("--tolerance", type=float, metavar="LOSS", show_default="0", help="A run within it counts as right.")
@click.option("--unguarded", is_flag=True, help="Measure the same model without its guards.")
@options.workers
@options.ray
@click.option("--restart", is_flag=True, help="Discard the finished runs of an evaluation that was stopped.")
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@click.option("--trace", type=options.OUTPUT, metavar="FILE", help="Write every run here, as JSON Lines.")
@options.record
@options.as_json
def evaluate(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Measure an agent on examples or in an environment: score, violations, rates, tokens and time."""
    with console(as_json) as out:
        from severa.evaluate.evaluation import INTERRUPTED

        done = severa.evaluate_agent(models=model_sources(models), progress=out.progress, **settings)
        out.result(done, {"ok": not done.exit_status, **done.to_json()})
        if done.figures["stopped"] == INTERRUPTED:
            raise KeyboardInterrupt
        if done.first_errors:
            done.first_errors.raise_failure()
        sys.exit(done.exit_status)
