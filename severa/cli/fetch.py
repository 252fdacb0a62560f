"""`severa fetch`."""

from __future__ import annotations

import click

from severa.cli import options
from severa.cli.console import console


@click.command()
@click.argument("name", type=click.Choice(["tau2"]))
@click.option("--source", metavar="URL", help="A mirror of the repository at the pinned commit, in place of GitHub.")
@options.as_json
def fetch(name: str, source: str | None, as_json: bool) -> None:
    """Download an environment's data into the cache.

    tau2 is the retail and airline data of sierra-research/tau2-bench (MIT licence, about 10 MB).
    """
    with console(as_json) as out:
        from severa.domains.tau2.download import SOURCE, fetch_tau2

        folder = fetch_tau2(source or SOURCE, out.progress)
        out.result(f"The data is in {folder}, where severa looks for it.", {"name": name, "folder": str(folder)})
