"""Gives an evaluation's finished rollouts their confidences, out of sample, and then lets their guards abstain.

The rollouts were run with no abstention, so every answer has been graded, also those that will now be withheld. All go
into the bank. Each fold of the examples is then assessed by a copy of the bank without them (cross-validation), and a
rollout with a confidence below its guard's threshold is run again on the same samples.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent, never_abstains_notes
from severa.agents.outputs import writing
from severa.confidence.estimator import ConfidenceEstimator, confidence_of
from severa.confidence.experience import BankOptions, mismatch_notes, open_estimator
from severa.confidence.grading import repeating_models, with_assessor
from severa.confidence.metrics import AssessedAnswer, ConfidenceMetrics
from severa.confidence.records import AnswerCase, BankRecord, example_key, inputs_key
from severa.files import restrict
from severa.models.meter import BudgetSpent
from severa.progress import log
from severa.rollouts.datasets import ExampleDataset, example_losses
from severa.rollouts.executor import RolloutBatch, choose_workers, stop_reason
from severa.rollouts.records import ExampleRollout
from severa.rollouts.sections import ReportSection
from severa.rollouts.threads import concurrently, with_progress
from severa.runtime.trace import Assessment, GuardCall, Trace, Usage
from severa.tasks.inputs import row_inputs
from severa.tasks.losses import Loss
from severa.text import labelled_lines

FOLDS = 5


@dataclass(frozen=True)
class ConfidenceSection(ReportSection):
    """The section `confidence` of an evaluation."""

    metrics: ConfidenceMetrics | None
    """None if the evaluation stopped before the confidences were known."""
    bank: Path | None = None
    """None if the examples served as each other's experience."""
    records: int = 0
    added: int = 0

    def to_json(self) -> dict[str, Any] | None:
        if self.metrics is None:
            return None
        bank = str(self.bank) if self.bank else None
        return {"bank": bank, "records": self.records, "added": self.added, **self.metrics.to_json()}

    def lines(self) -> Iterable[str]:
        if self.metrics is None:
            return []
        if not self.metrics.runs:
            return ["confidence: none, since no guard had an answer to assess"]
        if self.bank:
            bank = f"{self.bank}: {self.records:,} records, {self.added:,} from this evaluation"
        else:
            bank = "none: these examples served as each other's experience, and were not kept"
        rows = [(f"  {label}", text) for label, text in [("bank", bank), *self.metrics.rows()]]
        table = labelled_lines(rows, width=14)
        return [f"confidence in {self.metrics.runs} runs, out of sample", *table.split("\n")]


@dataclass
class _RunInProgress:
    """A rollout, and what becomes known of it."""

    rollout: ExampleRollout
    example: str
    """The key of its inputs."""
    correct: bool | None
    """Whether the output with no abstention was right. None if it cannot be graded."""
    cases: list[tuple[AnswerCase, Usage]] = field(default_factory=list)
    """For each call that had an answer, its case, and what stating a confidence in it cost."""
    records: list[BankRecord] = field(default_factory=list)
    assessment: Assessment | None = None
    """That of the call with the lowest confidence, which is the run's."""


