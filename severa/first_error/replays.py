"""The first error of each conversation in a replayed log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from severa.conversations.replay.results import CheckedConversation, ReplayResult
from severa.conversations.run_text import conversation_text
from severa.conversations.transcript import TranscriptEntry
from severa.first_error.judges import Judge
from severa.first_error.mistakes import RunEvidence, breach_reason, earliest
from severa.first_error.reports import FirstErrors, ReviewedRun, find_first_errors
from severa.first_error.writes import checked_writes
from severa.rollouts.first_errors import FirstError
from severa.tasks.environments.interface import SPLITS, Environment, Task


@dataclass(kw_only=True)
class ReplayReport(ReplayResult):
    """What `severa.replay` returns: the breaches in a log, and each conversation's first error."""

    first_errors: FirstErrors

    def to_json(self) -> dict[str, Any]:
        form = super().to_json()
        form["conversations"] = self.first_errors.added_to(form["conversations"])
        form["first_errors"] = self.first_errors.to_json()
        return form

    def _paragraphs(self, notes: bool) -> Iterator[str]:
        yield from super()._paragraphs(notes)
        yield "\n".join(self.first_errors.lines(limit=None))


class ReplayEvidence:
    """Collects exact evidence as a log is replayed, and then asks the judge.

    With an `environment`, the writes of each conversation that names one of its tasks are checked.
    """

    def __init__(self, environment: Environment | None, judge: Judge | None) -> None:
        self._environment = environment
        self._judge = judge
        self._runs: list[ReviewedRun] = []
        self._tasks: dict[str, Task] = {}
        if environment:
            self._tasks = {task.id: task for split in SPLITS for task in environment.tasks(split)}

    def add(self, checked: CheckedConversation, entries: Sequence[TranscriptEntry], whole: bool) -> None:
        """Take in a conversation that was checked. `whole` says whether the `entries` are all of it."""
        task_id = str(checked.labels["task_id"]) if "task_id" in checked.labels else None
        wrong_writes, unchecked = self._check_writes(task_id, entries, whole)
        breaches = [
            FirstError(breach.turn, "breach", f"{breach_reason([breach.rule])}: {breach.error}")
            for breach in checked.breaches
        ]
        first = earliest([*breaches, *wrong_writes])
        # A log may be larger than the memory, so a conversation is kept only if the judge will have to read it.
        will_be_judged = self._judge and not (first and first.settled)
        text = partial(conversation_text, entries if will_be_judged else ())
        self._runs.append(ReviewedRun(checked.id, RunEvidence(first, text, unchecked), task_id))

    def report(self, result: ReplayResult, workers: int | None) -> ReplayReport:
        """Add the first errors to the replay's result. The judge is not asked if the replay was interrupted."""
        # Ctrl-C may have come between taking a conversation in here and listing it there.
        runs = self._runs[: len(result.conversations)]
        found = find_first_errors("conversation", runs, None if result.interrupted else self._judge, workers)
        report = ReplayReport(**vars(result), first_errors=found)
        if isinstance(found.stop, KeyboardInterrupt):
            report.interrupted = True
        return report

    def _check_writes(
        self, task_id: str | None, entries: Sequence[TranscriptEntry], whole: bool
    ) -> tuple[list[FirstError], str]:
        if not self._environment:
            return [], ""
        if task_id is None:
            return [], "they have no `task_id`"
        if task_id not in self._tasks:
            return [], f"`{self._environment.name}` has no task with their `task_id`"
        if not whole:
            return [], "they could not be read to the end"
        return checked_writes(self._environment, self._tasks[task_id], entries)
