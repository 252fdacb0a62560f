"""The fingerprint of an agent's runs: a digest of all that decides a rollout, beside its example or task.

Work is resumed only if its fingerprint is unchanged. Checkpoints store it, so its parts keep their order and keys.
"""

from __future__ import annotations

import hashlib
import math
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from severa.agents.agent import Agent
from severa.lang.printer import show_program
from severa.models.local.chat import LocalChat
from severa.models.meter import MeteredChat
from severa.models.registry import adapter_fits, open_chat
from severa.models.routing import ROUTER
from severa.models.routing.packing import packed_folder as router_home
from severa.models.routing.packing import routers_in
from severa.rollouts.datasets import AnyDataset, ExampleDataset, TaskDataset
from severa.store import digest
from severa.tasks.bundled import companion_files
from severa.tasks.corpora import NAMES, corpus_state, uses_corpus
from severa.tasks.environments.registry import Origin, environment_inputs
from severa.tasks.modules import INSTALLED, imported_sources, named_modules, own_folders, python_modules
from severa.version import __version__

RUN_VARIABLES = ("SEVERA_TIMEOUT", "SEVERA_REPLY_TOKENS", "SEVERA_REASONING", "SEVERA_EMBEDDER", "SEVERA_RERANKER")
"""The environment variables that have a say in a run and hold no secret."""

_MOST_FILES = 10_000
"""Of a folder of an environment's data, only so many files are looked at."""

FileStamp = tuple[str, int, int]
"""A file's path, size and time of change."""


def fingerprint(agent: Agent, dataset: AnyDataset | None = None, *, unguarded: bool = False) -> str | None:
    """The fingerprint of the agent's runs on a dataset, by default on any examples.

    It is None if nobody can tell whether the work is the same as last time. That is so if a model or the environment is
    a Python object with no name, or if a live experience bank is consulted.
    """
    dataset = dataset or ExampleDataset()
    sources = [*agent.sources.values(), _customer(dataset)]
    all_named = all(isinstance(source, str | None) for source in sources)
    if agent.machine.assessor or not all_named:
        return None
    if isinstance(dataset, TaskDataset) and dataset.origin is None:
        return None

    bundle, options = agent.bundle, agent.options
    learned = [bundle.weights, bundle.manifest, bundle.adapters, bundle.proof.dafny_version, bundle.playbooks]
    models = [agent.sources, model_identities(agent, dataset), options.seed, bool(options.cache)]
    variables = {name: os.environ.get(name) for name in RUN_VARIABLES}
    settings = {"unguarded": unguarded, **_run_settings(dataset, agent.folder), **variables}
    modules = _code_state(named_modules(agent.program, model_names(agent, dataset)), agent.folder)
    files = files_key(own_files(agent, dataset))
    code = [__version__, show_program(agent.program.written), files, modules]
    return digest(repr([code, learned, models, settings]))


def environment_key(origin: Origin, folder: Path) -> str:
    """A digest that changes with an environment's code and data."""
    code = _code_state(python_modules([origin.name]), folder)
    return digest(repr([origin.name, code, _data_stamps(origin)]))


def model_names(agent: Agent, dataset: AnyDataset) -> list[str]:
    """The MODEL strings of the agent and of the customer."""
    sources = [*agent.sources.values(), _customer(dataset)]
    return [source for source in sources if isinstance(source, str)]


def model_identities(agent: Agent, dataset: AnyDataset) -> list[str]:
    """What the reply cache knows each model by. Some hold paths and times, but the order is the same on any machine."""
    names = model_names(agent, dataset)
    routers = [router.settings for router in routers_in(names)]
    for router in routers:
        names += router.sources()

    identities = []
    for name in names:
        # A model method's callable is given values and no prompt, and a router's own models are listed already.
        is_callable = name.startswith("python:") and name != _customer(dataset)
        if not is_callable and not name.startswith(ROUTER):
            chat = open_chat(name, agent.folder, agent.options)
            if isinstance(chat, MeteredChat):
                identities.append(str(chat.identity))

    # A base model with an adapter is another model to the cache.
    tuned = [(router.tuned.model, Path(router.tuned.adapter)) for router in routers if router.tuned.adapter]
    for adapter in agent.bundle.adapters.values():
        source = agent.sources.get(adapter.model)
        if adapter_fits(adapter, source, agent.folder):
            tuned.append((str(source), adapter.folder))
    for base, adapter_folder in tuned:
        identities.append(LocalChat(base.removeprefix("hf:"), agent.folder, 0, adapter_folder).identity)
    return identities


