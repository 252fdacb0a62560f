"""`severa train`."""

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
@click.option("--recipe", type=PATH, required=True, metavar="FILE", help="A TOML recipe, or the name of a shipped one.")
@click.option("--out", type=PATH, metavar="DIR", show_default="out/NAME-tuned", help="The bundle to write.")
@options.replace
@click.option("--data", type=PATH, metavar="PATH", help="Examples in place of the spec's, or an environment's files.")
@click.option("--environment", metavar="NAME", help="An environment, in place of the one that the spec names.")
@options.models
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a setting of the recipe.")
@options.ray
@options.seed
@click.option("--restart", is_flag=True, help="Discard an earlier run's checkpoint, and what it learnt.")
@options.as_json
def train(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Tune an agent's language model or prompts, and write a new bundle.

    AGENT is a bundle, or a .dfy program, which is proved first. To resume a run that was stopped, repeat its command.
    """
    with console(as_json) as out:
        done = severa.train(models=model_sources(models), progress=out.progress, **settings)
        if done.tuned.leads:
            out.result(done, done.to_json())
        sys.exit(done.exit_status)
