"""What ACE and GEPA share: the batches, the aggregation, the best playbooks so far, the metrics and when to stop."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from severa.errors import ModelError
from severa.lang.printer import show_program
from severa.learn.method import TrainingJob
from severa.learn.metrics import MetricValues, describe_metrics, improves, summarize
from severa.learn.prompts.combee import BatchSizeController, Item, Update, aggregate
from severa.learn.prompts.leaks import LeakCheck, RecentlyShown
from severa.learn.prompts.reflector import PromptReflector
from severa.learn.prompts.runs import BatchRunner, GradedRun, memoized
from severa.learn.prompts.settings import PromptRecipe
from severa.models.prompting.playbooks import Playbooks
from severa.progress import log

Clock = Callable[[], float]

_PATIENCE = 3
"""Learning stops after so many steps in a row in which the reflector gives no usable update."""


@dataclass(frozen=True)
class _Spending:
    """Running totals, whose differences give what one step spent."""

    calls: int
    cached: int
    questions: int
    unusable: int
    """Questions to which the reflector gave no usable reply."""

    def since(self, earlier: _Spending) -> _Spending:
        return _Spending(
            calls=self.calls - earlier.calls,
            cached=self.cached - earlier.cached,
            questions=self.questions - earlier.questions,
            unusable=self.unusable - earlier.unusable,
        )


class PromptLearningLoop:
    """The state of a run of prompt learning, and the parts of a step.

    The method drives it, since GEPA has a main loop of its own. After `measure_start`, each step is `begin_step`, then
    any of `run_batch`, `aggregate`, `run_proposal` and `validate`, and then `end_step`, until it `is_over`.

    Args:
        job: The agent, with the advice that it starts from, and the seed.
        recipe: The settings.
        sites: The call sites that learn.
        runner: Runs the agent.
        reflector: Writes advice.
        clock: Times the steps.
        write_metrics: Is given the metrics of each step as it ends.
    """

    def __init__(
        self,
        job: TrainingJob,
        recipe: PromptRecipe,
        sites: Sequence[str],
        runner: BatchRunner,
        reflector: PromptReflector,
        clock: Clock,
        write_metrics: Callable[[dict[str, Any]], None],
    ) -> None:
        self.job = job
        self.recipe = recipe
        self.sites = sites
        self.reflector = reflector
        self.dataset = runner.dataset
        self.workers = runner.workers
        self._runner = runner
        self._clock = clock
        self._write_metrics = write_metrics
        train = self.dataset.splits["train"]
        fixed_size = recipe.batch.size  # 0 leaves the choice to the controller
        self._controller = BatchSizeController(
            smallest=fixed_size or recipe.batch.smallest,
            largest=fixed_size or recipe.batch.largest,
            item_count=len(train),
        )
        # The training items come first, so a position in a batch is a position here too.
        self.leaks = LeakCheck(show_program(job.agent.program.written), [*train, *self.dataset.splits["validation"]])

        # The start, and the best so far.
        self.initial_playbooks = job.agent.bundle.playbooks
        self.initial_validation: list[GradedRun] = []
        self.before: dict[str, MetricValues] = {}
        """The metrics of the agent as it is given, by the part of the data."""
        self.best_playbooks = self.initial_playbooks
        self.best_step = 0
        self._best_metrics: MetricValues = {}

        # Totals.
        self.step = 0
        self.updates = 0
        self.violations = 0
        self.run_errors: list[str] = []
        """For each run that ended in an error or got no reply from its model, why."""
        self.metrics: list[dict[str, Any]] = []
        self.stopped = ""
        self._refusals: Counter[str] = Counter()
        """The pieces of advice that the check for leaks has kept out, by the reason."""
        self._items_drawn = 0
        self._steps_without_update = 0

        # The step under way.
        self.shown = RecentlyShown()
        self._batch: list[int] = []
        self._step_metrics: dict[str, Any] = {"step": 0, "phase": "start"}
        self._step_seconds: dict[str, float] = {}
        self._spending_at_step_start = self._spending()
        self._step_is_all_new = True

    @property
    def is_over(self) -> bool:
        return bool(self.stopped) or self.step >= self.recipe.steps

    @property
    def reflector_gave_up(self) -> bool:
        """Whether the reflector gave no update in the last few steps, or in any step of a shorter run."""
        return self._steps_without_update >= min(_PATIENCE, self.recipe.steps)

    # The start and the end

    def measure_start(self) -> None:
        """Step 0: score the agent as it is given."""
        self.initial_validation = self.validate(self.initial_playbooks)
        if test := self._test(self.initial_playbooks):
            self.before["test"] = test
        self.end_step(self.initial_playbooks)

    def measure_best(self) -> dict[str, MetricValues]:
        """The metrics of the best playbooks, by the part of the data."""
        if not self.best_step:
            return self.before
        after = {"validation": self._best_metrics}
        if test := self._test(self.best_playbooks):
            after["test"] = test
        return after

    def notes(self) -> list[str]:
        """What went wrong on the way, for the report."""
        notes = []
        if unusable := self.reflector.unusable:
            commonest = max(sorted(unusable), key=unusable.__getitem__)
            notes.append(
                f"the reflector gave no usable reply to {unusable.total():,} of {self.reflector.questions:,} "
                f"questions: {commonest}"
            )
        if errors := self.run_errors:
            notes.append(f"{len(errors):,} runs failed or got no reply, and count as they ended: {errors[0]}")
        if self._refusals:
            reasons = "; ".join(f"{count:,}: {reason}" for reason, count in self._refusals.most_common())
            notes.append(f"some advice was kept out of the prompt ({reasons})")
        return notes

    # A step

    def begin_step(self) -> list[int]:
        """Draw the next batch. Returns the positions of its items in the training split."""
        self.step += 1
        self._batch = self.dataset.draw_positions(self._items_drawn, self._controller.size, self.job.seed)
        self._items_drawn += len(self._batch)
        self._step_metrics = {"step": self.step, "phase": "prompts", "batch/size": len(self._batch)}
        self._step_seconds = {}
        self._spending_at_step_start = self._spending()
        # The step in which a resumed run catches up with its memo was partly done before.
        self._step_is_all_new = self._has_caught_up
        return self._batch

    def run_batch(self, playbooks: Playbooks) -> list[GradedRun]:
        """Run the step's batch, with cases for the reflector to read."""
        runs = self._run("rollouts", playbooks, "train", self._batch, self.sites)
        self.shown = RecentlyShown(self._batch, [run.heard for run in runs])
        return runs

    def run_proposal(self, playbooks: Playbooks) -> list[GradedRun]:
        """Run the step's batch again, with new advice."""
        return self._run("proposal", playbooks, "train", self._batch)

    def aggregate(
        self,
        items: Sequence[Item],
        propose: Callable[[Sequence[Item]], Update | None],
        merge: Callable[[Sequence[Update]], Update | None],
    ) -> Update | None:
        """Combee's aggregation, with this step's shuffle."""
        rng = random.Random(f"{self.job.seed} {self.step}")
        update = aggregate(items, propose, merge, rng, copies=self.recipe.batch.copies, workers=self.workers)
        self.add_to_metric("reflection/aggregated", 0 if update is None else 1)
        return update

    def validate(self, playbooks: Playbooks) -> list[GradedRun]:
        """Run the validation items. The playbooks become the best if they do better than all before."""
        positions = self.dataset.sample_positions("validation", self.recipe.validation.size)
        runs = self._run("validation", playbooks, "validation", positions)
        metrics = summarize([run.grade for run in runs])
        self._report(f"validation at step {self.step}: {describe_metrics(metrics)}")
        if not self.before:  # this is the agent as it is given
            if all(run.error for run in runs) and not metrics["violations"]:
                raise ModelError(f"no run gave a sample to learn from: {runs[0].error}")
            self.before["validation"] = metrics
            self._best_metrics = metrics
        elif improves(metrics, self._best_metrics, self.before["validation"]):
            self.best_playbooks = dict(playbooks)
            self.best_step = self.step
            self._best_metrics = metrics
        if all(run.grade.reward == 1 for run in runs) and metrics["conformance_rate"] == 1:
            self.stopped = "every validation run is right at its first try"
        return runs

    def end_step(self, playbooks: Playbooks) -> None:
        """Write the step's metrics, and decide on the next batch size and whether to stop."""
        spent = self._spending().since(self._spending_at_step_start)
        metrics = self._step_metrics
        # Timings are memoised too, so that a resumed run chooses the same batch sizes.
        metrics |= memoized(self._runner.memo, ["clock", self.step], lambda: self._timing_metrics(spent))
        metrics["playbook/tokens"] = sum(playbook.tokens for playbook in playbooks.values())
        metrics["playbook/bullets"] = sum(len(playbook.bullets) for playbook in playbooks.values())
        if self.step:
            metrics["reflection/questions"] = spent.questions
            metrics["reflection/faults"] = spent.unusable
            self._report_step(spent)
            self._update_batch_size(metrics["time/step"])
            self._check_patience(spent)
        self.metrics.append(metrics)
        self._write_metrics(metrics)

    def add_to_metric(self, name: str, amount: int) -> None:
        """Add to one of the step's counts."""
        self._step_metrics[name] = self._step_metrics.get(name, 0) + amount

    def count_leaks(self, objections: Sequence[str]) -> None:
        """Note why pieces of advice were kept out of the prompt."""
        self._refusals.update(objections)
        self.add_to_metric("playbook/refused", len(objections))

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Add the block's time to the step's metric `time/NAME`."""
        started = self._clock()
        yield
        self._step_seconds[name] = self._step_seconds.get(name, 0.0) + self._clock() - started

    # Running

    def _run(
        self, name: str, playbooks: Playbooks, split: str, positions: Sequence[int], sites: Sequence[str] = ()
    ) -> list[GradedRun]:
        """Run some items, and put their time and metrics in the step's under `name`."""
        with self.timing(name):
            runs = self._runner.run(playbooks, split, positions, sites)
        self._step_metrics |= {f"{name}/{key}": value for key, value in self._tally(runs).items()}
        return runs

    def _test(self, playbooks: Playbooks) -> MetricValues | None:
        """The metrics on the test items, which choose nothing. None if there are none."""
        positions = self.dataset.sample_positions("test", self.recipe.validation.test_size)
        return self._tally(self._runner.run(playbooks, "test", positions)) if positions else None

    def _tally(self, runs: Sequence[GradedRun]) -> MetricValues:
        """The metrics of some runs, whose violations and errors are added to the totals."""
        metrics = summarize([run.grade for run in runs])
        self.violations += int(metrics["violations"])
        self.run_errors += [run.error for run in runs if run.error]
        return metrics

    # Accounting

    @property
    def _has_caught_up(self) -> bool:
        """Whether anything has been done yet that was not found in the memo."""
        return self._runner.memo.misses > 0

    def _report(self, message: str) -> None:
        # What is only read back from the memo was reported when it happened.
        if self._has_caught_up:
            log.info(message)

    def _report_step(self, spent: _Spending) -> None:
        metrics = self._step_metrics
        message = (
            f"step {self.step} of {self.recipe.steps}: {len(self._batch)} runs, "
            f"score {metrics['rollouts/score']:.3g}, first try {metrics['rollouts/first_try_rate']:.0%}; "
            f"about {metrics['playbook/tokens']:,} tokens of advice"
        )
        if spent.unusable:
            message += f", {spent.unusable} faults of the reflector"
        self._report(message)

    def _spending(self) -> _Spending:
        meter = self.job.agent.meter
        return _Spending(meter.calls, meter.cached, self.reflector.questions, self.reflector.unusable.total())

    def _timing_metrics(self, spent: _Spending) -> dict[str, float | None]:
        """The step's times and calls. `time/step` is what the controller is told, and leaves validation out."""
        metrics: dict[str, float | None] = {f"time/{name}": seconds for name, seconds in self._step_seconds.items()}
        # Only a step that did all of its work, and did it now, says how long a step takes.
        mostly_cached = 2 * spent.cached > spent.calls
        if self._step_is_all_new and self._step_metrics.get("reflection/aggregated") and not mostly_cached:
            metrics["time/step"] = sum(self._step_seconds.values()) - self._step_seconds.get("validation", 0)
        else:
            metrics["time/step"] = None
        metrics["model/calls"] = spent.calls
        return metrics

    def _update_batch_size(self, step_seconds: float | None) -> None:
        was_last_trial = len(self._controller.untried_sizes) == 1
        self._controller.observe(step_seconds)
        if was_last_trial and not self.recipe.batch.size and not self.is_over:
            self._report(f"the batch size is {self._controller.size} from now on")

    def _check_patience(self, spent: _Spending) -> None:
        """Stop early, once the reflector has given no update in several steps running."""
        if spent.questions:  # a step with nothing to ask about counts neither way
            got_update = self._step_metrics.get("reflection/aggregated")
            self._steps_without_update = 0 if got_update else self._steps_without_update + 1
        if self._steps_without_update >= _PATIENCE:
            self.stopped = f"the reflector gave no usable update in {_PATIENCE} steps in a row"
