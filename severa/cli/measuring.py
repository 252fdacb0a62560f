"""The commands that measure an agent or its logs: `eval`, `replay`, `judge` and `report`; and `fetch`, for data."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.options import PATH, model_sources
from severa.tasks.domains import load_entry_point, registered_domains

_DOWNLOADS = {name: domain.download for name, domain in registered_domains().items() if domain.download}


@click.command("eval")
@click.argument("path", type=PATH, metavar="AGENT")
@click.option(
    "--data",
    type=PATH,
    show_default="the spec's test rows",
    help="A file of examples, or the files of the environment.",
)
@options.models
@click.option(
    "--environment", metavar="NAME", help="Play the tasks of this environment, in place of what the spec names."
)
@click.option(
    "--customer", metavar="MODEL", show_default="scripted", help="A model to play the environment's customer."
)
@click.option(
    "--split",
    metavar="NAMES",
    show_default="test",
    help="Which tasks to play: train, validation, test, several with commas, or all.",
)
@click.option("--tasks", metavar="ID,...", help="Play only these tasks, from any split.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Play only the first N tasks.")
@click.option(
    "--trials", type=click.IntRange(1, 1000), metavar="K", help="Play each task K times, which gives pass^k up to K."
)
@click.option(
    "--max-steps",
    type=click.IntRange(1),
    metavar="N",
    show_default="100",
    help="End an episode after N moves of the agent.",
)
@options.judge
@options.bank
@click.option("--learn/--no-learn", default=True, help="Add the graded runs to the experience bank.")
@options.reflector
@click.option(
    "--embedder",
    metavar="NAME",
    show_default="built-in",
    help="How a new bank finds similar runs: built-in, or hf: and a sentence-transformers model.",
)
@click.option(
    "--coverage",
    type=float,
    metavar="SHARE",
    show_default="0.9",
    help="Suggest the {:abstain} threshold at which this share of runs is answered.",
)
@click.option(
    "--tolerance",
    type=float,
    metavar="LOSS",
    show_default="0",
    help="For confidence, count a run as right if its loss is at most this.",
)
@click.option("--unguarded", is_flag=True, help="Measure the same model without its guards.")
@options.workers
@options.ray
@click.option("--restart", is_flag=True, help="Discard the finished runs of an evaluation that was stopped.")
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@click.option("--trace", type=options.OUTPUT, metavar="FILE", help="Write every run to this file, as JSON Lines.")
@options.record
@options.as_json
def evaluate(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Measure an agent on examples or in an environment: score, violations, rates, tokens and time.

    AGENT is a bundle, or a .dfy program, which is proved first. To resume an evaluation that was stopped, repeat its
    command.
    """
    with console(as_json) as out:
        from severa.rollouts.executor import INTERRUPTED

        done = severa.evaluate_agent(models=model_sources(models), **settings)
        report = done.to_json()
        out.result(done, {"ok": not done.exit_status, **report})
        # What was finished has been printed, and the exit status must still say that the rest was not.
        if report["stopped"] == INTERRUPTED:
            raise KeyboardInterrupt
        if done.first_errors:
            done.first_errors.raise_failure()
        sys.exit(done.exit_status)


@click.command()
@click.argument("agent", type=PATH)
@click.argument("log", type=PATH)
@click.option("--notes", is_flag=True, help="Show each note, and not only their counts.")
@click.option(
    "--environment",
    metavar="NAME",
    help="Check the writes of each conversation that has a `task_id` against this environment.",
)
@click.option("--data", type=PATH, help="The files of that environment.")
@options.record
@options.judge
@options.workers
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@options.as_json
def replay(agent: Path, log: Path, notes: bool, as_json: bool, **settings: Any) -> None:
    """Check logged conversations against an agent's contract, and name each one's first error.

    AGENT is a bundle, a program or a spec; no model and no proof are needed. LOG is JSON or JSON Lines of messages in
    OpenAI's, Anthropic's or tau2's format, or - for stdin. A turn is a message's position in its list, from 0.
    """
    with console(as_json) as out:
        done = severa.replay(agent, log, **settings)
        out.result("" if as_json else done.text(notes=notes), done.to_json())
        if done.interrupted:
            raise KeyboardInterrupt
        done.first_errors.raise_failure()
        sys.exit(done.exit_status)


@click.command()
@click.argument("runs", type=PATH)
@options.judge
@click.option(
    "--room",
    type=int,
    metavar="N",
    show_default="200000",
    help="The most characters of a run to show the judge in one prompt.",
)
@click.option(
    "--examples",
    type=options.OUTPUT,
    metavar="FILE",
    help="Write the labelled runs to this file, as training data for a judge.",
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
        done = severa.judge_runs(**given)
        stopped = done.first_errors and done.first_errors.stop
        out.result(done, {"ok": not stopped, **done.to_json()})
        if done.first_errors:
            done.first_errors.raise_failure()


@click.command()
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="DIR...")
@click.option("--out", type=PATH, metavar="FILE", show_default="DIR.html", help="The page to write.")
@click.option(
    "--data",
    type=PATH,
    metavar="FILE",
    show_default="its test rows",
    help="Examples against which to draw a bundle's fit.",
)
@click.option("--run-externs", is_flag=True, help="Run the program's own Python externs to draw its fit.")
@options.as_json
def report(paths: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """Write one self-contained HTML page for a search, a training run, an evaluation or a replay.

    DIR is a bundle, a training run's folder, the `--out` of `eval` or `replay`, or the pictures of `prune traces`.
    It may also be the file that a failed search names, or that `severa eval --trace` wrote.
    """
    with console(as_json) as out:
        done = severa.write_report(paths, **settings)
        out.result(done, done.to_json())


def _fetch_help() -> str:
    sources = [f"{name} is {download.description}." for name, download in _DOWNLOADS.items()]
    return "\n\n".join(["Download an environment's data into the cache.", *sources])


@click.command(help=_fetch_help())
@click.argument("name", type=click.Choice(list(_DOWNLOADS)))
@click.option("--source", metavar="URL", help="A mirror of the repository at the pinned commit, in place of GitHub.")
@options.as_json
def fetch(name: str, source: str | None, as_json: bool) -> None:
    """Run the download that a domain has registered."""
    with console(as_json) as out:
        folder = load_entry_point(_DOWNLOADS[name].entry_point)(source)
        out.result(f"The data is in {folder}, where severa looks for it.", {"name": name, "folder": str(folder)})


COMMANDS = (evaluate, replay, judge, report, fetch)
