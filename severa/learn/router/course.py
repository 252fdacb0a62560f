"""The steps of `severa route`: measure, set thresholds, tune, and compare."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from severa.learn.router.grid import Grid, Record
from severa.learn.router.journal import Journal
from severa.learn.router.outcomes import Outcomes
from severa.learn.router.table import Comparison, Row
from severa.learn.router.thresholds import Signals, fit_thresholds
from severa.library.retrieval.words import terms
from severa.models.local.chat import locate
from severa.models.routing.files import Thresholds, Tuned
from severa.models.routing.pairs import Pair
from severa.models.routing.router import Router
from severa.rollouts.datasets import example_losses
from severa.rollouts.records import ExampleRollout
from severa.runtime.trace import Trace
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

_SECONDS_BETWEEN_REPORTS = 5


@dataclass
class Course:
    grid: Grid
    journal: Journal
    loss: Loss
    train: Sequence[Example]
    test: Sequence[Example]
    progress: Callable[[str], None]
    _warm: set[Router | None] = field(default_factory=set)

    def has_runs(self) -> bool:
        """Whether the journal holds a run of this agent and these models on any of the questions."""
        keys = (self.journal.key(one.inputs, signals) for one in (*self.train, *self.test) for signals in (True, False))
        return any(map(self.journal.has, keys))

    def training_runs(self) -> list[Record]:
        records = [self._pairs(example, signals=True) for example in self._each(self.train, "training")]
        if errors := [run["error"] for record in records for row in record["runs"] for run in row if run["error"]]:
            self.progress(f"warning: {len(errors)} runs returned nothing, and count as misses: {errors[0]}")
        return records

    def thresholds(self, records: Sequence[Record], share: float) -> Thresholds:
        def measured(name: str, otherwise: float) -> Any:
            return np.array([[one[name] if one else otherwise for one in record["perplexity"]] for record in records])

        idf = np.array([record["idf"] if terms(record["query"]) else math.inf for record in records])
        seen = Signals(idf, measured("value", math.nan), measured("seconds", 0.0))
        start = self.grid.router.chooser.settings.thresholds
        return fit_thresholds(self._outcomes(self.train, records), seen, share, start)

    def tune(self, records: Sequence[Record], source: str, epochs: int, seed: int) -> Tuned:
        labelled = zip(records, self._outcomes(self.train, records).oracle(), strict=True)
        lessons = [(record["query"], pair) for record, pair in labelled if terms(record["query"])]
        base = locate(source.removeprefix("hf:"), self.grid.agent.folder)
        folder = self.journal.folder / f"adapter-{self.journal.key(lessons, base, epochs)[:12]}"
        if not folder.is_dir():
            from severa.learn.router.tuning import tune_router

            with self.journal.writing():
                tune_router(f"hf:{base[0]}", lessons, folder, epochs, seed, self.progress)
        return Tuned(f"hf:{base[0]}", str(folder.absolute()))

    def compare(self, routers: Mapping[str, Router], about: dict[str, Any]) -> Comparison:
        """Each question meets all pairs and routers in turn, so a machine that slows down affects them alike."""
        records, routed = [], {name: list[Record]() for name in routers}
        for example in self._each(self.test, "test"):
            records.append(self._pairs(example, signals=False))
            for name, router in routers.items():
                routed[name].append(self._routed(example, router))
        outcomes, counts = self._outcomes(self.test, records), self.loss.counts_mistakes

        def along(name: str, pairs: Sequence[Pair]) -> Row:
            runs = [record["runs"][pair.tier][pair.effort] for record, pair in zip(records, pairs, strict=True)]
            return Row(name, runs, outcomes.along(pairs)[0].tolist(), counts)

        fixed = {pair: along(name, [pair] * len(records)) for pair, name in self._names()}
        rows = [Row(name, runs, self._scores(self.test, runs), counts) for name, runs in routed.items()]
        oracle = along("oracle", outcomes.oracle())
        return Comparison(about, [*fixed.values()], fixed[outcomes.best_fixed()], rows, oracle)

    def _pairs(self, example: Example, *, signals: bool) -> Record:
        def measure() -> Record:
            self._warm_up(None, example)
            return self.grid.pairs(example, signals=signals)

        return self.journal.kept(self.journal.key(example.inputs, signals), measure)

    def _routed(self, example: Example, router: Router) -> Record:
        def measure() -> Record:
            self._warm_up(None, example)
            self._warm_up(router, example)
            return self.grid.routed(example, router)

        return self.journal.kept(self.journal.key(example.inputs, router.chooser.settings), measure)

    def _warm_up(self, router: Router | None, coming: Example) -> None:
        """Loading models and indexes is no part of a question's latency, so another question is run first.

        It is the longest, since an empty one would load nothing.
        """
        if router not in self._warm:
            self._warm.add(router)
            other = max((one for one in self.train if one is not coming), key=lambda one: len(repr(one.inputs)))
            self.grid.routed(other, router) if router else self.grid.pairs(other, signals=True)

    def _each(self, examples: Sequence[Example], part: str) -> Iterator[Example]:
        reported = time.monotonic()
        self.progress(f"running every pair on {len(examples)} {part} questions")
        for done, example in enumerate(examples):
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                self.progress(f"{done} of {len(examples)} {part} questions")
            yield example

    def _names(self) -> Iterator[tuple[Pair, str]]:
        for tier, retriever in enumerate(self.grid.retrievers):
            for effort, model in enumerate(self.grid.router.labels):
                yield Pair(tier, effort), f"{retriever} + {model}" if self.grid.pickers else model

    def _outcomes(self, examples: Sequence[Example], records: Sequence[Record]) -> Outcomes:
        runs = np.array([record["runs"] for record in records], object)
        scores = np.apply_along_axis(partial(self._scores, examples), 0, runs)
        return Outcomes(scores, np.vectorize(lambda run: float(run["seconds"]))(runs))

    def _scores(self, examples: Sequence[Example], runs: Any) -> list[float]:
        machine = self.grid.agent.machine
        forms, types = machine.boundary, {result.name: result.type for result in machine.method().results}
        trials = []
        for example, run in zip(examples, runs, strict=True):
            given = run["outputs"]
            outputs = given and {name: forms.encode(forms.decode(given[name], of), of) for name, of in types.items()}
            trials.append(ExampleRollout(example, outputs, Trace(), 0.0))
        return [self.loss.score(loss) for loss in example_losses(machine, self.loss, trials)]
