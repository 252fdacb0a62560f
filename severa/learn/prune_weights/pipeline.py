"""The steps of pruning, in order: roll out, weight the tokens, evaluate, prune, save, and evaluate what was saved."""

from __future__ import annotations

import gc
import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig
from transformers.utils import CONFIG_NAME, cached_file, extract_commit_hash

from severa.agents.agent import Agent
from severa.errors import BundleError, ModelError
from severa.learn.metrics import summarize
from severa.learn.policy.model import Policy, load_engine, loading_errors, quiet
from severa.learn.policy.runner import RolloutRunner
from severa.learn.policy.samples import GradedRollout
from severa.learn.policy.sites import AdapterPlan
from severa.learn.prune_weights.blocks import WeightedSequence, check_prunable, prune_blocks
from severa.learn.prune_weights.calibration import (
    CalibrationReply,
    CalibrationSet,
    find_pairs,
    sentence_ends,
    token_weights,
)
from severa.learn.prune_weights.causal import causal_scores
from severa.learn.prune_weights.report import HeldOutResult, PrunedLayer, PrunedModel
from severa.learn.prune_weights.settings import Sparsity, WeightPruningSettings
from severa.learn.prune_weights.target import mergeable_adapter, plan_after_pruning
from severa.models.local.engine import InferenceEngine
from severa.precision import default_device, fastest_type
from severa.progress import log
from severa.rollouts.datasets import AnyDataset
from severa.rollouts.intervals import mean_interval, share_interval
from severa.rollouts.memo import Memo

_HELD_OUT_REPLIES = 32
"""At most so many of the dense model's held-out replies are used to measure each layer's error."""
_SECONDS_BETWEEN_REPORTS = 5
_NEARLY_ONE = 0.05
"""If every token's weight is this close to 1, the user is told that the weighting does next to nothing."""


class FrozenPolicy(Policy):
    """A policy with no weights that learn. Every site is explored and recorded, as if its adapter were being tuned."""

    def __init__(self, plan: AdapterPlan) -> None:
        device = default_device()
        with loading_errors(plan):
            config = AutoConfig.from_pretrained(plan.location, trust_remote_code=False)
            self._stored_dtype = config.dtype or torch.float32
            # On a CPU, the stored precision is used only if it is the fastest there.
            runs_natively = device.type != "cpu" or self._stored_dtype == fastest_type(device)
            engine = load_engine(plan, device, self._stored_dtype if runs_natively else torch.float32)
            config_file = cached_file(plan.location, CONFIG_NAME)
            self.revision: str | None = extract_commit_hash(config_file, None)
            """The commit of a model from the hub, whose name alone does not say which weights it has."""
        super().__init__(plan, engine, tuned=tuple(dict.fromkeys(plan.adapters.values())))

    def merge_adapter(self) -> None:
        """Merge the adapter that every site has, if any. A merge after pruning would fill in the zeros."""
        if name := mergeable_adapter(self.plan):
            self.engine.peft_model.merge_and_unload(adapter_names=[name])
            self.engine.peft_model = None

    def save(self, folder: Path) -> None:
        """Save the model without its adapters, in the precision that it was stored in."""
        if self.engine.peft_model:
            self.engine.peft_model.unload()
        self.engine.model.to(self._stored_dtype).save_pretrained(folder)
        self.engine.tokenizer.save_pretrained(folder)
        for file in folder.glob("*.safetensors"):  # which safetensors leaves for their owner alone to read
            shutil.copymode(folder / CONFIG_NAME, file)


