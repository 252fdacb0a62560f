"""What each step teaches, and what has been measured so far. Every process holds the same copy of it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import Any

from accelerate import PartialState
from accelerate.utils import gather_object

from severa.errors import ModelError
from severa.learn.metrics import MetricValues, describe_metrics, improves
from severa.learn.policy.rollouts import Runner
from severa.learn.rl.credit import Group, Lesson, Rollout
from severa.learn.rl.figures import figures
from severa.learn.rl.record import Record
from severa.learn.rl.settings import TrainingStage
from severa.learn.rl.signals.collapse import CollapseWatch
from severa.learn.rl.signals.critiques import CritiqueSettings
from severa.learn.rl.signals.outlook import SignalWatch, outlook
from severa.learn.rl.signals.snr import Selection, select
from severa.runtime.guards import Model

Choose = Callable[..., Selection]
"""`select`, with the settings and all figures but the rewards."""

_GROUPS_FOR_OUTLOOK = 24


class Course:
    method = "grpo"

    def __init__(self, runner: Runner, teachers: Mapping[str, Model], progress: Callable[[str], None]) -> None:
        self.runner, self.teachers, self.progress = runner, teachers, progress
        self.recipe, self.policy, self.work = runner.recipe, runner.policy, runner.work
        self.record, self.held = Record(), {"best": self.policy.weights()}
        """Sets of weights beside the policy's, by name. A checkpoint has them too."""
        sites = [site for site, adapter in self.policy.plan.adapters.items() if adapter in self.policy.tuned]
        self.collapse = {site: CollapseWatch(self.recipe.collapse) for site in sites}
        self.signal = SignalWatch(self.recipe.filter)
        self.measured: dict[str, Any] = {}
        """The metrics of the step under way."""

    @property
    def stage(self) -> TrainingStage:
        return self.recipe.locate(self.record.step)[0]

    @property
    def stage_step(self) -> int:
        return self.recipe.locate(self.record.step)[1]

    @property
    def ends_stage(self) -> bool:
        return self.over or self.stage_step == self.stage.steps

    @property
    def over(self) -> bool:
        return bool(self.record.stopped) or self.record.step >= self.recipe.total_steps

    def begin(self) -> dict[str, Any]:
        """Measure the agent as it is given. Returns the metrics of step 0."""
        self.measured = {"step": 0, "phase": "start"}
        self.record.best = self.record.before["validation"] = self._validate()
        if test := self.examine("test"):
            self.record.before["test"] = test
        return self.measured

    def next_lessons(self) -> list[list[Lesson]]:
        """Run the next step's rollouts. Returns the lessons of each group that is kept."""
        self.record.step += 1
        self.measured = {"step": self.record.step, "phase": self.stage.name}
        with self.timing("generation"):
            groups = self._roll_out()
        rollouts = [rollout for group in groups for rollout in group]
        rows = [attempt.row for rollout in rollouts for attempt in rollout.attempts]
        if not rows and not self.record.updates and (trouble := next((r.trouble for r in rollouts if r.trouble), "")):
            raise ModelError(f"no run gave a sample to learn from: {trouble}")
        self._note_figures("rollouts", self._figures(rollouts))
        tokens = sum(len(row.written) for row in rows)
        self.measured |= {"rollouts/tokens": tokens, "rollouts/entropy": sum(r.entropy for r in rows) / max(tokens, 1)}
        self.measured["rollouts/cut_off_share"] = sum(not row.ended for row in rows) / max(len(rows), 1)
        if rows and not any(row.ended for row in rows):
            self.note("warning: every sample of a step was cut off at `rollouts.max_tokens`")
        lessons = self._lessons(groups)
        self.record.updates += bool(lessons)
        self.measured["update/samples"] = sum(map(len, lessons))
        return lessons

    def end_step(self) -> None:
        record, recipe, found = self.record, self.recipe, self.measured
        kept = f"kept {found.get('snr/kept_groups', 0)} of {recipe.rollouts.groups} groups"
        name = self.stage.name.replace("_", " ")
        taught = kept if name == "grpo" else f"{name} on {found['update/samples']} samples"
        rates = f"score {found['rollouts/score']:.3g}, first try {found['rollouts/first_try_rate']:.0%}"
        if "rollouts/reasoning_tokens" in found:
            rates += f", {found['rollouts/reasoning_tokens']:,.0f} reasoning tokens"
        self.progress(f"step {record.step} of {recipe.total_steps}: {rates}, {taught}, {found['time/step']:.1f} s")
        record.stopped = self.signal.reason_to_stop
        if self.ends_stage or record.step % recipe.validation.every == 0:
            now = self._validate()
            if self._improves(now):
                record.best, record.best_step, self.held["best"] = now, record.step, self.policy.weights()

    def examine(self, part: str) -> dict[str, float] | None:
        settings = self.recipe.validation
        items = self.work.sample(part, settings.size if part == "validation" else settings.test_size)
        if not items:
            return None
        rollouts = shared(items, lambda own: dict(zip(own, self.runner.examine([*own.values()]), strict=True)))
        return self._figures(rollouts)

    def note(self, text: str) -> None:
        if text not in self.record.notes:
            self.record.notes.append(text)
            self.progress(text)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        for key, spent in ((f"time/{name}", time.perf_counter() - wall), (f"cpu/{name}", time.process_time() - cpu)):
            self.measured[key] = self.measured.get(key, 0.0) + spent

    def state(self) -> dict[str, Any]:
        watches = {site: watch.state() for site, watch in self.collapse.items()}
        return {"course": vars(self.record), "signal": self.signal.state(), "collapse": watches}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.record = Record(**state["course"])
        self.signal.restore(state["signal"])
        for site, watch in self.collapse.items():
            watch.restore(state["collapse"][site])

    def _roll_out(self) -> list[list[Rollout]]:
        step, stage, expected = self.record.step, self.stage, self.recipe.warm_start.expected
        items = self.work.draw(self.recipe.tasks_before(step), stage.tasks, self.runner.seed)
        if stage.name == "warm_start" and (self.teachers or expected):
            return shared(items, partial(self.runner.demonstrate, teachers=self.teachers, expected=expected))
        return shared(items, partial(self.runner.explore, size=stage.samples, step=step))

    def _figures(self, rollouts: Sequence[Rollout]) -> dict[str, float]:
        return figures(rollouts)

    def _improves(self, now: MetricValues) -> bool:
        return improves(now, self.record.best, self.record.before["validation"])

    def _lessons(self, groups: Sequence[Sequence[Rollout]]) -> list[list[Lesson]]:
        return self._imitations(groups) if self.stage.name == "warm_start" else self._advantages(groups)

    def _group(self, runs: Sequence[Rollout], critiques: CritiqueSettings | None) -> Group:
        return Group(runs, self.recipe.reward, critiques)

    def _select(self, groups: Sequence[Group], choose: Choose, must_keep: Sequence[int]) -> Selection:
        return choose([group.returns for group in groups], must_keep=must_keep)

    def _imitations(self, groups: Sequence[Sequence[Rollout]]) -> list[list[Lesson]]:
        """With an advantage of 1, the policy gradient is that of the samples' likelihood."""
        good = [[run for run in group if run.credit >= self.recipe.warm_start.min_score] for group in groups]
        lessons = [[Lesson(a.row, 1.0) for run in runs for a in run.attempts if a.verdict == "kept"] for runs in good]
        if not any(lessons) and not self.record.updates and self.record.step == self.recipe.warm_start.steps:
            self.note("warning: the warm start had nothing to learn from: no run reached `warm_start.min_score`")
        return [own for own in lessons if own]

    def _advantages(self, rollouts: Sequence[Sequence[Rollout]]) -> list[list[Lesson]]:
        recipe = self.recipe
        critiques = recipe.critiques if recipe.critiques.applies(self.stage_step) else None
        every = {number: self._group(runs, critiques) for number, runs in enumerate(rollouts)}
        numbers = [number for number, group in every.items() if len(group.returns) > 1]
        if not (groups := [every[number] for number in numbers]):
            self.note("warning: a step had nothing to learn from: no two runs of a task reached a tuned site")
            return []
        self._watch_for_collapse(groups)
        rewards = [group.net_returns for group in groups]
        lengths = [[sum(len(a.row.written) for a in run.attempts) for run in group.rollouts] for group in groups]
        entropies = [
            [sum(a.row.entropy for a in run.attempts) / length for run, length in zip(group.rollouts, own, strict=True)]
            for group, own in zip(groups, lengths, strict=True)
        ]
        moved = [place for place, group in enumerate(groups) if group.has_bonus]
        hidden = [place for place, group in enumerate(groups) if group.varies_only_within_runs]
        choose = partial(select, settings=recipe.filter, entropies=entropies, lengths=lengths)
        chosen = self._select(groups, choose, moved + hidden)
        self.measured |= self.signal.observe(rewards, chosen)
        self.measured |= {"reward": fmean(map(fmean, rewards)), "snr/kept": sorted(numbers[i] for i in chosen.kept)}
        if critiques:
            labels = [a.label for group in groups for run in group.rollouts for a in run.attempts]
            shares = {"good": labels.count(1) / len(labels), "bad": labels.count(-1) / len(labels)}
            self._note_figures("critiques", {**shares, "groups_with_bonus": len(moved)})
        self._give_outlook(rewards, bool(moved))
        return [groups[place].lessons(chosen.scales[place]) for place in sorted(chosen.kept)]

    def _give_outlook(self, rewards: Sequence[list[float]], critiqued: bool) -> None:
        first = self.record.first_rewards
        if len(first) < _GROUPS_FOR_OUTLOOK:
            first += rewards
            if len(first) >= _GROUPS_FOR_OUTLOOK or self.record.step == self.recipe.total_steps:
                found = outlook(first)
                if found.verdict == "no signal":
                    self.note(f"{found}{'. So far, only the critiques teach' * critiqued}")
                elif self.recipe.filter.strategy != "off":
                    (self.note if found.verdict == "unlikely" else self.progress)(str(found))

    def _watch_for_collapse(self, groups: Sequence[Group]) -> None:
        """Each site apart, since the form of a reply would give its site away and hide a collapse."""
        runs, step = [run.attempts for group in groups for run in group.rollouts], self.record.step
        for site, watch in self.collapse.items():
            rows = [[attempt.row for attempt in run if attempt.site == site] for run in runs]
            if not (watch.due(self.stage_step) and any(rows)):
                continue
            grammars = {tuple(row.written): row.grammar for own in rows for row in own}
            score = partial(self.policy.cross_score, adapter=self.policy.plan.adapters[site], grammars=grammars)
            with self.timing("watch"):
                reading = watch.check([[(row.prompt, row.written) for row in own] for own in rows], score, step)
            if reading:
                found, suffix = (
                    {**reading.metrics, "collapse/regime": reading.regime},
                    f"/{site}" * (len(self.collapse) > 1),
                )
                self.measured |= {name + suffix: value for name, value in found.items()}
            if reading and reading.warning:
                self.note(f"warning: at {site}, step {step}: {reading.warning}")

    def _validate(self) -> dict[str, float]:
        with self.timing("validation"):
            found = self.examine("validation")
        assert found
        self._note_figures("validation", found)
        self.progress(f"validation at step {self.record.step}: {describe_metrics(found)}")
        return found

    def _note_figures(self, prefix: str, found: Mapping[str, float]) -> None:
        self.record.violations += int(found.get("violations", 0))
        self.measured |= {f"{prefix}/{name}": value for name, value in found.items()}


def shared(items: Sequence[Any], do: Callable[[dict[int, Any]], Mapping[int, Any]]) -> list[Any]:
    """Each process does its share of the items, and all get every result."""
    state = PartialState()
    own = {number: items[number] for number in range(state.process_index, len(items), state.num_processes)}
    done = dict(gather_object(list(do(own).items())))
    return [done[number] for number in range(len(items))]
