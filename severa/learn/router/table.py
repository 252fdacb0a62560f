"""The result of `severa route`: fixed pairs, routers and the oracle compared, as JSON and as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from severa.learn.router.grid import TimedRun
from severa.rollouts.intervals import Interval, mean_interval, share_interval

TABLE_FORMAT = 1


@dataclass(frozen=True)
class ComparisonRow:
    """One way of answering, with its run and its score on each test question."""

    name: str
    runs: Sequence[TimedRun]
    scores: Sequence[float]
    counts_mistakes: bool
    """Whether each score is 0 or 1."""

    @property
    def seconds(self) -> float:
        """The mean latency."""
        return fmean(run["seconds"] for run in self.runs)

    def interval(self) -> Interval | None:
        """A 95% interval for the mean score."""
        if self.counts_mistakes:
            return share_interval(self.scores, [1] * len(self.scores))
        return mean_interval(self.scores)

    def gap(self, other: ComparisonRow) -> dict[str, Any]:
        """The difference in score from another row, with a paired interval, and the ratio of their latencies."""
        gaps = [score - other_score for score, other_score in zip(self.scores, other.scores, strict=True)]
        latency_ratio = self.seconds / (other.seconds or 1)
        return {"score": fmean(gaps), "interval": mean_interval(gaps), "latency": latency_ratio}

    def routes(self) -> dict[str, int]:
        """How many questions took each route, the commonest first."""
        routes = Counter[str]()
        for run in self.runs:
            targets = [target for target, _ in run["routes"]]
            routes[" + ".join(targets)] += 1
        return dict(routes.most_common())

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "score": fmean(self.scores),
            "interval": self.interval(),
            "seconds": self.seconds,
            "tokens": fmean(run["tokens"] for run in self.runs),
            "fell_back": sum(run["fell_back"] for run in self.runs),
            "violations": sum(bool(run["violated"]) for run in self.runs),
            "errors": sum(run["outputs"] is None and not run["violated"] for run in self.runs),
        }


@dataclass(frozen=True)
class RouterComparison:
    """A finished `severa route`."""

    agent: str
    train: int
    test: int
    """The numbers of questions on which the routers were fitted, and compared."""
    clock: str
    files: Mapping[str, str]
    """Each router's file, by the name of its row."""
    fixed: Sequence[ComparisonRow]
    best: ComparisonRow
    """The best of the fixed pairs on the test questions themselves, which flatters it."""
    routers: Sequence[ComparisonRow]
    oracle: ComparisonRow

    @property
    def exit_status(self) -> int:
        """1 if a contract was broken, or if no run returned."""
        runs = [run for row in (*self.fixed, *self.routers) for run in row.runs]
        violated = any(run["violated"] for run in runs)
        none_returned = all(run["outputs"] is None for run in runs)
        return 1 if violated or none_returned else 0

    def to_json(self) -> dict[str, Any]:
        """The report as `--json` prints it, and as `table.json` holds it."""

        def compared(row: ComparisonRow) -> dict[str, Any]:
            return {**row.to_json(), "to_best_fixed": row.gap(self.best), "to_oracle": row.gap(self.oracle)}

        return {
            "format": TABLE_FORMAT,
            "ok": not self.exit_status,
            "agent": self.agent,
            "train": self.train,
            "test": self.test,
            "clock": self.clock,
            "files": dict(self.files),
            "best_fixed": self.best.name,
            "fixed": [compared(row) for row in self.fixed],
            "routers": [{**compared(row), "routes": row.routes()} for row in self.routers],
            "oracle": compared(self.oracle),
        }

    def __str__(self) -> str:
        report = self.to_json()
        rows = [*report["fixed"], *report["routers"]]  # the oracle's runs are among the fixed pairs'
        header = ["", "score", f"{self.clock} seconds", "of best fixed", "tokens", "fell back"]
        lines = [
            f"{self.agent} on {self.test} questions, with routers fitted on {self.train} others",
            *_aligned([header, *map(_cells, rows), _cells(report["oracle"])]),
            f"The best fixed pair is {self.best.name}. 95% intervals are in brackets.",
        ]
        for router in report["routers"]:
            to_best = _score_with_interval(router["to_best_fixed"], "+.3f")
            to_oracle = _score_with_interval(router["to_oracle"], "+.3f")
            lines.append(f"{router['name']}: {to_best} to the best fixed pair, {to_oracle} to the oracle")
            lines += [f"  {count:>4} {route}" for route, count in router["routes"].items() if route]
            lines.append(f"  use it as router:{self.files[router['name']]}")
        violations = sum(row["violations"] for row in rows)
        errors = sum(row["errors"] for row in rows)
        lines.append(f"{violations} violations, and {errors} runs that returned nothing")
        return "\n".join(lines)


def _cells(row: Mapping[str, Any]) -> list[str]:
    return [
        row["name"],
        _score_with_interval(row, ".3f"),
        f"{row['seconds']:.3f}",
        f"{row['to_best_fixed']['latency']:.0%}",
        f"{row['tokens']:,.0f}",
        str(row["fell_back"]),
    ]


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  " + "  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]


def _score_with_interval(metrics: Mapping[str, Any], spec: str) -> str:
    text = f"{metrics['score']:{spec}}"
    if metrics["interval"]:
        low, high = metrics["interval"]
        text += f" [{low:{spec}}, {high:{spec}}]"
    return text
