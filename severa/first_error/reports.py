"""The first errors of many runs, as JSON and as text. docs/methods/first-error.md defines the JSON's keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from severa.errors import ModelError
from severa.first_error.judges import Judge
from severa.first_error.mistakes import RunEvidence, episode_evidence, example_evidence, rank
from severa.models.meter import BudgetSpent
from severa.progress import log
from severa.rollouts.executor import INTERRUPTED, stop_reason
from severa.rollouts.first_errors import FirstError
from severa.rollouts.records import EpisodeRollout, ExampleRollout
from severa.rollouts.sections import ReportSection
from severa.rollouts.threads import DEFAULT_WORKERS, concurrently, with_progress
from severa.tasks.environments.interface import Environment
from severa.text import one_line

_MAX_SHOWN = 5
_MAX_ID_CHARS = 80

RunId = str | int


@dataclass(frozen=True)
class ReviewedRun:
    """A run whose first error is wanted: what it is called, and the evidence about it."""

    id: RunId
    evidence: RunEvidence
    task: str | None = None
    """Runs of one task are ranked against each other."""
    score: float = 0.0
    """Where it is known, it counts before anything else in a ranking."""


@dataclass
class FirstErrors(ReportSection):
    """The first error of each of some runs. It is the section `first_errors` of an evaluation or a replay."""

    noun: str
    """What stands before a run's id in the text: "line", "episode", "conversation" or "run"."""
    runs: Sequence[ReviewedRun]
    errors: list[FirstError | None]
    """One for each run."""
    unjudged: set[int] = field(default_factory=set)
    """The positions of the runs that the judge was to see, and did not."""
    stop: BaseException | None = None
    """What stopped the judge: a spent budget, Ctrl-C or its own failure."""

    @property
    def stopped(self) -> str:
        """Why the judge stopped early, or "" if it did not."""
        return stop_reason(self.stop) if self.stop else ""

    def raise_failure(self) -> None:
        """End a command as Ctrl-C or the judge's failure asks, once it has printed what was found."""
        if isinstance(self.stop, KeyboardInterrupt):
            raise self.stop
        if isinstance(self.stop, ModelError):
            raise SystemExit(self.stop.exit_status)

    def ranking(self) -> dict[str, list[RunId]]:
        """Return, for each task with several runs, their ids, best first. A run that awaits its judge is not clean."""
        ids_by_task: dict[str, list[RunId]] = {run.task: [] for run in self.runs if run.task is not None}

        def standing(position: int) -> tuple[float, bool]:
            return -self.runs[position].score, position in self.unjudged

        # The sort is stable, so first errors break the ties.
        for position in sorted(rank(self.errors), key=standing):
            run = self.runs[position]
            if run.task is not None:
                ids_by_task[run.task].append(run.id)
        return {task: ids for task, ids in ids_by_task.items() if len(ids) > 1}

    def to_json(self) -> dict[str, Any]:
        """Return the value of `first_errors` in `--json`."""
        return {
            "counts": self._counts_by_kind(),
            "runs": [{"id": run_id, **error.to_json()} for run_id, error in self._found()],
            "ranking": self.ranking(),
            "unchecked": self._unchecked_by_cause(),
            "unjudged": len(self.unjudged),
            "stopped": self.stopped,
        }

    def added_to(self, rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Return the runs' rows, each with its `first_error`."""
        return [
            {**row, "first_error": error.to_json() if error else None}
            for row, error in zip(rows, self.errors, strict=True)
        ]

    def lines(self, limit: int | None = _MAX_SHOWN) -> Iterator[str]:
        """Describe them, with at most `limit` runs and tasks listed. No lines, if there is nothing to tell."""
        found = self._found()
        if found:
            counts = ", ".join(f"{count} {kind}" for kind, count in self._counts_by_kind().items())
            yield f"first errors, in {len(found)} of {len(self.errors)} runs: {counts}"
            runs = [f"{self.noun} {_show_id(run_id)}, {error.text(expected=True)}" for run_id, error in found]
            yield from _listed(runs, limit)
            ranking = self.ranking()
            if ranking:
                yield "runs of one task, best first:"
                tasks = [f"{_show_id(task)}: {', '.join(map(_show_id, ids))}" for task, ids in ranking.items()]
                yield from _listed(tasks, limit)
        for why, count in list(self._unchecked_by_cause().items())[:_MAX_SHOWN]:
            yield f"note: the writes of {count} runs were not checked: {why}"
        if self.unjudged:
            yield f"note: the judge did not see {len(self.unjudged)} runs: {self.stopped}"

    def _found(self) -> list[tuple[RunId, FirstError]]:
        return [(run.id, error) for run, error in zip(self.runs, self.errors, strict=True) if error]

    def _counts_by_kind(self) -> dict[str, int]:
        return dict(Counter(error.kind for error in self.errors if error).most_common())

    def _unchecked_by_cause(self) -> dict[str, int]:
        return dict(Counter(run.evidence.unchecked for run in self.runs if run.evidence.unchecked))


def first_errors_of_examples(
    rollouts: Sequence[ExampleRollout],
    mistakes: Sequence[float],
    *,
    judge: Judge | None = None,
    workers: int | None = None,
) -> FirstErrors:
    """Find the first errors of runs on examples. `mistakes` are their losses if those say right or wrong, or empty."""
    runs = []
    for position, rollout in enumerate(rollouts):
        failed = bool(mistakes and mistakes[position])
        runs.append(ReviewedRun(rollout.example.line, example_evidence(rollout, failed)))
    return find_first_errors("line", runs, judge, workers)


def first_errors_of_episodes(
    rollouts: Sequence[EpisodeRollout],
    environment: Environment,
    *,
    judge: Judge | None = None,
    workers: int | None = None,
) -> FirstErrors:
    """Find the first errors of episodes. After Ctrl-C, the writes of those that are left are not checked."""
    evidence: list[RunEvidence] = []
    try:
        # Unlike a comprehension, this keeps what it has done when it is interrupted.
        evidence.extend(episode_evidence(rollout, environment) for rollout in rollouts)
    except KeyboardInterrupt:
        left = rollouts[len(evidence) :]
        evidence += [replace(episode_evidence(rollout, None), unchecked=INTERRUPTED) for rollout in left]
    runs = [
        ReviewedRun(rollout.id, own, task=rollout.task.id, score=rollout.episode.score)
        for rollout, own in zip(rollouts, evidence, strict=True)
    ]
    return find_first_errors("episode", runs, judge, workers)


def find_first_errors(noun: str, runs: Sequence[ReviewedRun], judge: Judge | None, workers: int | None) -> FirstErrors:
    """Show the judge, on `workers` threads, the runs whose exact evidence leaves their first error open.

    If the judge fails, its budget ends or Ctrl-C is pressed, the runs that are left keep their exact evidence.
    """
    to_judge = [position for position, run in enumerate(runs) if judge and run.evidence.needs_judge]
    found = FirstErrors(noun, runs, errors=[run.evidence.exact for run in runs], unjudged=set(to_judge))
    if any(run.evidence.unchecked == INTERRUPTED for run in runs):
        found.stop = KeyboardInterrupt()
        return found

    def judge_run(position: int) -> FirstError | None:
        return runs[position].evidence.first_error(judge)

    judging = concurrently(judge_run, to_judge, workers or DEFAULT_WORKERS)
    try:
        for index, error in with_progress(judging, lambda count: f"judged {count} of {len(to_judge)} runs"):
            position = to_judge[index]
            found.errors[position] = error
            found.unjudged.remove(position)
    except (BudgetSpent, KeyboardInterrupt, ModelError) as stop:
        found.stop = stop
        if isinstance(stop, ModelError):
            log.info(f"error: the judge failed: {stop}")
    return found


def _listed(lines: Sequence[str], limit: int | None) -> Iterator[str]:
    """The first `limit` lines, indented, and how many more there are."""
    yield from (f"  {line}" for line in lines[:limit])
    if limit is not None and len(lines) > limit:
        yield f"  and {len(lines) - limit} more, which --json lists"


def _show_id(name: RunId) -> str:
    return one_line(str(name), _MAX_ID_CHARS)
