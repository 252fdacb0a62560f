"""What each step of the three stages teaches. TRL's loss is given advantages whose gradient is that of each stage."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, pstdev, variance
from typing import Any

from accelerate import PartialState

from severa.learn.metrics import MetricValues, describe_metrics
from severa.learn.policy.rollouts import Runner
from severa.learn.prune_traces.pruning import Builder, Pruned, PruneSettings, prune
from severa.learn.rl.course import Choose, Course, shared
from severa.learn.rl.credit import Group, Lesson, Rollout
from severa.learn.rl.figures import figures
from severa.learn.rl.signals.critiques import CritiqueSettings
from severa.learn.rl.signals.snr import ZERO, Selection, select
from severa.learn.rl.work import nth
from severa.learn.shorten.scores import Shape, is_better, pair, penalties, preference
from severa.learn.shorten.settings import ShortenRecipe
from severa.learn.shorten.shown import Replay, Shown
from severa.models.local.sequences import SamplingParameters, TokenSequence
from severa.runtime.guards import Model

STAGES = "stages"
"""The folder of a workspace that has the adapters as each stage left them."""

Runs = Sequence[Sequence[Rollout]]
Pair = tuple[list[TokenSequence], list[TokenSequence]]
"""The samples of the chosen run, and of the rejected one."""


class Shortening(Course):
    method = "shorten"
    recipe: ShortenRecipe

    def __init__(
        self,
        runner: Runner,
        teachers: Mapping[str, Model],
        progress: Callable[[str], None],
        *,
        shown: Sequence[Shown] = (),
        builder: Builder | None = None,
        folder: Path,
    ) -> None:
        super().__init__(runner, teachers, progress)
        self.shown, self.folder, rules = shown, folder, self.recipe.prune
        settings = PruneSettings(rules.descendants, rules.depth, rules.split, rules.protect)
        self._prune = partial(prune, settings=settings, builder=builder)
        self.held["reference"] = self.policy.weights()

    def begin(self) -> dict[str, Any]:
        measured = super().begin()
        if not self.record.best["reasoning_tokens"] and not (self.shown or self.teachers):
            self.note("warning: the model wrote no reasoning, so there is none to shorten; see SEVERA_REASONING")
        return measured

    def end_step(self) -> None:
        super().end_step()
        if self.ends_stage:
            name, found = self.stage.name, {"validation": self._validated()[-1]}
            if test := self.examine("test"):
                found["test"] = test
                self._note_figures("test", test)
            self.record.stages[name] = found
            self.progress(f"after {name}: {describe_metrics(found['validation'])}")
            if PartialState().is_main_process:
                self.policy.export(self.folder / STAGES / name)
            if name in ("warm_start", "sft"):
                self.held["reference"] = self.policy.weights()

    # Figures

    def _figures(self, rollouts: Sequence[Rollout]) -> dict[str, float]:
        thought = fmean(run.counts["reasoning_tokens"] for run in rollouts)
        error = pstdev(run.score for run in rollouts) / math.sqrt(len(rollouts))
        return figures(rollouts) | {"reasoning_tokens": thought, "score_error": error}

    def _improves(self, now: MetricValues) -> bool:
        top = max(self._validated(), key=lambda found: found["score"])
        return is_better(now, self.record.best, self.record.before["validation"], top)

    def _validated(self) -> list[dict[str, float]]:
        """The figures of every validation so far."""
        prefix = "validation/"
        steps = (found for found in [*self.record.metrics, self.measured] if f"{prefix}score" in found)
        return [{key.removeprefix(prefix): one[key] for key in one if key.startswith(prefix)} for one in steps]

    # Runs, and what is learnt from them

    def _roll_out(self) -> list[list[Rollout]]:
        stage, seed = self.stage, self.runner.seed
        if stage.name == "sft" and self.shown:
            start = self.recipe.tasks_before(self.record.step)
            rows = [nth(self.shown, place, seed) for place in range(start, start + stage.tasks)]
            return shared(rows, lambda own: {number: self._replayed(row) for number, row in own.items()})
        if stage.name == "dpo":
            with self.policy.wearing(self.held["reference"]):
                return super()._roll_out()
        return super()._roll_out()

    def _replayed(self, row: Shown) -> list[Rollout]:
        """Pruned first, since the whole trace may be longer than a sample may be."""
        replay = Replay((self._prune(reasoning, answer=reply).text, reply) for reasoning, reply in row.replies)
        return self.runner.demonstrate({0: row.example}, dict.fromkeys(self.policy.methods, replay))[0]

    def _lessons(self, groups: Runs) -> list[list[Lesson]]:
        if self.stage.name not in ("sft", "dpo"):
            return super()._lessons(groups)
        correct = [[run for run in group if self._is_correct(run)] for group in groups]
        lessons = self._pruned_lessons(correct) if self.stage.name == "sft" else self._preferences(correct)
        earlier = (found["update/samples"] for found in self.record.metrics if found["phase"] == self.stage.name)
        if self.ends_stage and not lessons and not any(earlier):
            need = "no run was" if self.stage.name == "sft" else "no two runs of a task differed and were"
            self.note(f"warning: {self.stage.name} had nothing to learn from: {need} correct")
        return lessons

    def _is_correct(self, run: Rollout) -> bool:
        return run.is_right(self.recipe.length.min_score)

    def _graph(self, row: TokenSequence) -> tuple[Pruned, str]:
        """With the answer."""
        completion = self.policy.engine.completion(row)
        return self._prune(completion.reasoning, answer=completion.text), completion.text

    # SFT

    def _pruned_lessons(self, correct: Runs) -> list[list[Lesson]]:
        rows = [[a.row for run in runs for a in run.attempts if a.verdict == "kept"] for runs in correct]
        if not self.shown:
            before = sum(len(row.written) for own in rows for row in own)
            rows = shared(rows, lambda own: {number: [*map(self._pruned, one)] for number, one in own.items()})
            self.measured["sft/cut_share"] = (
                1 - sum(len(r.written) for own in rows for r in own) / before if before else 0
            )
        return [[Lesson(row, 1.0) for row in own] for own in rows if own]

    def _pruned(self, row: TokenSequence) -> TokenSequence:
        pruned, answer = self._graph(row)
        whole = len(pruned.kept) == len(pruned.steps)
        written = row.written if whole else self.policy.spell(row, answer, pruned.text.strip())
        return replace(row, drawing=SamplingParameters(1.0), written=written)

    # DPO

    def _preferences(self, correct: Runs) -> list[list[Lesson]]:
        """The gradient of DPO's loss is that of the two answers' log-probabilities, weighted by `preference`."""
        found = shared(correct, lambda own: {number: self._pair(runs) for number, runs in own.items()})
        pairs: list[Pair] = [one for one in found if one]
        self.measured["dpo/pairs"] = len(pairs)
        if not pairs:
            return []
        margins = shared(pairs, self._margins)
        losses, slopes = zip(*(preference(margin, self.recipe.dpo.beta) for margin in margins), strict=True)
        self.measured |= {"dpo/loss": fmean(losses), "dpo/margin": fmean(margins)}
        # The trainer takes a mean over tokens, and DPO one over pairs.
        scale = sum(len(row.written) for chosen, rejected in pairs for row in chosen + rejected) / len(pairs)
        return [
            [Lesson(row, sign * slope * scale) for sign, rows in ((1, chosen), (-1, rejected)) for row in rows]
            for (chosen, rejected), slope in zip(pairs, slopes, strict=True)
        ]

    def _pair(self, runs: Sequence[Rollout]) -> Pair | None:
        """A run with a rejected sample is left out: to choose it would teach that sample too."""
        clean = [run for run in runs if all(attempt.verdict != "broke" for attempt in run.attempts)]
        rows = [[replace(attempt.row, drawing=SamplingParameters(1.0)) for attempt in run.attempts] for run in clean]
        places = pair([self._shape(own) for own in rows]) if len(rows) > 1 else None
        return (rows[places[0]], rows[places[1]]) if places else None

    def _shape(self, rows: Sequence[TokenSequence]) -> Shape:
        graphs = [self._graph(row)[0] for row in rows]
        tokens = sum(len(row.written) for row in rows)
        return Shape(sum(one.review_nodes for one in graphs), sum(one.nodes for one in graphs), tokens)

    def _margins(self, pairs: Mapping[int, Pair]) -> dict[int, float]:
        signed = [
            (n, sign, row) for n, both in pairs.items() for sign, own in zip((1, -1), both, strict=True) for row in own
        ]
        rows, margins = [row for *_, row in signed], dict.fromkeys(pairs, 0.0)
        now = self.policy.likelihoods(rows)
        with self.policy.wearing(self.held["reference"]):
            then = self.policy.likelihoods(rows)
        for (number, sign, _), ours, theirs in zip(signed, now, then, strict=True):
            margins[number] += sign * (ours - theirs)
        return margins

    # GRPO

    def _group(self, runs: Sequence[Rollout], critiques: CritiqueSettings | None) -> Group:
        """Every token that the model wrote counts, or it could learn to reason outside its block."""
        lengths = [sum(len(attempt.row.written) for attempt in run.attempts) for run in runs]
        shares = penalties([*map(self._is_correct, runs)], lengths, self.recipe.length)
        charged = [replace(run, penalty=share * run.credit) for run, share in zip(runs, shares, strict=True)]
        return super()._group(charged, critiques)

    def _select(self, groups: Sequence[Group], choose: Choose, must_keep: Sequence[int]) -> Selection:
        """Beside a wrong answer, a long one hardly varies the reward. So the filter ranks the penalties apart."""
        costs = [[run.penalty for run in group.rollouts] for group in groups]
        teaching = {place for place, own in enumerate(costs) if variance(own) > ZERO}
        wanted = teaching & {
            *select(costs, self.recipe.filter.model_copy(update={"score": "variance", "eps": 0.0})).kept
        }
        chosen = super()._select(groups, choose, [*must_keep, *wanted])
        jointly = choose([group.net_returns for group in groups], must_keep=must_keep)
        self.measured |= {
            "length/penalty": fmean(map(fmean, costs)),
            "length/groups": len(teaching),
            "length/dropped_groups": len(teaching - {*chosen.kept}),
            "length/rescued_groups": len(wanted - {*jointly.kept}),
        }
        if wanted:
            self.signal.faint_run = 0  # the penalty is faint by design
        return chosen
