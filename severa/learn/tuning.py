"""`severa train`, whatever the method: from an agent and a recipe to a new bundle with the same proof."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent, never_abstains_notes, open_bundle
from severa.agents.bundle import check_destination, read_history
from severa.errors import UsageError
from severa.learn.data import open_material
from severa.learn.method import Recipe, TrainingJob, TuningResult, silenced
from severa.learn.metrics import describe_metrics
from severa.learn.recipes import method_of, read_recipe, recipe_inputs, recipe_models, recipe_traces
from severa.learn.successors import SuccessorBundle, default_destination, describe_successor
from severa.learn.workspace import METRICS
from severa.models.meter import ModelOptions
from severa.models.registry import ModelSource
from severa.progress import log
from severa.proof.files import is_bundle
from severa.rollouts.first_errors import FinderOpener
from severa.runtime.machine import Machine
from severa.tasks.inputs import agent_inputs


@dataclass(frozen=True)
class TrainingRequest:
    """The arguments of `severa.train`, which explains them."""

    agent: Path
    recipe: Path
    out: Path | None
    data: Path | None
    environment: str | None
    models: Mapping[str, ModelSource]
    overrides: Sequence[str]
    replace: bool
    seed: int
    restart: bool
    ray: str | None


@dataclass(frozen=True)
class Training:
    """A finished `severa train`. It can stand for its bundle's path: `severa.load(severa.train(...))`."""

    path: Path
    metrics_file: Path
    tuned: TuningResult
    loader: Callable[[Path], Agent] = field(repr=False, compare=False)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def agent(self) -> Agent:
        """The trained agent, loaded from its bundle."""
        return self.loader(self.path)

    @property
    def exit_status(self) -> int:
        """1 if any run broke a contract."""
        return 1 if self.tuned.violations else 0

    def to_json(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        paths = {"bundle": str(self.path), "metrics": str(self.metrics_file)}
        return {"ok": not self.exit_status, **paths, **self.tuned.to_json()}

    def __str__(self) -> str:
        tuned = self.tuned
        rows = []
        for part in tuned.before:
            rows += self._score_rows(part)
        rows.append(("steps:", f"{tuned.steps}, {tuned.updates} with an update; the best was step {tuned.best_step}"))
        rows += [("playbook:", f"{site}, about {book.tokens:,} tokens") for site, book in tuned.playbooks.items()]
        rows.append(("stopped:", tuned.stopped))
        rows.append(("metrics:", str(self.metrics_file)))
        for remark in tuned.remarks():
            if remark not in tuned.stopped:  # which may say the same
                first_line = remark.split("\n")[0]
                rows.append(("note:", first_line))
        return describe_successor(self.path, [(label, text) for label, text in rows if text])

    def _score_rows(self, part: str) -> list[tuple[str, str]]:
        """The summary's rows for one split: its metrics before, after each stage, at the end, and for doing nothing."""
        tuned = self.tuned
        before = tuned.before[part]
        rows = [(f"{part}:", f"{before['runs']} runs"), ("  before:", describe_metrics(before))]
        rows += [(f"  {stage}:", describe_metrics(metrics[part])) for stage, metrics in tuned.stages.items()]
        rows.append(("  after:", describe_metrics(tuned.after[part]) + tuned.saving(part)))
        if "do_nothing" in before:
            score = f"score {before['do_nothing']:.3g}"
            if "do_nothing_with_writes" in before:
                score += f" ({before['do_nothing_with_writes']:.3g} where a write is needed)"
            rows.append(("  idle:", f"{score}, for an agent that does nothing"))
        return rows


def run_method(job: TrainingJob, recipe: Recipe) -> TuningResult:
    """Hand a job to the method that its recipe is for."""
    cause = "long as it is trained and scored here: every answer earns its own reward"
    for note in never_abstains_notes(job.agent, cause):
        log.info(f"note: {note}")
    method = method_of(recipe)
    if job.ray is not None and not method.uses_ray:
        raise UsageError(
            f"`--ray` is for the recipes that learn prompts, and this one tunes {method.learns}\n"
            "  help: spread it over several devices or machines with `accelerate launch -m severa train ...`"
        )
    return method.run(job, recipe)


def train_bundle(request: TrainingRequest, open_finder: FinderOpener, loader: Callable[[Path], Agent]) -> Training:
    """Open the agent and its material, check the destination, train, and write the new bundle."""
    # `accelerate launch` starts the same command several times, and only the first should speak.
    with silenced(os.environ.get("RANK", "0") != "0"):
        return _train_bundle(request, open_finder, loader)


def _train_bundle(request: TrainingRequest, open_finder: FinderOpener, loader: Callable[[Path], Agent]) -> Training:
    if request.seed < 0:
        raise UsageError("the seed must be 0 or more")
    recipe = read_recipe(request.recipe, request.overrides)
    out = request.out or default_destination(request.agent, "tuned")
    check_destination(out)

    agent = _open_agent(request, recipe)
    history = read_history(agent.folder, agent.bundle.manifest)
    material, environment = open_material(agent, request.data, request.environment)
    successor = SuccessorBundle.plan(
        out,
        request.agent,
        agent,
        material,
        environment,
        request.data,
        replace=request.replace,
        traces=recipe_traces(recipe),
    )
    destination = successor.destination

    # Refuse, before the work starts, a destination that would overwrite an input or what another run learnt.
    inputs = [request.data, *recipe_inputs(request.recipe, recipe, agent.folder)]
    trains_in_place = request.replace and out.resolve() == agent.folder.resolve()
    if not trains_in_place:
        inputs += agent_inputs(request.agent, agent, environment)
    # With a checkpoint there, it is that which tells whether this is the run that trained the old bundle.
    retrains = request.restart or destination.workspace.exists()
    trained = out if destination.trained() else None
    destination.check(inputs, retrains=retrains)
    for note in agent.stale_copies:
        log.info(f"warning: {note}")

    job = TrainingJob(
        agent,
        material,
        destination.workspace,
        seed=request.seed,
        restart=request.restart,
        ray=request.ray,
        trained=trained,
        sources=destination.origins.quoted,
        open_finder=open_finder,
    )
    tuned = run_method(job, recipe)
    if tuned.leads:
        destination.check(retrains=retrains)  # something else may have been put there meanwhile
        history["training"] = [*history.get("training", ()), {**tuned.history(), "environment": environment}]
        successor.write(history, tuned.models, scores=tuned.after, adapters=tuned.adapters, playbooks=tuned.playbooks)
    return Training(out, destination.workspace / METRICS, tuned, loader)


def _open_agent(request: TrainingRequest, recipe: Recipe) -> Agent:
    """The caller's models override the recipe's, which overrides the bundle's."""
    log.info(f"{'opening' if is_bundle(request.agent) else 'proving'} {request.agent}")
    bundle, folder = open_bundle(request.agent)
    sources = {**recipe_models(Machine(bundle.program, folder), recipe), **request.models}
    return Agent(bundle, folder, sources, ModelOptions(request.seed))
