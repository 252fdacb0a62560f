"""`severa replay`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH


@click.command()
@click.argument("agent", type=PATH)
@click.argument("log", type=PATH)
@click.option("--notes", is_flag=True, help="Show each note, and not only their counts.")
@options.as_json
def replay(agent: Path, log: Path, notes: bool, as_json: bool) -> None:
    """Check logged conversations against an agent's contract.

    AGENT is a bundle, a program or a spec; no model and no proof are needed. LOG is JSON or JSON Lines of OpenAI or
    tau2 messages, or - for stdin. A turn is a message's position in its list, from 0.
    """
    with console(as_json) as out:
        from severa.diagnose.replay import replay

        done = replay(agent, log, progress=out.progress)
        out.result("" if as_json else done.text(notes=notes), done.to_json())
        if done.interrupted:
            raise KeyboardInterrupt
        sys.exit(done.exit_status)
