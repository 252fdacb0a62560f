"""The commands that lead from a spec to a proved agent: `init`, `setup`, `synthesize`, `verify` and `audit`."""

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
from severa.cli.options import PATH, model_sources
from severa.cli.starters import TEMPLATES, write_starter

_CI_FORMATS = ("github", "sarif", "junit")
"""Each is a module of `severa.report`."""


@click.command()
@click.argument("folder", type=PATH, default=".")
@click.option(
    "--template", type=click.Choice(TEMPLATES), show_default=TEMPLATES[0], help="The kind of agent to start with."
)
@click.option("--tools", type=PATH, metavar="FILE", help="OpenAI tool schemas, which become a conversation's actions.")
@options.as_json
def init(folder: Path, template: str | None, tools: Path | None, as_json: bool) -> None:
    """Start a new spec from a template, or from your tools.

    The spec is written as FOLDER/spec.dfy, or as FOLDER itself if that ends in .dfy. No file is overwritten.
    """
    with console(as_json) as out:
        template = template or ("conversation" if tools else TEMPLATES[0])
        files = [str(path) for path in write_starter(folder, template, tools, out.say)]
        out.result(f"Wrote {' and '.join(files)}. Next:\n  severa synthesize {shlex.quote(files[0])}", {"files": files})


@click.command()
@options.as_json
def setup(as_json: bool) -> None:
    """Find or install Dafny.

    It prints where Dafny and its solver Z3 are. Proving needs them; running a bundle does not.
    """
    with console(as_json) as out:
        from severa.install import ensure_dafny

        dafny = ensure_dafny()
        if dafny.legacy:
            out.say(
                "warning: this is the old Dafny 2.3. It works, but a few proofs that pass on it fail on Dafny 4.\n"
                "  help: for Dafny 4, install the .NET SDK 8 or later and run `severa setup` again"
            )
        found = {"dafny": str(dafny.path), "version": dafny.version, "z3": str(dafny.z3)}
        out.result(f"Dafny {dafny.version} at {dafny.path}\nZ3 at {dafny.z3}", found)


@click.command()
@click.argument("spec", type=PATH, default="spec.dfy")
@click.option("--out", type=PATH, metavar="DIR", show_default="out/NAME", help="The folder of the bundle to write.")
@options.replace
@click.option("--data", type=PATH, metavar="FILE", help="A file of examples, in place of the one that the spec names.")
@click.option("--planner", metavar="MODEL", help="A language model to write candidates, after the built-in planner.")
@options.models
@click.option(
    "--recipe", type=PATH, metavar="FILE", help="Tune the proved candidates by this recipe, as `severa train` would."
)
@click.option(
    "--budget", type=click.IntRange(1), default=12, metavar="N", help="How many candidates each planner may try."
)
@click.option(
    "--width",
    type=click.IntRange(1, 64),
    default=3,
    metavar="N",
    help="How many candidates --planner writes in each round.",
)
@options.workers
@options.seed
@options.max_calls
@options.max_tokens
@options.cache
@options.as_json
def synthesize(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Search for an agent, prove it, fit it and write a bundle.

    SPEC is a .dfy file whose {:agent} method has a contract and no body. By default it is spec.dfy.
    """
    with console(as_json) as out:
        done = severa.synthesize(models=model_sources(models), **settings)
        out.result(done, done.to_json())


@click.command()
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="PATH...")
@click.option("--spec", type=PATH, metavar="FILE", help="Treat each PATH as an untrusted candidate for this spec.")
@click.option(
    "--format",
    type=click.Choice(["text", "json", *_CI_FORMATS]),
    default="text",
    help="How to print the results: for people, as JSON, or for a CI system.",
)
@click.option("--emit", is_flag=True, help="Print the text that Dafny 4 is given, and prove nothing.")
@click.option("--run-externs", is_flag=True, help="Run the program's Python externs when testing it.")
@click.option(
    "--time-limit",
    type=click.IntRange(1, 86_400),
    default=20,
    metavar="SECONDS",
    help="The limit for each proof. It is counted as the solver's work, and not by the clock.",
)
@options.cache
@options.as_json
def verify(paths: tuple[Path, ...], spec: Path | None, format: str, emit: bool, as_json: bool, **settings: Any) -> None:
    """Prove programs, folders or bundles, and test what is proved.

    Each PATH is a .dfy file, a bundle, or a folder that is searched for them.
    """
    with console(as_json or format == "json", annotated=format == "github") as out:
        if emit:
            from severa.api.verification import emitted

            text = emitted(paths, spec)
            out.result(text.rstrip(), {"text": text})
            return
        done = severa.verify(paths, spec, **settings)
        if format in _CI_FORMATS and not as_json:
            out.write(import_module(f"severa.report.{format}").report(done))
        else:
            out.result(done, done.to_json())
        if all(result.verdict == "spec only" for result in done.results):
            out.say("no agent was proved; `severa synthesize` writes one")
        sys.exit(done.exit_status)


@click.command()
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="SPEC...")
@click.option("--data", type=PATH, metavar="FILE", help="A file of examples, in place of the one that the spec names.")
@options.seed
@options.as_json
def audit(paths: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """Look for errors in a specification itself.

    SPEC may also be a program, a library or a folder. Its Python externs are run.
    """
    with console(as_json) as out:
        done = severa.audit(paths, **settings)
        out.result(done, done.to_json())
        sys.exit(done.exit_status)


COMMANDS = (init, setup, synthesize, verify, audit)
