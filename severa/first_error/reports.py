"""The first errors of many runs, as JSON and as text. docs/first-error.md defines the figures."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from severa.errors import ModelError
from severa.first_error.cases import Case
from severa.first_error.findings import rank
from severa.first_error.judges import Judge
from severa.first_error.mistakes import attempt_case, trial_case
from severa.models.meter import BudgetSpent
from severa.rollouts.episodes import Attempt
from severa.rollouts.first_errors import FirstError, one_line
from severa.rollouts.trials import Trial
from severa.rollouts.workers import concurrently
from severa.tasks.environments.interface import Environment

INTERRUPTED = "interrupted"
WORKERS = 16
_SHOWN = 5
_LONGEST_NAME = 80
_SECONDS_BETWEEN_REPORTS = 5

Name = str | int
Progress = Callable[[str], None]


@dataclass(frozen=True)
class Subject:
    """A run, and what it is called."""

    id: Name
    case: Case
    task: str | None = None
    """Runs of one task are ranked."""
    score: float = 0.0
    """Where it is known, it counts before anything else in a ranking."""


@dataclass
class FirstErrors:
    noun: str
    """What stands before a run's id."""
    subjects: Sequence[Subject]
    errors: list[FirstError | None]
    unjudged: set[int] = field(default_factory=set)
    """The places of the runs that the judge was to see, and did not."""
    stop: BaseException | None = None

    @property
    def stopped(self) -> str:
        return INTERRUPTED if isinstance(self.stop, KeyboardInterrupt) else str(self.stop or "")

    def raise_failure(self) -> None:
        """For a command, once it has printed what was found."""
        if isinstance(self.stop, KeyboardInterrupt):
            raise self.stop
        if isinstance(self.stop, ModelError):
            raise SystemExit(self.stop.exit_status)

    def ranking(self) -> dict[str, list[Name]]:
        """For each task with several runs, their ids, best first. A run that awaits its judge is not clean."""
        tasks: dict[str, list[Subject]] = {}
        for place in sorted(rank(self.errors), key=lambda p: (-self.subjects[p].score, p in self.unjudged)):
            if (task := self.subjects[place].task) is not None:
                tasks.setdefault(task, []).append(self.subjects[place])
        named = dict.fromkeys(subject.task for subject in self.subjects if subject.task is not None)
        return {task: [subject.id for subject in tasks[task]] for task in named if len(tasks[task]) > 1}

    def to_json(self) -> dict[str, Any]:
        found = [(subject.id, error) for subject, error in zip(self.subjects, self.errors, strict=True) if error]
        return {
            "counts": dict(Counter(error.kind for _, error in found).most_common()),
            "runs": [{"id": id, **error.to_json()} for id, error in found],
            "ranking": self.ranking(),
            "unchecked": dict(Counter(subject.case.doubt for subject in self.subjects if subject.case.doubt)),
            "unjudged": len(self.unjudged),
            "stopped": self.stopped,
        }

    def added_to(self, rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return [{**row, "first_error": error and error.to_json()} for row, error in zip(rows, self.errors, strict=True)]

    def lines(self, most: int | None = _SHOWN) -> Iterator[str]:
        """Nothing, if there is nothing to tell. At most `most` runs and tasks are listed."""
        figures = self.to_json()
        found = [(subject.id, error) for subject, error in zip(self.subjects, self.errors, strict=True) if error]
        if found:
            counts = ", ".join(f"{count} {kind}" for kind, count in figures["counts"].items())
            yield f"first errors, in {len(found)} of {len(self.errors)} runs: {counts}"
            yield from _some([f"{self.noun} {_name(id)}, {error.text(expected=True)}" for id, error in found], most)
        if found and (ranking := figures["ranking"]):
            yield "runs of one task, best first:"
            yield from _some([f"{_name(task)}: {', '.join(map(_name, ids))}" for task, ids in ranking.items()], most)
        for why, count in [*figures["unchecked"].items()][:_SHOWN]:
            yield f"note: the writes of {count} runs were not checked: {why}"
        if self.unjudged:
            yield f"note: the judge did not see {len(self.unjudged)} runs: {self.stopped}"


def decide(
    noun: str, subjects: Sequence[Subject], judge: Judge | None, workers: int | None, progress: Progress
) -> FirstErrors:
    """If the judge fails, its budget ends or Ctrl-C is pressed, the runs that are left keep their exact evidence."""
    found = FirstErrors(noun, subjects, [subject.case.exact for subject in subjects])
    places = [place for place, subject in enumerate(subjects) if judge and subject.case.open]
    found.unjudged, reported = set(places), time.monotonic()
    if any(subject.case.doubt == INTERRUPTED for subject in subjects):
        return replace(found, stop=KeyboardInterrupt())
    try:
        for index, error in concurrently(lambda p: subjects[p].case.decided(judge), places, workers or WORKERS):
            found.errors[places[index]] = error
            found.unjudged.remove(places[index])
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                progress(f"judged {len(places) - len(found.unjudged)} of {len(places)} runs")
    except (BudgetSpent, KeyboardInterrupt, ModelError) as stop:
        found.stop = stop
        if isinstance(stop, ModelError):
            progress(f"error: the judge failed: {stop}")
    return found


def of_trials(trials: Sequence[Trial], mistakes: Sequence[float]) -> list[Subject]:
    """`mistakes` are the losses if they say right or wrong, or else empty."""
    return [Subject(t.example.line, trial_case(t, bool(mistakes and mistakes[i]))) for i, t in enumerate(trials)]


def of_attempts(attempts: Sequence[Attempt], environment: Environment) -> list[Subject]:
    """After Ctrl-C, the writes of those that are left are not checked."""
    cases: list[Case] = []
    try:
        cases.extend(attempt_case(attempt, environment) for attempt in attempts)
    except KeyboardInterrupt:
        cases += [replace(attempt_case(attempt, None), doubt=INTERRUPTED) for attempt in attempts[len(cases) :]]
    return [
        Subject(f"{attempt.task.id}/{attempt.trial}", case, attempt.task.id, attempt.episode.score)
        for attempt, case in zip(attempts, cases, strict=True)
    ]


def _some(lines: Sequence[str], most: int | None) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:most])
    if most is not None and len(lines) > most:
        yield f"  and {len(lines) - most} more, which --json lists"


def _name(name: Name) -> str:
    return one_line(str(name), _LONGEST_NAME)
