"""The search: propose, admit, prove, attack, learn, and show the planner what came of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from severa.analysis.adversarial import attack
from severa.analysis.counterexamples.search import find_counterexample, refutation
from severa.errors import DafnyError, LimitError, NoProgramError
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, SourceError, render
from severa.learn.fit.fitting import fit
from severa.models.meter import BudgetSpent
from severa.models.numeric.weights import Weights
from severa.models.registry import with_weights
from severa.proof.cache import VerdictCache
from severa.proof.gate import admit
from severa.proof.prover import prove_all
from severa.proof.report import ProofOutcome
from severa.proof.toolchain import Dafny
from severa.proof.verdicts import Verdict
from severa.rollouts.metrics import Scores
from severa.rollouts.scores import measure, measure_tasks, sampled
from severa.runtime.machine import Machine
from severa.runtime.model import Model
from severa.search import pool
from severa.search.problem import Planner, SearchAttempt, SearchCandidate, SynthesisProblem
from severa.search.tuning import Tuner
from severa.tasks.environments.interface import Split
from severa.tasks.examples import Example

_KNOWN_INPUTS = 20
_MOST_TASKS = 50
_EXAMINED_TASKS = 12


class Search:
    """`attempts` is complete up to the last finished candidate, so it can be used after an interruption."""

    def __init__(
        self,
        problem: SynthesisProblem,
        validation: Sequence[Example],
        models: Mapping[str, Model],
        dafny: Dafny,
        *,
        cache: VerdictCache | None = None,
        workers: int = 1,
        tuner: Tuner | None = None,
    ) -> None:
        self.problem, self.validation, self.models = problem, validation, models
        self.dafny, self.cache, self.workers, self.tuner = dafny, cache, workers, tuner
        self.attempts: list[SearchAttempt] = []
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

    def try_all(self, candidates: Sequence[SearchCandidate]) -> None:
        """A text that has been seen before gets the verdict that it got then."""
        judged = {attempt.candidate.text: attempt for attempt in self.attempts if attempt.candidate.text}
        read = [self._admit(candidate) for candidate in candidates]
        fresh = {a.candidate.text: a.program for a in read if a.program and a.candidate.text not in judged}
        proofs = dict(zip(fresh, self._prove(list(fresh.values())), strict=True))
        for attempt in read:
            text = attempt.candidate.text
            if text in proofs:
                judged[text] = self._judge(attempt, proofs.pop(text))
            self._record(replace(judged.get(text, attempt), candidate=attempt.candidate))
        if not any(attempt.proved for attempt in self.attempts):
            self.check_spec()

    def try_own(self) -> None:
        """The spec's agent already has a body: that is the candidate."""
        attempt = SearchAttempt(
            SearchCandidate("", "user", "the agent's own body"), "not proved", program=self.problem.spec
        )
        self._record(self._judge(attempt, self._prove_spec()))

    def check_spec(self) -> None:
        """No candidate can be proved if the spec's own functions and lemmas cannot."""
        if not self._spec_holds and not (verdict := self._prove_spec()).proved:
            raise NoProgramError(f"Dafny does not accept the spec itself:\n{render(verdict.diagnostics)}")
        self._spec_holds = True

    def can_run(self, program: Program) -> bool:
        """Whether every language model that the agent calls was given."""
        called = [model for _, model in Machine(program).sites().values()]
        return all(model.name in self.models or model.setting("model") != "llm" for model in called)

    def best(self) -> SearchAttempt | None:
        return pool.best(self.attempts, self._responsive)

    def learn(self, program: Program, start: Weights, examples: Sequence[Example]) -> Weights:
        problem, models = self.problem, self.models
        if examples and (loss := problem.loss) and self.can_run(program):
            folder, seed = problem.folder, problem.seed
            with self._until_spent():
                return fit(program, examples, loss, start, folder=folder, seed=seed, models=models)
        return start

    def score(self, attempt: SearchAttempt, examples: Sequence[Example], split: Split | None = None) -> Scores | None:
        """On the examples, or on that split of the environment. None if there is neither, or no way to run it."""
        try:
            return self._score(attempt, examples, split)
        except LimitError as error:
            self.problem.progress(f"warning: the agent could not be scored: {error}")
            return None

    def _score(self, attempt: SearchAttempt, examples: Sequence[Example], split: Split | None) -> Scores | None:
        program, loss, environment = attempt.program, self.problem.loss, self.problem.environment
        if not (program and self.can_run(program)):
            return None
        machine, models = Machine(program, self.problem.folder), with_weights(program, self.models, attempt.weights)
        if self.tuner and attempt.tuned:
            models = self.tuner.agent(attempt).models
        with self._until_spent():
            if examples and loss:
                return measure(machine, models, sampled(examples), loss, self.workers)
            most = _EXAMINED_TASKS if split == "train" else _MOST_TASKS
            if environment and split and (tasks := environment.tasks(split)[:most]):
                return measure_tasks(machine, models, environment, tasks, self.workers)
        return None

    def examine(self, attempt: SearchAttempt, examples: Sequence[Example]) -> Scores | None:
        """Score a proved attempt on training examples or tasks, once, to show a planner where it fails."""
        text = attempt.candidate.text
        if text not in self._examined:
            self._examined[text] = self.score(attempt, examples, "train")
        return self._examined[text]

    @contextmanager
    def _until_spent(self) -> Iterator[None]:
        try:
            yield
        except BudgetSpent as spent:
            self.stopped = str(spent)

    def _responsive(self, attempt: SearchAttempt) -> float:
        text = attempt.candidate.text
        if text not in self._responsiveness and attempt.program:
            machine = Machine(attempt.program, self.problem.folder)
            self._responsiveness[text] = pool.measure_responsiveness(machine, self.problem.seed)
        return self._responsiveness[text]

    def _admit(self, candidate: SearchCandidate) -> SearchAttempt:
        if candidate.failure:
            return SearchAttempt(candidate, "no program", (Diagnostic("no-program", candidate.failure, NOWHERE),))
        try:
            return SearchAttempt(candidate, "not proved", program=admit(self.problem.spec, candidate.text))
        except SourceError as error:
            return SearchAttempt(candidate, "refused", error.diagnostics)

    def _prove(self, programs: Sequence[Program]) -> list[Verdict]:
        def refuted(i: int) -> bool:
            return refutation(programs[i], self.problem.folder) is not None

        with closing(prove_all(programs, self.dafny, cache=self.cache, refuted=refuted)) as verdicts:
            return [verdict for _, verdict in sorted(verdicts)]

    def _prove_spec(self) -> Verdict:
        """A candidate that crashes Dafny costs only itself. If the spec does, it is Dafny that is at fault."""
        [verdict] = self._prove([self.problem.spec])
        if verdict.outcome is ProofOutcome.TOOL_FAILURE:
            raise DafnyError(f"Dafny failed:\n{render(verdict.diagnostics)}")
        return verdict

    def _judge(self, attempt: SearchAttempt, verdict: Verdict) -> SearchAttempt:
        attempt = replace(attempt, verdict=verdict.outcome.value, diagnostics=verdict.diagnostics, proof=verdict.proof)
        problem, program = self.problem, attempt.program
        assert program is not None
        if not verdict.proved:
            found = find_counterexample(program, folder=problem.folder, failed=verdict.diagnostics, seed=problem.seed)
            return replace(attempt, diagnostics=(found.diagnostic(), *verdict.diagnostics)) if found else attempt
        try:
            return self._exercise(attempt, program)
        except LimitError as error:
            return _refuted(attempt, str(error))

    def _exercise(self, attempt: SearchAttempt, program: Program) -> SearchAttempt:
        """Run a proved candidate: against hostile models, then to fit it, then to score it."""
        problem, machine = self.problem, Machine(program, self.problem.folder)
        machine.compiler.routine(machine.method().name)
        known = [example.inputs for example in problem.train[:_KNOWN_INPUTS]]
        if breach := attack(machine, known, seed=problem.seed):
            return _refuted(attempt, str(breach))
        attempt = replace(attempt, weights=self.learn(program, attempt.candidate.weights, problem.train))
        attempt = replace(attempt, tuned=self.tuner.tune(attempt) if self.tuner else None)
        scores = self._score(attempt, self.validation, "validation")
        failed = sorted((t for t in (scores.trials if scores else ()) if t.error), key=lambda t: not t.breaches)
        if scores and failed:
            fault = f"on line {failed[0].example.line} of the data, {failed[0].error}"
            if scores.violations or scores.errors == scores.examples:
                return _refuted(attempt, fault)
            problem.progress(f"warning: {fault}")
        if (scores and scores.violations) or (attempt.tuned and attempt.tuned.violations):
            return _refuted(attempt, "it broke a contract in an episode, or while it was tuned")
        return replace(attempt, scores=scores)

    def _record(self, attempt: SearchAttempt) -> None:
        self.attempts.append(attempt)
        fault = next((d.message for d in attempt.diagnostics if d.severity == "error"), "")
        detail = f"held-out {attempt.scores.loss_name} {attempt.scores.loss:.4g}" if attempt.scores else fault
        parts = [f"candidate {len(self.attempts)}: {attempt.verdict}", detail[:100], attempt.candidate.summary[:160]]
        self.problem.progress("; ".join(filter(None, parts)))


def _refuted(attempt: SearchAttempt, message: str) -> SearchAttempt:
    return replace(attempt, verdict="refuted", diagnostics=(Diagnostic("refuted", message, NOWHERE),))
