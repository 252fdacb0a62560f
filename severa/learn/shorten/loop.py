"""The training loop of shortening: what each step of SFT, DPO and GRPO trains on.

All three use TRL's GRPO loss. It is given advantages whose gradient is that of the stage's own objective.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean, pstdev, variance
from typing import Any

from accelerate import PartialState

from severa.agents.agent import Agent
from severa.learn.metrics import MetricValues, describe_metrics
from severa.learn.policy.model import UNTEMPERED, TrainablePolicy
from severa.learn.policy.samples import GradedRollout, count_written
from severa.learn.prune_traces.graphs import GraphBuilder
from severa.learn.prune_traces.pruning import PrunedTrace, PruneSettings, prune
from severa.learn.rl.advantages import RolloutGroup, TrainingBatch, TrainingSample
from severa.learn.rl.loop import GrpoLoop, ItemT, ResultT, RolloutsByTask, across_processes
from severa.learn.rl.signals.critiques import CritiqueSettings
from severa.learn.rl.signals.snr import ZERO_VARIANCE, GroupSelection, select_groups
from severa.learn.shorten.objectives import (
    ReasoningSize,
    dpo_loss,
    is_better_checkpoint,
    length_penalties,
    preference_pair,
)
from severa.learn.shorten.settings import ShortenRecipe
from severa.learn.shorten.traces import ReplayedModel, TracedExample
from severa.models.local.sequences import TokenSequence
from severa.progress import log
from severa.rollouts.datasets import AnyDataset, nth
from severa.runtime.model import Model

STAGES = "stages"
"""The folder of a workspace that has the adapters as each stage left them."""


@dataclass(frozen=True)
class _PreferencePair:
    """The samples of two correct rollouts of one task."""

    chosen: list[TokenSequence]
    rejected: list[TokenSequence]

    def signed(self) -> list[tuple[int, TokenSequence]]:
        """Each sample, with the sign that its log-probability has in the pair's margin."""
        return [(1, tokens) for tokens in self.chosen] + [(-1, tokens) for tokens in self.rejected]


