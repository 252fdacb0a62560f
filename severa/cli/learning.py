"""The commands that make an agent better or cheaper: `train`, `route`, `prune traces` and `prune weights`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH, model_sources
from severa.errors import ModelError

_data = click.option(
    "--data",
    type=PATH,
    metavar="PATH",
    help="A file of examples in place of the spec's, or the files of the environment.",
)
_environment = click.option(
    "--environment", metavar="NAME", help="An environment, in place of the one that the spec names."
)


@click.command()
@click.argument("agent", type=PATH)
@click.option(
    "--recipe",
    type=PATH,
    required=True,
    metavar="FILE",
    help="How to train: a TOML recipe, or the name of a shipped one.",
)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    show_default="out/NAME-tuned",
    help="The folder of the bundle to write. Checkpoints and metrics go in DIR.training.",
)
@options.replace
@_data
@_environment
@options.models
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one setting of the recipe. It can be repeated.",
)
@options.ray
@options.seed
@click.option("--restart", is_flag=True, help="Discard an earlier run's checkpoint, and what it learnt.")
@options.as_json
def train(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Tune an agent's language model or prompts, and write a new bundle.

    AGENT is a bundle, or a .dfy program, which is proved first. To resume a run that was stopped, repeat its command.
    """
    with console(as_json) as out:
        done = severa.train(models=model_sources(models), **settings)
        if done.tuned.leads:  # of several processes that train together, one prints
            out.result(done, done.to_json())
        sys.exit(done.exit_status)


