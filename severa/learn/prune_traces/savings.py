"""The result of `severa prune traces`: what was saved in each trace and in all, as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from severa.text import labelled_lines


@dataclass(frozen=True)
class TraceSaving:
    """What pruning did to one trace. The fields are the keys of its JSON."""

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
    """Why its graph could not be used, if the trace was kept whole for that."""
    picture: str | None


@dataclass(frozen=True)
class Savings:
    """What pruning did to a file of traces."""

    out: Path
    pictures: Path | None
    """The folder of pictures, if any was drawn."""
    rows: int
    each: Sequence[TraceSaving]
    counted_by: str
    """The tokenizer, or how tokens were estimated."""
    model_calls: int
    unfinished: int
    """Traces that were copied whole, because the work `stopped`."""
    stopped: str

    @property
    def tokens_before(self) -> int:
        return sum(trace.tokens_before for trace in self.each)

    @property
    def tokens_after(self) -> int:
        return sum(trace.tokens_after for trace in self.each)

    @property
    def saved(self) -> float:
        """The share of the tokens that was cut."""
        return 1 - self.tokens_after / self.tokens_before if self.tokens_before else 0.0

    @property
    def shortened(self) -> int:
        """How many traces lost a step."""
        return sum(trace.steps_after < trace.steps_before for trace in self.each)

    def __str__(self) -> str:
        steps_before = sum(trace.steps_before for trace in self.each)
        steps_after = sum(trace.steps_after for trace in self.each)
        unplaced = sum(trace.unplaced_steps for trace in self.each)
        failed = [trace for trace in self.each if trace.failure]
        rows = "1 row" if self.rows == 1 else f"{self.rows:,} rows"
        lines = [
            ("traces", f"{len(self.each):,} in {rows}; {self.shortened:,} shortened"),
            ("tokens", f"{self.tokens_before:,} -> {self.tokens_after:,}, {self.saved:.1%} cut ({self.counted_by})"),
            ("steps", f"{steps_before:,} -> {steps_after:,}"),
        ]
        if self.model_calls:
            lines.append(("model", f"{self.model_calls:,} calls"))
        if unplaced:
            lines.append(("unplaced", f"{unplaced:,} of the steps, which were kept"))
        if failed:
            lines.append(("failed", f"{len(failed):,}, kept whole; on line {failed[0].line}, {failed[0].failure}"))
        if self.stopped:
            lines.append(("stopped", f"{self.stopped}; {self.unfinished:,} more copied whole"))
        lines.append(("wrote", str(self.out)))
        if self.pictures:
            lines.append(("pictures", str(self.pictures)))
        return labelled_lines(lines, width=9)

    def to_json(self) -> dict[str, Any]:
        return {
            "traces": len(self.each),
            "shortened": self.shortened,
            "tokens_before": self.tokens_before,
            "tokens_after": self.tokens_after,
            "saved": self.saved,
            "out": str(self.out),
            "pictures": str(self.pictures) if self.pictures else None,
            "rows": self.rows,
            "each": [asdict(trace) for trace in self.each],
            "counted_by": self.counted_by,
            "model_calls": self.model_calls,
            "unfinished": self.unfinished,
            "stopped": self.stopped,
        }
