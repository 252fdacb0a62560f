"""What the search needs of the other features. It imports none of them, and `severa.api.synthesis` hands them in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from severa.agents.agent import Agent
from severa.lang.program import Program
from severa.lang.source import Diagnostic
from severa.models.local.adapters import Adapters
from severa.models.numeric import Weights
from severa.models.prompting.playbooks import Playbooks
from severa.models.registry import ModelSource
from severa.rollouts.first_errors import FirstErrorFinder
from severa.runtime.model import Model
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Example, Split
from severa.tasks.losses import Loss


class Fitter(Protocol):
    """Fits the parameters and networks of a proved program."""

    def __call__(
        self,
        program: Program,
        examples: Sequence[Example],
        loss: Loss,
        start: Weights,
        *,
        folder: Path,
        seed: int,
        models: Mapping[str, Model],
    ) -> Weights:
        """Return weights that do at least as well on the examples as `start`."""


class TuningOutcome(Protocol):
    """What tuning made of one candidate."""

    @property
    def models(self) -> Mapping[str, str]:
        """The base model, for each model method that was given it."""

    @property
    def adapters(self) -> Adapters: ...

    @property
    def playbooks(self) -> Playbooks: ...

    @property
    def violations(self) -> int:
        """How many runs broke a contract while it was tuned."""

    @property
    def before(self) -> Mapping[str, Mapping[str, float]]:
        """The metrics at the start, by the part of the data."""

    @property
    def after(self) -> Mapping[str, Mapping[str, float]]:
        """The metrics of the best checkpoint, by the part of the data."""

    @property
    def steps(self) -> int: ...

    @property
    def best_step(self) -> int: ...

    def saving(self, part: str) -> str:
        """How the length of reasoning changed, as the end of a line."""

    def to_json(self) -> dict[str, Any]: ...

    def history(self) -> dict[str, Any]:
        """Its entry in a bundle's history."""


class Tuner(Protocol):
    """A recipe that has been read, and can be applied to any proved candidate."""

    @property
    def model(self) -> str:
        """The MODEL that the recipe names for the spec's language models, or the empty string."""

    @property
    def learns_prompts(self) -> bool:
        """Whether it changes prompts, as any model allows, and not the weights of a local model."""

    def trace_files(self) -> list[Path]:
        """The files of traces that it learns from."""

    def input_files(self, folder: Path) -> Iterable[Path]:
        """All the files that it reads, for a spec in `folder`."""

    def tune(
        self,
        agent: Agent,
        material: Split | Environment,
        workspace: Path,
        *,
        seed: int,
        trained: Path | None,
        sources: Sequence[Path],
    ) -> TuningOutcome:
        """Tune an agent, with its checkpoints in `workspace`. `CandidateTuner` explains `trained` and `sources`."""


class SpecAuditor(Protocol):
    """The quick checks of a spec itself."""

    def __call__(
        self, spec: Program, folder: Path, examples: Sequence[Example], seed: int, /, *, data: Path | None
    ) -> Sequence[Diagnostic]:
        """Return errors and warnings. `data` is the file of the examples."""


@dataclass(frozen=True)
class SearchServices:
    """The other features, as the search uses them."""

    fit: Fitter
    open_tuner: Callable[[Path], Tuner]
    """Reads a recipe."""
    find_first_error: FirstErrorFinder
    """Explains a failed run to a planner model."""
    audit_spec: SpecAuditor
    load: Callable[[Path, Mapping[str, ModelSource]], Agent]
    """Opens the bundle that was written."""
