"""`severa replay`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.judge import judge_option
from severa.cli.options import PATH


@click.command()
@click.argument("agent", type=PATH)
@click.argument("log", type=PATH)
@click.option("--notes", is_flag=True, help="Show each note, and not only their counts.")
@click.option("--environment", metavar="NAME", help="Check the writes of each conversation that has a `task_id`.")
@click.option("--data", type=PATH, help="The environment's files.")
@options.record
@judge_option
@options.workers
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@options.as_json
def replay(agent: Path, log: Path, notes: bool, as_json: bool, **settings: Any) -> None:
    """Check logged conversations against an agent's contract, and name each one's first error.

    AGENT is a bundle, a program or a spec; no model and no proof are needed. LOG is JSON or JSON Lines of OpenAI or
    tau2 messages, or - for stdin. A turn is a message's position in its list, from 0.
    """
    with console(as_json) as out:
        done = severa.replay(agent, log, progress=out.progress, **settings)
        out.result("" if as_json else done.text(notes=notes), done.to_json())
        if done.interrupted:
            raise KeyboardInterrupt
        done.first_errors.raise_failure()
        sys.exit(done.exit_status)
