"""The options that several commands share, and the reading of their values."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from severa.errors import InputError, UsageError

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="Makes random choices repeatable.")]
Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME=MODEL", help="The model for the spec's model method NAME. May be repeated."),
]
MaxCalls = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Stop, with the result so far, at N model calls.")
]
MaxTokens = Annotated[int | None, typer.Option(min=0, metavar="N", help="Stop, with the result so far, at N tokens.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor store models' replies on disk.")]
AgentPath = Annotated[Path, typer.Argument(metavar="AGENT", help="A bundle, or a .dfy program, which is proved first.")]


def model_sources(options: Sequence[str] | None) -> dict[str, str]:
    sources: dict[str, str] = {}
    for option in options or ():
        name, _, source = (part.strip() for part in option.partition("="))
        if not (name and source):
            raise UsageError(f"`--model {option}` is not NAME=MODEL\n  help: for example, `--model Llm=python:my:ask`")
        if sources.setdefault(name, source) != source:
            raise UsageError(f"`--model` names two models for `{name}`")
    return sources


def read_input(option: str) -> dict[str, object]:
    """JSON given in place, in the file `@PATH`, or on standard input as `-`."""
    from json import JSONDecodeError

    from severa.runtime.jsontext import read_value

    try:
        if option == "-" or option.startswith("@"):
            raw = sys.stdin.buffer.read() if option == "-" else Path(option[1:]).read_bytes()
            option = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        found = read_value(option)
    except OSError as error:
        raise InputError(f"cannot read {option[1:]}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("the input is not UTF-8 text") from None
    except JSONDecodeError as error:
        raise InputError(f"""the input is not JSON: {error}\n  help: for example, `--input '{{"x": 4}}'`""") from None
    if not isinstance(found, dict):
        raise InputError("""the input must be an object of named arguments, such as '{"x": 4}'""")
    return found
