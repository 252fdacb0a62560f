"""What every method of training is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from severa.agents.agent import Agent
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split


@dataclass(frozen=True)
class Job:
    agent: Agent
    material: Split | Environment
    workspace: Path
    """Holds the checkpoints and the metrics. The same job resumes from there, unless it is to `restart`."""
    seed: int
    restart: bool
    progress: Callable[[str], None]
    ray: str | None = None
    """The address of a Ray cluster, for `open_pool`."""
    trained: Path | None = None
    """A bundle with what an earlier run learnt. This job will replace it, so it must be that run, resumed."""
    sources: Sequence[Path] = ()
    """The files of the agent and its material. The workspace is no more readable than they are."""
