"""The end of a search: the last fit and the test scores, and the bundle or, without one, a record of the candidates."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.agents.bundle import HISTORY, HISTORY_FORMAT, json_bytes, write_bundle
from severa.agents.destinations import Destination
from severa.agents.records import RecordFile, program_json
from severa.errors import NoProgramError, UsageError
from severa.models.meter import Meter
from severa.models.numeric import Weights
from severa.models.registry import ModelSource
from severa.progress import log
from severa.proof.admission import trusted_list
from severa.proof.files import PROGRAM, is_bundle
from severa.rollouts.metrics import Scores
from severa.search.loop import SearchLoop
from severa.search.problem import SearchAttempt
from severa.search.results import Synthesis
from severa.tasks.bundled import companion_files, copy_notes
from severa.tasks.examples import Split


@dataclass(frozen=True)
class SearchDelivery:
    """Writes what a search came to, whether it finished, failed or was interrupted."""

    loop: SearchLoop
    split: Split
    models: Mapping[str, ModelSource]
    meter: Meter
    destination: Destination
    loader: Callable[[Path, Mapping[str, ModelSource]], Agent]

    def finish(self, chosen: SearchAttempt) -> Synthesis:
        """Fit the chosen attempt once more, score it, and write its bundle."""
        assert chosen.program is not None
        if self.split.train and not self.loop.can_run(chosen.program):
            log.info("the agent was not scored on the data: give its language model with `--model`")
        # Once the choice is made, the validation examples can be learnt from too. The test examples never are.
        seen = self.split.seen if chosen.weights else []
        weights = self.loop.fit(chosen.program, chosen.weights, seen)
        refitted = replace(chosen, weights=weights)
        attempted = {
            "train": self.loop.score(refitted, seen),
            "validation": chosen.scores,
            "test": self.loop.score(refitted, self.split.test, "test"),
        }
        scores = {part: measured for part, measured in attempted.items() if measured}
        _refuse_violations(scores.values())

        self.destination.check(retrains=chosen.tuned is not None)  # something else may have been put there meanwhile
        synthesis = self._write_bundle(chosen, weights, scores, self.destination)
        self._failure_record().remove()
        return synthesis

    def record_failure(self, error: NoProgramError) -> None:
        """Keep the candidates of a search that ends with no bundle. If that fails, warn, and leave `error` to stand."""
        record = self._failure_record()
        candidates = [_attempt_json(attempt, chosen=False) for attempt in self.loop.attempts]
        try:
            record.write(program_json(self.loop.problem.spec), {**self._overview(), "error": str(error)}, candidates)
            log.info(f"to see every candidate: severa report {shlex.quote(str(record.path))}")
        except UsageError as write_error:
            log.info(f"warning: the candidates were not kept: {write_error}")

    def rescue(self) -> None:
        """Save the best agent of an interrupted search, but never over a bundle."""
        chosen = self.loop.best()
        if chosen is None:
            return
        destination = self.destination
        if is_bundle(destination.path):
            destination = replace(destination, path=_free_rescue_path(destination.path))
        scores = {"validation": chosen.scores} if chosen.scores else {}
        synthesis = self._write_bundle(chosen, chosen.weights, scores, destination)
        for note in synthesis.notes:
            log.info(note)
        log.info(f"the best proved agent so far is in {destination.path}")

    def _write_bundle(
        self, chosen: SearchAttempt, weights: Weights, scores: dict[str, Scores], destination: Destination
    ) -> Synthesis:
        """Write the bundle of `chosen`, which is one of the loop's own attempts, with the `weights` that ship."""
        assert chosen.program is not None and chosen.proof is not None
        problem, candidate, tuned = self.loop.problem, chosen.candidate, chosen.tuned
        named_models = {name: source for name, source in self.models.items() if isinstance(source, str)}
        if tuned:
            named_models |= tuned.models
        origins = destination.origins
        if candidate.reply:  # a planner model is shown rows, and may write them into its program
            origins = replace(origins, made_from={**origins.made_from, PROGRAM: origins.quoted})
        files = companion_files(problem.spec, problem.folder, self.split.test, named_models.values())
        write_bundle(
            destination.path,
            chosen.proof,
            weights=weights,
            models=named_models,
            scores={part: measured.to_json() for part, measured in scores.items()},
            files={**files, HISTORY: json_bytes(self._history(chosen, weights))},
            adapters=tuned.adapters if tuned else {},
            playbooks=tuned.playbooks if tuned else {},
            origins=origins,
        )

        all_examples = [example for part in self.split for example in part]
        return Synthesis(
            path=destination.path,
            chosen=replace(chosen, weights=weights, candidate=candidate.with_summary_for(weights)),
            attempts=tuple(self.loop.attempts),
            scores=scores,
            trusted=tuple(trusted_list(chosen.program)),
            dafny=chosen.proof.dafny_version,
            models=self.models,
            cost=self._cost(),
            stopped=self.loop.stopped,
            clamp_rate=candidate.clamp(weights, all_examples) if candidate.clamp else None,
            notes=tuple(copy_notes(destination.origins.copies)),
            loader=self.loader,
        )

    def _history(self, chosen: SearchAttempt, weights: Weights) -> dict[str, Any]:
        """The contents of the bundle's `history.json`."""
        attempts = []
        for attempt in self.loop.attempts:
            if attempt is chosen:
                attempts.append(_attempt_json(replace(attempt, weights=weights), chosen=True))
            else:
                attempts.append(_attempt_json(attempt, chosen=False))
        history = {"format": HISTORY_FORMAT, **self._overview(), "search": attempts}
        if chosen.tuned:
            history["training"] = [chosen.tuned.history()]
        return history

    def _overview(self) -> dict[str, Any]:
        """What both a bundle's history and a failure's record say of the search as a whole."""
        return {"seed": self.loop.problem.seed, "cost": self._cost(), "stopped": self.loop.stopped}

    def _cost(self) -> dict[str, int]:
        return {"calls": self.meter.calls, "cached": self.meter.cached, **vars(self.meter.usage)}

    def _failure_record(self) -> RecordFile:
        """Where a search that writes no bundle leaves its history."""
        bundle = self.destination.path
        return RecordFile(bundle.parent / f"{bundle.name}.search.jsonl", "search", self.destination.origins.quoted)