@click.command()
@click.argument("agent", type=PATH)
@options.models
@click.option(
    "--data", type=PATH, metavar="FILE", show_default="the spec's", help="A file of questions with their answers."
)
@click.option(
    "--out",
    type=PATH,
    default="out/router",
    metavar="DIR",
    help="The folder for the fitted routers, and for the runs that they were fitted on.",
)
@options.replace
@click.option(
    "--train",
    type=click.IntRange(2),
    metavar="N",
    show_default="the rest",
    help="How many questions to fit the router on.",
)
@click.option(
    "--test",
    type=click.IntRange(1),
    metavar="N",
    show_default="a third",
    help="How many questions to hold out and score it on.",
)
@click.option(
    "--latency", default=0.5, metavar="SHARE", help="The latency to aim for, as a share of the best fixed pair's."
)
@click.option("--tune", metavar="MODEL", help="Also tune this hf: model as a router.")
@click.option(
    "--epochs", type=click.IntRange(1, 1000), default=6, metavar="N", help="How many epochs --tune trains for."
)
@click.option(
    "--clock",
    type=click.Choice(["wall", "cpu"]),
    default="wall",
    help="How latency is measured. Processor time suits only local models, on a busy machine.",
)
@options.seed
@options.max_calls
@options.max_tokens
@options.as_json
def route(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Fit a router, and compare it with every fixed pair and the oracle.

    A pair is a retriever and a model. AGENT is a bundle or a .dfy program; name its router with
    --model NAME=router:FILE. To resume a run that was stopped, repeat its command.
    """
    with console(as_json) as out:
        done = severa.fit_router(models=model_sources(models), **settings)
        out.result(done, done.to_json())
        sys.exit(done.exit_status)


@click.group()
def prune() -> None:
    """Shorten reasoning traces, or sparsify a tuned model."""


@prune.command(context_settings={"show_default": True})
@click.argument("path", type=PATH, metavar="IN")
@click.option(
    "--out",
    type=PATH,
    required=True,
    metavar="FILE",
    help="Write the same rows to this file, with their reasoning pruned.",
)
@click.option(
    "--field",
    metavar="NAME",
    show_default="thinking",
    help="The field that holds the reasoning. a.b reaches into objects and lists.",
)
@click.option(
    "--pictures",
    type=PATH,
    metavar="DIR",
    show_default="beside OUT",
    help="The folder for an SVG picture of each trace's graph.",
)
@click.option("--no-pictures", is_flag=True, help="Draw no pictures.")
@click.option(
    "--tokenizer",
    metavar="NAME-OR-PATH",
    show_default="an estimate",
    help="Count tokens with this model's tokenizer. What is cut does not change.",
)
@click.option("--paper", is_flag=True, help="Use the paper's settings: --split triggers --no-protect.")
@click.option(
    "--descendants",
    "-k",
    type=click.IntRange(0),
    default=2,
    metavar="K",
    help="Cut a review step that has fewer than K descendants in the graph.",
)
@click.option(
    "--depth",
    "-m",
    type=float,
    default=0.9,
    metavar="M",
    help="Cut a review step that lies deeper than M times the answer's depth.",
)
@click.option(
    "--split",
    type=click.Choice(["sentences", "triggers"], case_sensitive=False),
    show_default="sentences; triggers with --model",
    help='Start a step at each sentence, or at each trigger word, such as "Wait".',
)
@click.option(
    "--protect/--no-protect", default=None, show_default="protect", help="Never cut a step that the answer depends on."
)
@click.option(
    "--model",
    callback=options.one_model,
    metavar="MODEL",
    show_default="none needed",
    help="A language model to build the graphs.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 512),
    metavar="N",
    show_default="8",
    help="How many traces --model works on at once.",
)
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
        from severa.rollouts.executor import INTERRUPTED

        where = False if no_pictures else (pictures or True)
        done = severa.prune_traces(pictures=where, **settings)
        all_failed = done.each and all(trace.failure for trace in done.each)
        failed = done.stopped or all_failed
        out.result(done, {"ok": not failed, **done.to_json()})
        if done.stopped == INTERRUPTED:
            raise KeyboardInterrupt
        if failed:
            sys.exit(ModelError.exit_status)


@prune.command(context_settings={"show_default": True})
@click.argument("agent", type=PATH)
@click.option(
    "--out", type=PATH, metavar="DIR", show_default="out/NAME-pruned", help="The folder of the bundle to write."
)
@options.replace
@click.option(
    "--sparsity",
    default="50%",
    metavar="SHARE",
    help="The share of weights to zero, or a pattern N:M that keeps N of every M, such as 2:4.",
)
@click.option(
    "--solver",
    type=click.Choice(["wanda", "sparsegpt", "alps"], case_sensitive=False),
    default="sparsegpt",
    help="The pruning algorithm. They are listed from the quickest to the most exact.",
)
@click.option(
    "--weighted/--unweighted", default=True, help="Weight the calibration tokens by their run's outcome, or all alike."
)
@_data
@_environment
@options.models
@click.option("--only", metavar="NAME", help="The model method whose model is pruned, if there are several.")
@click.option(
    "--pairs",
    default=128,
    metavar="N",
    help="How many problems to calibrate on, each with both a right and a wrong run.",
)
@click.option("--max-problems", default=1_024, metavar="N", help="The most problems to try in finding those.")
@click.option("--rollouts", default=16, metavar="N", help="How many times to run each problem.")
@click.option("--temperature", default=0.8, metavar="T", help="The sampling temperature of those runs.")
@click.option("--min-score", default=1.0, metavar="S", help="The reward, up to 1, at which a run counts as right.")
@click.option("--reply-tokens", default=1_024, metavar="N", help="Cut a reply off after N tokens.")
@click.option("--max-steps", default=30, metavar="N", help="End an episode after N moves of the agent.")
@click.option(
    "--softmax-temperature",
    default=1.0,
    metavar="T",
    help="A lower value puts the calibration's weight on fewer sentences.",
)
@click.option("--beta", default=2.0, metavar="X", help="How far the sentences of right runs are weighted up.")
@click.option("--gamma", default=0.5, metavar="X", help="How far the sentences of wrong runs are weighted down.")
@click.option(
    "--test-size", default=256, metavar="N", help="How many held-out examples or tasks to score before and after."
)
@options.seed
@click.option("--cache/--no-cache", default=True, help="Reuse the rollouts and scores that are kept on disk.")
@options.as_json
def weights(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Sparsify an agent's model, and write a new bundle.

    AGENT is a bundle, or a .dfy program, which is proved first. The pruned model is the transformers folder DIR/model.
    Rollouts and scores are kept, so neither Ctrl-C nor another solver or sparsity repeats them.
    """
    with console(as_json) as out:
        done = severa.prune_weights(models=model_sources(models), **settings)
        out.result(done, done.to_json())
        sys.exit(done.exit_status)


COMMANDS = (train, route, prune)
