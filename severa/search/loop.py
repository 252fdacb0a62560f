"""The search: propose, admit, prove, attack, learn, and show the planner what came of it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from severa.errors import DafnyError, NoProgramError
from severa.evaluate.scores import Scores, measure
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, SourceError, render
from severa.learn.fit import fit
from severa.models.registry import with_weights
from severa.models.weights import Weights
from severa.proof.gate import Verdict, admit, prove
from severa.proof.process import worker_pool
from severa.proof.report import Outcome
from severa.proof.toolchain import Dafny
from severa.runtime.guards import Model
from severa.runtime.hostile import attack
from severa.runtime.machine import Machine
from severa.runtime.public import dumps, to_json
from severa.search.problem import Attempt, Candidate, Planner, Problem
from severa.tasks.examples import Example

_KNOWN_INPUTS = 20


class Search:
    """`attempts` is complete up to the last finished candidate, so it can be used after an interruption."""

    def __init__(
        self, problem: Problem, validation: Sequence[Example], models: Mapping[str, Model], dafny: Dafny
    ) -> None:
        self.problem, self.validation, self.models, self.dafny = problem, validation, models, dafny
        self.attempts: list[Attempt] = []
        self._spec_holds = False

    def consult(self, planner: Planner, budget: int) -> None:
        """Try a planner's candidates, round after round, until it has no more or `budget` of them have been tried."""
        while budget > 0 and (candidates := planner.propose(self.problem, tuple(self.attempts))[:budget]):
            self.try_all(candidates)
            budget -= len(candidates)

    def try_all(self, candidates: Sequence[Candidate]) -> None:
        first = len(self.attempts) + 1
        read = [self._admit(candidate, first + i) for i, candidate in enumerate(candidates)]
        with worker_pool(os.cpu_count() or 1) as pool:
            proofs = [pool.submit(prove, a.program, self.dafny) if a.program else None for a in read]
            for attempt, proof in zip(read, proofs, strict=True):
                self._record(self._judge(attempt, proof.result()) if proof else attempt)
        if not any(attempt.proved for attempt in self.attempts):
            self.check_spec()

    def try_own(self) -> None:
        """The spec's agent already has a body: that is the candidate."""
        spec = self.problem.spec
        attempt = Attempt(Candidate("", "user", "the agent's own body"), "not proved", program=spec)
        self._record(self._judge(attempt, prove(spec, self.dafny)))

    def check_spec(self) -> None:
        """No candidate can be proved if the spec's own functions and lemmas cannot."""
        if not self._spec_holds and not (verdict := _usable(prove(self.problem.spec, self.dafny))).proved:
            raise NoProgramError(f"Dafny does not accept the spec itself:\n{render(verdict.diagnostics)}")
        self._spec_holds = True

    def can_run(self, program: Program) -> bool:
        """Whether every language model that the agent calls was given."""
        called = [model for _, model in Machine(program).sites().values()]
        return all(model.name in self.models or model.setting("model") != "llm" for model in called)

    def learn(self, program: Program, start: Weights, examples: Sequence[Example]) -> Weights:
        problem = self.problem
        if not (examples and problem.loss and self.can_run(program)):
            return start
        loss, folder, seed = problem.loss, problem.folder, problem.seed
        return fit(
            program, examples, loss, start, folder=folder, seed=seed, models=self.models, progress=problem.progress
        )

    def score(self, program: Program, weights: Weights, examples: Sequence[Example]) -> Scores | None:
        if not (examples and self.problem.loss and self.can_run(program)):
            return None
        machine, models = Machine(program, self.problem.folder), with_weights(program, self.models, weights)
        return measure(machine, models, examples, self.problem.loss)

    def _admit(self, candidate: Candidate, number: int) -> Attempt:
        try:
            return Attempt(
                candidate, "not proved", program=admit(self.problem.spec, candidate.text, f"candidate {number}")
            )
        except SourceError as error:
            return Attempt(candidate, "refused", error.diagnostics)

    def _judge(self, attempt: Attempt, proof: Verdict) -> Attempt:
        attempt = replace(attempt, verdict=_usable(proof).outcome.value, diagnostics=proof.diagnostics, proof=proof)
        if not (attempt.proved and (program := attempt.program)):
            return attempt
        known = [example.inputs for example in self.problem.train[:_KNOWN_INPUTS]]
        if breach := attack(Machine(program, self.problem.folder), known, seed=self.problem.seed):
            message = f"on the input {dumps(to_json(breach.inputs))[:300]}, {breach.error}"
            return replace(attempt, verdict="refuted", diagnostics=(Diagnostic("refuted", message, NOWHERE),))
        weights = self.learn(program, attempt.candidate.weights, self.problem.train)
        scores = self.score(program, weights, self.validation or self.problem.train)
        if scores and scores.violations:
            message = f"it broke a contract on {scores.violations} of the examples, so an extern or an axiom is false"
            return replace(attempt, verdict="refuted", diagnostics=(Diagnostic("refuted", message, NOWHERE),))
        return replace(attempt, weights=weights, scores=scores)

    def _record(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        fault = next((d.message for d in attempt.diagnostics if d.severity == "error"), "")
        detail = f"held-out {attempt.scores.loss_name} {attempt.scores.loss:.4g}" if attempt.scores else fault
        parts = [f"candidate {len(self.attempts)}: {attempt.verdict}", detail[:100], attempt.candidate.summary[:160]]
        self.problem.progress("; ".join(filter(None, parts)))


def _usable(verdict: Verdict) -> Verdict:
    if verdict.outcome is Outcome.TOOL_FAILURE:
        raise DafnyError(f"Dafny failed:\n{render(verdict.diagnostics)}")
    return verdict
