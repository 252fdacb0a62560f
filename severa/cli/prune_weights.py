"""`severa prune weights`."""

from __future__ import annotations

import sys
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH, model_sources

_SOLVERS = click.Choice(["wanda", "sparsegpt", "alps"], case_sensitive=False)


@click.command(context_settings={"show_default": True})
@click.argument("agent", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", show_default="out/NAME-pruned", help="The bundle to write.")
@options.replace
@click.option("--sparsity", default="50%", metavar="SHARE", help="The weights to zero: a share, or a pattern like 2:4.")
@click.option("--solver", type=_SOLVERS, default="sparsegpt", help="From the quickest to the most exact.")
@click.option("--weighted/--unweighted", default=True, help="Weight the calibration tokens by outcome, or all alike.")
@click.option("--data", type=PATH, metavar="PATH", help="Examples in place of the spec's, or an environment's files.")
@click.option("--environment", metavar="NAME", help="An environment, in place of the one that the spec names.")
@options.models
@click.option("--only", metavar="NAME", help="The model method whose model is pruned, if there are several.")
@click.option("--pairs", default=128, metavar="N", help="Problems with mixed outcomes to calibrate on.")
@click.option("--max-problems", default=1_024, metavar="N", help="Problems to try in finding them.")
@click.option("--rollouts", default=16, metavar="N", help="Runs of each problem.")
@click.option("--temperature", default=0.8, metavar="T", help="For the rollouts.")
@click.option("--min-score", default=1.0, metavar="S", help="The credit, up to 1, that makes a run right.")
@click.option("--reply-tokens", default=1_024, metavar="N", help="A reply is cut off here.")
@click.option("--max-steps", default=30, metavar="N", help="The agent's steps in an episode.")
@click.option("--softmax-temperature", default=1.0, metavar="T", help="Lower puts the weight on fewer sentences.")
@click.option("--beta", default=2.0, metavar="X", help="How far the sentences of right runs are weighted up.")
@click.option("--gamma", default=0.5, metavar="X", help="How far those of wrong runs are weighted down.")
@click.option("--test-size", default=256, metavar="N", help="Held-out items to run before and after.")
@options.seed
@click.option("--cache/--no-cache", default=True, help="Reuse the rollouts and scores kept on disk.")
@options.as_json
def weights(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Sparsify an agent's model, and write a new bundle.

    AGENT is a bundle, or a .dfy program, which is proved first. The pruned model is the transformers folder DIR/model.
    Rollouts and scores are kept, so neither Ctrl-C nor another solver or sparsity repeats them.
    """
    with console(as_json) as out:
        done = severa.prune_weights(models=model_sources(models), progress=out.progress, **settings)
        out.result(done, done.to_json())
        sys.exit(done.exit_status)
