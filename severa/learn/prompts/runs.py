"""Runs the agent with some playbooks on a batch, grades the rollouts, and keeps what was made of them in the memo."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from severa.agents.agent import Agent
from severa.learn.prompts.cases import CaseWriter, ReflectionCase, heard_in
from severa.models.prompting.playbooks import Playbooks
from severa.rollouts.datasets import AnyDataset
from severa.rollouts.executor import Executor, in_order
from severa.rollouts.memo import Memo
from severa.rollouts.metrics import Grade, RolloutCounts, TaskBaseline
from severa.rollouts.records import Rollout, got_no_reply
from severa.rollouts.threads import concurrently, with_progress

_SECONDS_BETWEEN_REPORTS = 10
_STORED_COUNTS = (
    "calls",
    "asked",
    "first_tries",
    "fallbacks",
    "conforming",
    "reasoning_tokens",
    "violations",
    "errors",
)


def memoized(memo: Memo, key: object, compute: Callable[[], Any]) -> Any:
    """The stored result for a key, or else a new one, which is stored. Both the key and the result are plain JSON."""
    [result] = memo.once(json.dumps(key), lambda: [compute()])  # in a list, so that it may be null
    return result


@dataclass(frozen=True)
class GradedRun:
    """What prompt learning keeps of a rollout."""

    grade: Grade
    error: str
    """Why it ended early, or why its model could not be asked."""
    cases: Sequence[ReflectionCase] = ()
    """One for each of the learning sites that it reached, if it was run for the reflector."""
    heard: str = ""
    """What the customer and the tools said, which advice must not copy."""

    def to_json(self) -> dict[str, Any]:
        """The stored form. A workspace's memo outlives a version of severa, so these keys must not change."""
        grade, baseline = self.grade, self.grade.baseline
        rollout = {
            "attempts": [],
            "score": grade.score,
            "credit": grade.reward,
            "stakes": {"needs_write": baseline.needs_write, "baseline": baseline.score} if baseline else None,
            "counts": {name: getattr(grade.counts, name) for name in _STORED_COUNTS},
            "measures": dict(grade.measures),
            "trouble": self.error,
            "penalty": 0.0,
        }
        return {"rollout": rollout, "cases": [case.to_json() for case in self.cases], "heard": self.heard}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> GradedRun:
        rollout, baseline = stored["rollout"], stored["rollout"]["stakes"]
        grade = Grade(
            score=rollout["score"],
            reward=rollout["credit"],
            counts=RolloutCounts(**{name: rollout["counts"][name] for name in _STORED_COUNTS}),
            baseline=TaskBaseline(baseline["needs_write"], baseline["baseline"]) if baseline else None,
            measures=rollout["measures"],
        )
        cases = [ReflectionCase.from_json(case) for case in stored["cases"]]
        return GradedRun(grade, rollout["trouble"], cases, stored["heard"])


@dataclass(frozen=True)
class BatchRunner:
    """Runs one agent, under any playbooks, on items of one dataset. A batch that is in the memo is not run again."""

    agent: Agent
    dataset: AnyDataset
    executor: Executor
    memo: Memo
    case_writer: CaseWriter
    workers: int
    """How many calls of a reflector or a judge are under way at once."""

    def run(
        self, playbooks: Playbooks, split: str, positions: Sequence[int], sites: Sequence[str] = ()
    ) -> list[GradedRun]:
        """Run the items at these positions of a split, and write a case for each of the `sites` that a run reaches."""
        advice = sorted((site, playbook.text) for site, playbook in playbooks.items() if playbook.text)

        def run_and_grade() -> list[dict[str, Any]]:
            items = [self.dataset.splits[split][position] for position in positions]
            rollouts = self._rollouts(playbooks, items)
            return [run.to_json() for run in self._graded(rollouts, sites)]

        stored = memoized(self.memo, [advice, split, positions, sites], run_and_grade)
        return [GradedRun.from_json(run) for run in stored]

    def _rollouts(self, playbooks: Playbooks, items: Sequence[Any]) -> list[Rollout]:
        """Run the agent on the items, with these playbooks in place of its own."""
        agent = self.agent
        advised = Agent(replace(agent.bundle, playbooks=dict(playbooks)), agent.folder, agent.sources, agent.options)
        running = self.executor.run(advised, self.dataset, items)
        reported = with_progress(running, lambda count: f"{count} of {len(items)} runs", _SECONDS_BETWEEN_REPORTS)
        return in_order(reported)

    def _graded(self, rollouts: Sequence[Rollout], sites: Sequence[str]) -> list[GradedRun]:
        def graded(pair: tuple[Rollout, Grade]) -> GradedRun:
            rollout, grade = pair
            if not sites:
                return GradedRun(grade, _error_of(rollout))
            cases = self.case_writer.cases(rollout, grade, sites)
            return GradedRun(grade, _error_of(rollout), cases, heard=heard_in(rollout))

        grades = self.dataset.grade(self.agent.machine, rollouts)
        pairs = list(zip(rollouts, grades, strict=True))
        # Writing a case waits for a model only if there is a judge.
        workers = self.workers if self.case_writer.settings.judge else 1
        return in_order(concurrently(graded, pairs, workers))


def _error_of(rollout: Rollout) -> str:
    """Why its model gave no reply at all, or else the error that ended it, if any."""
    samples = [sample for step in rollout.steps for sample in step.call.samples]
    if got_no_reply(samples):
        return samples[0].reason
    return rollout.error
