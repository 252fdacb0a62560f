"""The options that several commands share, and the reading of their values."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from severa.errors import InputError, UsageError

# The commands say themselves what is wrong with a path.
PATH = click.Path(readable=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="The seed of every random choice, so runs repeat."
)
models = click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME=MODEL",
    help="Use MODEL for the spec's model method NAME. Repeat it for each method.",
)
workers = click.option("--workers", type=click.IntRange(1, 512), metavar="N", help="How many runs to make at once.")
ray = click.option("--ray", metavar="ADDRESS", help="Make the runs on this Ray cluster, and not on threads.")
max_calls = click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Stop after N calls to models.")
max_tokens = click.option(
    "--max-tokens", type=click.IntRange(0), metavar="N", help="Stop once the models have used N tokens."
)
cache = click.option(
    "--cache/--no-cache", default=True, help="Reuse Dafny's verdicts and the models' replies that are kept on disk."
)
record = click.option(
    "--out", type=PATH, metavar="DIR", help="Keep a record of the results in this folder, for `severa report DIR`."
)
replace = click.option(
    "--replace", is_flag=True, help="Write over what is in --out, even another agent or something that was learnt."
)
bank = click.option(
    "--bank", type=PATH, metavar="FILE", help="The experience bank: graded runs, from which confidence is estimated."
)
reflector = click.option(
    "--reflector",
    metavar="MODEL",
    show_default="the guard's model",
    help="The model that reflects on an answer to estimate its confidence, or `none`.",
)
judge = click.option(
    "--judge", metavar="MODEL", help="A model, or the bundle of a trained judge, that names a failed run's first error."
)


def model_sources(options: Sequence[str] | None) -> dict[str, str]:
    """Read the values of `--model NAME=MODEL` into a dict."""
    sources: dict[str, str] = {}
    for option in options or ():
        name, _, source = (part.strip() for part in option.partition("="))
        if not (name and source):
            raise UsageError(f"`--model {option}` is not NAME=MODEL\n  help: for example, `--model Llm=python:my:ask`")
        if sources.setdefault(name, source) != source:
            raise UsageError(f"`--model` names two models for `{name}`")
    return sources


def one_model(context: click.Context, parameter: click.Parameter, option: str | None) -> str | None:
    """Read `--model` for a command that has one model. The others take NAME=MODEL, so that is accepted too."""
    name, equals, source = (option or "").partition("=")
    return source if equals and name.isidentifier() else option


def input_file(option: str) -> Path | None:
    """Return the file that `read_input` reads for this value of `--input`, if it reads one."""
    from severa.agents.outputs import STANDARD_INPUT

    if option == "-":
        return STANDARD_INPUT
    return Path(option[1:]) if option.startswith("@") else None


def read_input(option: str) -> dict[str, object]:
    """Read the value of `--input`: a JSON object given in place, in the file `@PATH`, or on standard input as `-`."""
    from json import JSONDecodeError

    from severa.lang.source import decode_text
    from severa.runtime.jsontext import read_value

    if option == "-" and sys.stdin is None:
        raise InputError("standard input is closed")
    try:
        if option == "-" or option.startswith("@"):
            raw = sys.stdin.buffer.read() if option == "-" else Path(option[1:]).read_bytes()
            option = decode_text(raw, option[1:] or "standard input", InputError)
        found = read_value(option)
    except OSError as error:
        raise InputError(f"cannot read {option[1:]}: {error.strerror}") from None
    except JSONDecodeError as error:
        raise InputError(f"""the input is not JSON: {error}\n  help: for example, `--input '{{"x": 4}}'`""") from None
    if not isinstance(found, dict):
        raise InputError("""the input must be an object of named arguments, such as '{"x": 4}'""")
    return found