class AbstentionReviser:
    """The `RolloutReviser` that estimates confidences and applies `{:abstain}`, once. See `ConfidenceOptions`."""

    def __init__(
        self,
        agent: Agent,
        experience: BankOptions,
        coverage: float | None,
        tolerance: float | None,
        *,
        learn: bool,
        workers: int | None,
    ) -> None:
        self._agent = agent
        self._experience = experience
        self._coverage = coverage
        self._tolerance = tolerance
        self._workers = choose_workers(agent.program, workers, agent.meter.max_calls)
        self._bank_file = experience.file(agent)
        # A bundle's own bank is only read. With no bank at all, the examples are each other's experience.
        self._learns = self._bank_file is None or (experience.bank is not None and learn)

    def prepare(self, data: Path | None) -> None:
        """Open the bank, or make it. `data` is the file of the examples."""
        self._scratch = tempfile.TemporaryDirectory(prefix="severa-bank-")
        file = self._bank_file or Path(self._scratch.name, "all.db")
        self._estimator = open_estimator(self._agent, file, self._experience, create=self._learns)
        if self._bank_file:
            notes = mismatch_notes(self._estimator)
        else:
            notes = never_abstains_notes(self._agent, "no `--bank` was named")
        for note in notes:
            log.info(f"warning: {note}")
        if self._bank_file and self._learns:
            # The bank will hold the examples' text, so nobody may read it who may not read them.
            with writing(self._bank_file):
                restrict(self._bank_file, row_inputs(self._agent.program, self._agent.folder, data))

    def revise(
        self, batch: RolloutBatch[ExampleRollout], loss: Loss | None
    ) -> tuple[RolloutBatch[ExampleRollout], ConfidenceSection]:
        """Return the rollouts as they go with abstention, and the metrics of their confidences."""
        started = time.perf_counter()
        rollouts = batch.rollouts
        stopped = batch.stopped
        section = ConfidenceSection(metrics=None)
        with self._scratch:
            try:
                if not stopped:
                    rollouts, section = self._cross_validate(rollouts, loss)
            except (BudgetSpent, KeyboardInterrupt) as stop:
                stopped = stop_reason(stop)
        if stopped:
            log.info("warning: it stopped before the confidences were known, so no run has abstained")
        seconds = batch.seconds + time.perf_counter() - started
        return RolloutBatch(rollouts, stopped, seconds), section

    def _cross_validate(
        self, rollouts: Sequence[ExampleRollout], loss: Loss | None
    ) -> tuple[list[ExampleRollout], ConfidenceSection]:
        """Assess each rollout by k-fold cross-validation. Returns the rollouts with abstention, and their metrics."""
        runs = []
        for rollout, correct in zip(rollouts, self._grades(rollouts, loss), strict=True):
            example = inputs_key(self._agent.machine, rollout.example.inputs)
            runs.append(_RunInProgress(rollout, example, correct))
        answered = [run for run in runs if self._estimator.answered(run.rollout.trace)]

        # Every graded answer goes into the bank.
        try:
            self._for_each(self._review, answered, "reviewed")
        finally:  # what was paid for is kept
            records = [record for run in answered for record in run.records]
            self._estimator.learn(records)

        # Each fold is assessed without its own records. Equal examples share a fold.
        examples = list(dict.fromkeys(run.example for run in answered))
        for fold in range(min(FOLDS, len(examples))):
            held_out = set(examples[fold::FOLDS])
            self._assess_fold([run for run in answered if run.example in held_out], fold)

        answers = [
            AssessedAnswer(run.assessment, run.correct, run.rollout.trace.abstained)
            for run in answered
            if run.assessment
        ]
        metrics = ConfidenceMetrics.of(answers, self._coverage)
        section = ConfidenceSection(metrics, self._bank_file, records=len(self._estimator.bank), added=len(records))
        return [run.rollout for run in runs], section

    def _grades(self, rollouts: Sequence[ExampleRollout], loss: Loss | None) -> list[bool | None]:
        """Whether each rollout's answer was right. None where there is no answer, or nothing to compare it with."""
        if loss is None:
            return [None] * len(rollouts)
        tolerance = self._tolerance or 0
        if loss.counts_mistakes:
            tolerance = 0
        losses = example_losses(self._agent.machine, loss, rollouts)
        return [
            None if rollout.outputs is None else value <= tolerance
            for rollout, value in zip(rollouts, losses, strict=True)
        ]

    def _review(self, run: _RunInProgress) -> None:
        """Ask the model how sure it is of each answer, and what the grade teaches."""
        estimator = self._estimator
        started = time.perf_counter()
        run.cases = [estimator.state(call) for call in estimator.answered(run.rollout.trace)]
        # A deployed agent would spend this time too, whereas only an evaluation draws the lessons below.
        run.rollout = replace(run.rollout, seconds=run.rollout.seconds + time.perf_counter() - started)
        if run.correct is not None and self._learns:
            run.records = [estimator.record(case, run.correct, run.example) for case, _ in run.cases]

    def _assess_fold(self, runs: Sequence[_RunInProgress], fold: int) -> None:
        """Assess these runs by a copy of the bank without their examples, whoever added those and whenever."""
        examples = [run.example for run in runs]
        # A record that was added with no example goes by its task.
        examples += [example_key(case.task) for run in runs for case, _ in run.cases]
        file = Path(self._scratch.name, f"fold-{fold}.db")
        estimator = replace(self._estimator, bank=self._estimator.bank.without(examples, file))
        self._for_each(partial(self._assess, estimator), runs, f"fold {fold + 1} of {FOLDS}: assessed")
        file.unlink()

    def _assess(self, estimator: ConfidenceEstimator, run: _RunInProgress) -> None:
        """Give each of a run's answers its confidence, and run it again if a guard would have abstained."""
        started = time.perf_counter()
        rollout = run.rollout
        calls = estimator.answered(rollout.trace)
        assessments = []
        would_abstain = False
        for call, (case, usage) in zip(calls, run.cases, strict=True):
            call.assessment = estimator.assess(case, usage)
            call.confidence = confidence_of(call.assessment)
            assessments.append(call.assessment)
            threshold = estimator.sites[call.site].threshold
            if threshold is not None and call.confidence < threshold:
                would_abstain = True
        run.assessment = min(assessments, key=confidence_of)
        if self._bank_file and would_abstain:  # with no bank, nothing abstains
            rollout = self._rerun(rollout, calls, estimator)
        run.rollout = replace(rollout, seconds=run.rollout.seconds + time.perf_counter() - started)

    def _rerun(
        self, rollout: ExampleRollout, assessed: Sequence[GuardCall], estimator: ConfidenceEstimator
    ) -> ExampleRollout:
        """Run an example again with abstention. Only what was not asked or assessed before costs anything."""

        def assess_as_before(call: GuardCall, trace: Trace) -> float | None:
            for known in assessed:
                if (known.site, known.args, known.output) == (call.site, call.args, call.output):
                    call.assessment = known.assessment
                    return known.confidence
            return estimator(call, trace)

        machine = with_assessor(self._agent.machine, assess_as_before)
        return ExampleDataset().run(machine, repeating_models(self._agent.models, rollout.trace), rollout.example)

    def _for_each(self, work: Callable[[_RunInProgress], None], runs: Sequence[_RunInProgress], verb: str) -> None:
        """Do the work on each run, many at once. `verb` names it in the progress messages."""
        working = concurrently(work, runs, self._workers)
        for _ in with_progress(working, lambda count: f"confidence: {verb} {count} of {len(runs)} runs"):
            pass
