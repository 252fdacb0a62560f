"""What the search loop and its planners say to each other: a problem, candidates, and what became of each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

from severa.lang.program import Program
from severa.lang.source import Diagnostic
from severa.models.numeric import Weights
from severa.proof.verdicts import Proved
from severa.rollouts.metrics import Scores
from severa.search.services import TuningOutcome
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

LLM_PLANNER = "llm"
"""The `planner` of a candidate that a language model wrote."""
USER = "user"
"""The `planner` of the body that the spec's agent already had."""

AttemptVerdict = Literal["no program", "refused", "tool failure", "gave up", "not proved", "refuted", "proved"]
"""How far a candidate got. Admission can find `no program` or have it `refused`, and the next three and `proved` are
Dafny's. One that is `refuted` was proved, but failed when it was run."""


@dataclass(frozen=True)
class SynthesisProblem:
    """A spec and its data. Planners learn from `train`; the loop chooses on validation examples that they never see."""

    spec: Program
    folder: Path
    """Where the spec is, and so where its externs may be."""
    train: Sequence[Example]
    loss: Loss | None
    """None if there are no examples."""
    seed: int
    environment: Environment | None = None
    """Where candidates are scored, if there are no examples."""


@dataclass(frozen=True)
class SearchCandidate:
    """A planner's proposal: untrusted text that adds declarations and the agent's body to the spec."""

    text: str
    planner: str
    """The `name` of the planner that proposed it."""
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
    """Gives the share of some examples on which that clamp changes a result."""

    @property
    def written_by_model(self) -> bool:
        return self.planner == LLM_PLANNER

    def with_summary_for(self, weights: Weights) -> SearchCandidate:
        """The candidate with a summary that is true of it under these weights."""
        return self


@dataclass(frozen=True)
class FormulaCandidate(SearchCandidate):
    """A candidate whose summary is a formula, and so shows constants that fitting changes."""

    wording: Callable[[Weights], str] = field(kw_only=True, compare=False)
    """Gives the summary under any weights."""

    def with_summary_for(self, weights: Weights) -> SearchCandidate:
        return replace(self, summary=self.wording(weights))


@dataclass(frozen=True)
class SearchAttempt:
    """A candidate and what became of it."""

    candidate: SearchCandidate
    verdict: AttemptVerdict
    diagnostics: tuple[Diagnostic, ...] = ()
    """Why it failed. A counterexample, if one was found, comes first."""
    program: Program | None = None
    """The spec with the candidate, once that is admitted."""
    weights: Weights = field(default_factory=dict)
    """After fitting."""
    scores: Scores | None = None
    """On the validation examples or tasks, after fitting and tuning."""
    proof: Proved | None = None
    tuned: TuningOutcome | None = None

    @property
    def proved(self) -> bool:
        """Whether Dafny proved it, and it did not fail when it was run."""
        return self.verdict == "proved"


class Planner(Protocol):
    """The synthesiser of the CEGIS loop. It needs no trust."""

    name: str

    def propose(self, problem: SynthesisProblem, attempts: Sequence[SearchAttempt]) -> Sequence[SearchCandidate]:
        """The next round's candidates, given all attempts so far. With none, this planner's turn ends."""

    def explain(self) -> str:
        """Why it found nothing (more), in words that help the spec's author; or the empty string."""
