"""The hooks by which other features add to an evaluation, which imports none of them. `severa.api` hands them in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from severa.rollouts.executor import RolloutBatch
from severa.rollouts.records import ExampleRollout
from severa.tasks.losses import Loss


class ReportSection(Protocol):
    """A part of an evaluation's report, such as its first errors. A subclass need define only the first two methods."""

    def to_json(self) -> Any:
        """The value of the section's key in `--json`."""

    def lines(self) -> Iterable[str]:
        """The section as text, which follows the evaluation's own."""

    def added_to(self, rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """The rows of `--trace`, one for each rollout, with whatever the section knows of each."""
        return [dict(row) for row in rows]

    def raise_failure(self) -> None:
        """Raise what cut the section's work short, if anything did. A command calls it once it has printed."""
        return


class RolloutReviser(Protocol):
    """Changes the finished rollouts of examples before they are scored, as abstention does by running some again."""

    def prepare(self, data: Path | None) -> None:
        """Get ready, or refuse. This comes before any run, once the examples have been read from `data`."""

    def revise(
        self, batch: RolloutBatch[ExampleRollout], loss: Loss | None
    ) -> tuple[RolloutBatch[ExampleRollout], ReportSection]:
        """The batch to score, with the time that this took added and why it stopped, and a section that reports on it.

        `loss` is None if the examples have no expected results.
        """
