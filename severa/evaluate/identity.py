"""What decides the result of a run, beside its example or task."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from itertools import islice
from pathlib import Path

from severa.agents.agent import Agent
from severa.evaluate.work import CustomerSource, Episodes, Origin, Work
from severa.lang.printer import show_program
from severa.models.accounts import AccountedChat
from severa.models.local import LocalChat
from severa.models.registry import fits, open_chat
from severa.models.settings import reply_tokens, timeout
from severa.store import digest
from severa.tasks.bundled import companions, named_modules, own_modules
from severa.tasks.corpora import corpus_state, uses_corpus
from severa.version import __version__

_MOST_FILES = 10_000


def fingerprint(agent: Agent, work: Work) -> str | None:
    """None if a model is an unnamed callable, of which nobody can tell whether it is the same as last time."""
    if not all(isinstance(source, str | None) for source in [*agent.sources.values(), _customer(work)]):
        return None
    bundle, options = agent.bundle, agent.options
    learned = [getattr(bundle, field.name) for field in fields(bundle) if field.name != "program"]
    models = [agent.sources, model_identities(agent, work), options.seed, bool(options.cache)]
    limits = [reply_tokens(), timeout(0)]
    settings = vars(work)
    if isinstance(work, Episodes):
        settings = settings | {"environment": [work.environment.name, work.origin and _stamps(work.origin)]}
    code = [__version__, show_program(agent.program.written), sorted(own_files(agent, work).items())]
    corpus = uses_corpus(agent.program) and corpus_state(agent.folder)
    return digest(repr([code, learned, models, limits, settings, corpus]))


def model_identities(agent: Agent, work: Work) -> list[str]:
    """What the cache knows the models by. Some hold paths and times, but their order is the same on every machine."""
    named = [name for name in model_names(agent, work) if not name.startswith("python:") or name == _customer(work)]
    chats = [open_chat(source, agent.folder, agent.options) for source in named]
    identities = [str(chat.identity) for chat in chats if isinstance(chat, AccountedChat)]
    for adapter in agent.bundle.adapters.values():
        if fits(adapter, source := agent.sources.get(adapter.model), agent.folder):
            name = str(source).removeprefix("hf:")
            identities.append(LocalChat(name, agent.folder, agent.options.seed, adapter.folder).identity)
    return identities


def own_files(agent: Agent, work: Work, modules: Iterable[str] = ()) -> dict[str, bytes]:
    """What a bundle would hold beside the program, and the user's `modules` with what they import."""
    names = model_names(agent, work) + ([work.origin.name] if isinstance(work, Episodes) and work.origin else [])
    folders = [agent.folder, Path.cwd(), *map(Path, [*sys.path[:1], *os.getenv("PYTHONPATH", "").split(os.pathsep)])]
    folders = [folder for folder in folders if folder.name not in ("site-packages", "dist-packages")]
    code = own_modules(folders, {*named_modules(agent.program, names), *modules})
    return code | companions(agent.program, agent.folder, (), names)


def model_names(agent: Agent, work: Work) -> list[str]:
    return [source for source in [*agent.sources.values(), _customer(work)] if isinstance(source, str)]


def _customer(work: Work) -> CustomerSource | None:
    return work.customer if isinstance(work, Episodes) else None


def _stamps(origin: Origin) -> list[tuple[str, int, int]]:
    """The size and time of each file of an environment's data."""
    data = origin.data
    if origin.name.startswith("tau2:"):
        from severa.tasks.environments.tau2.files import locate

        folder, own = locate(origin.name.removeprefix("tau2:"), data)
        return _stamps(Origin("", folder)) + _stamps(Origin("", own))
    found = []
    for path in [data, *islice(data.rglob("*"), _MOST_FILES)] if data else ():
        with suppress(OSError):
            found += [(str(path.absolute()), path.stat().st_size, path.stat().st_mtime_ns)] * path.is_file()
    return sorted(found)
