"""`synthesize --recipe`: tunes the proved candidates, so that they are compared as they will be used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from severa.agents.agent import Agent
from severa.agents.bundle import Bundle
from severa.models.meter import ModelOptions
from severa.models.registry import ModelSource
from severa.progress import log
from severa.runtime.machine import Machine
from severa.search.problem import SearchAttempt, SynthesisProblem
from severa.search.services import Tuner, TuningOutcome
from severa.store import digest
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split


@dataclass
class CandidateTuner:
    """Decides which of a search's candidates are worth tuning, and makes an agent of each for the recipe."""

    tuner: Tuner
    problem: SynthesisProblem
    material: Split | Environment
    models: Mapping[str, ModelSource]
    options: ModelOptions
    workspace: Path
    """Holds a folder of checkpoints for each candidate, from which a repeated search resumes."""
    trained: Path | None = None
    """A bundle with what an earlier search learnt. This one will replace it, so it may only resume."""
    sources: Sequence[Path] = ()
    """The files of the spec and its material. No checkpoint is more readable than they are."""
    _tuned_planners: set[str] = field(default_factory=set)

    def tune(self, attempt: SearchAttempt) -> TuningOutcome | None:
        """Tune a proved attempt. None if it asks no language model, or is not worth the time."""
        assert attempt.program is not None
        candidate = attempt.candidate
        sites = Machine(attempt.program).sites().values()
        if not any(model.setting("model") == "llm" for _, model in sites):
            return None
        # A built-in planner's candidates differ only in their fallbacks, so only its first is tuned.
        if candidate.planner in self._tuned_planners and not candidate.written_by_model:
            return None
        self._tuned_planners.add(candidate.planner)
        log.info("tuning a proved candidate")
        return self.tuner.tune(
            self.agent(attempt),
            self.material,
            self.workspace / digest(candidate.text)[:12],
            seed=self.problem.seed,
            trained=self.trained,
            sources=self.sources,
        )

    def agent(self, attempt: SearchAttempt) -> Agent:
        """A proved attempt as an agent, with its adapters and playbooks if it has been tuned."""
        assert attempt.proof is not None
        bundle = Bundle(attempt.proof, attempt.weights, {})
        if attempt.tuned:
            bundle = replace(bundle, adapters=attempt.tuned.adapters, playbooks=attempt.tuned.playbooks)
        return Agent(bundle, self.problem.folder, self.models, self.options)
