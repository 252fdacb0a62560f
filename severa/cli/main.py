"""The `severa` command, which gathers all the others."""

import click

from severa.cli import building, learning, measuring, running
from severa.tasks.domains import load_entry_point, registered_domains
from severa.version import __version__


def _commands() -> list[click.Command]:
    """Return severa's own commands, and those that the domains bring."""
    commands = [*building.COMMANDS, *running.COMMANDS, *measuring.COMMANDS, *learning.COMMANDS]
    for domain in registered_domains().values():
        commands += map(load_entry_point, domain.commands)
    return commands


@click.group(
    commands=_commands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(__version__, prog_name="severa")
def main() -> None:
    """Turn a Dafny specification into an agent that provably cannot break it.

    \b
    A MODEL is openai:NAME, anthropic:NAME, hf:NAME-OR-FOLDER, python:module:callable or router:FILE.
    Exit status: 0 success; 1 not proved, refused, no program found, or a broken contract;
    2 bad usage or unreadable input; 3 Dafny or a model is missing or failed.
    """
