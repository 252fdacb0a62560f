"""`severa prune weights`: from an agent to a sparse model, and a bundle with the same proof that uses it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from severa.agents.agent import Agent, never_abstains_notes, open_bundle
from severa.agents.bundle import HISTORY, MODEL_FOLDER, OWN_MODEL, check_destination, read_history, read_manifest
from severa.agents.outputs import check_not_used
from severa.errors import BundleError, UsageError
from severa.lang.printer import show_program
from severa.learn.data import open_material, training_dataset
from severa.learn.policy.sites import AdapterPlan
from severa.learn.prune_weights.report import Pruning
from severa.learn.prune_weights.settings import Sparsity, WeightPruningSettings
from severa.learn.prune_weights.target import adapters_left, plan_target, resolved_models
from severa.learn.successors import SuccessorBundle, default_destination, named_models
from severa.models.local.chat import locate, require_installed
from severa.models.meter import ModelOptions
from severa.models.registry import ModelSource
from severa.models.settings import reasoning_wanted
from severa.progress import log
from severa.proof.files import is_bundle
from severa.rollouts.datasets import AnyDataset
from severa.rollouts.memo import Memo
from severa.store import cache_folder, digest
from severa.tasks.inputs import agent_inputs
from severa.tasks.modules import imported_sources, named_modules
from severa.version import __version__

_CACHE_FORMAT = 3


@dataclass(frozen=True)
class PruningRequest:
    """The arguments of `severa.prune_weights`, which explains them."""

    agent: Path
    out: Path | None
    sparsity: Sparsity
    settings: WeightPruningSettings
    data: Path | None
    environment: str | None
    models: Mapping[str, ModelSource]
    only: str | None
    replace: bool
    seed: int
    cache: bool


def prune_bundle(request: PruningRequest, loader: Callable[[Path], Agent]) -> Pruning:
    """Open the agent and its material, check the destination, prune, and write the new bundle."""
    if request.seed < 0:
        raise UsageError("the seed must be 0 or more")
    out = request.out or default_destination(request.agent, "pruned")
    _check_out(out, request.agent)

    # Open the agent, and find the model to prune.
    log.info(f"{'opening' if is_bundle(request.agent) else 'proving'} {request.agent}")
    agent = Agent(*open_bundle(request.agent), request.models, ModelOptions(request.seed))
    plan = plan_target(agent, request.only)
    history = read_history(agent.folder, agent.manifest)
    if Path(plan.location).is_relative_to(out.resolve() / MODEL_FOLDER):
        raise BundleError(f"{out} holds the model that is to be pruned\n  help: name another `--out`")
    if not isinstance(history.get("pruning", []), list):
        raise BundleError(f"{request.agent / HISTORY} is damaged: its `pruning` should be a list")

    material, environment = open_material(agent, request.data, request.environment)
    rollouts = request.settings.rollout_settings
    dataset = training_dataset(
        agent, material, agent.options, max_steps=rollouts.max_steps, write_share=rollouts.write_share, customer=""
    )
    successor = SuccessorBundle.plan(
        out, request.agent, agent, material, environment, request.data, replace=request.replace
    )

    # A pruned bundle is written over without `--replace` only by the very command that wrote it.
    identity = _rollout_identity(successor, plan, dataset, request.settings)
    fingerprint = _fingerprint(identity, request)
    # Nothing tells whether a function that was passed in is the one that was passed before.
    repeatable = len(named_models(agent)) == len(agent.sources)
    repeats = repeatable and _last_fingerprint(out) == fingerprint
    inputs = [request.data, *agent_inputs(request.agent, agent, environment)]
    check_not_used([out / MODEL_FOLDER], inputs)
    successor.destination.check(inputs, retrains=repeats, reprunes=repeats)
    for note in [*agent.stale_copies, *never_abstains_notes(agent, "long as it is pruned and scored here")]:
        log.info(f"note: {note}")

    require_installed("pruning weights", "peft")
    log.info("loading the model")
    from severa.learn.prune_weights.pipeline import PruningPipeline

    memo = _open_cache(enabled=request.cache and repeatable).within(identity)
    pipeline = PruningPipeline(agent, dataset, plan, request.sparsity, request.settings, request.seed, memo)
    with _staging_folder(out) as model_folder:
        pruned = pipeline.run(model_folder)
        entry = {**pruned.to_json(), "environment": environment, "fingerprint": fingerprint}
        history["pruning"] = [*history.get("pruning", []), entry]
        successor.write(
            history,
            resolved_models(agent) | dict.fromkeys(plan.methods.values(), OWN_MODEL),
            scores={pruned.part: pruned.after.metrics},
            adapters=adapters_left(agent, plan),
            playbooks=agent.bundle.playbooks,
            model=model_folder,
        )
    return Pruning(out, pruned, loader)


def _check_out(out: Path, agent_path: Path) -> None:
    """Pruning cannot be undone, so it replaces neither its own source nor a model that it did not write."""
    check_destination(out)
    agent_folder = agent_path if agent_path.is_dir() else agent_path.parent
    if agent_path.exists() and out.exists() and out.samefile(agent_folder):
        raise BundleError(f"{out} is the agent that is to be pruned\n  help: name another `--out`")
    model = out / MODEL_FOLDER
    if os.path.lexists(model) and "pruning" not in read_history(out, read_manifest(out)):
        raise BundleError(f"{model} is not a pruned model, and would be replaced\n  help: name another `--out`")


def _open_cache(*, enabled: bool) -> Memo:
    """The rollouts, causal scores and dense metrics of earlier runs. No version of severa reads another's."""
    folder = cache_folder() / "pruning" if enabled else None
    # A cache that cannot be written must not stop the work.
    return Memo(folder, on_write_error=lambda error: None).within(_CACHE_FORMAT, __version__)


