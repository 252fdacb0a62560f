"""`severa synthesize`: from a spec and its data to a bundle."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent, load
from severa.agents.bundle import check_destination, is_bundle, write_bundle
from severa.agents.trust import Trusted, trusted_list
from severa.errors import DataError, NoProgramError, UsageError
from severa.evaluate.scores import Scores
from severa.lang.program import Program
from severa.lang.source import render
from severa.models.registry import ModelSource, open_models
from severa.proof.gate import read_spec
from severa.proof.toolchain import find_dafny
from severa.runtime.externs import find_extern
from severa.runtime.machine import Machine
from severa.search import pool
from severa.search.loop import Search
from severa.search.problem import Attempt, Planner, Problem
from severa.search.records import bundle_files
from severa.tasks.examples import Example, Split, data_file, read_examples, split
from severa.tasks.losses import loss_for

DEFAULT_BUDGET = 12


@dataclass(frozen=True)
class Synthesis:
    """A finished search. It can stand for its bundle's path: `severa.load(severa.synthesize(...))`."""

    path: Path
    chosen: Attempt
    attempts: tuple[Attempt, ...]
    scores: dict[str, Scores]
    """By the part of the data: `train` (all that the final fit saw), `validation` (before that fit) and `test`."""
    trusted: tuple[Trusted, ...]
    dafny: str
    models: Mapping[str, ModelSource]

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def agent(self) -> Agent:
        return load(self.path, self.models)

    def to_json(self) -> dict[str, Any]:
        return {
            "bundle": str(self.path),
            "verdict": self.chosen.verdict,
            "summary": self.chosen.candidate.summary,
            "dafny": self.dafny,
            "trusted": [item.to_json() for item in self.trusted],
            "scores": {part: scores.to_json() for part, scores in self.scores.items()},
            "attempts": [attempt.verdict for attempt in self.attempts],
        }

    def __str__(self) -> str:
        lines = [f"Proved by Dafny {self.dafny}, and written to {self.path}"]
        lines += [f"  agent:      {self.chosen.candidate.summary}"] * bool(self.chosen.candidate.summary)
        lines += [f"  trusted:    {', '.join(item.name for item in self.trusted) or 'no externs or axioms'}"]
        return "\n".join([*lines, *(f"  {part + ':':<11} {scores}" for part, scores in self.scores.items())])


def synthesize(
    spec: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | None = None,
    models: Mapping[str, ModelSource] | None = None,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    progress: Callable[[str], None] = lambda message: None,
) -> Synthesis:
    """Search for an agent that Dafny proves, fit it to the data, and write it to the folder `out`.

    `budget` is the number of candidates that a planner may try. If none is proved, this raises `NoProgramError` and
    writes nothing. On Ctrl-C the best so far is saved, though never over an existing bundle.
    """
    if budget < 1 or seed < 0:
        raise UsageError("the budget must be 1 or more, and the seed 0 or more")
    path, sources = Path(spec), dict(models or {})
    program, folder = read_spec(path), path.parent.absolute()
    destination = Path(out) if out is not None else _default_destination(path)
    check_destination(destination)
    for routine in program.routines.values():
        if routine.has("extern"):
            find_extern(routine, folder)
    parts = split(_examples(program, folder, Path(data) if data else data_file(program), progress))
    loss = loss_for(program, folder)
    problem = Problem(program, folder, parts.train, loss, seed, progress)
    search = Search(problem, parts.validation, open_models(program, sources, folder), find_dafny())
    try:
        reasons = _explore(search, budget)
        if (chosen := pool.best(search.attempts)) is None:
            raise NoProgramError(_account(search.attempts, reasons))
        return _deliver(search, chosen, parts, destination, sources)
    except KeyboardInterrupt:
        if chosen := pool.best(search.attempts):
            destination = destination.resolve()
            aside = destination.with_name(f"{destination.name}-interrupted") if is_bundle(destination) else destination
            _write(search, chosen, chosen.weights, {}, parts, aside, sources)
            progress(f"the best proved agent so far is in {aside}")
        raise


