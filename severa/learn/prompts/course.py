"""What ACE and GEPA share: the batches, the aggregation, the best playbooks so far, the metrics and when to stop."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from severa.errors import ModelError
from severa.lang.printer import show_program
from severa.learn.method import TrainingJob
from severa.learn.metrics import MetricValues, describe_metrics, improves
from severa.learn.prompts.combee import Item, Update, aggregate
from severa.learn.prompts.controller import Controller
from severa.learn.prompts.leaks import LeakCheck, Shown
from severa.learn.prompts.reflector import Reflector
from severa.learn.prompts.runs import Result, Runner
from severa.learn.prompts.settings import PromptRecipe
from severa.learn.rl.figures import figures
from severa.models.prompting.playbooks import Playbooks

Clock = Callable[[], float]

_PATIENCE = 3
"""Steps in a row in which the reflector gives no usable update."""


class Course:
    def __init__(
        self,
        job: TrainingJob,
        recipe: PromptRecipe,
        sites: Sequence[str],
        runner: Runner,
        reflector: Reflector,
        clock: Clock,
        report: Callable[[dict[str, Any]], None],
    ) -> None:
        self.job, self.recipe, self.sites, self.runner, self.reflector = job, recipe, sites, runner, reflector
        self.work, self.journal, self._clock, self._report = runner.work, runner.journal, clock, report
        train, batch = self.work.parts["train"], recipe.batch
        self.controller = Controller(batch.size or batch.smallest, batch.size or batch.largest, len(train))
        self.leaks = LeakCheck(show_program(job.agent.program.written), [*train, *self.work.parts["validation"]])
        self.given = self.best = job.agent.bundle.playbooks
        self.before: dict[str, MetricValues] = {}
        self.best_figures: MetricValues = {}
        self.start: list[Result] = []
        """The validation runs of the agent as it is given."""
        self.step = self.best_step = self.updates = self.violations = 0
        self.troubles: list[str] = []
        """For each run that ended in an error or got no reply from its model, why."""
        self.stopped = ""
        self.refused: Counter[str] = Counter()
        """The pieces of advice that the check for leaks has kept out, by the reason."""
        self.batch: list[int] = []
        self.shown = Shown()
        self.measured: dict[str, Any] = {"step": 0, "phase": "start"}
        """The metrics of the step under way."""
        self.metrics: list[dict[str, Any]] = []
        self._drawn = self._fruitless = 0
        self._marks = self._counters()
        self._seconds: dict[str, float] = {}
        self._timed = True

    @property
    def over(self) -> bool:
        return bool(self.stopped) or self.step >= self.recipe.steps

    @property
    def gave_up(self) -> bool:
        return self._fruitless >= min(_PATIENCE, self.recipe.steps)

    def begin(self) -> None:
        """Measure the agent as it is given."""
        self.start = self.validate(self.given)
        if test := self.examine(self.given):
            self.before["test"] = test
        self.end_step(self.given)

    def next_batch(self) -> list[int]:
        """Begin a step. Returns the places of its training items."""
        self.step += 1
        items = self.work.draw(self._drawn, self.controller.size, self.job.seed)
        self.batch, self._drawn = self._places("train", items), self._drawn + len(items)
        self.measured = {"step": self.step, "phase": "prompts", "batch/size": len(items)}
        # The step in which a run catches up with its journal was partly done before.
        self._marks, self._seconds, self._timed = self._counters(), {}, self.journal.misses > 0
        return self.batch

    def practise(self, playbooks: Playbooks) -> list[Result]:
        """Run the step's batch, for the reflector to read."""
        results = self._run("rollouts", playbooks, "train", self.batch, self.sites)
        self.shown = Shown(self.batch, [result.heard for result in results])
        return results

    def try_out(self, playbooks: Playbooks) -> list[Result]:
        """Run the step's batch again, with new advice."""
        return self._run("proposal", playbooks, "train", self.batch)

    def aggregate(
        self,
        items: Sequence[Item],
        propose: Callable[[Sequence[Item]], Update | None],
        merge: Callable[[Sequence[Update]], Update | None],
    ) -> Update | None:
        rng, copies = random.Random(f"{self.job.seed} {self.step}"), self.recipe.batch.copies
        update = aggregate(items, propose, merge, rng, copies=copies, workers=self.runner.workers)
        self.count("reflection/aggregated", update is not None)
        return update

    def validate(self, playbooks: Playbooks) -> list[Result]:
        """The playbooks become the best if they do better than all before."""
        results = self._run("validation", playbooks, "validation", self._sample("validation"))
        found = figures([result.rollout for result in results])
        self.say(f"validation at step {self.step}: {describe_metrics(found)}")
        if not self.before and all(result.rollout.trouble for result in results) and not found["violations"]:
            raise ModelError(f"no run gave a sample to learn from: {results[0].rollout.trouble}")
        if self.before.setdefault("validation", found) is found:
            self.best_figures = found
        elif improves(found, self.best_figures, self.before["validation"]):
            self.best, self.best_figures, self.best_step = dict(playbooks), found, self.step
        right = all(result.rollout.credit == 1 for result in results)
        if right and found["conformance_rate"] == 1:
            self.stopped = "every validation run is right at its first try"
        return results

    def examine(self, playbooks: Playbooks) -> MetricValues | None:
        """On the test part, which chooses nothing."""
        if not (places := self._sample("test")):
            return None
        return self._tally(self.runner.run(playbooks, "test", places))

    def end_step(self, playbooks: Playbooks) -> None:
        spent = self._counters() - self._marks
        # Only a step that did all of its work, and did it now, says how long a step takes.
        telling = self._timed and self.measured.get("reflection/aggregated") and 2 * spent["cached"] <= spent["calls"]
        delay = sum(self._seconds.values()) - self._seconds.get("validation", 0) if telling else None
        now = {f"time/{name}": seconds for name, seconds in self._seconds.items()} | {"time/step": delay}
        self.measured |= self.journal.once(["clock", self.step], lambda: now | {"model/calls": spent["calls"]})
        self.measured |= {"playbook/tokens": sum(playbook.tokens for playbook in playbooks.values())}
        self.measured |= {"playbook/bullets": sum(len(playbook.bullets) for playbook in playbooks.values())}
        if self.step:
            self._review(spent)
        self.metrics.append(self.measured)
        self._report(self.measured)

    def count(self, name: str, more: int) -> None:
        self.measured[name] = self.measured.get(name, 0) + more

    def refuse(self, objections: Sequence[str]) -> None:
        self.refused.update(objections)
        self.count("playbook/refused", len(objections))

    def say(self, message: str) -> None:
        """What is only read back from the journal was said when it happened."""
        if self.journal.misses:
            self.job.progress(message)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = self._clock()
        yield
        self._seconds[name] = self._seconds.get(name, 0.0) + self._clock() - started

    def _review(self, spent: Counter[str]) -> None:
        found, trying = self.measured, len(self.controller.trials)
        found |= {"reflection/questions": spent["questions"], "reflection/faults": spent["faults"]}
        self.controller.observe(found["time/step"])
        rates = f"score {found['rollouts/score']:.3g}, first try {found['rollouts/first_try_rate']:.0%}"
        faults = f", {spent['faults']} faults of the reflector" * bool(spent["faults"])
        size = f"about {found['playbook/tokens']:,} tokens of advice"
        self.say(f"step {self.step} of {self.recipe.steps}: {len(self.batch)} runs, {rates}; {size}{faults}")
        if trying == 1 and not (self.recipe.batch.size or self.over):
            self.say(f"the batch size is {self.controller.size} from now on")
        if spent["questions"]:
            self._fruitless = 0 if found.get("reflection/aggregated") else self._fruitless + 1
        if self._fruitless >= _PATIENCE:
            self.stopped = f"the reflector gave no usable update in {_PATIENCE} steps in a row"

    def _run(
        self, name: str, playbooks: Playbooks, part: str, places: Sequence[int], sites: Sequence[str] = ()
    ) -> list[Result]:
        with self.timing(name):
            results = self.runner.run(playbooks, part, places, sites)
        self.measured |= {f"{name}/{key}": value for key, value in self._tally(results).items()}
        return results

    def _tally(self, results: Sequence[Result]) -> MetricValues:
        found = figures([result.rollout for result in results])
        self.violations += int(found["violations"])
        self.troubles += [result.rollout.trouble for result in results if result.rollout.trouble]
        return found

    def _sample(self, part: str) -> list[int]:
        settings = self.recipe.validation
        return self._places(part, self.work.sample(part, settings.size if part == "validation" else settings.test_size))

    def _places(self, part: str, items: Sequence[object]) -> list[int]:
        places = {id(item): place for place, item in enumerate(self.work.parts[part])}
        return [places[id(item)] for item in items]

    def _counters(self) -> Counter[str]:
        meter, reflector = self.job.agent.meter, self.reflector
        return Counter(
            calls=meter.calls, cached=meter.cached, questions=reflector.questions, faults=reflector.faults.total()
        )
