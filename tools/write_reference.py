"""Writes the manual's two generated pages: the commands from their `--help`, and the recipe keys from their settings.

    python tools/write_reference.py [--check]

Run it after changing an option or a setting. A test fails until you do. `--check` only names the stale pages.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from severa.cli.main import main as severa
from severa.learn.recipes import training_methods

REFERENCE = Path(__file__).resolve().parent.parent / "docs" / "reference"
_WIDTH = 110

_COMMANDS = """\
# Commands

<!-- Written by tools/write_reference.py. -->

This page is each command's `--help`. The [Python API](python.md) takes the same options.

Results go to standard output, and progress and errors to standard error. Every command takes `--json`. An error is then
also printed as `{"ok": false, "error": ..., "kind": ..., "diagnostics": [...]}`, unless it is a mistake in the options.

| Exit status | Meaning |
| --- | --- |
| 0 | Success |
| 1 | Not proved, refused, no program found, or a broken contract (an input that breaks `requires` too) |
| 2 | Bad usage, unreadable input, a full disk or exhausted memory |
| 3 | Dafny, a model or a Ray cluster is missing or failed |
| 130 | Ctrl-C |

At `--max-calls` or `--max-tokens`, `synthesize` and `eval` exit with 0, since the best agent or the metrics so far are
a result. `prune traces` and `route` exit with 3, since theirs is unfinished."""

_RECIPES = """\
# Recipes

<!-- Written by tools/write_reference.py. -->

A recipe is a TOML file that tells [`severa train`](../guide/training.md) how to train. `method` is required, and names
one of the sections below. `format = 1` is optional. A key such as `rollouts.groups` is `groups` in the table
`[rollouts]`. The methods are explained under [GRPO](../methods/grpo.md),
[shorter reasoning](../methods/pruning.md#shorter-reasoning) and [prompt learning](../methods/prompt-learning.md)."""


def commands_page() -> str:
    """The reference of commands."""
    root = click.Context(severa, info_name="severa", terminal_width=_WIDTH, **severa.context_settings)
    sections = [f"## {command.command_path}\n\n```text\n{command.get_help()}\n```" for command in _commands(root)]
    return "\n\n".join([_COMMANDS, *sections]) + "\n"


def _commands(context: click.Context) -> Iterator[click.Context]:
    group = context.command
    if not isinstance(group, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        assert command is not None
        yield from _commands(click.Context(command, context, info_name=name))


def recipes_page() -> str:
    """The reference of recipe keys. A method's section leaves out the rows that it shares with an earlier method."""
    sections = []
    earlier: dict[str, dict[str, str]] = {}
    for name, method in training_methods().items():
        rows = dict(_rows(method.recipe_type()))
        own = list(rows.values())
        note = ""
        for other, other_rows in earlier.items():
            shared = [row for row in own if row in other_rows.values()]
            if len(shared) > len(other_rows) / 2:
                own = [row for row in own if row not in shared]
                lacking = ", ".join(f"`{key}`" for key in other_rows if key not in rows)
                note = f"It takes the keys of [`{other}`](#{other}){f', except {lacking}' if lacking else ''}."
                note += " These are new or different:\n\n" if own else ""
                break
        table = "\n".join(["| Key | Default | Meaning |", "| --- | --- | --- |", *own]) if own else ""
        sections.append(f"## {name}\n\n{note}{table}")
        earlier[name] = rows
    return "\n\n".join([_RECIPES, *sections]) + "\n"


def _rows(settings: BaseModel, table: str = "") -> Iterator[tuple[str, str]]:
    """Each key of some settings, with its row of the table."""
    for name, field in type(settings).model_fields.items():
        key = table + name
        default = getattr(settings, name)
        if isinstance(default, BaseModel):
            yield from _rows(default, f"{key}.")
        else:
            shown = "" if default in ("", (), None) else f"`{json.dumps(default)}`"
            yield key, f"| `{key}` | {shown} | {_meaning(key, field)} |"


def _meaning(key: str, field: FieldInfo) -> str:
    assert field.description, f"the setting `{key}` has no description"
    if get_origin(field.annotation) is not Literal:
        return field.description
    choices = ", ".join(f"`{json.dumps(choice)}`" for choice in get_args(field.annotation))
    return f"{field.description} One of {choices}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for path, text in {REFERENCE / "commands.md": commands_page(), REFERENCE / "recipes.md": recipes_page()}.items():
        if not check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date: run `python tools/write_reference.py`")


if __name__ == "__main__":
    main()