class ShorteningLoop(GrpoLoop):
    """A `GrpoLoop` with stages of SFT and DPO before GRPO, and a length penalty in it.

    SFT learns from `traces` if there are any. `builder` makes the reasoning graphs, in place of the default.
    """

    method = "shorten"
    recipe: ShortenRecipe

    def __init__(
        self,
        agent: Agent,
        dataset: AnyDataset,
        policy: TrainablePolicy,
        recipe: ShortenRecipe,
        teachers: Mapping[str, Model],
        seed: int,
        *,
        traces: Sequence[TracedExample] = (),
        builder: GraphBuilder | None = None,
        workspace: Path,
    ) -> None:
        super().__init__(agent, dataset, policy, recipe, teachers, seed)
        self._traces = traces
        self._workspace = workspace
        settings = PruneSettings(**recipe.prune.model_dump(exclude={"model"}))
        self._prune = partial(prune, settings=settings, builder=builder)
        # DPO's reference policy. It is taken again at the end of each supervised stage.
        self.snapshots["reference"] = policy.copy_weights()

    def begin(self) -> dict[str, Any]:
        """Also warn if there is no reasoning to shorten."""
        metrics = super().begin()
        if not (self.state.best["reasoning_tokens"] or self._traces or self.teachers):
            self.note("warning: the model wrote no reasoning, so there is none to shorten; see SEVERA_REASONING")
        return metrics

    def end_step(self) -> None:
        """At the end of a stage, also test and export the policy, so that the stages can be compared."""
        super().end_step()
        if not self.ends_stage:
            return
        stage = self.stage.name
        metrics = {"validation": self._validations()[-1]}
        if test := self.evaluate("test"):
            metrics["test"] = test
            self.record("test", test)
        self.state.stages[stage] = metrics
        log.info(f"after {stage}: {describe_metrics(metrics['validation'])}")
        if PartialState().is_main_process:
            self.policy.export(self._workspace / STAGES / stage)
        if stage in ("warm_start", "sft"):
            self.snapshots["reference"] = self.policy.copy_weights()

    # Metrics

    def summarize(self, rollouts: Sequence[GradedRollout]) -> dict[str, float]:
        """Add the mean length of reasoning, and the standard error of the score."""
        grades = [rollout.grade for rollout in rollouts]
        return super().summarize(rollouts) | {
            "reasoning_tokens": fmean(grade.counts.reasoning_tokens for grade in grades),
            "score_error": pstdev(grade.score for grade in grades) / math.sqrt(len(grades)),
        }

    def is_best(self, validation: MetricValues) -> bool:
        """Prefer the shortest reasoning among the checkpoints that are as accurate as any."""
        top = max(self._validations(), key=lambda metrics: metrics["score"])
        return is_better_checkpoint(validation, self.state.best, self.state.before["validation"], top)

    def _validations(self) -> list[dict[str, float]]:
        """The metrics of every validation so far, taken from the lines of the metrics file and from this step's."""
        prefix = "validation/"
        validations = []
        for line in [*self.state.metrics, self.step_metrics]:
            if f"{prefix}score" in line:
                keys = [key for key in line if key.startswith(prefix)]
                validations.append({key.removeprefix(prefix): line[key] for key in keys})
        return validations

    # Rollouts and batches

    def roll_out(self) -> RolloutsByTask:
        """SFT replays its traces, if it has any, and DPO samples from its reference policy."""
        stage = self.stage
        if stage.name == "sft" and self._traces:
            start = self.recipe.tasks_before(self.state.step)
            traces = [nth(self._traces, place, self.seed) for place in range(start, start + stage.tasks)]
            return _map_across_processes(self._replay, traces)
        if stage.name == "dpo":
            with self.policy.using_weights(self.snapshots["reference"]):
                return super().roll_out()
        return super().roll_out()

    def make_batch(self, groups: RolloutsByTask) -> TrainingBatch:
        """SFT and DPO learn from the correct rollouts alone."""
        stage = self.stage.name
        if stage not in ("sft", "dpo"):
            return super().make_batch(groups)
        correct = [[rollout for rollout in group if self._is_correct(rollout)] for group in groups]
        batch = self._sft_batch(correct) if stage == "sft" else self._dpo_batch(correct)
        learnt_before = any(line["update/samples"] for line in self.state.metrics if line["phase"] == stage)
        if self.ends_stage and not batch and not learnt_before:
            lacking = "no run was" if stage == "sft" else "no two runs of a task differed and were"
            self.note(f"warning: {stage} had nothing to learn from: {lacking} correct")
        return batch

    def _is_correct(self, rollout: GradedRollout) -> bool:
        return rollout.is_correct(self.recipe.length.min_score)

    def _prune_reasoning(self, tokens: TokenSequence) -> tuple[PrunedTrace, str]:
        """A completion's pruned reasoning, and its answer."""
        completion = self.policy.engine.completion(tokens)
        return self._prune(completion.reasoning, answer=completion.text), completion.text

    # SFT

    def _replay(self, traced: TracedExample) -> list[GradedRollout]:
        """Run an example with its trace as the teacher: pruned first, since all of it may not fit in a sample."""
        replies = ((self._prune(reasoning, answer=reply).text, reply) for reasoning, reply in traced.replies)
        teachers = dict.fromkeys(self.policy.methods, ReplayedModel(replies))
        return self.runner.demonstrate({0: traced.example}, teachers)[0]

    def _sft_batch(self, correct: RolloutsByTask) -> TrainingBatch:
        """The accepted samples of the correct rollouts, with their reasoning pruned, each with an advantage of 1."""
        groups = []
        for rollouts in correct:
            groups.append([tokens for rollout in rollouts for tokens in rollout.accepted])
        if not self._traces:  # those were pruned before they were run
            before = sum(count_written(group) for group in groups)
            groups = _map_across_processes(self._shorten_group, groups)
            after = sum(count_written(group) for group in groups)
            self.step_metrics["sft/cut_share"] = 1 - after / before if before else 0

        batch = []
        for group in groups:
            if group:
                batch.append([TrainingSample(tokens, advantage=1.0) for tokens in group])
        return batch

    def _shorten_group(self, group: Sequence[TokenSequence]) -> list[TokenSequence]:
        return [self._shorten(tokens) for tokens in group]

    def _shorten(self, tokens: TokenSequence) -> TokenSequence:
        """A completion with its reasoning pruned. If nothing is cut, it keeps the very tokens that the model wrote."""
        pruned, answer = self._prune_reasoning(tokens)
        tokens = tokens.with_sampling(UNTEMPERED)
        if len(pruned.kept) == len(pruned.steps):
            return tokens
        return replace(tokens, written=self.policy.encode_reply(tokens, answer, pruned.text.strip()))

    # DPO

    def _dpo_batch(self, correct: RolloutsByTask) -> TrainingBatch:
        """A preference pair for each task, with advantages under which the policy gradient is that of DPO.

        By the chain rule, -grad loss = slope * (grad log p(chosen) - grad log p(rejected)). So the chosen answer's
        advantage is the slope, and the rejected answer's is minus that.
        """
        pairs = [pair for pair in _map_across_processes(self._pair, correct) if pair]
        self.step_metrics["dpo/pairs"] = len(pairs)
        if not pairs:
            return []
        margins = across_processes(pairs, self._margins)
        # The trainer takes a mean over tokens, and DPO one over pairs.
        tokens_per_pair = sum(count_written(pair.chosen + pair.rejected) for pair in pairs) / len(pairs)

        losses = []
        batch = []
        for pair, margin in zip(pairs, margins, strict=True):
            loss, slope = dpo_loss(margin, self.recipe.dpo.beta)
            losses.append(loss)
            batch.append([TrainingSample(tokens, sign * slope * tokens_per_pair) for sign, tokens in pair.signed()])
        self.step_metrics |= {"dpo/loss": fmean(losses), "dpo/margin": fmean(margins)}
        return batch

    def _pair(self, rollouts: Sequence[GradedRollout]) -> _PreferencePair | None:
        """Pair the least redundant of one task's correct rollouts with the most, if they differ."""
        answers = []
        for rollout in rollouts:
            # A rollout with a rejected sample is left out: to choose it would teach that sample too.
            if all(sample.verdict != "rejected" for sample in rollout.samples):
                answers.append([sample.tokens.with_sampling(UNTEMPERED) for sample in rollout.samples])
        if len(answers) < 2:
            return None
        positions = preference_pair([self._size(answer) for answer in answers])
        if positions is None:
            return None
        chosen, rejected = positions
        return _PreferencePair(chosen=answers[chosen], rejected=answers[rejected])

    def _size(self, answer: Sequence[TokenSequence]) -> ReasoningSize:
        graphs = [self._prune_reasoning(tokens)[0] for tokens in answer]
        return ReasoningSize(
            review_nodes=sum(graph.review_nodes for graph in graphs),
            nodes=sum(graph.nodes for graph in graphs),
            tokens=count_written(answer),
        )

    def _margins(self, pairs: Mapping[int, _PreferencePair]) -> dict[int, float]:
        """For each pair, how much more the policy favours its chosen answer than the reference does."""
        terms = [(number, sign, tokens) for number, pair in pairs.items() for sign, tokens in pair.signed()]
        sequences = [tokens for _, _, tokens in terms]
        current = self.policy.sequence_logprobs(sequences)
        with self.policy.using_weights(self.snapshots["reference"]):
            reference = self.policy.sequence_logprobs(sequences)
        margins = dict.fromkeys(pairs, 0.0)
        for (number, sign, _), logprob, reference_logprob in zip(terms, current, reference, strict=True):
            margins[number] += sign * (logprob - reference_logprob)
        return margins

    # GRPO

    def make_group(self, rollouts: Sequence[GradedRollout], critiques: CritiqueSettings | None) -> RolloutGroup:
        """Charge for length. Every token written counts, or the policy could learn to reason outside its block."""
        correct = [self._is_correct(rollout) for rollout in rollouts]
        shares = length_penalties(correct, [rollout.length for rollout in rollouts], self.recipe.length)
        charged = [
            replace(rollout, length_penalty=share * rollout.credit)
            for rollout, share in zip(rollouts, shares, strict=True)
        ]
        return super().make_group(charged, critiques)

    def select(self, groups: Sequence[RolloutGroup], must_keep: Sequence[int]) -> GroupSelection:
        """Rank the penalties apart from the rewards: beside a wrong answer a long one hardly varies the return."""
        penalties = [[rollout.length_penalty for rollout in group.rollouts] for group in groups]
        varying = {place for place, values in enumerate(penalties) if variance(values) > ZERO_VARIANCE}
        by_variance = self.recipe.filter.model_copy(update={"score": "variance", "eps": 0.0})
        kept_for_length = varying & set(select_groups(penalties, by_variance).kept)
        selection = super().select(groups, [*must_keep, *kept_for_length])

        # What one ranking of the net returns would have kept, for the metrics alone.
        jointly = self.filter_by([group.net_returns for group in groups], groups, must_keep)
        self.step_metrics |= {
            "length/penalty": fmean(fmean(values) for values in penalties),
            "length/groups": len(varying),
            "length/dropped_groups": len(varying - set(selection.kept)),
            "length/rescued_groups": len(kept_for_length - set(jointly.kept)),
        }
        if kept_for_length:
            self.signal.excuse_faint_rewards()  # the penalty is faint by design
        return selection


def _map_across_processes(function: Callable[[ItemT], ResultT], items: Sequence[ItemT]) -> list[ResultT]:
    """Apply a function to each item, in whichever process has it in its share. All get every result, in order."""
    return across_processes(items, lambda share: {number: function(item) for number, item in share.items()})
