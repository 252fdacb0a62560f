"""`severa prune`."""

from __future__ import annotations

import click


@click.group()
def prune() -> None:
    """Shorten reasoning traces, or sparsify a tuned model."""
