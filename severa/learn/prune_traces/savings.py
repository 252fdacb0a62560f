"""What pruning a file came to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class TraceSaving:
    line: int
    id: str
    field: str
    tokens_before: int
    tokens_after: int
    steps_before: int
    steps_after: int
    nodes: int
    review_nodes: int
    unplaced_steps: int
    """Those that a model could not put in the graph, and that were therefore kept."""
    failure: str
    picture: str | None


@dataclass(frozen=True)
class Savings:
    out: Path
    pictures: Path | None
    rows: int
    each: Sequence[TraceSaving]
    counted_by: str
    model_calls: int
    unfinished: int
    """Traces that were copied whole, because the work `stopped`."""
    stopped: str

    @property
    def tokens_before(self) -> int:
        return sum(one.tokens_before for one in self.each)

    @property
    def tokens_after(self) -> int:
        return sum(one.tokens_after for one in self.each)

    @property
    def saved(self) -> float:
        """The share of the tokens that was cut."""
        return 1 - self.tokens_after / self.tokens_before if self.tokens_before else 0.0

    @property
    def shortened(self) -> int:
        return sum(one.steps_after < one.steps_before for one in self.each)

    def __str__(self) -> str:
        steps = sum(one.steps_before for one in self.each), sum(one.steps_after for one in self.each)
        failed = [one for one in self.each if one.failure]
        unplaced = sum(one.unplaced_steps for one in self.each)
        lines = {
            "traces": f"{len(self.each):,} in {self.rows:,} row{'s' * (self.rows != 1)}; {self.shortened:,} shortened",
            "tokens": f"{self.tokens_before:,} -> {self.tokens_after:,}, {self.saved:.1%} cut ({self.counted_by})",
            "steps": f"{steps[0]:,} -> {steps[1]:,}",
            "model": self.model_calls and f"{self.model_calls:,} calls",
            "unplaced": unplaced and f"{unplaced:,} of the steps, which were kept",
            "failed": failed and f"{len(failed):,}, kept whole; on line {failed[0].line}, {failed[0].failure}",
            "stopped": self.stopped and f"{self.stopped}; {self.unfinished:,} more copied whole",
            "wrote": self.out,
            "pictures": self.pictures,
        }
        return "\n".join(f"{name:<9}{text}" for name, text in lines.items() if text)

    def to_json(self) -> dict[str, Any]:
        totals = {name: getattr(self, name) for name in ("shortened", "tokens_before", "tokens_after", "saved")}
        paths = {"out": str(self.out), "pictures": self.pictures and str(self.pictures)}
        return {"traces": len(self.each), **totals, **vars(self), **paths, "each": [vars(one) for one in self.each]}