def _refuse_violations(all_scores: Iterable[Scores]) -> None:
    """A proved agent that broke its contract rests on something false, so it is not delivered."""
    for scores in all_scores:
        for rollout in scores.trials:
            if rollout.breaches:
                line = rollout.example.line
                raise NoProgramError(f"no bundle was written: on line {line} of the data, {rollout.error}")
        if scores.violations:
            raise NoProgramError("no bundle was written: the agent broke a contract in an episode")


def _attempt_json(attempt: SearchAttempt, *, chosen: bool) -> dict[str, Any]:
    candidate = attempt.candidate.with_summary_for(attempt.weights)
    return {
        "planner": candidate.planner,
        "summary": candidate.summary,
        "text": candidate.text,
        "reply": candidate.reply,
        "verdict": attempt.verdict,
        "diagnostics": [diagnostic.to_json() for diagnostic in attempt.diagnostics],
        "scores": attempt.scores.to_json() if attempt.scores else None,
        "chosen": chosen,
    }


def _free_rescue_path(bundle: Path) -> Path:
    """The first of `DIR-interrupted`, `DIR-interrupted-2` and so on that is free. An earlier rescue may be better."""
    bundle = bundle.resolve()
    path = bundle.with_name(f"{bundle.name}-interrupted")
    number = 1
    while os.path.lexists(path):
        number += 1
        path = bundle.with_name(f"{bundle.name}-interrupted-{number}")
    return path
