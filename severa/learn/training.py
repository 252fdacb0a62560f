"""`severa train`: from an agent and a recipe to a new bundle with the same proof."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from severa.agents.agent import Agent, open_bundle
from severa.agents.bundle import TEST_ROWS, check_destination, read_history
from severa.confidence.loading import unable
from severa.errors import DataError, UsageError, explaining_exhaustion
from severa.learn.job import Job
from severa.learn.policy.sites import language_sites
from severa.learn.prompts.settings import PromptRecipe
from severa.learn.prompts.start import learn_prompts
from severa.learn.recipes import Recipe, read_recipe
from severa.learn.rl.start import tune_adapters
from severa.learn.shorten.settings import ShortenRecipe
from severa.learn.shorten.start import shorten
from severa.learn.successors import Successor, default_destination
from severa.learn.tuned import Training, Tuned
from severa.learn.workspace import METRICS
from severa.models.registry import ModelOptions, ModelSource
from severa.proof.files import is_bundle
from severa.runtime.machine import Machine
from severa.tasks.environments.interface import Environment
from severa.tasks.environments.registry import environment_name, open_environment
from severa.tasks.examples import Split, data_file, read_examples
from severa.tasks.inputs import agent_inputs, model_inputs
from severa.tasks.parts import admitted_examples, split_for

Progress = Callable[[str], None]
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
    progress: Progress = lambda message: None,
) -> Training:
    """Tune a bundle, or a `.dfy` program, as the recipe says, and write the best checkpoint to the folder `out`.

    Each override is `KEY=VALUE`. Checkpoints and metrics go in `OUT.training`, and the same call resumes from there.
    Another agent in `out`, or what another run learnt there, is written over only with `replace`.
    """
    if seed < 0:
        raise UsageError("the seed must be 0 or more")
    path, settings = Path(agent), read_recipe(Path(recipe), overrides)
    target = Path(out) if out is not None else default_destination(path, "tuned")
    check_destination(target)
    if os.environ.get("RANK", "0") != "0":
        progress = _say_nothing
    progress(f"{'opening' if is_bundle(path) else 'proving'} {path}")
    bundle, folder = open_bundle(path)
    sources = {**recipe_models(Machine(bundle.program, folder), settings), **(models or {})}
    loaded = Agent(bundle, folder, sources, ModelOptions(seed))
    history = read_history(folder, bundle.manifest)
    material, name = open_material(loaded, data, environment, progress)
    rows = Path(data) if data else None
    successor = Successor.plan(
        target, path, loaded, material, name, rows, replace=replace, traces=recipe_traces(settings)
    )
    destination, workspace = successor.destination, successor.destination.workspace
    used = [rows, *recipe_inputs(Path(recipe), settings, folder)]
    if not (replace and target.resolve() == folder.resolve()):  # a bundle can be trained in place, if the user says so
        used += agent_inputs(path, loaded, name)
    # With a checkpoint there, it is that which tells whether this is the run that trained the old bundle.
    retrains, trained = restart or workspace.exists(), target if destination.trained() else None
    destination.check(used, retrains=retrains)
    for note in loaded.stale_copies:
        progress(f"warning: {note}")
    job = Job(loaded, material, workspace, seed, restart, progress, ray, trained, destination.origins.quoted)
    tuned = _run(job, settings)
    if tuned.leads:
        destination.check(retrains=retrains)
        history["training"] = [*history.get("training", ()), {**tuned.history(), "environment": name}]
        parts = {"scores": tuned.after, "adapters": tuned.adapters, "playbooks": tuned.playbooks}
        successor.write(history, tuned.models, progress, **parts)
    return Training(target, workspace / METRICS, tuned)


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
    progress: Progress = lambda message: None,
) -> Tuned:
    """Tune the agent's prompts or `hf:` model, and write no bundle. New adapters lie in the folder `workspace`.

    `trained` and `sources` are as for a `Job`.
    """
    return _run(Job(agent, material, workspace, seed, restart, progress, ray, trained, sources), recipe)


def _run(job: Job, recipe: Recipe) -> Tuned:
    for note in unable(job.agent, "long as it is trained and scored here: every answer earns its own reward"):
        job.progress(f"note: {note}")
    if isinstance(recipe, PromptRecipe):
        return learn_prompts(job, recipe)
    if job.ray is not None:
        raise UsageError(
            "`--ray` is for the recipes that learn prompts, and this one tunes weights\n"
            "  help: spread it over several devices or machines with `accelerate launch -m severa train ...`"
        )
    return shorten(job, recipe) if isinstance(recipe, ShortenRecipe) else tune_adapters(job, recipe)


def recipe_models(machine: Machine, recipe: Recipe) -> dict[str, str]:
    """The recipe's model, for the model methods that it tunes."""
    chosen = (recipe.sites, "sites") if isinstance(recipe, PromptRecipe) else (recipe.lora.sites, "lora.sites")
    methods = language_sites(machine, *chosen).values()
    return dict.fromkeys(methods, recipe.model) if recipe.model else {}


def open_material(
    agent: Agent, data: Place | None, environment: str | None, progress: Progress
) -> tuple[Split | Environment, str | None]:
    """The examples, or else an environment and its name."""
    if name := environment or environment_name(agent.program):
        return open_environment(name, agent.folder, Path(data) if data else None), name
    return _examples(agent, Path(data) if data else None, progress), None


def _examples(agent: Agent, data: Path | None, progress: Progress) -> Split:
    """A bundle's test rows stay its test rows, whatever data it is trained on."""
    file = data or data_file(agent.program)
    if file is None or (data is None and agent.manifest and not file.exists()):
        cause = "a bundle does not hold its training data" if file else "its spec names no data and no environment"
        raise DataError(f"`{agent.name}` has nothing to train on: {cause}\n  help: name examples with `--data FILE`")
    examples = admitted_examples(agent.machine, read_examples(file, agent.program), file, progress)
    split, own = split_for(agent.program, examples), agent.folder / TEST_ROWS
    if TEST_ROWS not in agent.manifest.get("files", ()) or not own.exists():
        return split
    test = read_examples(own, agent.program)
    held = {example.input_key for example in test}
    if [example.input_key for example in split.test] == [example.input_key for example in test]:
        return split
    parts = [[example for example in part if example.input_key not in held] for part in split]
    return Split(parts[0] + parts[2], parts[1], test)


def recipe_inputs(path: Path, recipe: Recipe, folder: Path) -> Iterator[Path]:
    """The recipe's file, its file of traces, and the files of the models that it names."""
    yield path
    yield from recipe_traces(recipe)
    tables = [table for table in asdict(recipe).values() if isinstance(table, dict)]
    yield from model_inputs(folder, *(setting for table in tables for setting in table.values()))


def recipe_traces(recipe: Recipe | None) -> list[Path]:
    """The file of traces that the recipe learns from, if it names one."""
    return [Path(recipe.sft.traces)] if isinstance(recipe, ShortenRecipe) and recipe.sft.traces else []


def _say_nothing(message: str) -> None:
    """Only the first of several processes speaks."""
