"""`severa prune weights`: from an agent to a sparse model, and a bundle with the same proof that uses it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, make_dataclass
from pathlib import Path
from typing import Any

from severa.agents.abstention import never_abstains_notes
from severa.agents.agent import Agent, open_bundle
from severa.agents.bundle import (
    HISTORY,
    MODEL_FOLDER,
    OWN_MODEL,
    check_destination,
    read_history,
    read_manifest,
)
from severa.agents.outputs import check_not_used
from severa.errors import BundleError, UsageError, explaining_exhaustion
from severa.lang.printer import show_program
from severa.lang.source import suggestion
from severa.learn.data import open_material
from severa.learn.policy.settings import RolloutSettings
from severa.learn.policy.sites import Plan
from severa.learn.prune_weights.memo import Memo
from severa.learn.prune_weights.report import Pruning
from severa.learn.prune_weights.settings import Settings, Sparsity
from severa.learn.prune_weights.target import adapters_left, plan_target, whole_names
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.rl.start import work_for
from severa.learn.rl.work import Work
from severa.learn.successors import SuccessorBundle, default_destination
from severa.models.local.chat import locate, require_installed
from severa.models.registry import ModelOptions, ModelSource
from severa.models.settings import reasoning_wanted
from severa.progress import Progress
from severa.proof.files import is_bundle
from severa.store import digest
from severa.tasks.inputs import agent_inputs
from severa.tasks.modules import imported_sources, named_modules

Place = str | os.PathLike[str]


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
    progress: Progress = lambda message: None,
    **settings: Any,
) -> Pruning:
    """Sparsify the `hf:` model of a bundle, or of a `.dfy` program, and write a bundle that holds it to `out`.

    `sparsity` is a share or a pattern such as `"2:4"`. The other `settings` are the command's options, such as
    `solver="wanda"`, `weighted=False` or `pairs=32`. Another agent in `out`, or what was learnt or pruned there in
    another way, is written over only with `replace`.
    """
    path, wanted, chosen = Path(agent), Sparsity.read(sparsity), _settings(settings)
    if seed < 0:
        raise UsageError("the seed must be 0 or more")
    destination = Path(out) if out is not None else default_destination(path, "pruned")
    _check_out(destination, path)
    progress(f"{'opening' if is_bundle(path) else 'proving'} {path}")
    loaded = Agent(*open_bundle(path), models or {}, ModelOptions(seed))
    plan, history = plan_target(loaded, only), read_history(loaded.folder, loaded.manifest)
    if Path(plan.base.removeprefix("hf:")).is_relative_to(destination.resolve() / MODEL_FOLDER):
        raise BundleError(f"{destination} holds the model that is to be pruned\n  help: name another `--out`")
    if not isinstance(earlier := history.get("pruning", []), list):
        raise BundleError(f"{path / HISTORY} is damaged: its `pruning` should be a list")
    material, name = open_material(loaded, Path(data) if data else None, environment)
    recipe = GrpoRecipe(
        rollouts=RolloutSettings(
            temperature=chosen.temperature, max_tokens=chosen.reply_tokens, max_steps=chosen.max_steps
        )
    )
    work = work_for(loaded, recipe, material, loaded.options)
    named = whole_names(loaded)
    rows = Path(data) if data else None
    successor = SuccessorBundle.plan(destination, path, loaded, material, name, rows, replace=replace)
    code = imported_sources([loaded.folder, Path.cwd()], named_modules(loaded.program, [*named.values(), name or ""]))
    identity = (
        _identity(loaded, plan, work),
        sorted({**successor.destination.files, **code}.items()),
        make_dataclass("Rollouts", RolloutSettings.model_fields)(**recipe.rollouts.model_dump()),
    )
    # Nothing tells whether a function that was passed in is the one that was passed before.
    repeatable = len(named) == len(loaded.sources)
    memo, fingerprint = Memo.open(cache and repeatable).within(*identity), digest(repr([identity, wanted, chosen]))
    repeats = repeatable and _last_pruning(destination) == fingerprint
    used = [rows, *agent_inputs(path, loaded, name)]
    check_not_used([destination / MODEL_FOLDER], used)
    successor.destination.check(used, retrains=repeats, reprunes=repeats)
    for note in [*loaded.stale_copies, *never_abstains_notes(loaded, "long as it is pruned and scored here")]:
        progress(f"note: {note}")
    require_installed("pruning weights", "peft")
    progress("loading the model")
    from severa.learn.prune_weights.course import Course

    with _staging(destination) as model:
        pruned = Course(loaded, work, plan, recipe, wanted, chosen, seed, memo, progress).run(model)
        history["pruning"] = [*earlier, {**pruned.to_json(), "environment": name, "fingerprint": fingerprint}]
        successor.write(
            history,
            named | dict.fromkeys(plan.methods.values(), OWN_MODEL),
            scores={pruned.part: pruned.after.figures},
            adapters=adapters_left(loaded, plan),
            playbooks=loaded.bundle.playbooks,
            model=model,
        )
    return Pruning(destination, pruned)


def _settings(given: Mapping[str, Any]) -> Settings:
    known = [field.name for field in fields(Settings)]
    for name in given.keys() - known:
        help = suggestion(name, known, f"the settings are {', '.join(f'`{one}`' for one in known)}")
        raise UsageError(f"there is no setting `{name}`\n  help: {help}")
    return Settings(**given)


def _check_out(destination: Path, agent: Path) -> None:
    """Pruning cannot be undone, so it replaces neither its own source nor a model that it did not write."""
    check_destination(destination)
    if agent.exists() and destination.exists() and destination.samefile(agent if agent.is_dir() else agent.parent):
        raise BundleError(f"{destination} is the agent that is to be pruned\n  help: name another `--out`")
    model = destination / MODEL_FOLDER
    if os.path.lexists(model) and "pruning" not in read_history(destination, read_manifest(destination)):
        raise BundleError(f"{model} is not a pruned model, and would be replaced\n  help: name another `--out`")


def _last_pruning(bundle: Path) -> object:
    """The fingerprint of the pruning that wrote the bundle, unless it has been trained since."""
    manifest = read_manifest(bundle) if is_bundle(bundle) else {}
    match read_history(bundle, manifest):
        case {"pruning": [*_, {"fingerprint": fingerprint, "part": str(part), "after": after}]}:
            # Training replaces the scores.
            return fingerprint if manifest.get("scores") == {part: after} else None
    return None


def _identity(agent: Agent, plan: Plan, work: Work) -> list[object]:
    """What the rollouts depend on, beside the settings and the user's modules."""
    sources = {
        name: locate(source.removeprefix("hf:"), agent.folder) if source.startswith("hf:") else source
        for name, source in agent.sources.items()
        if isinstance(source, str)
    }
    program = show_program(agent.program.written)
    held = [agent.weights, agent.bundle.playbooks, agent.manifest.get("files"), plan.adapters]
    return [program, sorted(sources.items()), *held, work.identity(), agent.options.seed, reasoning_wanted()]


@contextmanager
def _staging(destination: Path) -> Iterator[Path]:
    """A place for the model beside the bundle, so that it can be moved in and not copied."""
    above = destination.resolve().parent
    try:
        above.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".severa-", dir=above)
    except OSError as error:
        raise BundleError(f"cannot write a bundle in {above}: {error.strerror or error}") from None
    with folder:
        yield Path(folder.name) / MODEL_FOLDER
