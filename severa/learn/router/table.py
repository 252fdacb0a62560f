"""The comparison of fixed pairs, routers and the oracle, as JSON and as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from severa.learn.router.grid import Record
from severa.rollouts.intervals import Interval, mean_interval, share_interval

TABLE_FORMAT = 1


@dataclass(frozen=True)
class Row:
    """One way of answering, with its run and its score on each test question."""

    name: str
    runs: Sequence[Record]
    scores: Sequence[float]
    counts_mistakes: bool

    @property
    def seconds(self) -> float:
        return fmean(run["seconds"] for run in self.runs)

    def interval(self) -> Interval | None:
        scores = self.scores
        return share_interval(scores, [1] * len(scores)) if self.counts_mistakes else mean_interval(scores)

    def gap(self, other: Row) -> dict[str, Any]:
        """The interval is of the differences question by question."""
        gaps = [own - theirs for own, theirs in zip(self.scores, other.scores, strict=True)]
        return {"score": fmean(gaps), "interval": mean_interval(gaps), "latency": self.seconds / (other.seconds or 1)}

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

    def routes(self) -> dict[str, int]:
        return dict(Counter(" + ".join(to for to, _ in run["routes"]) for run in self.runs).most_common())


@dataclass(frozen=True)
class Comparison:
    """A finished `severa route`."""

    about: dict[str, Any]
    fixed: Sequence[Row]
    best: Row
    """The best of the fixed pairs on the test questions themselves, which flatters it."""
    routers: Sequence[Row]
    oracle: Row

    @property
    def exit_status(self) -> int:
        """1 if a contract was broken, or if no run returned."""
        runs = [run for row in (*self.fixed, *self.routers) for run in row.runs]
        return int(any(run["violated"] for run in runs) or all(run["outputs"] is None for run in runs))

    def to_json(self) -> dict[str, Any]:
        def compared(row: Row) -> dict[str, Any]:
            return {**row.to_json(), "to_best_fixed": row.gap(self.best), "to_oracle": row.gap(self.oracle)}

        return {
            "format": TABLE_FORMAT,
            "ok": not self.exit_status,
            **self.about,
            "best_fixed": self.best.name,
            "fixed": [compared(row) for row in self.fixed],
            "routers": [{**compared(row), "routes": row.routes()} for row in self.routers],
            "oracle": compared(self.oracle),
        }

    def __str__(self) -> str:
        form = self.to_json()
        rows = [*form["fixed"], *form["routers"], form["oracle"]]
        cells = [["", "score", f"{form['clock']} seconds", "of best fixed", "tokens", "fell back"], *map(_cells, rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [f"{form['agent']} on {form['test']} questions, with routers fitted on {form['train']} others"]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        lines.append(f"The best fixed pair is {form['best_fixed']}. 95% intervals are in brackets.")
        for row in form["routers"]:
            best, oracle = (_score(row[gap], "+.3f") for gap in ("to_best_fixed", "to_oracle"))
            lines.append(f"{row['name']}: {best} to the best fixed pair, {oracle} to the oracle")
            lines += [f"  {count:>4} {route}" for route, count in row["routes"].items() if route]
            lines.append(f"  use it as router:{form['files'][row['name']]}")
        violations, errors = (sum(row[kind] for row in rows[:-1]) for kind in ("violations", "errors"))
        return "\n".join([*lines, f"{violations} violations, and {errors} runs that returned nothing"])


def _cells(row: dict[str, Any]) -> list[str]:
    times = f"{row['seconds']:.3f}", f"{row['to_best_fixed']['latency']:.0%}"
    return [row["name"], _score(row, ".3f"), *times, f"{row['tokens']:,.0f}", str(row["fell_back"])]


def _score(figures: dict[str, Any], style: str) -> str:
    interval: Interval | None = figures["interval"]
    return f"{figures['score']:{style}}" + (f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else "")
