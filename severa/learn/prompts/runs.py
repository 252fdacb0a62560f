"""Runs the agent with some playbooks on a batch, through the pool, and keeps the results in the journal."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from severa.agents.agent import Agent
from severa.evaluate.pool import Pool
from severa.learn.prompts.cases import Case, Reporter, heard
from severa.learn.prompts.combee import in_order
from severa.learn.prompts.journal import Journal
from severa.learn.rl.credit import Rollout, Stakes
from severa.learn.rl.work import Episodes, Work
from severa.models.prompting.playbooks import Playbooks
from severa.rollouts.records import EpisodeRollout, ExampleRollout
from severa.runtime.trace import FAILED

_SECONDS_BETWEEN_REPORTS = 10


@dataclass(frozen=True)
class Result:
    rollout: Rollout
    cases: Sequence[Case] = ()
    heard: str = ""


@dataclass(frozen=True)
class Runner:
    agent: Agent
    work: Work
    pool: Pool
    journal: Journal
    reporter: Reporter
    customer: str
    workers: int
    progress: Callable[[str], None]

    def run(self, playbooks: Playbooks, part: str, places: Sequence[int], sites: Sequence[str] = ()) -> list[Result]:
        """On the items at these places of a part of the data, with a case for each of the `sites` that is reached."""
        advice = sorted((site, playbook.text) for site, playbook in playbooks.items() if playbook.text)
        items = [self.work.parts[part][place] for place in places]
        entries = self.journal.once([advice, part, places, sites], lambda: self._entries(playbooks, items, sites))
        return [_result(entry) for entry in entries]

    def _entries(self, playbooks: Playbooks, items: Sequence[Any], sites: Sequence[str]) -> list[dict[str, Any]]:
        done, reported = dict[int, Any](), time.perf_counter()
        for place, run in self._start(playbooks, items):
            done[place] = run
            if time.perf_counter() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.perf_counter()
                self.progress(f"{len(done)} of {len(items)} runs")
        runs = [done[place] for place in range(len(items))]
        outcomes = self.work.judge(
            [(run.task, run.episode) if isinstance(run, EpisodeRollout) else run for run in runs]
        )

        def result(place: int) -> Result:
            run, outcome = runs[place], outcomes[place]
            samples = [sample for move in outcome.moves for sample in move.call.samples]
            lost = samples and all(sample.clause == FAILED and not sample.text for sample in samples)
            counts, trouble = outcome.counts(self.work.conversational), samples[0].reason if lost else outcome.error
            rollout = Rollout(
                (), outcome.score, outcome.credit, outcome.stakes, counts, dict(outcome.measures), trouble
            )
            return Result(rollout, self.reporter.cases(run, outcome, sites), heard(run)) if sites else Result(rollout)

        return [asdict(one) for one in in_order(result, range(len(runs)), self.workers if self.reporter.judge else 1)]

    def _start(
        self, playbooks: Playbooks, items: Sequence[Any]
    ) -> Iterator[tuple[int, ExampleRollout | EpisodeRollout]]:
        given, work = self.agent, self.work
        agent = Agent(replace(given.bundle, playbooks=dict(playbooks)), given.folder, given.sources, given.options)
        if isinstance(work, Episodes):
            customer = self.customer or None
            return self.pool.episodes(agent, work.environment, items, customer=customer, max_steps=work.max_steps)
        return self.pool.trials(agent, items)


def _result(entry: Mapping[str, Any]) -> Result:
    stakes = entry["rollout"]["stakes"]
    rollout = Rollout(**entry["rollout"] | {"stakes": stakes and Stakes(**stakes)})
    return Result(rollout, [Case(**case) for case in entry["cases"]], entry["heard"])