@dataclass(frozen=True)
class PruningPipeline:
    """One pruning of an agent's model. `memo` keeps the costly results that do not depend on the solver."""

    agent: Agent
    dataset: AnyDataset
    plan: AdapterPlan
    sparsity: Sparsity
    settings: WeightPruningSettings
    seed: int
    memo: Memo

    def run(self, folder: Path) -> PrunedModel:
        """Prune the model, and leave it in `folder`."""
        split = "test" if self.dataset.splits["test"] else "validation"
        items = self.dataset.sample(split, self.settings.test_size)
        try:
            with quiet():
                finish = self._prune(split, items, folder)
                gc.collect()  # the dense model makes room
                log.info(f"running the pruned model on {len(items)} {split} items")
                # It is loaded from its files, so that the metrics are those of what the user gets.
                pruned_policy = FrozenPolicy(plan_after_pruning(self.plan, folder))
                rollouts = self._runner(pruned_policy).evaluate(items)
                return finish(after=_held_out_result(rollouts))
        except torch.OutOfMemoryError:
            raise ModelError("the device ran out of memory\n  help: lower `--reply-tokens` or `--rollouts`") from None

    def _prune(self, split: str, items: Sequence[Any], folder: Path) -> Callable[..., PrunedModel]:
        """Do all that needs the dense model. Returns the result's constructor, which lacks only `after`."""
        policy = FrozenPolicy(self.plan)
        engine = policy.engine
        runner = self._runner(policy)
        check_prunable(engine.model, self.sparsity)
        memo = self.memo.within(policy.revision, engine.model.dtype)

        calibration = find_pairs(runner, self.settings, memo)
        log.info(f"calibrating on {calibration.pairs} pairs, from {calibration.problems} problems")
        weights = self._token_weights(engine, calibration.replies, memo)
        statistics = _weight_statistics(calibration.replies, weights)
        notes = self._notes(calibration, statistics)
        for note in notes:
            log.info(f"note: {note}")
        before, held_out_replies = self._evaluate_dense(runner, split, items, memo)

        sequences = [
            _weighted(reply, reply_weights, prompt_weight=1.0)
            for reply, reply_weights in zip(calibration.replies, weights, strict=True)
        ]
        # The held-out error is of the replies' tokens alone, and they count equally.
        held_out = [_weighted(reply, [1.0] * len(reply.written), prompt_weight=0.0) for reply in held_out_replies]
        policy.merge_adapter()
        layers = self._prune_layers(engine, sequences, held_out)
        try:
            policy.save(folder)
        except (OSError, SafetensorError) as error:
            raise BundleError(f"cannot write the pruned model in {folder.parent}: {error}") from None
        return partial(
            PrunedModel,
            source=self.plan.base,
            sparsity=self.sparsity,
            settings=self.settings,
            seed=self.seed,
            calibration={
                "pairs": calibration.pairs,
                "problems": calibration.problems,
                "violations": calibration.violations,
                "tokens": sum(len(sequence.tokens) for sequence in sequences),
                "token_weights": statistics,
            },
            layers=layers,
            parameters=engine.model.num_parameters(),
            part=split,
            before=before,
            notes=[*notes, *self.agent.notes, *self.dataset.notes],
        )

    def _runner(self, policy: FrozenPolicy) -> RolloutRunner:
        return RolloutRunner(self.agent, self.dataset, policy, self.settings.rollout_settings, self.seed)

    def _token_weights(
        self, engine: InferenceEngine, replies: Sequence[CalibrationReply], memo: Memo
    ) -> list[list[float]]:
        """For each reply, the weight of each token that the model wrote."""
        if not self.settings.weighted:
            return [[1.0] * len(reply.written) for reply in replies]
        weights = []
        last_report = -math.inf
        for number, reply in enumerate(replies, 1):
            if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
                log.info(f"scoring the sentences of reply {number} of {len(replies)}")
                last_report = time.monotonic()
            token_bytes = [engine.vocabulary.decode_bytes([token]) for token in reply.written]
            ends = sentence_ends(token_bytes)
            scores = memo.once(repr((reply, ends)), partial(causal_scores, engine, reply, ends))
            weights.append(token_weights(ends, scores, reply.right, self.settings))
        return weights

    def _evaluate_dense(
        self, runner: RolloutRunner, split: str, items: Sequence[Any], memo: Memo
    ) -> tuple[HeldOutResult, list[CalibrationReply]]:
        """The dense model's result, and some of its replies, on which each layer's held-out error is measured."""

        def evaluate() -> dict[str, Any]:
            log.info(f"running the dense model on {len(items)} {split} items")
            rollouts = runner.evaluate(items)
            sequences = [sample.tokens for rollout in rollouts for sample in rollout.samples]
            stride = max(math.ceil(len(sequences) / _HELD_OUT_REPLIES), 1)
            replies = [CalibrationReply(kept.prompt, kept.written, kept.adapter) for kept in sequences[::stride]]
            return {"result": vars(_held_out_result(rollouts)), "replies": [vars(reply) for reply in replies]}

        stored = memo.once(f"dense {split} {len(items)}", evaluate)
        replies = [CalibrationReply(**reply) for reply in stored["replies"]]
        return HeldOutResult(**stored["result"]), replies

    def _prune_layers(
        self, engine: InferenceEngine, calibration: Sequence[WeightedSequence], held_out: Sequence[WeightedSequence]
    ) -> list[PrunedLayer]:
        block_count = engine.model.config.get_text_config().num_hidden_layers
        blocks = prune_blocks(engine, calibration, held_out, self.settings.solver, self.sparsity)
        layers: list[PrunedLayer] = []
        for number, block in enumerate(blocks, 1):
            layers += block
            error = fmean(layer.calibration_error for layer in block) if block else 0.0
            log.info(f"pruned block {number} of {block_count}: error {error:.2%}")
        return layers

    def _notes(self, calibration: CalibrationSet, statistics: Mapping[str, Mapping[str, float]]) -> list[str]:
        """What the user should know of the calibration data, and of what becomes of the adapters."""
        notes = []
        if calibration.pairs < self.settings.pairs:
            notes.append(
                f"only {calibration.pairs} of {calibration.problems} problems had mixed outcomes, "
                f"and {self.settings.pairs} were wanted"
            )
        extremes = [summary[end] for summary in statistics.values() for end in ("min", "max")]
        if self.settings.weighted and all(abs(weight - 1) < _NEARLY_ONE for weight in extremes):
            notes.append("every token weighs nearly 1; a lower `--softmax-temperature` spreads the weights")
        if mergeable_adapter(self.plan):
            notes.append("the tuned adapter is merged into the pruned model")
        elif self.plan.saved:
            notes.append(
                "the sites do not all have the same adapter, so only the base that they share is pruned; the bundle "
                "applies the adapters to it, and merging one would fill in its zeros"
            )
        return notes


