"""What the search loop and its planners say to each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from severa.lang.program import Program
from severa.lang.source import Diagnostic
from severa.learn.method import TuningResult
from severa.models.numeric.weights import Weights
from severa.progress import log
from severa.proof.verdicts import Proved
from severa.rollouts.metrics import Scores
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Example
from severa.tasks.losses import Loss


@dataclass(frozen=True)
class SynthesisProblem:
    """A spec and its data. Planners learn from `train`; the loop chooses on `validation`, which they never see."""

    spec: Program
    folder: Path
    """Where the spec is, and so where its externs may be."""
    train: Sequence[Example]
    loss: Loss | None
    seed: int
    progress: Callable[[str], None] = log.info
    environment: Environment | None = None
    """Where candidates are scored, if there are no examples."""


@dataclass(frozen=True)
class SearchCandidate:
    """A planner's proposal: untrusted text that adds declarations and the agent's body to the spec."""

    text: str
    planner: str
    summary: str = ""
    """One line for people, such as the formula."""
    weights: Weights = field(default_factory=dict)
    """Where fitting starts."""
    rank: float = 0.0
    """The planner's own preference, lower first. It decides between candidates that held-out data cannot tell apart."""
    reply: str = ""
    """All that a language model said, if one wrote it."""
    failure: str = ""
    """Why there is no text."""
    bounds: str = ""
    """What a formula's bounds are proved of, if it has any: the `formula` itself, or a `clamp` around it."""
    clamp: Callable[[Weights, Sequence[Example]], float] | None = field(default=None, compare=False)
    """The share of some examples on which that clamp changes a result."""


@dataclass(frozen=True)
class FormulaCandidate(SearchCandidate):
    """A candidate whose summary is a formula, and so shows constants that fitting changes."""

    wording: Callable[[Weights], str] = field(kw_only=True, compare=False)
    """The summary under any weights."""


@dataclass(frozen=True)
class SearchAttempt:
    """A candidate and what became of it."""

    candidate: SearchCandidate
    verdict: str
    """One of: no program, refused, an `Outcome` of Dafny's, or refuted (proved, but it failed when it was run)."""
    diagnostics: tuple[Diagnostic, ...] = ()
    program: Program | None = None
    weights: Weights = field(default_factory=dict)
    scores: Scores | None = None
    """On the validation examples, after learning."""
    proof: Proved | None = None
    tuned: TuningResult | None = None

    @property
    def proved(self) -> bool:
        return self.verdict == "proved"


class Planner(Protocol):
    name: str

    def propose(self, problem: SynthesisProblem, attempts: Sequence[SearchAttempt]) -> Sequence[SearchCandidate]:
        """The next round's candidates, given all attempts so far. None ends this planner's turn."""

    def explain(self) -> str:
        """Why it found nothing (more), in words that help the spec's author; or the empty string."""


def with_fitted_summary(attempt: SearchAttempt) -> SearchAttempt:
    """The attempt, with a summary that shows the constants in its own `weights`."""
    candidate = attempt.candidate
    if not isinstance(candidate, FormulaCandidate):
        return attempt
    return replace(attempt, candidate=replace(candidate, summary=candidate.wording(attempt.weights)))


Problem = SynthesisProblem  # MOVED
Candidate = SearchCandidate  # MOVED
Attempt = SearchAttempt  # MOVED
