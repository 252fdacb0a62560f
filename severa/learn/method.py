"""The interface of a training method: the recipe that it reads, the job that it is given, and the result it returns.

To add a method, subclass `Recipe` and `TrainingMethod` in a new module, and add a line to `recipes.METHODS`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from severa.agents.agent import Agent
from severa.learn.metrics import MetricValues, violations_note
from severa.learn.policy.sites import language_sites
from severa.models.local.adapters import Adapters
from severa.models.prompting.playbooks import Playbooks
from severa.progress import log
from severa.rollouts.first_errors import FinderOpener
from severa.runtime.machine import Machine
from severa.settings import SettingsModel
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split

Learns = Literal["weights", "prompts"]


class Recipe(SettingsModel):
    """The settings that every recipe has. A method's own recipe may declare them again, with its defaults."""

    model: str = Field(default="", description="A MODEL, for the model methods that are tuned.")
    steps: int = Field(default=1, description="How many steps to train for.")


@dataclass(frozen=True)
class TrainingJob:
    """What a training method is given, besides its recipe."""

    agent: Agent
    material: Split | Environment
    """The examples, or the environment, to learn from."""
    workspace: Path
    """The folder for checkpoints and metrics. The same job resumes from there, unless it is to `restart`."""
    seed: int
    restart: bool
    ray: str | None = None
    """The address of a Ray cluster on which to run the agent."""
    trained: Path | None = None
    """A bundle with what an earlier run learnt. This job will replace it, so it must be that run, resumed."""
    sources: Sequence[Path] = ()
    """The files of the agent and its material. The workspace is no more readable than they are."""
    open_finder: FinderOpener | None = None
    """Opens what finds a rollout's first error, for a method that shows it to a model."""


@dataclass(frozen=True)
class TuningResult:
    """What a training method learnt, and how the agent scored before and after."""

    models: Mapping[str, str]
    """The base model, for each model method that was given it."""
    adapters: Adapters
    """Those of the best checkpoint, or the agent's own if no checkpoint beat them."""
    before: Mapping[str, MetricValues]
    after: Mapping[str, MetricValues]
    """Metrics by the part of the data: `validation`, which chose the checkpoint, and `test`, which chose nothing."""
    steps: int
    updates: int
    """How many of the steps changed anything."""
    best_step: int
    """0 if no checkpoint beat the start."""
    violations: int
    stopped: str
    """Why training ended early, if it did."""
    notes: Sequence[str]
    metrics: Sequence[Mapping[str, Any]]
    """The lines of the metrics file."""
    settings: Mapping[str, Any]
    """The method, the seed and the recipe, as JSON."""
    leads: bool = True
    """False in all but the first of several processes. They write nothing."""
    playbooks: Playbooks = field(default_factory=dict)
    """Those of the best checkpoint, or the agent's own."""
    learns: Learns = "weights"
    """What the method changes."""
    stages: Mapping[str, Mapping[str, MetricValues]] = field(default_factory=dict)
    """Metrics like `before`, at the end of each stage, for a method that reports them."""

    def to_json(self) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return {
            "models": dict(self.models),
            "adapters": {site: adapter.to_json()["folder"] for site, adapter in self.adapters.items()},
            "playbooks": {site: playbook.text for site, playbook in self.playbooks.items()},
            "before": self.before,
            "after": self.after,
            "steps": self.steps,
            "updates": self.updates,
            "best_step": self.best_step,
            "violations": self.violations,
            "stopped": self.stopped,
            "notes": self.remarks(),
            "stages": [{"name": name, **metrics} for name, metrics in self.stages.items()],
        }

    def history(self) -> dict[str, Any]:
        """The entry that this run adds to `training` in a bundle's history."""
        return {**self.settings, **self.to_json(), "metrics": list(self.metrics)}

    def saving(self, part: str) -> str:
        """Say how the length of reasoning changed, as the end of a line. Empty if it was not counted."""
        before = self.before[part].get("reasoning_tokens", 0)
        after = self.after[part].get("reasoning_tokens", 0)
        return f"; reasoning {after / before - 1:+.0%}" if before else ""

    def remarks(self) -> list[str]:
        """The run's notes, and what else a user should know of its result."""
        remarks = list(self.notes)
        final = self.after["validation"]
        if not self.best_step:
            remarks.append(f"no checkpoint beat the start on validation, so the {self.learns} are as they were")
        if "score_with_writes" in final and final["score_with_writes"] <= final["do_nothing_with_writes"]:
            remarks.append("on tasks that need a write, the agent is no better than one that does nothing")
        if self.violations:
            remarks.append(violations_note(self.violations))
        return remarks


AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


class TrainingMethod(ABC, Generic[AnyRecipe]):
    """A way to make an agent better at its task without changing its program.

    Its module is imported whenever a recipe is read, so heavy libraries are imported in `run`.
    """

    name: ClassVar[str]
    """What a recipe writes as its `method`."""
    recipe_type: type[AnyRecipe]
    learns: ClassVar[Learns]
    sites_key: ClassVar[str | None] = None
    """The recipe's key that lists the call sites to tune, if it has one."""
    uses_ray: ClassVar[bool] = False
    """Whether it can run the agent on the cluster `job.ray`."""

    @abstractmethod
    def run(self, job: TrainingJob, recipe: AnyRecipe) -> TuningResult:
        """Train the job's agent, in the job's workspace. The caller writes the bundle."""

    def sites(self, machine: Machine, recipe: AnyRecipe) -> dict[str, str]:
        """The call sites that the recipe tunes, each with its model method."""
        if self.sites_key is None:
            return language_sites(machine)
        return language_sites(machine, attrgetter(self.sites_key)(recipe), self.sites_key)

    def trace_files(self, recipe: AnyRecipe) -> list[Path]:
        """The files of traces that the recipe learns from, besides the job's material."""
        return []


@contextmanager
def silenced(silent: bool) -> Iterator[None]:
    """Drop a block's progress messages if `silent`, as all but the first of several processes do."""
    if not silent or log.disabled:
        yield
        return
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False