def own_files(agent: Agent, dataset: AnyDataset, modules: Iterable[str] = ()) -> dict[str, bytes]:
    """What a bundle would hold beside the program, and the user's `modules` with what they import."""
    names = model_names(agent, dataset)
    if isinstance(dataset, TaskDataset) and dataset.origin:
        names.append(dataset.origin.name)
    all_modules = {*named_modules(agent.program, names), *modules}
    files = imported_sources(own_folders(agent.folder), all_modules, namespaces=True)
    files |= companion_files(agent.program, agent.folder, (), names)

    # The code of a router's models goes with its copy.
    for router in routers_in(names):
        folders = [router.path.parent, agent.folder, Path.cwd()]
        sources = imported_sources(folders, python_modules(router.settings.sources()))
        files |= {f"{router_home(router)}/{name}": data for name, data in sources.items()}

    # A corpus that the variable names takes the place of the program's own.
    if uses_corpus(agent.program) and os.environ.get("SEVERA_CORPUS"):
        corpus, _, _ = corpus_state(agent.folder)
        files = {name: data for name, data in files.items() if name not in NAMES}
        with suppress(OSError):  # the first run says why
            files[f"corpus{corpus.suffix.lower()}"] = corpus.read_bytes()
    return files


def files_key(files: Mapping[str, bytes]) -> str:
    """A digest of some files' names and contents."""
    hashes = [(name, hashlib.sha256(data).hexdigest()) for name, data in files.items()]
    return digest(repr(sorted(hashes)))


def _run_settings(dataset: AnyDataset, folder: Path) -> dict[str, object]:
    """The dataset's settings that have a say in a run."""
    if isinstance(dataset, TaskDataset) and dataset.origin:
        return {
            "environment": environment_key(dataset.origin, folder),
            "customer": dataset.customer_source,
            "max_steps": dataset.max_steps,
            "origin": dataset.origin,
        }
    return {"seconds": dataset.seconds if isinstance(dataset, ExampleDataset) else math.inf}


def _customer(dataset: AnyDataset) -> object:
    """What stands for the customer's model: a name if it has one. None for the scripted customer."""
    if not isinstance(dataset, TaskDataset):
        return None
    return dataset.customer_source or dataset.customer


def _code_state(modules: set[str], folder: Path) -> list[object]:
    """What changes with the modules, wherever on Python's path they lie, as after `pip install -e`.

    The user's own count by their contents, and an installed one by its stamp.
    """
    packages = {module.partition(".")[0] for module in modules}
    packages -= {"", "severa", *sys.stdlib_module_names}
    homes = own_folders(folder)
    stamps = []
    for package, home in product(sorted(packages), map(Path, sys.path)):
        if home.name in INSTALLED:
            stamps += [_stamp(home / f"{package}.py"), _stamp(home / package / "__init__.py")]
        elif _stamp(home / f"{package}.py") or os.path.isdir(home / package):  # noqa: PTH112 (never raises)
            homes.append(home)
    if "__main__" in packages:
        stamps.append(_stamp(Path(getattr(sys.modules["__main__"], "__file__", ""))))
    own_sources = imported_sources(homes, modules, namespaces=True)
    return [files_key(own_sources), *filter(None, stamps)]


def _data_stamps(origin: Origin) -> list[FileStamp]:
    """The stamp of each file that an environment may have read."""
    paths = []
    for place in environment_inputs(origin.name, origin.data):
        paths += [place, *islice(place.rglob("*"), _MOST_FILES)]
    return sorted(filter(None, map(_stamp, paths)))


def _stamp(path: Path) -> FileStamp | None:
    """A file's stamp, or None if it is no file or cannot be read."""
    with suppress(OSError):
        if path.is_file():
            status = path.stat()
            return str(path.absolute()), status.st_size, status.st_mtime_ns
    return None
