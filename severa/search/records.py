"""What a search leaves in its bundle beside the program: its history, the test rows, and the spec's own modules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from severa.agents.bundle import HISTORY, HISTORY_FORMAT, as_json
from severa.agents.destinations import Destination
from severa.agents.records import RecordFile
from severa.models.numeric.weights import Weights
from severa.search.loop import Search
from severa.search.problem import SearchAttempt, with_fitted_summary
from severa.tasks.bundled import companions
from severa.tasks.examples import Example


def bundle_files(
    search: Search,
    chosen: SearchAttempt,
    weights: Weights,
    test: Sequence[Example],
    models: Iterable[str],
    cost: dict[str, int],
) -> dict[str, bytes]:
    problem, history = search.problem, history_of(search, chosen, cost, weights)
    history |= {"training": [chosen.tuned.history()]} if chosen.tuned else {}
    files = companions(problem.spec, problem.folder, test, models)
    return {**files, HISTORY: as_json({"format": HISTORY_FORMAT, **history})}


def history_of(search: Search, chosen: SearchAttempt | None, cost: dict[str, int], weights: Weights) -> dict[str, Any]:
    """What `history.json` says of a search. `weights` are those with which the chosen attempt ships."""
    attempts = [
        _attempt(replace(attempt, weights=weights), True) if attempt is chosen else _attempt(attempt, False)
        for attempt in search.attempts
    ]
    return {"seed": search.problem.seed, "cost": cost, "stopped": search.stopped, "search": attempts}


def failure_record(bundle: Destination) -> RecordFile:
    """Where a search that writes no bundle leaves its history."""
    return RecordFile(bundle.path.parent / f"{bundle.path.name}.search.jsonl", "search", bundle.origins.quoted)


def _attempt(attempt: SearchAttempt, chosen: bool) -> dict[str, Any]:
    candidate = with_fitted_summary(attempt).candidate
    return {
        "planner": candidate.planner,
        "summary": candidate.summary,
        "text": candidate.text,
        "reply": candidate.reply,
        "verdict": attempt.verdict,
        "diagnostics": [d.to_json() for d in attempt.diagnostics],
        "scores": attempt.scores and attempt.scores.to_json(),
        "chosen": chosen,
    }
