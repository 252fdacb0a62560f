"""The steps of `severa route`: measure every pair, set thresholds, tune a model, and compare on other questions.

Each question's runs are kept in the output folder as they end, so a stopped command resumes.
"""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import numpy as np

from severa.agents.origins import Origins
from severa.errors import UsageError
from severa.files import never_widen, private_folder
from severa.learn.router.grid import PairGrid, QuestionRuns, TimedRun
from severa.learn.router.table import ComparisonRow, RouterComparison
from severa.learn.router.thresholds import PairOutcomes, RoutingSignals, fit_thresholds
from severa.library.retrieval.words import terms
from severa.models.local.chat import locate
from severa.models.routing.chooser import RoutingPair
from severa.models.routing.files import ThresholdSettings, TunedSettings
from severa.models.routing.router import Router
from severa.progress import log
from severa.rollouts.datasets import example_losses
from severa.rollouts.memo import Memo
from severa.rollouts.records import ExampleRollout
from severa.runtime.trace import Trace
from severa.store import digest
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

_RUNS = "runs-v1"
_SECONDS_BETWEEN_REPORTS = 5


class RouterFolder:
    """Holds the fitted routers, any tuned adapter, the table, and the memo of runs.

    Args:
        path: The folder, which is made if it is missing. It must be empty, or an earlier one of this kind.
        setup: All that a run depends on beside its question, as JSON. Runs of another setup are not found.
    """

    def __init__(self, path: Path, setup: object) -> None:
        self.path = path
        self.runs = Memo(path / _RUNS, scope=json.dumps(setup), on_write_error=self._refuse)
        with self.writing():
            if path.is_dir() and any(path.iterdir()) and not (path / _RUNS).is_dir():
                raise UsageError(f"{path} holds other files\n  help: name a new folder with `--out`")
            (path / _RUNS).mkdir(parents=True, exist_ok=True)

    def adapter_path(self, *made_from: object) -> Path:
        """The place of the adapter that this setup makes from these things. One that is there is not tuned again."""
        return self.path / f"adapter-{digest(self.runs.scope + repr(made_from))[:12]}"

    def write(self, files: Mapping[str, bytes], origins: Origins) -> None:
        """Write files. All are drafted before any takes an old one's place, so a full disk costs no fitted router."""
        with self.writing(), private_folder(self.path) as drafts:
            for name, data in files.items():
                origins.write(drafts, name, data)
                never_widen(drafts / name, self.path / name)
            for name in files:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (drafts / name).replace(self.path / name)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn the system's refusal to write in the folder into a `UsageError`."""
        try:
            yield
        except OSError as error:
            self._refuse(error)

    def _refuse(self, error: OSError) -> NoReturn:
        raise UsageError(f"cannot write in {self.path}: {error.strerror or error}") from None


