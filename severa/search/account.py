"""What a search has to say for itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from severa.lang.source import render
from severa.search.loop import Search
from severa.search.pool import WRITTEN_BY_MODEL
from severa.search.problem import SearchAttempt

_CLOSEST_FIRST = ("refuted", "not proved", "gave up", "tool failure", "refused", "no program")


def why_none(search: Search, reasons: Sequence[str]) -> str:
    lines = ["no agent was proved, so no bundle was written", *(f"  {reason}" for reason in reasons)]
    lines += [f"  the search stopped early: {search.stopped}"] * bool(search.stopped)
    if attempts := search.attempts:
        closest = min(attempts, key=lambda attempt: (_CLOSEST_FIRST.index(attempt.verdict), len(attempt.diagnostics)))
        # Advice on mending code is of use only to whoever wrote it.
        faults = [d if closest.candidate.planner == "user" else replace(d, help="") for d in closest.diagnostics[:3]]
        lines += [f"  candidates: {_tally(attempts)}. The closest failed like this:", render(faults)]
    help = (
        "check that every allowed input has an allowed result; then try `--planner MODEL`, or write the body yourself"
    )
    return "\n".join([*lines, f"  help: {help}"])


def of_planner(attempts: Sequence[SearchAttempt], chosen: SearchAttempt) -> list[str]:
    """What became of a planner model's candidates; nothing if none was asked for."""
    own = [attempt for attempt in attempts if attempt.candidate.planner == WRITTEN_BY_MODEL]
    if not own:
        return []
    if chosen.candidate.planner == WRITTEN_BY_MODEL:
        return [f"{_tally(own)}; the agent is the planner's"]
    why = "none did better" if any(attempt.proved for attempt in own) else "none was proved"
    faults = Counter(d.message for attempt in own if not attempt.proved for d in attempt.diagnostics[:1])
    common = [f"{count} x {message[:140]}" for message, count in faults.most_common(3)]
    return [f"{_tally(own)}; {why}, so the agent is the built-in planner's", *common]


def _tally(attempts: Sequence[SearchAttempt]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(a.verdict for a in attempts).most_common())
