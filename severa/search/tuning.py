"""`synthesize --recipe`: tunes the candidates that survive, so that they are compared as they will be used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from severa.agents.agent import Agent
from severa.agents.bundle import Bundle
from severa.api.training import tune
from severa.learn.method import Recipe, TuningResult
from severa.models.registry import ModelOptions, ModelSource
from severa.runtime.machine import Machine
from severa.search.pool import WRITTEN_BY_MODEL
from severa.search.problem import SearchAttempt, SynthesisProblem
from severa.store import digest
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split


@dataclass
class Tuner:
    problem: SynthesisProblem
    recipe: Recipe
    material: Split | Environment
    sources: Mapping[str, ModelSource]
    options: ModelOptions
    workspace: Path
    """Holds a folder of checkpoints for each candidate, from which a repeated search resumes."""
    trained: Path | None = None
    """A bundle with what an earlier search learnt. This one will replace it, so it may only resume."""
    quoted: Sequence[Path] = ()
    """The files of the spec and its material. No checkpoint is more readable than they are."""
    _planners: set[str] = field(default_factory=set)

    def tune(self, attempt: SearchAttempt) -> TuningResult | None:
        """A built-in planner's candidates differ only in their fallbacks, so only its first is worth the time."""
        assert attempt.program is not None
        problem, planner = self.problem, attempt.candidate.planner
        asks = any(model.setting("model") == "llm" for _, model in Machine(attempt.program).sites().values())
        if not asks or (planner in self._planners and planner != WRITTEN_BY_MODEL):
            return None
        self._planners.add(planner)
        problem.progress("tuning a proved candidate")
        folder = self.workspace / digest(attempt.candidate.text)[:12]
        agent, seed, progress = self.agent(attempt), problem.seed, problem.progress
        return tune(
            agent,
            self.recipe,
            self.material,
            folder,
            seed=seed,
            trained=self.trained,
            sources=self.quoted,
            progress=progress,
        )

    def agent(self, attempt: SearchAttempt) -> Agent:
        """A proved attempt, with its adapters and playbooks if it has been tuned."""
        assert attempt.proof is not None
        bundle = Bundle(attempt.proof, attempt.weights, {})
        if attempt.tuned:
            bundle = replace(bundle, adapters=attempt.tuned.adapters, playbooks=attempt.tuned.playbooks)
        return Agent(bundle, self.problem.folder, self.sources, self.options)
