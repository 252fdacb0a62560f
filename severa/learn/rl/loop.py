"""The training loop: what each step trains on, what has been measured so far, and which weights are the best.

It computes no gradient; `trainer` asks it for each batch. With several processes, each holds an equal copy of it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any, TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object

from severa.agents.agent import Agent
from severa.errors import ModelError
from severa.learn.metrics import MetricValues, describe_metrics, improves, summarize
from severa.learn.policy.model import TrainablePolicy
from severa.learn.policy.runner import RolloutRunner
from severa.learn.policy.samples import GradedRollout, count_written
from severa.learn.rl.advantages import RolloutGroup, TrainingBatch, TrainingSample
from severa.learn.rl.settings import GrpoRecipe, TrainingStage
from severa.learn.rl.signals.collapse import CollapseMonitor
from severa.learn.rl.signals.critiques import CritiqueSettings
from severa.learn.rl.signals.snr import GroupSelection, SignalMonitor, filter_outlook, select_groups
from severa.progress import log
from severa.rollouts.datasets import AnyDataset
from severa.runtime.model import Model

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

RolloutsByTask = Sequence[Sequence[GradedRollout]]

_GROUPS_FOR_OUTLOOK = 24
"""How many groups' returns are seen before the user is told whether the filter is likely to help."""


@dataclass
class LoopState:
    """What a checkpoint holds of a loop, beside weights. It is stored as JSON, under these fields' names."""

    step: int = 0
    updates: int = 0
    """How many steps had anything to train on."""
    violations: int = 0
    before: dict[str, dict[str, float]] = field(default_factory=dict)
    """The metrics of the agent as it was given, by split."""
    best: dict[str, float] = field(default_factory=dict)
    """The validation metrics of the best step."""
    best_step: int = 0
    stopped: str = ""
    """Why training ended early, if it has."""
    notes: list[str] = field(default_factory=list)
    first_rewards: list[list[float]] = field(default_factory=list)
    """The returns of the first groups, from which the filter's outlook is judged."""
    metrics: list[dict[str, Any]] = field(default_factory=list)
    """The lines of the metrics file."""
    stages: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """Metrics like `before`, at the end of each stage, if the method reports them."""


