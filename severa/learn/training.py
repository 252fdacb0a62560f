"""`severa train`: from an agent and a recipe to a new bundle with the same proof."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent, open_bundle
from severa.agents.bundle import HISTORY, TEST_ROWS, as_json, check_destination, is_bundle, read_history, write_bundle
from severa.errors import DataError, UsageError
from severa.learn.brevity.settings import ShortenRecipe
from severa.learn.brevity.start import shorten
from severa.learn.grpo.sites import language_sites
from severa.learn.grpo.start import tune_adapters
from severa.learn.grpo.workspace import METRICS
from severa.learn.job import Job
from severa.learn.prompts.settings import PromptRecipe
from severa.learn.prompts.start import learn_prompts
from severa.learn.recipes import Recipe, read_recipe
from severa.learn.tuned import Training, Tuned
from severa.models.registry import ModelOptions, ModelSource
from severa.oversight.confidence.loading import unable
from severa.proof.gate import Verdict
from severa.proof.report import Outcome
from severa.runtime.machine import Machine
from severa.tasks.bundled import companions
from severa.tasks.environments.interface import Environment
from severa.tasks.environments.registry import environment_name, open_environment
from severa.tasks.examples import Split, data_file, read_examples
from severa.tasks.parts import admitted_examples, split_for

Progress = Callable[[str], None]
Place = str | os.PathLike[str]


def train(
    agent: Place,
    recipe: Place,
    out: Place | None = None,
    *,
    data: Place | None = None,
    environment: str | None = None,
    models: Mapping[str, ModelSource] | None = None,
    overrides: Sequence[str] = (),
    seed: int = 0,
    restart: bool = False,
    ray: str | None = None,
    progress: Progress = lambda message: None,
) -> Training:
    """Tune a bundle, or a `.dfy` program, as the recipe says, and write the best checkpoint to the folder `out`.

    Each override is `KEY=VALUE`. Checkpoints and metrics go in `OUT.training`, and the same call resumes from there.
    """
    if seed < 0:
        raise UsageError("the seed must be 0 or more")
    path, settings = Path(agent), read_recipe(Path(recipe), overrides)
    destination = Path(out) if out is not None else default_destination(path, "tuned")
    check_destination(destination)
    if os.environ.get("RANK", "0") != "0":
        progress = _say_nothing
    progress(f"{'opening' if is_bundle(path) else 'proving'} {path}")
    bundle, folder = open_bundle(path)
    sources = {**recipe_models(Machine(bundle.program, folder), settings), **(models or {})}
    loaded = Agent(bundle, folder, sources, ModelOptions(seed))
    history = read_history(folder, bundle.manifest)
    material, name = open_material(loaded, data, environment, progress)
    workspace = destination.parent / f"{destination.name}.training"
    tuned = tune(loaded, settings, material, workspace, seed=seed, restart=restart, ray=ray, progress=progress)
    if tuned.leads:
        history["training"] = [*history.get("training", ()), {**tuned.history(), "environment": name}]
        parts = {"scores": tuned.after, "adapters": tuned.adapters, "playbooks": tuned.playbooks}
        write_successor(destination, loaded, material, name, history, tuned.models, **parts)
    return Training(destination, workspace / METRICS, tuned)


def tune(
    agent: Agent,
    recipe: Recipe,
    material: Split | Environment,
    workspace: Path,
    *,
    seed: int = 0,
    restart: bool = False,
    ray: str | None = None,
    progress: Progress = lambda message: None,
) -> Tuned:
    """Tune the agent's prompts or `hf:` model, and write no bundle. New adapters lie in the folder `workspace`."""
    job = Job(agent, material, workspace, seed, restart, progress, ray)
    for note in unable(agent, "long as it is trained and scored here: every answer earns its own reward"):
        progress(f"note: {note}")
    if isinstance(recipe, PromptRecipe):
        return learn_prompts(job, recipe)
    if ray is not None:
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


def write_successor(
    path: Path,
    agent: Agent,
    material: Split | Environment,
    environment: str | None,
    history: Mapping[str, Any],
    models: Mapping[str, str],
    **parts: Any,
) -> None:
    """The agent's program and proof, with these `models` in place of its own. `parts` are for `write_bundle`."""
    named = {name: source for name, source in agent.sources.items() if isinstance(source, str)} | {**models}
    test = material.test if isinstance(material, Split) else []
    files = companions(agent.program, agent.folder, test, [*named.values(), environment or ""])
    verdict = Verdict(Outcome.PROVED, (), agent.bundle.dafny)  # an `Agent` is made only from a proved program
    files[HISTORY] = as_json(history)
    write_bundle(path, agent.program, verdict, weights=agent.weights, models=named, files=files, **parts)


def default_destination(agent: Path, suffix: str) -> Path:
    whole = agent.absolute()
    return Path("out") / f"{whole.parent.name if whole.name == 'agent.dfy' else whole.stem}-{suffix}"


def _say_nothing(message: str) -> None:
    """Only the first of several processes speaks."""
