"""Gives finished trials their confidences, out of sample, and then lets their guards abstain.

The trials were run with no abstention, so every answer has been graded, also those that will now be withheld.
"""

from __future__ import annotations

import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from severa.agents.abstention import never_abstains_notes
from severa.agents.agent import Agent
from severa.confidence.estimator import Estimator, confidence_of
from severa.confidence.experience import mismatch_notes, open_estimator
from severa.confidence.metrics import Outcome, confidence_figures
from severa.confidence.options import Calibrating
from severa.confidence.records import Case, Record, example_for, example_of
from severa.confidence.reruns import assessed_by, repeating
from severa.first_error.reports import INTERRUPTED
from severa.models.meter import BudgetSpent
from severa.rollouts.datasets import example_losses
from severa.rollouts.executor import choose_workers
from severa.rollouts.records import ExampleRollout
from severa.rollouts.threads import concurrently
from severa.rollouts.trials import run_trial
from severa.runtime.trace import Assessment, GuardCall, Trace, Usage
from severa.tasks.losses import Loss

Progress = Callable[[str], None]
Figures = dict[str, Any]

FOLDS = 5
_SECONDS_BETWEEN_REPORTS = 5


@dataclass
class Assessed:
    """A trial, and what becomes known of it."""

    trial: ExampleRollout
    example: str
    correct: bool | None
    """Of the output with no abstention. None if it cannot be graded."""
    cases: list[tuple[Case, Usage]] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    assessment: Assessment | None = None
    """Of the call with the lowest confidence, which is the run's."""


class Calibrator:
    def __init__(self, agent: Agent, options: Calibrating, workers: int | None, progress: Progress) -> None:
        self.agent, self.options, self.progress = agent, options, progress
        self._workers = choose_workers(agent.program, workers, agent.meter.max_calls)
        self._scratch = tempfile.TemporaryDirectory(prefix="severa-bank-")
        self.file = options.experience.file(agent)
        # A bundle's own bank is only read. With no bank at all, the examples are each other's experience.
        self.learns = self.file is None or (options.experience.bank is not None and options.learn)
        place = self.file or Path(self._scratch.name, "all.db")
        self.estimator = open_estimator(agent, place, options.experience, create=self.learns)
        for note in (
            mismatch_notes(self.estimator) if self.file else never_abstains_notes(agent, "no `--bank` was named")
        ):
            progress(f"warning: {note}")

    def apply(
        self, trials: list[ExampleRollout], loss: Loss | None, course: Figures
    ) -> tuple[list[ExampleRollout], Figures]:
        """The trials as they go with abstention, and the `course` of the evaluation with the `confidence` figures."""
        started, found, stopped = time.perf_counter(), None, course["stopped"]
        with self._scratch:
            try:
                if not stopped:
                    trials, found = self._calibrate(trials, loss)
            except (BudgetSpent, KeyboardInterrupt) as stop:
                stopped = str(stop) if isinstance(stop, BudgetSpent) else INTERRUPTED
        if stopped:
            self.progress("warning: it stopped before the confidences were known, so no run has abstained")
        seconds = course["seconds"] + time.perf_counter() - started
        return trials, course | {"stopped": stopped, "seconds": seconds, "confidence": found}

    def _calibrate(self, trials: Sequence[ExampleRollout], loss: Loss | None) -> tuple[list[ExampleRollout], Figures]:
        machine = self.agent.machine
        tolerance = 0 if loss and loss.counts_mistakes else self.options.tolerance or 0
        grades = [each <= tolerance for each in example_losses(machine, loss, trials)] if loss else [None] * len(trials)
        runs = [
            Assessed(trial, example_for(machine, trial.example.inputs), None if trial.outputs is None else grade)
            for trial, grade in zip(trials, grades, strict=True)
        ]
        answered = [run for run in runs if self.estimator.answered(run.trial.trace)]
        try:
            self._each(self._review, answered, "reviewed")
        finally:  # what was paid for is kept
            self.estimator.learn(records := [record for run in answered for record in run.records])
        # Equal examples share a fold.
        examples = list(dict.fromkeys(run.example for run in answered))
        for fold in range(min(FOLDS, len(examples))):
            held = set(examples[fold::FOLDS])
            self._assess_fold([run for run in answered if run.example in held], fold)
        about = {
            "bank": self.file and str(self.file),
            "records": len(self.estimator.bank),
            "added": len(records),
        }
        outcomes = [
            Outcome(run.assessment, run.correct, run.trial.trace.abstained) for run in answered if run.assessment
        ]
        return [run.trial for run in runs], about | confidence_figures(outcomes, self.options.coverage)

    def _review(self, run: Assessed) -> None:
        estimator, started = self.estimator, time.perf_counter()
        run.cases = [estimator.state(call) for call in estimator.answered(run.trial.trace)]
        run.trial = replace(run.trial, seconds=run.trial.seconds + time.perf_counter() - started)
        if run.correct is not None and self.learns:
            run.records = [estimator.record(case, run.correct, run.example) for case, _ in run.cases]

    def _assess_fold(self, runs: Sequence[Assessed], fold: int) -> None:
        """By a copy of the bank without these examples, whoever added them and whenever."""
        examples = [run.example for run in runs] + [example_of(case.task) for run in runs for case, _ in run.cases]
        file = Path(self._scratch.name, f"fold-{fold}.db")
        estimator = replace(self.estimator, bank=self.estimator.bank.without(examples, file))
        self._each(partial(self._assess, estimator), runs, f"fold {fold + 1} of {FOLDS}: assessed")
        file.unlink()

    def _assess(self, estimator: Estimator, run: Assessed) -> None:
        trial, started = run.trial, time.perf_counter()
        calls = estimator.answered(trial.trace)
        for call, (case, spent) in zip(calls, run.cases, strict=True):
            call.assessment = estimator.assess(case, spent)
            call.confidence = confidence_of(call.assessment)
        run.assessment = min(calls, key=lambda call: call.confidence or 0).assessment

        def as_before(call: GuardCall, trace: Trace) -> float | None:
            for known in calls:
                if (known.site, known.args, known.output) == (call.site, call.args, call.output):
                    call.assessment = known.assessment
                    return known.confidence
            return estimator(call, trace)

        if self.file and any((call.confidence or 0) < (estimator.sites[call.site].threshold or 0) for call in calls):
            models = repeating(self.agent.models, trial.trace)
            trial = run_trial(assessed_by(self.agent.machine, as_before), models, math.inf, trial.example)
        run.trial = replace(trial, seconds=run.trial.seconds + time.perf_counter() - started)

    def _each(self, work: Callable[[Assessed], None], runs: Sequence[Assessed], verb: str) -> None:
        reported = time.monotonic()
        for done, _ in enumerate(concurrently(work, runs, self._workers), 1):
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                self.progress(f"confidence: {verb} {done} of {len(runs)} runs")