class GrpoLoop:
    """The steps of a GRPO run: `begin`, and then `next_batch` and `end_step` in turn until it is `finished`.

    `teachers` are the warm start's, by model method. A method that builds on GRPO overrides the hooks below.
    """

    method = "grpo"

    def __init__(
        self,
        agent: Agent,
        dataset: AnyDataset,
        policy: TrainablePolicy,
        recipe: GrpoRecipe,
        teachers: Mapping[str, Model],
        seed: int,
    ) -> None:
        self.dataset = dataset
        self.policy = policy
        self.recipe = recipe
        self.teachers = teachers
        self.seed = seed
        self.runner = RolloutRunner(agent, dataset, policy, recipe.rollouts, seed, recipe.critiques.label_samples)
        self.state = LoopState()
        self.snapshots = {"best": policy.copy_weights()}
        """Sets of weights beside the policy's own, by name. A checkpoint has a file for each."""
        self.step_metrics: dict[str, Any] = {}
        """The metrics of the step under way."""
        self.signal = SignalMonitor(recipe.filter)
        # Each site has its own, since the form of a reply would give its site away and so hide a collapse.
        self._collapse = {
            site: CollapseMonitor(recipe.collapse)
            for site, adapter in policy.plan.adapters.items()
            if adapter in policy.tuned
        }

    @property
    def stage(self) -> TrainingStage:
        """The stage of the step under way."""
        return self.recipe.locate(self.state.step)[0]

    @property
    def stage_step(self) -> int:
        """The number of the step under way within its stage, from 1."""
        return self.recipe.locate(self.state.step)[1]

    @property
    def ends_stage(self) -> bool:
        """Whether the step under way is the last of its stage."""
        return self.finished or self.stage_step == self.stage.steps

    @property
    def finished(self) -> bool:
        """Whether there is no step after this one."""
        return bool(self.state.stopped) or self.state.step >= self.recipe.total_steps

    # A run, step by step

    def begin(self) -> dict[str, Any]:
        """Measure the agent as it is given. Returns the metrics of step 0."""
        self.step_metrics = {"step": 0, "phase": "start"}
        validation = self._validate()
        self.state.before["validation"] = validation
        self.state.best = validation
        if test := self.evaluate("test"):
            self.state.before["test"] = test
        return self.step_metrics

    def next_batch(self) -> TrainingBatch:
        """Begin the next step: run its rollouts, and return what is to be trained on."""
        self.state.step += 1
        self.step_metrics = {"step": self.state.step, "phase": self.stage.name}
        with self.timing("generation"):
            groups = self.roll_out()
        self._record_rollouts([rollout for group in groups for rollout in group])
        batch = self.make_batch(groups)
        if batch:
            self.state.updates += 1
        self.step_metrics["update/samples"] = sum(len(samples) for samples in batch)
        return batch

    def end_step(self) -> None:
        """After the update: report the step, validate if that is due, and keep the weights if they are the best."""
        state = self.state
        log.info(self._describe_step())
        state.stopped = self.signal.reason_to_stop
        if self.ends_stage or state.step % self.recipe.validation.every == 0:
            validation = self._validate()
            if self.is_best(validation):
                state.best = validation
                state.best_step = state.step
                self.snapshots["best"] = self.policy.copy_weights()

    def evaluate(self, split: str) -> dict[str, float] | None:
        """The policy's metrics on a sample of the validation or test split. None if that is empty."""
        settings = self.recipe.validation
        items = self.dataset.sample(split, settings.size if split == "validation" else settings.test_size)
        if not items:
            return None

        def evaluate_share(share: dict[int, Any]) -> dict[int, GradedRollout]:
            rollouts = self.runner.evaluate(list(share.values()))
            # Only the grades are wanted, so the tokens are not sent to the other processes.
            return {number: GradedRollout((), rollout.grade) for number, rollout in zip(share, rollouts, strict=True)}

        return self.summarize(across_processes(items, evaluate_share))

    # Hooks

    def roll_out(self) -> RolloutsByTask:
        """Draw the step's tasks, and run a group of rollouts of each."""
        step, stage = self.state.step, self.stage
        items = self.dataset.draw(self.recipe.tasks_before(step), stage.tasks, self.seed)
        expected = self.recipe.warm_start.expected
        if stage.name == "warm_start" and (self.teachers or expected):
            return across_processes(items, partial(self.runner.demonstrate, teachers=self.teachers, expected=expected))
        return across_processes(items, partial(self.runner.sample_groups, group_size=stage.samples, step=step))

    def make_batch(self, groups: RolloutsByTask) -> TrainingBatch:
        """Turn the step's rollouts into samples with advantages, as its stage requires."""
        return self._imitation_batch(groups) if self.stage.name == "warm_start" else self._grpo_batch(groups)

    def make_group(self, rollouts: Sequence[GradedRollout], critiques: CritiqueSettings | None) -> RolloutGroup:
        """Reward the rollouts of one task."""
        return RolloutGroup(rollouts, self.recipe.reward, critiques)

    def select(self, groups: Sequence[RolloutGroup], must_keep: Sequence[int]) -> GroupSelection:
        """Choose the groups to train on, among which are those at the positions `must_keep`."""
        return self.filter_by([group.returns for group in groups], groups, must_keep)

    def summarize(self, rollouts: Sequence[GradedRollout]) -> dict[str, float]:
        """The metrics of some rollouts."""
        return summarize([rollout.grade for rollout in rollouts])

    def is_best(self, validation: MetricValues) -> bool:
        """Whether the weights that got these validation metrics are the best so far."""
        return improves(validation, self.state.best, self.state.before["validation"])

    # Batches

    def _imitation_batch(self, groups: RolloutsByTask) -> TrainingBatch:
        """The warm start's batch: the accepted samples of good rollouts.

        With an advantage of 1, the policy gradient is that of the samples' log-likelihood, as in supervised learning.
        """
        warm_start = self.recipe.warm_start
        batch = []
        for group in groups:
            samples = []
            for rollout in group:
                if rollout.credit >= warm_start.min_score:
                    samples += [TrainingSample(tokens, advantage=1.0) for tokens in rollout.accepted]
            if samples:
                batch.append(samples)
        if not batch and not self.state.updates and self.state.step == warm_start.steps:
            self.note("warning: the warm start had nothing to learn from: no run reached `warm_start.min_score`")
        return batch

    def _grpo_batch(self, rollouts_by_task: RolloutsByTask) -> TrainingBatch:
        """A GRPO step's batch: reward each group, filter the groups, and give the kept ones their advantages."""
        critiques = self.recipe.critiques if self.recipe.critiques.applies(self.stage_step) else None
        groups = []
        task_numbers = []
        for number, rollouts in enumerate(rollouts_by_task):
            group = self.make_group(rollouts, critiques)
            if len(group.rollouts) > 1:  # an advantage needs another rollout to compare with
                groups.append(group)
                task_numbers.append(number)
        if not groups:
            self.note("warning: a step had nothing to learn from: no two runs of a task reached a tuned site")
            return []
        self._check_for_collapse(groups)

        # The filter sees only returns, so it cannot tell that these groups have something to teach.
        with_bonus = [index for index, group in enumerate(groups) if group.has_bonus]
        varying_within = [index for index, group in enumerate(groups) if group.varies_only_within_rollouts]
        selection = self.select(groups, must_keep=with_bonus + varying_within)
        kept = sorted(selection.kept)

        returns = [group.net_returns for group in groups]
        self.step_metrics |= self.signal.observe(returns, selection)
        self.step_metrics["reward"] = fmean(map(fmean, returns))
        self.step_metrics["snr/kept"] = [task_numbers[index] for index in kept]
        if critiques:
            self._record_critiques(groups, len(with_bonus))
        self._report_outlook(returns, has_bonus=bool(with_bonus))
        return [groups[index].training_samples(selection.scales[index]) for index in kept]

    def filter_by(
        self, returns: Sequence[Sequence[float]], groups: Sequence[RolloutGroup], must_keep: Sequence[int]
    ) -> GroupSelection:
        """Apply the recipe's filter to these returns of the groups."""
        lengths = []
        entropies = []
        for group in groups:
            lengths.append([rollout.length for rollout in group.rollouts])
            entropies.append([_mean_entropy(rollout) for rollout in group.rollouts])
        return select_groups(returns, self.recipe.filter, must_keep=must_keep, entropies=entropies, lengths=lengths)

    # Metrics and notes

    def note(self, text: str) -> None:
        """Tell the user something once, now and in the result."""
        if text not in self.state.notes:
            self.state.notes.append(text)
            log.info(text)

    def record(self, prefix: str, metrics: MetricValues) -> None:
        """Add metrics to the step's, and any violations among them to the run's."""
        self.state.violations += int(metrics.get("violations", 0))
        self.step_metrics |= {f"{prefix}/{name}": value for name, value in metrics.items()}

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Add a block's wall and CPU seconds to the step's metrics."""
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        spent = {f"time/{name}": time.perf_counter() - wall, f"cpu/{name}": time.process_time() - cpu}
        for key, seconds in spent.items():
            self.step_metrics[key] = self.step_metrics.get(key, 0.0) + seconds

    def _validate(self) -> dict[str, float]:
        with self.timing("validation"):
            metrics = self.evaluate("validation")
        assert metrics
        self.record("validation", metrics)
        log.info(f"validation at step {self.state.step}: {describe_metrics(metrics)}")
        return metrics

    def _record_rollouts(self, rollouts: Sequence[GradedRollout]) -> None:
        """Add the rollouts' metrics to the step's. Failures with no sample are an error, before the first update."""
        sequences = [sample.tokens for rollout in rollouts for sample in rollout.samples]
        if not sequences and not self.state.updates:
            failures = [rollout.failure for rollout in rollouts if rollout.failure]
            if failures:
                raise ModelError(f"no run gave a sample to learn from: {failures[0]}")
        self.record("rollouts", self.summarize(rollouts))
        tokens = count_written(sequences)
        cut_off = sum(not sequence.ended for sequence in sequences)
        self.step_metrics["rollouts/tokens"] = tokens
        self.step_metrics["rollouts/entropy"] = sum(sequence.entropy for sequence in sequences) / max(tokens, 1)
        self.step_metrics["rollouts/cut_off_share"] = cut_off / max(len(sequences), 1)
        if sequences and cut_off == len(sequences):
            self.note("warning: every sample of a step was cut off at `rollouts.max_tokens`")

    def _record_critiques(self, groups: Sequence[RolloutGroup], groups_with_bonus: int) -> None:
        labels = [sample.critique for group in groups for rollout in group.rollouts for sample in rollout.samples]
        shares = {"good": labels.count(1) / len(labels), "bad": labels.count(-1) / len(labels)}
        self.record("critiques", {**shares, "groups_with_bonus": groups_with_bonus})

    def _describe_step(self) -> str:
        metrics = self.step_metrics
        parts = [f"score {metrics['rollouts/score']:.3g}", f"first try {metrics['rollouts/first_try_rate']:.0%}"]
        if "rollouts/reasoning_tokens" in metrics:
            parts.append(f"{metrics['rollouts/reasoning_tokens']:,.0f} reasoning tokens")
        if self.stage.name == "grpo":
            parts.append(f"kept {metrics.get('snr/kept_groups', 0)} of {self.recipe.rollouts.groups} groups")
        else:
            parts.append(f"{self.stage.name.replace('_', ' ')} on {metrics['update/samples']} samples")
        parts.append(f"{metrics['time/step']:.1f} s")
        return f"step {self.state.step} of {self.recipe.total_steps}: {', '.join(parts)}"

    def _report_outlook(self, returns: Sequence[list[float]], *, has_bonus: bool) -> None:
        """Say once, when enough groups have been seen, whether the rewards carry a signal and the filter will help."""
        seen = self.state.first_rewards
        if len(seen) >= _GROUPS_FOR_OUTLOOK:
            return
        seen.extend(returns)
        if len(seen) < _GROUPS_FOR_OUTLOOK and self.state.step != self.recipe.total_steps:
            return
        outlook = filter_outlook(seen)
        if outlook.verdict == "no signal":
            self.note(f"{outlook}. So far, only the critiques teach" if has_bonus else str(outlook))
        elif self.recipe.filter.strategy != "off":
            if outlook.verdict == "unlikely":
                self.note(str(outlook))
            else:
                log.info(str(outlook))

    def _check_for_collapse(self, groups: Sequence[RolloutGroup]) -> None:
        """Measure, at each tuned site where that is due, whether the replies still depend on their prompts."""
        rollouts = [rollout for group in groups for rollout in group.rollouts]
        for site, monitor in self._collapse.items():
            if monitor.due(self.stage_step):
                self._measure_collapse(site, monitor, rollouts)

    def _measure_collapse(self, site: str, monitor: CollapseMonitor, rollouts: Sequence[GradedRollout]) -> None:
        episodes = []
        # A reply is scored under its own grammar, whichever prompt it is put after.
        grammars: dict[tuple[int, ...], str | None] = {}
        for rollout in rollouts:
            sequences = [sample.tokens for sample in rollout.samples if sample.site == site]
            episodes.append([(sequence.prompt, sequence.written) for sequence in sequences])
            grammars |= {tuple(sequence.written): sequence.grammar for sequence in sequences}
        if not any(episodes):
            return

        score = partial(self.policy.cross_logprobs, adapter=self.policy.plan.adapters[site], grammars=grammars)
        with self.timing("watch"):
            reading = monitor.check(episodes, score, seed=self.state.step)
        if reading is None:
            return

        suffix = f"/{site}" if len(self._collapse) > 1 else ""
        metrics = {**reading.metrics, "collapse/regime": reading.regime}
        self.step_metrics |= {name + suffix: value for name, value in metrics.items()}
        if reading.warning:
            self.note(f"warning: at {site}, step {self.state.step}: {reading.warning}")

    # Checkpoints

    def monitor_states(self) -> dict[str, Any]:
        """The monitors' part of a checkpoint's state."""
        collapse = {site: monitor.state() for site, monitor in self._collapse.items()}
        return {"signal": self.signal.state(), "collapse": collapse}

    def restore(self, checkpoint: Mapping[str, Any]) -> None:
        """Take up the state that `TrainingWorkspace.resumable` read."""
        self.state = LoopState(**checkpoint["course"])
        self.signal.restore(checkpoint["signal"])
        for site, monitor in self._collapse.items():
            monitor.restore(checkpoint["collapse"][site])


def across_processes(
    items: Sequence[ItemT], work: Callable[[dict[int, ItemT]], Mapping[int, ResultT]]
) -> list[ResultT]:
    """Have each process do the `work` on its share of the items, by their numbers. All get every result, in order."""
    state = PartialState()
    numbers = range(state.process_index, len(items), state.num_processes)  # dealt round-robin
    local_results = work({number: items[number] for number in numbers})
    results = dict(gather_object(list(local_results.items())))  # an all-gather, which joins the lists
    return [results[number] for number in range(len(items))]


def _mean_entropy(rollout: GradedRollout) -> float:
    """The policy's entropy per token over a rollout."""
    return sum(sample.tokens.entropy for sample in rollout.samples) / rollout.length
