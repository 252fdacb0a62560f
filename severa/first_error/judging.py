"""`severa judge`: a judge's first errors on recorded runs, and how well they match the runs' labels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.agents.outputs import STANDARD_INPUT, OutputFile, json_lines
from severa.errors import UsageError, explaining_exhaustion
from severa.first_error.evidence import RunEvidence
from severa.first_error.judges import MIN_ROOM, ROOM, JudgeSource, open_judge
from severa.first_error.labelled import RecordedRun, read_runs
from severa.first_error.metrics import JudgeMetrics, Prediction, StepLabels
from severa.first_error.reports import FirstErrors, ReviewedRun, find_first_errors
from severa.models.cache import ReplyCache
from severa.models.meter import Meter, ModelOptions
from severa.progress import Progress, log, reporting
from severa.rollouts.first_errors import FirstError
from severa.tasks.inputs import judge_inputs
from severa.text import one_line

JUDGING_FORMAT = 1
_NO_SOURCE = "all"
_MAX_SOURCE_CHARS = 80
_EXAMPLES = json_lines("the `--examples` of `severa judge`", "task steps analysis wrong")


@dataclass(frozen=True)
class JudgeReport:
    """What `severa.judge_runs` returns. It prints as the command's text."""

    runs: Sequence[RecordedRun]
    first_errors: FirstErrors | None
    """None if no judge was named."""
    room: int

    def examples(self) -> list[dict[str, Any]]:
        """Return the labelled runs, as training data for programs/judge."""
        return [row for run in self.runs for row in run.examples(self.room)]

    def metrics(self) -> dict[str, JudgeMetrics]:
        """Return the metrics for each `source` of runs, on the labelled runs that the judge saw."""
        found = self.first_errors
        truths: dict[str, list[StepLabels]] = {}
        predictions: dict[str, list[Prediction]] = {}
        for position, run in enumerate(self.runs):
            if run.truth is None or (found and position in found.unjudged):
                continue
            source = run.source or _NO_SOURCE
            truths.setdefault(source, []).append(run.truth)
            if found:
                predictions.setdefault(source, []).append(_prediction(run, found.errors[position]))
        return {source: JudgeMetrics(own, predictions.get(source)) for source, own in truths.items()}

    def scores(self) -> dict[str, dict[str, Any]]:
        """Return the metrics as JSON."""
        return {source: metrics.to_json() for source, metrics in self.metrics().items()}

    def to_json(self) -> dict[str, Any]:
        """Return what `severa judge --json` prints."""
        found = self.first_errors.to_json() if self.first_errors else None
        return {"format": JUDGING_FORMAT, "runs": len(self.runs), "scores": self.scores(), "first_errors": found}

    def __str__(self) -> str:
        lines = []
        for source, metrics in self.metrics().items():
            name = one_line(source, _MAX_SOURCE_CHARS)
            lines.append(f"{name}: {len(metrics.truths)} labelled runs, {metrics.with_mistake} with a mistake")
            lines += metrics.lines()
        if self.first_errors:
            # With no labels there is no score, and the first errors themselves are what was asked for.
            lines += self.first_errors.lines() if lines else self.first_errors.lines(limit=None)
        return "\n".join(lines) or f"The judge found no wrong step in {len(self.runs)} runs."


@explaining_exhaustion()
def judge_runs(
    runs: str | os.PathLike[str],
    judge: JudgeSource | None = None,
    *,
    room: int = ROOM,
    examples: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> JudgeReport:
    """Have a judge name the first wrong step of each run in the file `runs`, and score it on those with labels.

    `judge` is a MODEL, a callable that takes a prompt, or a trained judge's bundle. Without one, this gives only the
    baselines and the examples. One prompt holds `room` characters of a run. The file `examples` gets the labelled runs,
    as training data for a judge. At `max_calls` or `max_tokens`, the runs that are left stay unjudged.
    """
    if room < MIN_ROOM:
        raise UsageError(f"`--room` must be at least {MIN_ROOM} characters")
    with reporting(progress):
        path = Path(runs)
        recorded = read_runs(path)
        if not (judge or any(run.truth for run in recorded)):
            raise UsageError(f"no run in {runs} has a label\n  help: name a judge with `--judge MODEL`")
        options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache and judge else None)
        opened_judge = open_judge(judge, path.parent, options, room) if judge else None
        output = None
        if examples:
            inputs = [STANDARD_INPUT if str(path) == "-" else path, *judge_inputs(path.parent, judge)]
            output = OutputFile(Path(examples), _EXAMPLES, inputs)
            output.check()

        found = None
        if opened_judge:
            found = find_first_errors("run", [_without_evidence(run) for run in recorded], opened_judge, workers)
        report = JudgeReport(recorded, found, room)
        if output:
            rows = report.examples()
            output.write_lines(rows)
            log.info(f"wrote {len(rows)} examples to {examples}")
        return report


def _without_evidence(run: RecordedRun) -> ReviewedRun:
    return ReviewedRun(run.id, RunEvidence(exact=None, text=lambda: run.text), run.task)


def _prediction(run: RecordedRun, error: FirstError | None) -> Prediction:
    """The steps that the judge flagged, by their indices among the run's steps, as the labels give them."""
    if error is None:
        return []
    if error.step is None:
        return None
    return [index for index, step in enumerate(run.text.steps) if step.position in error.flagged]
