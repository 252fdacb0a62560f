"""Puts exact evidence and a judge's verdict together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from severa.conversations.run_text import RunText
from severa.conversations.transcripts import Entry
from severa.first_error.judges import Judge
from severa.first_error.writes import NotReplayable, wrong_writes
from severa.rollouts.first_errors import FirstError
from severa.tasks.environments.interface import Environment, Task


@dataclass(frozen=True)
class Case:
    """What is known of a run before any judge has seen it."""

    exact: FirstError | None
    run: Callable[[], RunText]
    doubt: str = ""
    """Why its writes could not be checked."""

    @property
    def open(self) -> bool:
        return not (self.exact and self.exact.settled)

    def decided(self, judge: Judge | None) -> FirstError | None:
        """A judge can only name an earlier step than exact evidence does, and only if that evidence leaves it open."""
        exact, judged = self.exact, judge(self.run()) if judge and self.open else None
        if exact is None or judged is None:
            return exact or judged
        if judged.step is None:
            return exact.with_note(judged.reason)
        if judged.step > (exact.step or 0):
            return exact
        if judged.step == exact.step:
            return exact.with_note(f"the judge agrees: {judged.reason}")
        return replace(judged, expected=exact.expected).with_note(f"exact, at step {exact.step}: {exact.reason}")


def checked_writes(
    environment: Environment, task: Task, entries: Sequence[Entry], score: float | None = None
) -> tuple[list[FirstError], str]:
    """What the state shows, or else why it shows nothing."""
    try:
        return wrong_writes(environment, task, entries, score), ""
    except NotReplayable as why:
        return [], str(why)


def broke(rules: Iterable[str]) -> str:
    return f"it broke {' and '.join(f'`{rule}`' for rule in dict.fromkeys(rules))}"