def _held_out_result(rollouts: Sequence[GradedRollout]) -> HeldOutResult:
    scores = [rollout.grade.score for rollout in rollouts]
    lengths = [rollout.length for rollout in rollouts]
    replies = [len(rollout.samples) for rollout in rollouts]
    cut_off = [rollout.cut_off for rollout in rollouts]
    is_pass_or_fail = set(scores) <= {0, 1}
    score_interval = share_interval(scores, [1] * len(scores)) if is_pass_or_fail else mean_interval(scores)
    metrics = {
        **summarize([rollout.grade for rollout in rollouts]),
        "score_interval": list(score_interval or ()),
        "reply_tokens": fmean(lengths),
        "reply_tokens_interval": list(mean_interval(lengths) or ()),
        "median_reply_tokens": median(lengths),
        "unterminated_rate": sum(cut_off) / max(sum(replies), 1),
        "unterminated_rate_interval": list(share_interval(cut_off, replies)),
    }
    return HeldOutResult(metrics, scores, lengths, cut_off)


def _weighted(reply: CalibrationReply, weights: Sequence[float], *, prompt_weight: float) -> WeightedSequence:
    """A prompt and its reply as one sequence, given the `weights` of the reply's tokens."""
    prompt_weights = [prompt_weight] * len(reply.prompt)
    return WeightedSequence(reply.prompt + reply.written, [*prompt_weights, *weights], reply.adapter)


def _weight_statistics(
    replies: Sequence[CalibrationReply], weights: Sequence[Sequence[float]]
) -> dict[str, dict[str, float]]:
    """The range, mean and standard deviation of the tokens' weights, in the right replies and in the wrong ones."""
    by_outcome: dict[str, list[float]] = {"right": [], "wrong": []}
    for reply, reply_weights in zip(replies, weights, strict=True):
        by_outcome["right" if reply.right else "wrong"] += reply_weights
    statistics = {}
    for outcome, values in by_outcome.items():
        mean = fmean(values)
        sd = fmean((value - mean) ** 2 for value in values) ** 0.5
        statistics[outcome] = {"min": min(values), "max": max(values), "mean": mean, "sd": sd}
    return statistics
