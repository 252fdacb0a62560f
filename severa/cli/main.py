"""The commands. Each imports what it needs when it runs, so that the others start quickly."""

from __future__ import annotations

import shlex
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

import severa
from severa.cli import options
from severa.cli.console import console
from severa.cli.evaluate import evaluate
from severa.cli.faithfulness import faithfulness
from severa.cli.fetch import fetch
from severa.cli.judge import judge
from severa.cli.options import PATH, input_file, model_sources, read_input
from severa.cli.prune import prune
from severa.cli.replay import replay
from severa.cli.report import report
from severa.cli.route import route
from severa.cli.serve import serve
from severa.cli.starters import TEMPLATES, start
from severa.cli.train import train
from severa.errors import SeveraError
from severa.version import __version__

_REPORTS = ("github", "sarif", "junit")
_TRACE_KEYS = "format calls tools notes first_try_rate fallback_rate confidence abstained"


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True})
@click.version_option(__version__, prog_name="severa")
def main() -> None:
    """Turn a Dafny specification into an agent that provably cannot break it.

    \b
    A MODEL is openai:NAME, anthropic:NAME, hf:NAME-OR-FOLDER, python:module:callable or router:FILE.
    Exit status: 0 success; 1 not proved, refused, no program found, or a broken contract;
    2 bad usage or unreadable input; 3 Dafny or a model is missing or failed.
    """


@main.command()
@click.argument("folder", type=PATH, default=".")
@click.option("--template", type=click.Choice(TEMPLATES), show_default=TEMPLATES[0], help="What the agent is to do.")
@click.option("--tools", type=PATH, metavar="FILE", help="OpenAI tool schemas, which become a conversation's actions.")
@options.as_json
def init(folder: Path, template: str | None, tools: Path | None, as_json: bool) -> None:
    """Start a new spec from a template, or from your tools."""
    with console(as_json) as out:
        template = template or ("conversation" if tools else TEMPLATES[0])
        files = [str(path) for path in start(folder, template, tools, out.say)]
        out.result(f"Wrote {' and '.join(files)}. Next:\n  severa synthesize {shlex.quote(files[0])}", {"files": files})


@main.command()
@options.as_json
def setup(as_json: bool) -> None:
    """Find or install Dafny."""
    with console(as_json) as out:
        from severa.install import ensure_dafny

        dafny = ensure_dafny(out.progress)
        if dafny.legacy:
            out.say(
                "warning: this is the old Dafny 2.3. It works, but a few proofs that pass on it fail on Dafny 4.\n"
                "  help: for Dafny 4, install the .NET SDK 8 or later and run `severa setup` again"
            )
        found = {"dafny": str(dafny.path), "version": dafny.version, "z3": str(dafny.z3)}
        out.result(f"Dafny {dafny.version} at {dafny.path}\nZ3 at {dafny.z3}", found)


@main.command()
@click.argument("spec", type=PATH, default="spec.dfy")
@click.option("--out", type=PATH, metavar="DIR", show_default="out/NAME", help="The bundle to write.")
@options.replace
@click.option("--data", type=PATH, metavar="FILE", help="Examples, in place of those that the spec names.")
@click.option("--planner", metavar="MODEL", help="A language model to write candidates, after the built-in planner.")
@options.models
@click.option("--recipe", type=PATH, metavar="FILE", help="Tune the proved candidates, as `severa train` would.")
@click.option("--budget", type=click.IntRange(1), default=12, metavar="N", help="Candidates that a planner may try.")
@click.option("--width", type=click.IntRange(1, 64), default=3, metavar="N", help="Candidates a round from --planner.")
@options.workers
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@options.as_json
def synthesize(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Search for an agent, prove it, fit it and write a bundle."""
    with console(as_json) as out:
        done = severa.synthesize(models=model_sources(models), progress=out.progress, **settings)
        out.result(done, done.to_json())


@main.command()
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="PATH...")
@click.option("--spec", type=PATH, metavar="FILE", help="Treat each PATH as an untrusted candidate for this spec.")
@click.option("--format", type=click.Choice(["text", "json", *_REPORTS]), default="text", help="For the results.")
@click.option("--emit", is_flag=True, help="Print the text that Dafny 4 is given, and prove nothing.")
@click.option("--run-externs", is_flag=True, help="Run the program's Python externs when testing it.")
@click.option(
    "--time-limit",
    type=click.IntRange(1, 86_400),
    default=20,
    metavar="SECONDS",
    help="For each proof, counted as solver work.",
)
@options.cache
@options.as_json
def verify(paths: tuple[Path, ...], spec: Path | None, format: str, emit: bool, as_json: bool, **settings: Any) -> None:
    """Prove programs, folders or bundles, and test what is proved."""
    with console(as_json or format == "json", annotated=format == "github") as out:
        from severa.api.verification import emitted

        if emit:
            text = emitted(paths, spec)
            out.result(text.rstrip(), {"text": text})
            return
        done = severa.verify(paths, spec, progress=out.progress, **settings)
        if format in _REPORTS and not as_json:
            out.write(import_module(f"severa.report.{format}").report(done))
        else:
            out.result(done, done.to_json())
        if all(result.verdict == "spec only" for result in done.results):
            out.say("no agent was proved; `severa synthesize` writes one")
        sys.exit(done.exit_status)


@main.command()
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="SPEC...")
@click.option("--data", type=PATH, metavar="FILE", help="Examples, in place of those that the spec names.")
@options.seed
@options.as_json
def audit(paths: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """Look for faults in a specification itself.

    SPEC may also be a program, a library or a folder. Its Python externs are run.
    """
    with console(as_json) as out:
        done = severa.audit(paths, progress=out.progress, **settings)
        out.result(done, done.to_json())
        sys.exit(done.exit_status)


@main.command()
@click.argument("agent", type=PATH)
@click.option("--input", default="{}", metavar="JSON", help="An object of named arguments, @FILE, or - for stdin.")
@options.models
@options.seed
@click.option("--trace", type=PATH, metavar="FILE", help="Write the run's trace here, as JSON.")
@options.bank
@options.reflector
@options.as_json
def run(
    agent: Path, input: str, models: tuple[str, ...], seed: int, trace: Path | None, as_json: bool, **experience: Any
) -> None:
    """Run an agent on one input, and print its result as JSON.

    AGENT is a bundle, or a .dfy program, which is proved first.
    """
    with console(as_json) as out:
        from severa.agents.agent import load
        from severa.agents.outputs import Output, json_lines
        from severa.confidence.loading import Experience, consult

        inputs = read_input(input)
        loaded = load(agent, model_sources(models), seed=seed)
        output = None
        if trace:
            from severa.tasks.inputs import agent_inputs

            used = [input_file(input), experience["bank"], *agent_inputs(agent, loaded, experience["reflector"])]
            output = Output(trace, json_lines("a trace of `severa run`", _TRACE_KEYS), used)
            output.check()
        consult(loaded, Experience(**experience))
        try:
            done = loaded.run(**inputs)
        except SeveraError as error:
            for note in loaded.stale_copies:  # which may well be the cause
                out.say(f"note: {note}")
            if output and error.trace:
                output.write_lines([error.trace.to_json()])
            raise
        if output:
            output.write_lines([done.trace.to_json()])
        for remark in done.trace.remarks():
            out.say(f"note: {remark}")
        if done.trace.confidence is not None and not done.trace.abstained:
            out.say(f"confidence: {done.trace.confidence:.3f}")
        out.write_json(loaded.readable(inputs, done))


for _command in (evaluate, replay, judge, faithfulness, serve, train, route, prune, report, fetch):
    main.add_command(_command)