@dataclass
class RouterExperiment:
    """Fits routers on the `train` questions, and compares them on the `test` questions.

    Runs are made one at a time, since they are timed. Each question's are kept in the folder's memo.
    """

    grid: PairGrid
    folder: RouterFolder
    loss: Loss
    train: Sequence[Example]
    test: Sequence[Example]
    _warmed_up: set[Router | None] = field(default_factory=set)
    """The routers that have run once. None stands for the fixed pairs."""

    def has_runs(self) -> bool:
        """Whether the folder holds a run of this agent and these models on any of the questions."""
        return any(
            _memo_key(example, with_perplexity) in self.folder.runs
            for example in (*self.train, *self.test)
            for with_perplexity in (True, False)
        )

    def run_training_questions(self) -> list[QuestionRuns]:
        """Run every pair on each training question, and measure the signals."""
        questions = [self._run_pairs(example, with_perplexity=True) for example in _reported(self.train, "training")]
        errors = []
        for question in questions:
            errors += _errors(question)
        if errors:
            log.info(f"warning: {len(errors)} runs returned nothing, and count as misses: {errors[0]}")
        return questions

    def fit_thresholds(self, questions: Sequence[QuestionRuns], latency_share: float) -> ThresholdSettings:
        """The training-free router's thresholds, from the runs of the training questions."""
        # Where nothing was measured, the signals keep the values that `RoutingSignals` describes.
        shape = (len(questions), len(self.grid.retrievers))
        signals = RoutingSignals(
            idf=np.full(len(questions), math.inf), perplexity=np.full(shape, math.nan), scoring_seconds=np.zeros(shape)
        )
        for i, question in enumerate(questions):
            if terms(question["query"]):
                signals.idf[i] = question["idf"]
            for tier, measured in enumerate(question["perplexity"]):
                if measured:
                    signals.perplexity[i, tier] = measured["value"]
                    signals.scoring_seconds[i, tier] = measured["seconds"]
        start = self.grid.router.chooser.settings.thresholds
        return fit_thresholds(self._outcomes(self.train, questions), signals, latency_share, start)

    def tune(self, questions: Sequence[QuestionRuns], source: str, epochs: int, seed: int) -> TunedSettings:
        """Tune the `hf:` model `source` to name the oracle's pair for each training question."""
        oracle = self._outcomes(self.train, questions).oracle()
        queries = [question["query"] for question in questions]
        labelled = [(query, pair) for query, pair in zip(queries, oracle, strict=True) if terms(query)]
        location = locate(source.removeprefix("hf:"), self.grid.agent.folder)
        place, _ = location
        base_model = f"hf:{place}"
        adapter = self.folder.adapter_path(labelled, location, epochs)
        if not adapter.is_dir():
            from severa.learn.router.tuning import tune_router

            with self.folder.writing():
                tune_router(base_model, labelled, adapter, epochs=epochs, seed=seed)
        return TunedSettings(model=base_model, adapter=str(adapter.absolute()))

    def compare(self, routers: Mapping[str, Router], files: Mapping[str, str], clock: str) -> RouterComparison:
        """Run the fixed pairs and the `routers` on the test questions. `files` and `clock` are for the report."""
        questions = []
        routed: dict[str, list[TimedRun]] = {name: [] for name in routers}
        # Each question meets all pairs and routers in turn, so a machine that slows down affects them alike.
        for example in _reported(self.test, "test"):
            questions.append(self._run_pairs(example, with_perplexity=False))
            for name, router in routers.items():
                routed[name].append(self._run_routed(example, router))
        outcomes = self._outcomes(self.test, questions)

        def row_of_pairs(name: str, pairs: Sequence[RoutingPair]) -> ComparisonRow:
            runs = [question["runs"][pair.tier][pair.effort] for question, pair in zip(questions, pairs, strict=True)]
            scores, _ = outcomes.with_pairs(pairs)
            return ComparisonRow(name, runs, scores.tolist(), self.loss.counts_mistakes)

        fixed = {pair: row_of_pairs(name, [pair] * len(questions)) for pair, name in self._pair_names().items()}
        router_rows = []
        for name, runs in routed.items():
            router_rows.append(ComparisonRow(name, runs, self._scores(self.test, runs), self.loss.counts_mistakes))
        return RouterComparison(
            agent=self.grid.agent.name,
            train=len(self.train),
            test=len(self.test),
            clock=clock,
            files=files,
            fixed=list(fixed.values()),
            best=fixed[outcomes.best_fixed()],
            routers=router_rows,
            oracle=row_of_pairs("oracle", outcomes.oracle()),
        )

    # Running. A run that ended in an error is not kept, so it is tried again next time.

    def _run_pairs(self, example: Example, *, with_perplexity: bool) -> QuestionRuns:
        def run() -> QuestionRuns:
            self._warm_up(None, example)
            return self.grid.run_pairs(example, with_perplexity=with_perplexity)

        key = _memo_key(example, with_perplexity)
        question: QuestionRuns = self.folder.runs.once(key, run, keep=lambda question: not _errors(question))
        return question

    def _run_routed(self, example: Example, router: Router) -> TimedRun:
        def run() -> TimedRun:
            self._warm_up(None, example)
            self._warm_up(router, example)
            return self.grid.run_routed(example, router)

        key = _memo_key(example, router.chooser.settings)
        timed: TimedRun = self.folder.runs.once(key, run, keep=lambda timed: not timed["error"])
        return timed

    def _warm_up(self, router: Router | None, coming: Example) -> None:
        """Run another question first, since loading models and indexes is no part of a question's latency."""
        if router in self._warmed_up:
            return
        self._warmed_up.add(router)
        # The longest, since an empty one would load nothing.
        others = (example for example in self.train if example is not coming)
        longest = max(others, key=lambda example: len(repr(example.inputs)))
        if router is None:
            self.grid.run_pairs(longest, with_perplexity=True)
        else:
            self.grid.run_routed(longest, router)

    # Scoring

    def _pair_names(self) -> dict[RoutingPair, str]:
        names = {}
        for tier, retriever in enumerate(self.grid.retrievers):
            for effort, model in enumerate(self.grid.router.labels):
                names[RoutingPair(tier, effort)] = f"{retriever} + {model}" if self.grid.picker_methods else model
        return names

    def _outcomes(self, examples: Sequence[Example], questions: Sequence[QuestionRuns]) -> PairOutcomes:
        shape = (len(questions), len(self.grid.retrievers), len(self.grid.router.models))
        outcomes = PairOutcomes(scores=np.zeros(shape), seconds=np.zeros(shape))
        for tier, effort in self._pair_names():
            # A pair's runs are scored together, since a loss such as nmse depends on the whole batch.
            runs = [question["runs"][tier][effort] for question in questions]
            outcomes.scores[:, tier, effort] = self._scores(examples, runs)
            outcomes.seconds[:, tier, effort] = [run["seconds"] for run in runs]
        return outcomes

    def _scores(self, examples: Sequence[Example], runs: Sequence[TimedRun]) -> list[float]:
        """Scores are not stored, so that the expected answers and the loss may change without a new run."""
        rollouts = [self._restored(example, run) for example, run in zip(examples, runs, strict=True)]
        return [self.loss.score(loss) for loss in example_losses(self.grid.agent.machine, self.loss, rollouts)]

    def _restored(self, example: Example, run: TimedRun) -> ExampleRollout:
        """As much of a stored run's rollout as a loss needs: its outputs, as the agent returned them."""
        machine = self.grid.agent.machine
        stored = run["outputs"]
        outputs = stored
        if stored:
            outputs = {}
            # A round trip through the boundary turns JSON back into typed values.
            for result in machine.method().results:
                value = machine.boundary.decode(stored[result.name], result.type)
                outputs[result.name] = machine.boundary.encode(value, result.type)
        return ExampleRollout(example, outputs, Trace(), run["seconds"])


def _memo_key(example: Example, how: object) -> str:
    """`how` is a router's settings or, for the fixed pairs, whether perplexities are measured."""
    return repr((example.inputs, how))


def _errors(question: QuestionRuns) -> list[str]:
    return [run["error"] for row in question["runs"] for run in row if run["error"]]


def _reported(examples: Sequence[Example], part: str) -> Iterator[Example]:
    """The examples, with a progress message now and then."""
    log.info(f"running every pair on {len(examples)} {part} questions")
    last_report = time.monotonic()
    for done, example in enumerate(examples):
        if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            log.info(f"{done} of {len(examples)} {part} questions")
        yield example
