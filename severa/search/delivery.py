"""The end of a search: the last fit, the scores, and the bundle."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.agents.bundle import write_bundle
from severa.agents.destinations import Destination
from severa.agents.records import program_json
from severa.api.loading import load
from severa.errors import NoProgramError, UsageError
from severa.learn.method import TuningResult
from severa.models.meter import Meter
from severa.models.numeric.weights import Weights
from severa.models.registry import ModelSource
from severa.proof.admission import trusted_list
from severa.proof.files import PROGRAM, is_bundle
from severa.proof.results import TrustedDeclaration
from severa.rollouts.metrics import Scores
from severa.search.account import of_planner
from severa.search.loop import Search
from severa.search.problem import SearchAttempt, with_fitted_summary
from severa.search.records import bundle_files, failure_record, history_of
from severa.tasks.bundled import copy_notes
from severa.tasks.examples import Split


@dataclass(frozen=True)
class Synthesis:
    """A finished search. It can stand for its bundle's path: `severa.load(severa.synthesize(...))`."""

    path: Path
    chosen: SearchAttempt
    """With the weights that ship, and their constants in its summary."""
    attempts: tuple[SearchAttempt, ...]
    scores: dict[str, Scores]
    """By the part of the data: `train` (all that the last fit saw), `validation` (before that fit) and `test`."""
    trusted: tuple[TrustedDeclaration, ...]
    dafny: str
    models: Mapping[str, ModelSource]
    cost: dict[str, int]
    stopped: str
    """The limit on calls or tokens that ended the search, if one did."""
    clamp_rate: float | None = None
    """The share of all the examples on which a clamp changes the formula's value, if there is one."""
    notes: tuple[str, ...] = ()
    """Which of the user's files the bundle holds, and which it lacks."""

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def agent(self) -> Agent:
        return load(self.path, self.models)

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": True,
            "bundle": str(self.path),
            "planner": self.chosen.candidate.planner,
            "summary": self.chosen.candidate.summary,
            "bounds": self.chosen.candidate.bounds,
            "clamp_rate": self.clamp_rate,
            "dafny": self.dafny,
            "trusted": [item.to_json() for item in self.trusted],
            "scores": {part: scores.to_json() for part, scores in self.scores.items()},
            "attempts": [{"planner": a.candidate.planner, "verdict": a.verdict} for a in self.attempts],
            "tuning": self.chosen.tuned and self.chosen.tuned.to_json(),
            "cost": self.cost,
            "stopped": self.stopped,
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        cost = "{calls:,} model calls, {input_tokens:,} tokens in, {output_tokens:,} out; {cached:,} cached replies"
        rows = [
            ("agent:", self.chosen.candidate.summary),
            ("bounds:", self._bounds()),
            ("trusted:", ", ".join(item.name for item in self.trusted) or "no externs or axioms"),
            *((f"{part}:", str(scores)) for part, scores in self.scores.items()),
            ("tuned:", _tuning(self.chosen.tuned)),
            *(("planner:" * (i == 0), line) for i, line in enumerate(of_planner(self.attempts, self.chosen))),
            ("cost:", cost.format(**self.cost) * any(self.cost.values())),
            ("stopped:", self.stopped),
            *(("note:", note) for note in self.notes),
        ]
        title = f"Proved by Dafny {self.dafny}, and written to {self.path}"
        return "\n".join([title, *(f"  {label:<11} {text}" for label, text in rows if text)])

    def _bounds(self) -> str:
        if self.clamp_rate is not None:
            return f"kept by a clamp, which acts on {self.clamp_rate:.1%} of the examples"
        return "proved of the formula itself" * (self.chosen.candidate.bounds == "formula")


def _tuning(tuned: TuningResult | None) -> str:
    if tuned is None:
        return ""
    before, after = (figures["validation"]["score"] for figures in (tuned.before, tuned.after))
    scores = f"validation score {before:.3g} before, and {after:.3g} at step {tuned.best_step} of {tuned.steps}"
    return scores + tuned.saving("validation")