@contextmanager
def _staging_folder(out: Path) -> Iterator[Path]:
    """A place for the model beside the bundle, so that it can be moved in and not copied."""
    parent = out.resolve().parent
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".severa-", dir=parent)
    except OSError as error:
        raise BundleError(f"cannot write a bundle in {parent}: {error.strerror or error}") from None
    with folder:
        yield Path(folder.name) / MODEL_FOLDER


# A bundle's history has the fingerprint of the pruning that wrote it, by which the same command may write over it.
# So the text that is digested has a fixed form.


def _rollout_identity(
    successor: SuccessorBundle, plan: AdapterPlan, dataset: AnyDataset, settings: WeightPruningSettings
) -> str:
    """All that the rollouts depend on, as text."""
    agent = successor.agent
    models = {
        name: locate(source.removeprefix("hf:"), agent.folder) if source.startswith("hf:") else source
        for name, source in named_models(agent).items()
    }
    of_agent = [
        show_program(agent.program.written),
        sorted(models.items()),
        agent.weights,
        agent.bundle.playbooks,
        agent.manifest.get("files"),
        plan.adapters,
        dataset.identity(),
        agent.options.seed,
        reasoning_wanted(),
    ]
    modules = named_modules(agent.program, [*resolved_models(agent).values(), successor.environment or ""])
    files = {**successor.destination.files, **imported_sources([agent.folder, Path.cwd()], modules)}
    rollouts = _as_call("Rollouts", settings.rollout_settings.model_dump())
    return f"({of_agent!r}, {sorted(files.items())!r}, {rollouts})"


def _fingerprint(rollout_identity: str, request: PruningRequest) -> str:
    """A digest of all that the pruned model depends on."""
    sparsity = _as_call("Sparsity", asdict(request.sparsity))
    settings = _as_call("Settings", request.settings.model_dump())
    return digest(f"[{rollout_identity}, {sparsity}, {settings}]")


def _as_call(label: str, values: Mapping[str, object]) -> str:
    """Write values as the `repr` of a dataclass would, but under a label that no class's name can change.

    >>> _as_call("Sparsity", {"share": 0.5, "group": 4})
    'Sparsity(share=0.5, group=4)'
    """
    arguments = ", ".join(f"{name}={value!r}" for name, value in values.items())
    return f"{label}({arguments})"


def _last_fingerprint(bundle: Path) -> object:
    """The fingerprint of the pruning that wrote the bundle, unless it has been trained since."""
    manifest = read_manifest(bundle) if is_bundle(bundle) else {}
    match read_history(bundle, manifest):
        case {"pruning": [*_, {"fingerprint": fingerprint, "part": str(part), "after": after}]}:
            # Training replaces the scores.
            return fingerprint if manifest.get("scores") == {part: after} else None
    return None
