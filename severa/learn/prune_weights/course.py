"""The steps of pruning, in order: roll out, score, examine, prune, save, and examine what was saved."""

from __future__ import annotations

import gc
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from safetensors import SafetensorError

from severa.agents.agent import Agent
from severa.errors import BundleError, ModelError
from severa.learn.policy.rollouts import Runner
from severa.learn.policy.sites import Plan
from severa.learn.prune_weights.blocks import Passage, check_prunable, prune_blocks
from severa.learn.prune_weights.causal import causal_scores
from severa.learn.prune_weights.frozen import Frozen, examine
from severa.learn.prune_weights.memo import Memo
from severa.learn.prune_weights.pairs import Reply, find_pairs
from severa.learn.prune_weights.report import Exam, Layer, Pruned
from severa.learn.prune_weights.settings import Settings, Sparsity
from severa.learn.prune_weights.target import BARE, mergeable
from severa.learn.prune_weights.weighting import sentence_ends, token_weights
from severa.learn.quiet import quiet
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.rl.work import Work
from severa.models.local.engine import Engine

_HELD_OUT_REPLIES = 32
_SECONDS_BETWEEN_REPORTS = 5
_FLAT = 0.05


@dataclass(frozen=True)
class Course:
    agent: Agent
    work: Work
    plan: Plan
    recipe: GrpoRecipe
    sparsity: Sparsity
    settings: Settings
    seed: int
    memo: Memo
    progress: Callable[[str], None]

    def run(self, folder: Path) -> Pruned:
        """Leaves the pruned model in `folder`."""
        part = "test" if self.work.parts["test"] else "validation"
        items, plan = self.work.sample(part, self.settings.test_size), self.plan
        try:
            with quiet():
                found = self._prune(part, items, folder)
                gc.collect()  # the dense model makes room
                if mergeable(plan):
                    plan = replace(plan, adapters=dict.fromkeys(plan.adapters, BARE), earlier={})
                self.progress(f"running the pruned model on {len(items)} {part} items")
                after, _ = examine(self._runner(Frozen(replace(plan, base=f"hf:{folder}"))), items)
        except torch.OutOfMemoryError:
            raise ModelError("the device ran out of memory\n  help: lower `--reply-tokens` or `--rollouts`") from None
        return found(after=after)

    def _prune(self, part: str, items: Sequence[Any], folder: Path) -> Callable[..., Pruned]:
        policy, settings = Frozen(self.plan), self.settings
        engine, runner = policy.engine, self._runner(policy)
        check_prunable(engine.model, self.sparsity)
        memo = self.memo.within(getattr(engine.model.config, "_commit_hash", None), engine.model.dtype)
        pairs = find_pairs(runner, settings, memo, self.progress)
        self.progress(f"calibrating on {pairs.count} pairs, from {pairs.problems} problems")
        weights = self._weights(engine, pairs.replies, memo)
        spreads = {
            outcome: _spread(
                [w for r, own in zip(pairs.replies, weights, strict=True) if r.right == right for w in own]
            )
            for outcome, right in (("right", True), ("wrong", False))
        }
        notes = self._notes(pairs.count, pairs.problems, spreads)
        for note in notes:
            self.progress(f"note: {note}")
        before, unseen = memo.get(("exam", part, len(items)), partial(self._dense_exam, runner, part, items))
        calibration = [_passage(reply, 1.0, own) for reply, own in zip(pairs.replies, weights, strict=True)]
        held_out = [_passage(Reply(**reply), 0.0, [1.0] * len(reply["written"])) for reply in unseen]
        policy.merge()
        layers: list[Layer] = []
        for number, block in enumerate(prune_blocks(engine, calibration, held_out, settings.solver, self.sparsity), 1):
            layers += block
            total, error = engine.model.config.get_text_config().num_hidden_layers, _mean_error(block)
            self.progress(f"pruned block {number} of {total}: error {error:.2%}")
        try:
            policy.save(folder)
        except (OSError, SafetensorError) as fault:
            raise BundleError(f"cannot write the pruned model in {folder.parent}: {fault}") from None
        data = {"pairs": pairs.count, "problems": pairs.problems, "violations": pairs.violations}
        data |= {"tokens": sum(len(passage.tokens) for passage in calibration)}
        return partial(
            Pruned,
            self.plan.base,
            self.sparsity,
            settings,
            self.seed,
            {**data, "token_weights": spreads},
            layers,
            engine.model.num_parameters(),
            part,
            Exam(**before),
            notes=[*notes, *self.agent.notes, *self.work.notes],
        )

    def _runner(self, policy: Frozen) -> Runner:
        return Runner(self.agent, self.work, policy, self.recipe, self.seed)

    def _dense_exam(self, runner: Runner, part: str, items: Sequence[Any]) -> tuple[Any, list[Any]]:
        self.progress(f"running the dense model on {len(items)} {part} items")
        exam, rows = examine(runner, items)
        some = rows[:: math.ceil(len(rows) / _HELD_OUT_REPLIES) or 1]
        return vars(exam), [vars(Reply(row.prompt, row.written, row.adapter)) for row in some]

    def _weights(self, engine: Engine, replies: Sequence[Reply], memo: Memo) -> list[list[float]]:
        if not self.settings.weighted:
            return [[1.0] * len(reply.written) for reply in replies]
        weights, said = [], -math.inf
        for number, reply in enumerate(replies, 1):
            if time.monotonic() - said > _SECONDS_BETWEEN_REPORTS:
                self.progress(f"scoring the sentences of reply {number} of {len(replies)}")
                said = time.monotonic()
            ends = sentence_ends([engine.vocabulary.decode_bytes([token]) for token in reply.written])
            raw = memo.get((reply, ends), partial(causal_scores, engine, reply, ends))
            weights.append(token_weights(ends, raw, reply.right, self.settings))
        return weights

    def _notes(self, pairs: int, problems: int, spreads: dict[str, dict[str, float]]) -> list[str]:
        notes, settings = [], self.settings
        if pairs < settings.pairs:
            notes.append(f"only {pairs} of {problems} problems had mixed outcomes, and {settings.pairs} were wanted")
        if settings.weighted and all(abs(own[end] - 1) < _FLAT for own in spreads.values() for end in ("min", "max")):
            notes.append("every token weighs nearly 1; a lower `--softmax-temperature` spreads the weights")
        if mergeable(self.plan):
            notes.append("the tuned adapter is merged into the pruned model")
        elif self.plan.earlier:
            notes.append(
                "the sites do not all have the same adapter, so only the base that they share is pruned; the bundle "
                "applies the adapters to it, and merging one would fill in its zeros"
            )
        return notes


def _passage(reply: Reply, prompt_weight: float, weights: Sequence[float]) -> Passage:
    return Passage(reply.prompt + reply.written, [*[prompt_weight] * len(reply.prompt), *weights], reply.adapter)


def _mean_error(layers: Sequence[Layer]) -> float:
    return fmean([layer.calibration_error for layer in layers] or [0])


def _spread(weights: Sequence[float]) -> dict[str, float]:
    mean = fmean(weights)
    return {
        "min": min(weights),
        "max": max(weights),
        "mean": mean,
        "sd": fmean((w - mean) ** 2 for w in weights) ** 0.5,
    }