@dataclass(frozen=True)
class Delivery:
    search: Search
    parts: Split
    sources: Mapping[str, ModelSource]
    meter: Meter

    def finish(self, chosen: SearchAttempt, destination: Destination) -> Synthesis:
        """Once the choice is made, the validation examples can be learnt from too. The test examples never are."""
        search, parts, program, weights = self.search, self.parts, chosen.program, chosen.weights
        assert program is not None
        if parts.train and not search.can_run(program):
            search.problem.progress("the agent was not scored on the data: give its language model with `--model`")
        seen = parts.seen if weights else []
        weights = search.learn(program, weights, seen)
        final = replace(chosen, weights=weights)
        scores = {
            "train": search.score(final, seen),
            "validation": chosen.scores,
            "test": search.score(final, parts.test, "test"),
        }
        measured = {part: found for part, found in scores.items() if found}
        for trial in (trial for found in measured.values() for trial in found.trials if trial.breaches):
            raise NoProgramError(f"no bundle was written: on line {trial.example.line} of the data, {trial.error}")
        if any(found.violations for found in measured.values()):
            raise NoProgramError("no bundle was written: the agent broke a contract in an episode")
        destination.check(retrains=chosen.tuned is not None)
        done = self._write(chosen, weights, measured, destination)
        failure_record(destination).remove()
        return done

    def give_up(self, destination: Destination, error: NoProgramError) -> None:
        """Keep the candidates of a search that ends with no bundle. Its `error` matters more than a failure to."""
        problem, record = self.search.problem, failure_record(destination)
        history = history_of(self.search, None, self._cost(), {})
        candidates = history.pop("search")
        try:
            record.write(program_json(problem.spec), {**history, "error": str(error)}, candidates)
            problem.progress(f"to see every candidate: severa report {shlex.quote(str(record.path))}")
        except UsageError as fault:
            problem.progress(f"warning: the candidates were not kept: {fault}")

    def rescue(self, destination: Destination) -> None:
        """Save the best agent of an interrupted search, but never over a bundle."""
        if chosen := self.search.best():
            out = _aside(destination) if is_bundle(destination.path) else destination
            done = self._write(chosen, chosen.weights, {"validation": chosen.scores} if chosen.scores else {}, out)
            for line in (*done.notes, f"the best proved agent so far is in {out.path}"):
                self.search.problem.progress(line)

    def _cost(self) -> dict[str, int]:
        return {"calls": self.meter.calls, "cached": self.meter.cached, **vars(self.meter.usage)}

    def _write(self, chosen: SearchAttempt, weights: Weights, scores: dict[str, Scores], out: Destination) -> Synthesis:
        assert chosen.program is not None and chosen.proof is not None
        search, cost, path = self.search, self._cost(), out.path
        named = {name: source for name, source in self.sources.items() if isinstance(source, str)}
        named |= chosen.tuned.models if chosen.tuned else {}
        origins = out.origins
        if chosen.candidate.reply:  # a planner model is shown rows, and may write them into its program
            origins = replace(origins, made_from={**origins.made_from, PROGRAM: origins.quoted})
        write_bundle(
            path,
            chosen.proof,
            weights=weights,
            models=named,
            scores={part: found.to_json() for part, found in scores.items()},
            files=bundle_files(search, chosen, weights, self.parts.test, named.values(), cost),
            adapters=chosen.tuned.adapters if chosen.tuned else {},
            playbooks=chosen.tuned.playbooks if chosen.tuned else {},
            origins=origins,
        )
        trusted, dafny = tuple(trusted_list(chosen.program)), chosen.proof.dafny_version
        clamp, examples = chosen.candidate.clamp, [example for part in self.parts for example in part]
        shipped = with_fitted_summary(replace(chosen, weights=weights))
        done = Synthesis(
            path, shipped, tuple(search.attempts), scores, trusted, dafny, self.sources, cost, search.stopped
        )
        notes = tuple(copy_notes(out.origins.copies))
        return replace(done, clamp_rate=clamp(weights, examples) if clamp else None, notes=notes)


def _aside(destination: Destination) -> Destination:
    """The first of `DIR-interrupted`, `DIR-interrupted-2` and so on that is free. An earlier rescue may be better."""
    path = destination.path.resolve()
    names = chain([f"{path.name}-interrupted"], (f"{path.name}-interrupted-{number}" for number in count(2)))
    return replace(destination, path=next(place for place in map(path.with_name, names) if not os.path.lexists(place)))
