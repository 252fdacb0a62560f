"""`severa.train` and `severa.prune_weights`: learning, with what it needs of the other features."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.api.loading import load
from severa.errors import explaining_exhaustion
from severa.first_error.mistakes import open_finder
from severa.learn.method import Recipe, TrainingJob, TuningResult
from severa.learn.prune_weights.bundles import PruningRequest, prune_bundle
from severa.learn.prune_weights.report import Pruning
from severa.learn.prune_weights.settings import Sparsity, WeightPruningSettings
from severa.learn.tuning import Training, TrainingRequest, run_method, train_bundle
from severa.models.registry import ModelSource
from severa.progress import Progress, reporting
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split

Place = str | os.PathLike[str]


@explaining_exhaustion()
def train(
    agent: Place,
    recipe: Place,
    out: Place | None = None,
    *,
    data: Place | None = None,
    environment: str | None = None,
    models: Mapping[str, ModelSource] | None = None,
    overrides: Sequence[str] = (),
    replace: bool = False,
    seed: int = 0,
    restart: bool = False,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Training:
    """Tune an agent as a recipe says, and write the best checkpoint as a bundle with the same proof.

    Checkpoints and metrics go in `OUT.training`, and the same call resumes from there.

    Args:
        agent: A bundle, or a `.dfy` program, which is proved first.
        recipe: A TOML file, or the name of a shipped recipe.
        out: The bundle to write; by default `out/NAME-tuned`.
        data: Examples in place of the spec's, or an environment's files.
        environment: An environment in place of the spec's.
        models: A MODEL or a callable for each model method, by name. They override the recipe's and the bundle's.
        overrides: Changes to the recipe, each `KEY=VALUE` or `TABLE.KEY=VALUE`.
        replace: Write over another agent in `out`, or over what another run learnt there.
        seed: Seeds the order of the tasks, the sampling and new adapters.
        restart: Discard an earlier run's checkpoint, and what it learnt.
        ray: The address of a Ray cluster, for the recipes that learn prompts.
        progress: Is called with each progress message.
    """
    request = TrainingRequest(
        agent=Path(agent),
        recipe=Path(recipe),
        out=None if out is None else Path(out),
        data=Path(data) if data else None,
        environment=environment,
        models=models or {},
        overrides=overrides,
        replace=replace,
        seed=seed,
        restart=restart,
        ray=ray,
    )
    with reporting(progress):
        return train_bundle(request, open_finder, load)


def tune(
    agent: Agent,
    recipe: Recipe,
    material: Split | Environment,
    workspace: Path,
    *,
    seed: int = 0,
    restart: bool = False,
    ray: str | None = None,
    trained: Path | None = None,
    sources: Sequence[Path] = (),
) -> TuningResult:
    """Tune a loaded agent and write no bundle, as the search does with its candidates.

    New adapters lie in the folder `workspace`. `TrainingJob` explains the other arguments.
    """
    job = TrainingJob(
        agent,
        material,
        workspace,
        seed=seed,
        restart=restart,
        ray=ray,
        trained=trained,
        sources=sources,
        open_finder=open_finder,
    )
    return run_method(job, recipe)


@explaining_exhaustion()
def prune_weights(
    agent: Place,
    out: Place | None = None,
    *,
    sparsity: str | float = 0.5,
    data: Place | None = None,
    environment: str | None = None,
    models: Mapping[str, ModelSource] | None = None,
    only: str | None = None,
    replace: bool = False,
    seed: int = 0,
    cache: bool = True,
    progress: Progress | None = None,
    **settings: Any,
) -> Pruning:
    """Sparsify an agent's `hf:` model, and write a bundle with the same proof that holds it.

    Args:
        agent: A bundle, or a `.dfy` program, which is proved first.
        out: The bundle to write; by default `out/NAME-pruned`.
        sparsity: The share of the weights to zero, or a pattern such as `"2:4"`.
        data: Examples in place of the spec's, or an environment's files.
        environment: An environment in place of the spec's.
        models: A MODEL or a callable for each model method, by name. They override the bundle's.
        only: The model method whose model is pruned, if the agent has several.
        replace: Write over another agent in `out`, or over what was learnt or pruned there in another way.
        seed: Seeds the order of the problems, and the sampling.
        cache: Reuse and keep rollouts and their scores on disk.
        progress: Is called with each progress message.
        settings: The command's other options, such as `solver="wanda"`, `weighted=False` or `pairs=32`.
    """
    request = PruningRequest(
        agent=Path(agent),
        out=None if out is None else Path(out),
        sparsity=Sparsity.read(sparsity),
        settings=WeightPruningSettings.from_options(settings),
        data=Path(data) if data else None,
        environment=environment,
        models=models or {},
        only=only,
        replace=replace,
        seed=seed,
        cache=cache,
    )
    with reporting(progress):
        return prune_bundle(request, load)
