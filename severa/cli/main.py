"""The commands. Each imports what it needs when it runs, so that the others start quickly."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from severa.cli.console import console, write_lines
from severa.cli.options import AgentPath, Json, MaxCalls, MaxTokens, Models, NoCache, Seed, model_sources, read_input
from severa.cli.starters import Template, start
from severa.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"severa {__version__}")
        raise typer.Exit


@app.callback()
def severa(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Turn a Dafny specification into an agent that provably cannot break it.

    Exit status: 0 success; 1 not proved, refused, no program found or a broken contract; 2 bad usage or unreadable
    input; 3 Dafny or a model is missing or failed.
    """


@app.command()
def init(
    place: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to write.", show_default=False)] = Path(),
    template: Annotated[Template, typer.Option(help="Fit a formula, or guard a language model.")] = Template.FORMULA,
    as_json: Json = False,
) -> None:
    """Start a new spec from a template."""
    with console(as_json) as out:
        files = [str(path) for path in start(place, template)]
        out.result(f"Wrote {' and '.join(files)}. Next:\n  severa synthesize {shlex.quote(files[0])}", {"files": files})


@app.command()
def setup(as_json: Json = False) -> None:
    """Find or install Dafny."""
    with console(as_json) as out:
        from severa.proof.install import ensure_dafny

        dafny = ensure_dafny(out.progress)
        if dafny.legacy:
            out.say(
                "warning: this is the old Dafny 2.3. It works, but a few proofs that pass on it fail on Dafny 4.\n"
                "  help: for Dafny 4, install the .NET SDK 8 or later and run `severa setup` again"
            )
        found = {"dafny": str(dafny.path), "version": dafny.version, "z3": str(dafny.z3)}
        out.result(f"Dafny {dafny.version} at {dafny.path}\nZ3 at {dafny.z3}", found)


@app.command()
def synthesize(
    spec: Annotated[Path, typer.Argument(metavar="[SPEC]", help="The specification.")] = Path("spec.dfy"),
    folder: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="The bundle to write.  [default: out/NAME]")
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="Examples, in place of the spec's.")] = None,
    planner: Annotated[str | None, typer.Option(metavar="MODEL", help="A language model to write candidates.")] = None,
    models: Models = None,
    budget: Annotated[int, typer.Option(min=1, metavar="N", help="How many candidates a planner may try.")] = 12,
    width: Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Candidates a round from --planner.")] = 3,
    seed: Seed = 0,
    max_calls: MaxCalls = None,
    max_tokens: MaxTokens = None,
    no_cache: NoCache = False,
    as_json: Json = False,
) -> None:
    """Search for an agent, prove it, fit it and write a bundle."""
    with console(as_json) as out:
        from severa.search.synthesis import synthesize

        done = synthesize(
            spec,
            folder,
            data=data,
            planner=planner,
            models=model_sources(models),
            budget=budget,
            width=width,
            seed=seed,
            max_calls=max_calls,
            max_tokens=max_tokens,
            cache=not no_cache,
            progress=out.progress,
        )
        out.result(done, done.to_json())


@app.command()
def verify(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Programs, folders or bundles.")],
    spec: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Treat each PATH as an untrusted candidate for this spec.")
    ] = None,
    format: Annotated[Format, typer.Option(help="How to print the results.")] = Format.TEXT,
    emit: Annotated[bool, typer.Option("--emit", help="Print what Dafny 4 is given, and prove nothing.")] = False,
    time_limit: Annotated[int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="For each declaration.")] = 20,
    as_json: Json = False,
) -> None:
    """Prove programs, folders or bundles."""
    with console(as_json or format is Format.JSON) as out:
        from severa.agents.verification import emitted, verify

        if emit:
            text = emitted(paths, spec)
            out.result(text.rstrip(), {"text": text})
            return
        done = verify(paths, spec, time_limit=time_limit, progress=out.progress)
        out.result(done, done.to_json())
        raise typer.Exit(done.exit_status)


@app.command()
def run(
    agent: AgentPath,
    given: Annotated[
        str, typer.Option("--input", metavar="JSON", help="An object of named arguments, @FILE, or - for stdin.")
    ] = "{}",
    models: Models = None,
    seed: Seed = 0,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the run's trace here, as JSON.")] = None,
    as_json: Json = False,
) -> None:
    """Run an agent on one input, and print its result as JSON."""
    with console(as_json) as out:
        from severa.agents.agent import load

        inputs = read_input(given)
        loaded = load(agent, model_sources(models), seed=seed)
        done = loaded.run(**inputs)
        for remark in done.trace.remarks():
            out.say(f"note: {remark}")
        out.write_json(loaded.readable(inputs, done))
        if trace:
            write_lines(trace, [done.trace.to_json()])


@app.command("eval")
def evaluate(
    agent: AgentPath,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Examples.  [default: the spec's test rows]")
    ] = None,
    models: Models = None,
    unguarded: Annotated[bool, typer.Option("--unguarded", help="Measure the same model without its guards.")] = False,
    workers: Annotated[int, typer.Option(min=1, max=512, metavar="N", help="Examples to run at once.")] = 8,
    seed: Seed = 0,
    max_calls: MaxCalls = None,
    max_tokens: MaxTokens = None,
    no_cache: NoCache = False,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every run here, as JSON Lines.")] = None,
    as_json: Json = False,
) -> None:
    """Measure an agent: score, violations, rates, tokens and time."""
    with console(as_json) as out:
        from severa.evaluate.evaluation import INTERRUPTED, evaluate

        done = evaluate(
            agent,
            data,
            models=model_sources(models),
            unguarded=unguarded,
            workers=workers,
            seed=seed,
            max_calls=max_calls,
            max_tokens=max_tokens,
            cache=not no_cache,
            progress=out.progress,
        )
        out.result(done, done.to_json())
        if trace:
            write_lines(trace, done.rows())
        if done.figures["stopped"] == INTERRUPTED:
            raise KeyboardInterrupt
        raise typer.Exit(int(done.figures["violations"] > 0 and not unguarded))


def main() -> None:
    app(prog_name="severa")
