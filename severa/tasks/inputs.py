"""Lists the files that a command reads through an agent or a model, so that no output replaces or exposes one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from severa.agents.agent import Agent
from severa.agents.bundle import WEIGHTS, bundle_contents, read_manifest
from severa.agents.origins import Origins
from severa.lang.program import Program
from severa.models.routing.packing import routers_in
from severa.proof.files import PROGRAM, is_bundle
from severa.proof.gate import consulted, read_as_placed
from severa.tasks.corpora import find_corpus, uses_corpus
from severa.tasks.environments.registry import environment_inputs
from severa.tasks.examples import data_file
from severa.tasks.modules import imported_files, named_modules, own_folders, python_modules


def agent_inputs(place: Path, agent: Agent, *others: object) -> Iterator[Path]:
    """Yield the inputs of an agent that was opened from `place`, and of `others`, which are as for `model_inputs`."""
    return program_inputs(place, agent.program, *agent.sources.values(), *others)


def program_inputs(place: Path, program: Program, *sources: object) -> Iterator[Path]:
    """Yield the inputs of the bundle or program at `place`, and of the models that `sources` name.

    Those are its own files with their includes and prompts, and its data, corpus and modules.
    """
    file = place / PROGRAM if place.is_dir() else place
    folder = file.parent
    yield from consulted(file)
    if file.name == PROGRAM and is_bundle(folder):
        yield from bundle_contents(folder)
        yield from _originals(folder, program)
    elif file.name == PROGRAM:
        yield folder / WEIGHTS
    yield from row_inputs(program, folder, data_file(program) if program.agent else None)
    yield from _modules(folder, named_modules(program, ()))
    yield from model_inputs(folder, *sources)


def row_inputs(program: Program, folder: Path, data: Path | None, environment: str | None = None) -> Iterator[Path]:
    """Yield the files whose rows a program in `folder` sees: its `data` or its environment's files, and its corpus."""
    if environment:
        yield from environment_inputs(environment, data)
    elif data:
        yield data
    if uses_corpus(program) and (corpus := find_corpus(folder)):
        yield corpus


def model_inputs(folder: Path, *sources: object) -> Iterator[Path]:
    """Yield the modules, routers, adapters and model folders of each MODEL or environment. Other values have none."""
    names = [source for source in sources if isinstance(source, str)]
    for router in routers_in(names):
        settings = router.settings
        yield router.path
        yield from _modules(router.path.parent, python_modules(settings.sources()))
        if settings.tuned.adapter:
            yield Path(settings.tuned.adapter)
        names += [*settings.sources(), settings.thresholds.scorer]
    yield from _modules(folder, python_modules(names))
    for name in names:
        if name.startswith("hf:"):
            local = Path(os.path.expanduser(name.removeprefix("hf:")))  # noqa: PTH111 (never raises)
            yield from filter(os.path.isdir, (folder / local, local))


def judge_inputs(folder: Path, judge: object) -> Iterator[Path]:
    """Yield the inputs of a judge, which is a MODEL, a callable, or the path of an agent."""
    if not (isinstance(judge, str | os.PathLike) and os.path.exists(judge)):  # noqa: PTH110 (never raises)
        return model_inputs(folder, judge)
    place = Path(judge)
    return program_inputs(place, read_as_placed(place / PROGRAM if place.is_dir() else place))


def _originals(bundle: Path, program: Program) -> Iterator[Path]:
    """Yield the files that a bundle was made from. It is worth little without them, so they count as its inputs."""
    origins = Origins.read(read_manifest(bundle), bundle)
    yield from filter(None, [origins.data, *origins.copies.values()])
    if origins.spec:
        yield from consulted(origins.spec)
        yield from _modules(origins.spec.parent, named_modules(program, ()))


def _modules(folder: Path, modules: Iterable[str]) -> Iterable[Path]:
    """The files of the user's modules, with all that those import."""
    return imported_files(own_folders(folder), modules, namespaces=True).values()