def _default_destination(spec: Path) -> Path:
    return Path("out") / (spec.resolve().parent.name or "agent" if spec.stem in ("spec", "agent") else spec.stem)


def _examples(spec: Program, folder: Path, path: Path | None, progress: Callable[[str], None]) -> list[Example]:
    if path is None:
        return []
    machine, examples = Machine(spec, folder), read_examples(path, spec)
    outside = {example.line for example in examples if not machine.admits(example.inputs)}
    kept = [example for example in examples if example.line not in outside or machine.admits(example.inputs)]
    if not kept:
        raise DataError(f"{path}: no row meets the agent's `requires`\n  help: check the spec against the data")
    if outside:
        count = len(examples) - len(kept)
        progress(f"warning: {path}:{min(outside)}: leaving out {count} of the rows, which break the agent's `requires`")
    progress(f"read {len(kept)} examples from {path}")
    return kept


def _explore(search: Search, budget: int) -> list[str]:
    """Fill the pool. Returns what the planners have to say if it stays empty."""
    spec = search.problem.spec
    if spec.agent and spec.agent.body:
        search.try_own()
        return []
    planners = _built_in(spec)
    for planner in planners:
        search.consult(planner, budget)
        if pool.best(search.attempts):
            return []
    search.check_spec()
    return [reason for planner in planners if (reason := planner.explain())]


def _built_in(spec: Program) -> list[Planner]:
    """The one that suits the spec's models comes first. The other is asked only if it finds nothing."""
    from severa.search.fallbacks.planner import FallbackPlanner
    from severa.search.formulas.planner import FormulaPlanner

    planners: list[Planner] = [FormulaPlanner(), FallbackPlanner()]
    return planners[::-1] if any(model.setting("model") == "llm" for model in spec.methods("model")) else planners


def _account(attempts: Sequence[Attempt], reasons: Sequence[str]) -> str:
    lines = ["no agent was proved, so no bundle was written", *(f"  {reason}" for reason in reasons)]
    if attempts:
        verdicts = [attempt.verdict for attempt in attempts]
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in dict.fromkeys(verdicts))
        closest = min(attempts, key=lambda attempt: (attempt.verdict != "refuted", len(attempt.diagnostics)))
        lines += [f"  candidates: {counts}. The closest failed like this:", render(closest.diagnostics[:3])]
    return "\n".join(
        [*lines, "  help: check that every allowed input has an allowed result, or write the agent's body"]
    )


def _deliver(
    search: Search, chosen: Attempt, parts: Split, path: Path, sources: Mapping[str, ModelSource]
) -> Synthesis:
    """Once the choice is made, the validation examples can be learnt from too. The test examples never are."""
    program, weights, scores = chosen.program, chosen.weights, {}
    assert program is not None
    if parts.train and not search.can_run(program):
        search.problem.progress("the agent was not scored on the data: give its language model with `--model`")
    if weights:
        seen = [*parts.train, *parts.validation]
        weights = search.learn(program, weights, seen)
        scores["train"] = search.score(program, weights, seen)
    scores["validation" if parts.validation else "train"] = chosen.scores
    scores["test"] = search.score(program, weights, parts.test)
    measured = {part: found for part, found in scores.items() if found}
    if any(found.violations for found in measured.values()):
        raise NoProgramError("the chosen agent broke a contract on the data, so an extern or an axiom is false")
    return _write(search, chosen, weights, measured, parts, path, sources)


def _write(
    search: Search,
    chosen: Attempt,
    weights: dict[str, Any],
    scores: dict[str, Scores],
    parts: Split,
    path: Path,
    sources: Mapping[str, ModelSource],
) -> Synthesis:
    assert chosen.program is not None and chosen.proof is not None
    named = {name: source for name, source in sources.items() if isinstance(source, str)}
    write_bundle(
        path,
        chosen.program,
        chosen.proof,
        weights=weights,
        models=named,
        scores={part: found.to_json() for part, found in scores.items()},
        files=bundle_files(search, chosen, parts.test, named.values()),
    )
    trusted = tuple(trusted_list(chosen.program))
    return Synthesis(path, chosen, tuple(search.attempts), scores, trusted, chosen.proof.dafny_version, sources)
