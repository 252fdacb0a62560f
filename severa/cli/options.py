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
seed = click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Makes random choices repeatable.")
models = click.option(
    "--model", "models", multiple=True, metavar="NAME=MODEL", help="The model for the spec's model method NAME."
)
workers = click.option("--workers", type=click.IntRange(1, 512), metavar="N", help="Examples to run at once.")
ray = click.option("--ray", metavar="ADDRESS", help="Make the runs on this Ray cluster, and not on threads.")
max_calls = click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Stop after N model calls.")
max_tokens = click.option("--max-tokens", type=click.IntRange(0), metavar="N", help="Stop after N tokens.")
cache = click.option("--cache/--no-cache", default=True, help="Reuse the verdicts and replies kept on disk.")
record = click.option("--out", type=PATH, metavar="DIR", help="Keep a record here, for `severa report DIR`.")
replace = click.option("--replace", is_flag=True, help="Write over another agent in --out, or what was learnt there.")
bank = click.option("--bank", type=PATH, metavar="FILE", help="The experience bank that gives runs their confidence.")
reflector = click.option(
    "--reflector", metavar="MODEL", show_default="the guard's model", help="Who reflects on answers, or `none`."
)


def model_sources(options: Sequence[str] | None) -> dict[str, str]:
    sources: dict[str, str] = {}
    for option in options or ():
        name, _, source = (part.strip() for part in option.partition("="))
        if not (name and source):
            raise UsageError(f"`--model {option}` is not NAME=MODEL\n  help: for example, `--model Llm=python:my:ask`")
        if sources.setdefault(name, source) != source:
            raise UsageError(f"`--model` names two models for `{name}`")
    return sources


def one_model(context: click.Context, parameter: click.Parameter, option: str | None) -> str | None:
    """For a command with one model. The others take NAME=MODEL, so that is read here too."""
    name, equals, source = (option or "").partition("=")
    return source if equals and name.isidentifier() else option


def input_file(option: str) -> Path | None:
    """The file that `read_input` reads, if it reads one."""
    from severa.agents.outputs import STANDARD_INPUT

    if option == "-":
        return STANDARD_INPUT
    return Path(option[1:]) if option.startswith("@") else None


def read_input(option: str) -> dict[str, object]:
    """JSON given in place, in the file `@PATH`, or on standard input as `-`."""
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
