"""The search: propose, admit, prove, attack, learn, and show the planner what came of it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from severa.errors import DafnyError, NoProgramError
from severa.evaluate.scores import Scores, measure
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, SourceError, render
from severa.learn.fit import fit
from severa.models.meter import BudgetSpent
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
from severa.search import pool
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
        self.stopped = ""
        """The limit on calls or tokens that ended the search, if one did."""
        self._spec_holds = False
        self._responsiveness: dict[str, float] = {}
        self._examined: dict[str, Scores | None] = {}

    def consult(self, planner: Planner, budget: int) -> None:
        """Try a planner's candidates, round after round, until it has no more or `budget` of them have been tried."""
        while (
            budget > 0
            and not self.stopped
            and (candidates := planner.propose(self.problem, tuple(self.attempts))[:budget])
        ):
            self.try_all(candidates)
            budget -= len(candidates)

    def try_all(self, candidates: Sequence[Candidate]) -> None:
        """A text that has been seen before gets the verdict that it got then."""
        judged = {attempt.candidate.text: attempt for attempt in self.attempts if attempt.candidate.text}
        read = [self._admit(candidate) for candidate in candidates]
        programs = {a.candidate.text: a.program for a in reversed(read) if a.program and a.candidate.text not in judged}
        with worker_pool(os.cpu_count() or 1) as workers:
            proofs = {text: workers.submit(prove, program, self.dafny) for text, program in reversed(programs.items())}
            for attempt in read:
                text = attempt.candidate.text
                if text in proofs and text not in judged:
                    judged[text] = self._judge(attempt, proofs[text].result())
                self._record(replace(judged.get(text, attempt), candidate=attempt.candidate))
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

    def best(self) -> Attempt | None:
        return pool.best(self.attempts, self._responsive)

    def learn(self, program: Program, start: Weights, examples: Sequence[Example]) -> Weights:
        problem, models = self.problem, self.models
        if examples and (loss := problem.loss) and self.can_run(program):
            folder, seed = problem.folder, problem.seed
            with self._until_spent():
                return fit(
                    program, examples, loss, start, folder=folder, seed=seed, models=models, progress=problem.progress
                )
        return start

    def score(self, program: Program, weights: Weights, examples: Sequence[Example]) -> Scores | None:
        """None if there is nothing to score it on, or no way to run it."""
        if examples and self.problem.loss and self.can_run(program):
            machine, models = Machine(program, self.problem.folder), with_weights(program, self.models, weights)
            with self._until_spent():
                return measure(machine, models, examples, self.problem.loss)
        return None

    def examine(self, attempt: Attempt, examples: Sequence[Example]) -> Scores | None:
        """Score a proved attempt on training examples, once, to show a planner where it fails."""
        text = attempt.candidate.text
        if text not in self._examined and attempt.program:
            self._examined[text] = self.score(attempt.program, attempt.weights, examples)
        return self._examined[text]

    @contextmanager
    def _until_spent(self) -> Iterator[None]:
        try:
            yield
        except BudgetSpent as spent:
            self.stopped = str(spent)

    def _responsive(self, attempt: Attempt) -> float:
        text = attempt.candidate.text
        if text not in self._responsiveness and attempt.program:
            machine = Machine(attempt.program, self.problem.folder)
            self._responsiveness[text] = pool.measure_responsiveness(machine, self.problem.seed)
        return self._responsiveness[text]

    def _admit(self, candidate: Candidate) -> Attempt:
        if candidate.failure:
            return Attempt(candidate, "no program", (Diagnostic("no-program", candidate.failure, NOWHERE),))
        try:
            return Attempt(candidate, "not proved", program=admit(self.problem.spec, candidate.text))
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
