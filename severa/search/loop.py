"""The search loop, which is counterexample-guided inductive synthesis (CEGIS) with Dafny as the verifier.

Each round, a planner proposes candidates, and each goes through these stages until one fails it:

1. Admit it, if it adds nothing to the spec that is not allowed.
2. Prove it. If Dafny cannot, look for a counterexample: an input and replies on which it goes wrong.
3. Attack it with adversarial models, since a proof can rest on a false axiom or a bug of Dafny's.
4. Fit and tune it on the training data, and score it on the validation data.

The attempt, with its errors and counterexample or with its scores, is what the planner sees in the next round.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from severa.analysis.adversarial import attack
from severa.analysis.counterexamples.search import find_counterexample, refutation
from severa.errors import DafnyError, LimitError, NoProgramError
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, SourceError, render
from severa.models.meter import BudgetSpent
from severa.models.numeric import Weights
from severa.models.registry import with_weights
from severa.progress import log
from severa.proof.cache import VerdictCache
from severa.proof.gate import admit
from severa.proof.prover import prove_all
from severa.proof.report import ProofOutcome
from severa.proof.toolchain import Dafny
from severa.proof.verdicts import Verdict
from severa.rollouts.metrics import Scores
from severa.runtime.machine import Machine
from severa.runtime.model import Model
from severa.search import pool
from severa.search.problem import USER, Planner, SearchAttempt, SearchCandidate, SynthesisProblem
from severa.search.scoring import measure_responsiveness, score_on_examples, score_on_tasks, scored_sample
from severa.search.services import Fitter
from severa.search.tuning import CandidateTuner
from severa.tasks.environments.interface import SplitName
from severa.tasks.examples import Example

_ATTACKED_EXAMPLES = 20
"""How many training inputs the attack tries, beside those that it generates."""
_SCORED_TASKS = 50
_FEEDBACK_TASKS = 12
"""How many training tasks are played to show a planner where a candidate fails."""


class SearchLoop:
    """Judges the candidates of any number of planners, and keeps every attempt.

    Args:
        problem: The spec and its training data.
        validation: The examples on which proved candidates are compared. No planner sees them.
        models: The language models that were given, by the name of their model method.
        dafny: The verifier.
        fit: Fits a proved candidate's parameters and networks.
        tuner: Tunes a proved candidate's language models, if there is a recipe.
        cache: Dafny's earlier verdicts.
        workers: How many runs of a candidate are under way at once.
    """

    def __init__(
        self,
        problem: SynthesisProblem,
        validation: Sequence[Example],
        models: Mapping[str, Model],
        dafny: Dafny,
        *,
        fit: Fitter,
        tuner: CandidateTuner | None = None,
        cache: VerdictCache | None = None,
        workers: int = 1,
    ) -> None:
        self.problem = problem
        self.tuner = tuner
        self.attempts: list[SearchAttempt] = []
        """Complete up to the last finished candidate, so it can be used after an interruption."""
        self.stopped = ""
        """The limit on calls or tokens that ended the search, if one did."""
        self._validation = validation
        self._models = models
        self._dafny = dafny
        self._fit = fit
        self._cache = cache
        self._workers = workers
        self._spec_is_proved = False
        # Both by the candidate's text.
        self._responsiveness: dict[str, float] = {}
        self._training_scores: dict[str, Scores | None] = {}

    # The loop

    def consult(self, planner: Planner, budget: int) -> None:
        """Try a planner's candidates, round after round, until it has no more or `budget` of them have been tried."""
        while budget > 0 and not self.stopped:
            candidates = planner.propose(self.problem, tuple(self.attempts))[:budget]
            if not candidates:
                break
            self._try_round(candidates)
            budget -= len(candidates)

    def try_own_body(self) -> None:
        """Judge the body that the spec's agent already has, as the only candidate."""
        candidate = SearchCandidate("", USER, summary="the agent's own body")
        attempt = SearchAttempt(candidate, "not proved", program=self.problem.spec)
        self._record(self._judge(attempt, self._prove_spec()))

    def check_spec(self) -> None:
        """Raise `NoProgramError` if the spec's own functions and lemmas cannot be proved, as then no candidate can."""
        if self._spec_is_proved:
            return
        verdict = self._prove_spec()
        if not verdict.proved:
            raise NoProgramError(f"Dafny does not accept the spec itself:\n{render(verdict.diagnostics)}")
        self._spec_is_proved = True

    def best(self) -> SearchAttempt | None:
        """The proved attempt that would be chosen now."""
        return pool.best(self.attempts, self._responsiveness_of)

    def _try_round(self, candidates: Sequence[SearchCandidate]) -> None:
        """Judge one round's candidates. A text that has been seen before gets the verdict that it got then."""
        judged = {attempt.candidate.text: attempt for attempt in self.attempts if attempt.candidate.text}
        attempts = [self._admit(candidate) for candidate in candidates]
        new_programs = {
            attempt.candidate.text: attempt.program
            for attempt in attempts
            if attempt.program and attempt.candidate.text not in judged
        }
        # Dafny starts slowly, so it is given the whole round at once.
        verdicts = dict(zip(new_programs, self._prove(list(new_programs.values())), strict=True))
        for attempt in attempts:
            text = attempt.candidate.text
            if text in verdicts:
                judged[text] = self._judge(attempt, verdicts.pop(text))
            self._record(replace(judged.get(text, attempt), candidate=attempt.candidate))
        if not any(attempt.proved for attempt in self.attempts):
            self.check_spec()  # the failures may be the spec's own

    def _record(self, attempt: SearchAttempt) -> None:
        self.attempts.append(attempt)
        if attempt.scores:
            detail = f"held-out {attempt.scores.loss_name} {attempt.scores.loss:.4g}"
        else:
            detail = next((error.message for error in attempt.diagnostics if error.severity == "error"), "")
        parts = [f"candidate {len(self.attempts)}: {attempt.verdict}", detail[:100], attempt.candidate.summary[:160]]
        log.info("; ".join(part for part in parts if part))

    # The stages

    def _admit(self, candidate: SearchCandidate) -> SearchAttempt:
        """An attempt that has a `program` if the candidate may go to Dafny."""
        if candidate.failure:
            return SearchAttempt(candidate, "no program", (Diagnostic("no-program", candidate.failure, NOWHERE),))
        try:
            return SearchAttempt(candidate, "not proved", program=admit(self.problem.spec, candidate.text))
        except SourceError as error:
            return SearchAttempt(candidate, "refused", error.diagnostics)

    def _prove(self, programs: Sequence[Program]) -> list[Verdict]:
        """Dafny's verdicts, in the order of the programs."""

        def is_refuted(index: int) -> bool:
            return refutation(programs[index], self.problem.folder) is not None

        with closing(prove_all(programs, self._dafny, cache=self._cache, refuted=is_refuted)) as verdicts:
            return [verdict for _, verdict in sorted(verdicts)]

    def _prove_spec(self) -> Verdict:
        [verdict] = self._prove([self.problem.spec])
        # A candidate that crashes Dafny costs only itself. If the spec does, the search cannot go on.
        if verdict.outcome is ProofOutcome.TOOL_FAILURE:
            raise DafnyError(f"Dafny failed:\n{render(verdict.diagnostics)}")
        return verdict

    def _judge(self, attempt: SearchAttempt, verdict: Verdict) -> SearchAttempt:
        """Take an admitted attempt from Dafny's verdict through the remaining stages."""
        program = attempt.program
        assert program is not None
        attempt = replace(attempt, verdict=verdict.outcome.value, diagnostics=verdict.diagnostics, proof=verdict.proof)
        if not verdict.proved:
            return self._with_counterexample(attempt, program)
        try:
            breach = self._attack(program)
            return _refuted(attempt, breach) if breach else self._learn_and_validate(attempt, program)
        except LimitError as error:
            return _refuted(attempt, str(error))

    def _with_counterexample(self, attempt: SearchAttempt, program: Program) -> SearchAttempt:
        problem = self.problem
        found = find_counterexample(program, folder=problem.folder, failed=attempt.diagnostics, seed=problem.seed)
        if found is None:
            return attempt
        return replace(attempt, diagnostics=(found.diagnostic(), *attempt.diagnostics))

    def _attack(self, program: Program) -> str:
        """How adversarial models made a proved program fail, or the empty string."""
        machine = Machine(program, self.problem.folder)
        machine.compiler.routine(machine.method().name)  # a limit of the compiler's is met here, and not in a run
        known_inputs = [example.inputs for example in self.problem.train[:_ATTACKED_EXAMPLES]]
        breach = attack(machine, known_inputs, seed=self.problem.seed)
        return str(breach) if breach else ""

    def _learn_and_validate(self, attempt: SearchAttempt, program: Program) -> SearchAttempt:
        """Fit, tune and score a proved attempt. It is refuted if it breaks a contract, or fails on every example."""
        attempt = replace(attempt, weights=self.fit(program, attempt.candidate.weights, self.problem.train))
        if self.tuner:
            attempt = replace(attempt, tuned=self.tuner.tune(attempt))
        scores = self._score(attempt, self._validation, "validation")

        failures = [rollout for rollout in scores.trials if rollout.error] if scores else []
        if scores and failures:
            worst = next((rollout for rollout in failures if rollout.breaches), failures[0])
            message = f"on line {worst.example.line} of the data, {worst.error}"
            if scores.violations or scores.errors == scores.examples:
                return _refuted(attempt, message)
            log.info(f"warning: {message}")
        if (scores and scores.violations) or (attempt.tuned and attempt.tuned.violations):
            return _refuted(attempt, "it broke a contract in an episode, or while it was tuned")
        return replace(attempt, scores=scores)

    # Running a proved candidate. The delivery and the planner model use these too.

    def can_run(self, program: Program) -> bool:
        """Whether every language model that the agent calls was given."""
        called = [model for _, model in Machine(program).sites().values()]
        return all(model.name in self._models or model.setting("model") != "llm" for model in called)

    def fit(self, program: Program, start: Weights, examples: Sequence[Example]) -> Weights:
        """The weights after fitting; or `start`, if the program cannot be run or the budget runs out."""
        problem = self.problem
        if examples and problem.loss and self.can_run(program):
            with self._stopping_when_spent():
                return self._fit(
                    program,
                    examples,
                    problem.loss,
                    start,
                    folder=problem.folder,
                    seed=problem.seed,
                    models=self._models,
                )
        return start

    def score(
        self, attempt: SearchAttempt, examples: Sequence[Example], split: SplitName | None = None
    ) -> Scores | None:
        """Score on the examples, or on that split of the environment. None if there is neither, or it cannot run."""
        try:
            return self._score(attempt, examples, split)
        except LimitError as error:
            log.info(f"warning: the agent could not be scored: {error}")
            return None

    def training_scores(self, attempt: SearchAttempt, examples: Sequence[Example]) -> Scores | None:
        """Score on training examples or tasks, once for each candidate, to show a planner where it fails."""
        text = attempt.candidate.text
        if text not in self._training_scores:
            self._training_scores[text] = self.score(attempt, examples, "train")
        return self._training_scores[text]

    def _score(self, attempt: SearchAttempt, examples: Sequence[Example], split: SplitName | None) -> Scores | None:
        problem, program = self.problem, attempt.program
        if program is None or not self.can_run(program):
            return None
        machine = Machine(program, problem.folder)
        if self.tuner and attempt.tuned:
            models = self.tuner.agent(attempt).models
        else:
            models = with_weights(program, self._models, attempt.weights)
        with self._stopping_when_spent():
            if examples and problem.loss:
                return score_on_examples(machine, models, scored_sample(examples), problem.loss, self._workers)
            if problem.environment and split:
                tasks = problem.environment.tasks(split)[: _FEEDBACK_TASKS if split == "train" else _SCORED_TASKS]
                if tasks:
                    return score_on_tasks(machine, models, problem.environment, tasks, self._workers)
        return None

    def _responsiveness_of(self, attempt: SearchAttempt) -> float:
        assert attempt.program is not None
        text = attempt.candidate.text
        if text not in self._responsiveness:
            machine = Machine(attempt.program, self.problem.folder)
            self._responsiveness[text] = measure_responsiveness(machine, self.problem.seed)
        return self._responsiveness[text]

    @contextmanager
    def _stopping_when_spent(self) -> Iterator[None]:
        """A spent budget leaves the block and ends the search, which still delivers what it has."""
        try:
            yield
        except BudgetSpent as spent:
            self.stopped = str(spent)


def _refuted(attempt: SearchAttempt, message: str) -> SearchAttempt:
    return replace(attempt, verdict="refuted", diagnostics=(Diagnostic("refuted", message, NOWHERE),))
