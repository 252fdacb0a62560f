"""`severa.load`: an agent with its experience bank. Nothing heavy is imported for one that has none."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from severa.agents import agent as agents
from severa.agents.agent import Agent
from severa.agents.bundle import BANK
from severa.errors import UsageError, explaining_exhaustion
from severa.lang.guards import threshold
from severa.models.chat import Chat
from severa.models.registry import ModelSource, open_chat

if TYPE_CHECKING:
    from severa.confidence.estimator import Estimator

NO_REFLECTOR = "none"
_CHATS = ("openai:", "anthropic:", "hf:")

Place = str | os.PathLike[str]
ReflectorSource = str | Callable[[str], str] | Chat


@dataclass(frozen=True)
class Experience:
    """What a user says of an agent's confidence. None is the default."""

    bank: Place | None = None
    reflector: ReflectorSource | None = None
    embedder: str | None = None

    def file(self, agent: Agent) -> Path | None:
        """The bank that was named, or else the one that the agent's bundle carries."""
        if self.bank is not None:
            return Path(self.bank)
        return own if agent.manifest and (own := agent.folder / BANK).exists() else None


@explaining_exhaustion()
def load(
    path: Place,
    models: Mapping[str, ModelSource] | None = None,
    *,
    seed: int = 0,
    bank: Place | None = None,
    reflector: ReflectorSource | None = None,
    embedder: str | None = None,
) -> Agent:
    """Open a bundle, which needs no Dafny, or a `.dfy` program, which is proved first.

    `models` gives, by the name of each model method, a MODEL string or a callable. It overrides what a bundle records.
    `bank` is the file of an experience bank, which is made if it is missing; docs/confidence.md explains the rest.
    """
    agent = agents.load(path, models, seed=seed)
    for note in [*agent.stale_copies, *consult(agent, Experience(bank, reflector, embedder), create=True)]:
        warnings.warn(note, stacklevel=3)  # past the decorator
    return agent


def consult(agent: Agent, experience: Experience, *, create: bool = False) -> list[str]:
    """From now on the agent's runs have a confidence, if there is a bank. Returns what was added to its `notes`."""
    if file := experience.file(agent):
        agent.machine.assessor = estimator = open_estimator(agent, file, experience, create=create)
        notes = misfits(estimator)
    elif experience != Experience():
        raise UsageError("a reflector or an embedder is of no use without a bank\n  help: name one with `--bank FILE`")
    else:
        notes = unable(agent, "it has no experience bank; name one with `--bank` or `bank=`")
    agent.notes += notes
    return notes


def unable(agent: Agent, cause: str) -> list[str]:
    """A note for each guard that is marked `{:abstain}`."""
    marked = [guard.name for guard in agent.program.methods("guard") if guard.has("abstain")]
    return [f"`{name}` never abstains, as {cause}" for name in marked]


def open_estimator(agent: Agent, file: Path, experience: Experience, *, create: bool) -> Estimator:
    """For the guards that are marked `{:abstain}` or, if none is, for all that ask a language model."""
    from severa.confidence.bank import Bank
    from severa.confidence.estimator import Estimator, Site
    from severa.confidence.reflection import Reflector

    every = agent.machine.sites()
    chosen = {site: pair for site, pair in every.items() if pair[0].has("abstain")}
    chosen = chosen or {site: pair for site, pair in every.items() if pair[1].setting("model") == "llm"}
    if not chosen:
        raise UsageError(f"`{agent.name}` asks no language model and has no `{{:abstain}}`, so it has no confidence")
    if not (create or os.path.exists(file)):  # noqa: PTH110 (`Path.exists` raises for a name that is too long)
        raise UsageError(f"there is no experience bank at {file}\n  help: `severa eval --bank FILE` makes one")
    sites = {}
    for site, (guard, model) in chosen.items():
        own, least = agent.sources.get(model.name), threshold(guard)
        reflector = experience.reflector or (own if isinstance(own, str) and own.startswith(_CHATS) else NO_REFLECTOR)
        source = f"{_name(own)}{' (tuned)' * (site in agent.bundle.adapters)} with the reflector {_name(reflector)}"
        chat = _chat(reflector, agent)
        sites[site] = Site(model, None if least is None else float(least), Reflector(chat) if chat else None, source)
    return Estimator(Bank(file, experience.embedder), sites)


def misfits(estimator: Estimator) -> list[str]:
    """Where the bank holds another agent's experience, or other models'."""
    tallies, notes = estimator.bank.tallies(), []
    for name, site in estimator.sites.items():
        if tallies and name not in tallies:
            notes.append(f"the bank has no records of {name}, only of {', '.join(sorted(tallies)[:5])}")
        elif tallies and tallies[name].source not in ("", site.source):
            notes.append(f"the bank's records of {name} are of {tallies[name].source}, not of {site.source}")
    return notes


def _chat(reflector: ReflectorSource, agent: Agent) -> Chat | None:
    if isinstance(reflector, str) or callable(reflector):
        return None if reflector == NO_REFLECTOR else open_chat(reflector, agent.folder, agent.options)
    if not hasattr(reflector, "complete"):
        raise UsageError(f"a reflector is a MODEL or a callable, not a {type(reflector).__name__}")
    return reflector


def _name(source: object) -> str:
    return f"`{source}`" if isinstance(source, str) else "a Python object"
