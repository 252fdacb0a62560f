"""Collects the results of runs as they end, with progress, and keeps them if the work is stopped."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from severa.first_error.reports import INTERRUPTED
from severa.models.meter import BudgetSpent

_SECONDS_BETWEEN_REPORTS = 5

Progress = Callable[[str], None]
Result = TypeVar("Result")


def gather(
    running: Iterator[tuple[int, Result]], whole: str, fault: Callable[[Result], str], progress: Progress
) -> tuple[list[Result], dict[str, Any]]:
    """The results in their order; how long they took; and why they are not all there, if they are not."""
    done: dict[int, Result] = {}
    started = reported = time.perf_counter()
    stopped, warned = "", False
    try:
        for position, result in running:
            done[position] = result
            if not warned and fault(result):
                warned = True
                progress(f"warning: {fault(result)}")
            if time.perf_counter() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.perf_counter()
                progress(f"{len(done)} of {whole}")
    except (BudgetSpent, KeyboardInterrupt) as stop:
        if not done:
            raise
        stopped = str(stop) if isinstance(stop, BudgetSpent) else INTERRUPTED
    return [done[position] for position in sorted(done)], {"stopped": stopped, "seconds": time.perf_counter() - started}
