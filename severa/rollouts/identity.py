"""What decides the result of a run, beside its example or task."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from severa.agents.agent import Agent
from severa.lang.printer import show_program
from severa.models.accounts import AccountedChat
from severa.models.local.chat import LocalChat
from severa.models.registry import fits, open_chat
from severa.models.routing import ROUTER
from severa.models.routing.packing import home as router_home
from severa.models.routing.packing import routers_in
from severa.rollouts.work import CustomerSource, Episodes, Origin, Work
from severa.store import digest
from severa.tasks.bundled import companions
from severa.tasks.corpora import NAMES, corpus_state, uses_corpus
from severa.tasks.inputs import environment_inputs
from severa.tasks.modules import INSTALLED, imported_sources, named_modules, own_folders, python_modules
from severa.version import __version__

SETTINGS = ("SEVERA_TIMEOUT", "SEVERA_REPLY_TOKENS", "SEVERA_REASONING", "SEVERA_EMBEDDER", "SEVERA_RERANKER")
"""The environment variables that have a say in a run and hold no secret."""

_MOST_FILES = 10_000


def fingerprint(agent: Agent, work: Work) -> str | None:
    """None if nobody can tell whether the work is the same as last time.

    That is so if a model or the environment is a Python object with no name, or if a live bank is consulted.
    """
    sources = [*agent.sources.values(), _customer(work)]
    if agent.machine.assessor or not all(isinstance(source, str | None) for source in sources):
        return None
    bundle, options = agent.bundle, agent.options
    learned = [bundle.weights, bundle.manifest, bundle.adapters, bundle.proof.dafny_version, bundle.playbooks]
    models = [agent.sources, model_identities(agent, work), options.seed, bool(options.cache)]
    settings = vars(work) | {name: os.environ.get(name) for name in SETTINGS}
    if isinstance(work, Episodes):
        if work.origin is None:
            return None
        settings["environment"] = environment_key(work.origin, agent.folder)
    modules = _code_of(named_modules(agent.program, model_names(agent, work)), agent.folder)
    code = [__version__, show_program(agent.program.written), files_key(own_files(agent, work)), modules]
    return digest(repr([code, learned, models, settings]))


def environment_key(origin: Origin, folder: Path) -> str:
    """Changes with the environment's code and data."""
    return digest(repr([origin.name, _code_of(python_modules([origin.name]), folder), _data_of(origin)]))


def model_names(agent: Agent, work: Work) -> list[str]:
    return [source for source in [*agent.sources.values(), _customer(work)] if isinstance(source, str)]


def model_identities(agent: Agent, work: Work) -> list[str]:
    """What the cache knows the models by. Some hold paths and times, but their order is the same on every machine."""
    names = model_names(agent, work)
    routers = [router.settings for router in routers_in(names)]
    names += [source for router in routers for source in router.sources()]
    names = [name for name in names if not name.startswith("python:") or name == _customer(work)]
    chats = [open_chat(name, agent.folder, agent.options) for name in names if not name.startswith(ROUTER)]
    tuned = [(router.tuned.model, Path(router.tuned.adapter)) for router in routers if router.tuned.adapter]
    for adapter in agent.bundle.adapters.values():
        source = agent.sources.get(adapter.model)
        tuned += [(str(source), adapter.folder)] * fits(adapter, source, agent.folder)
    return [str(chat.identity) for chat in chats if isinstance(chat, AccountedChat)] + [
        LocalChat(base.removeprefix("hf:"), agent.folder, 0, folder).identity for base, folder in tuned
    ]


def own_files(agent: Agent, work: Work, modules: Iterable[str] = ()) -> dict[str, bytes]:
    """What a bundle would hold beside the program, and the user's `modules` with what they import."""
    names = model_names(agent, work) + ([work.origin.name] if isinstance(work, Episodes) and work.origin else [])
    files = imported_sources(
        own_folders(agent.folder), {*named_modules(agent.program, names), *modules}, namespaces=True
    )
    files |= companions(agent.program, agent.folder, (), names)
    for router in routers_in(names):
        folders, named = [router.path.parent, agent.folder, Path.cwd()], python_modules(router.settings.sources())
        files |= {f"{router_home(router)}/{name}": data for name, data in imported_sources(folders, named).items()}
    if uses_corpus(agent.program) and os.environ.get("SEVERA_CORPUS"):
        corpus, _, _ = corpus_state(agent.folder)
        files = {name: data for name, data in files.items() if name not in NAMES}
        with suppress(OSError):  # the first run says why
            files[f"corpus{corpus.suffix.lower()}"] = corpus.read_bytes()
    return files


def files_key(files: Mapping[str, bytes]) -> str:
    return digest(repr(sorted((name, hashlib.sha256(data).hexdigest()) for name, data in files.items())))


def _customer(work: Work) -> CustomerSource | None:
    return work.customer if isinstance(work, Episodes) else None


def _code_of(modules: set[str], folder: Path) -> list[object]:
    """The modules wherever on Python's path they lie, as after `pip install -e`. An installed one has its time."""
    tops = {module.partition(".")[0] for module in modules} - {"", "severa", *sys.stdlib_module_names}
    homes, stamps = own_folders(folder), []
    for top, home in product(sorted(tops), map(Path, sys.path)):
        if home.name in INSTALLED:
            stamps += [_stamp(home / f"{top}.py"), _stamp(home / top / "__init__.py")]
        elif _stamp(home / f"{top}.py") or os.path.isdir(home / top):  # noqa: PTH112 (never raises)
            homes.append(home)
    if "__main__" in tops:
        stamps.append(_stamp(Path(getattr(sys.modules["__main__"], "__file__", ""))))
    return [files_key(imported_sources(homes, modules, namespaces=True)), *filter(None, stamps)]


def _stamp(path: Path) -> tuple[str, int, int] | None:
    with suppress(OSError):
        if path.is_file():
            return str(path.absolute()), path.stat().st_size, path.stat().st_mtime_ns
    return None


def _data_of(origin: Origin) -> list[tuple[str, int, int]]:
    """The size and time of each file that an environment may have read."""
    places = environment_inputs(origin.name, origin.data)
    paths = [path for place in places for path in [place, *islice(place.rglob("*"), _MOST_FILES)]]
    return sorted(filter(None, map(_stamp, paths)))
