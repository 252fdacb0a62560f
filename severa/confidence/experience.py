"""Gives an agent its experience bank, so that its guards' answers get a confidence.

Every loaded agent passes through here, so nothing heavy is imported until one turns out to have a bank.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from severa.agents.agent import Agent, never_abstains_notes
from severa.agents.bundle import BANK
from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.guards import threshold
from severa.models.chat import Chat
from severa.models.registry import is_language_model, open_chat

if TYPE_CHECKING:
    from severa.confidence.estimator import ConfidenceEstimator

NO_REFLECTOR = "none"
_MAX_SITES_SHOWN = 5

BankPath = str | os.PathLike[str]
ReflectorSource = str | Callable[[str], str] | Chat
"""A MODEL string, `none`, a function from a prompt to its reply, or a chat model."""


@dataclass(frozen=True)
class BankOptions:
    """The user's choice of experience bank, and of the models that go with it. None stands for the default."""

    bank: BankPath | None = None
    reflector: ReflectorSource | None = None
    embedder: str | None = None

    def file(self, agent: Agent) -> Path | None:
        """Return the bank that was named, or else the one that the agent's bundle carries, if any."""
        if self.bank is not None:
            return Path(self.bank)
        bundled = agent.folder / BANK
        return bundled if agent.manifest and bundled.exists() else None


def attach_bank(agent: Agent, options: BankOptions, *, create: bool = False) -> list[str]:
    """Give the agent's runs a confidence from now on, if there is a bank. With `create`, a missing one is made.

    Returns the warnings that were added to the agent's `notes`.
    """
    file = options.file(agent)
    if file:
        estimator = open_estimator(agent, file, options, create=create)
        agent.machine.assessor = estimator
        notes = mismatch_notes(estimator)
    elif options != BankOptions():
        raise UsageError("a reflector or an embedder is of no use without a bank\n  help: name one with `--bank FILE`")
    else:
        notes = never_abstains_notes(agent, "it has no experience bank; name one with `--bank` or `bank=`")
    agent.notes += notes
    return notes


def open_estimator(agent: Agent, file: Path, options: BankOptions, *, create: bool) -> ConfidenceEstimator:
    """Open the bank in `file`, and make the estimator of the agent's confidence."""
    from severa.confidence.bank import Bank
    from severa.confidence.estimator import AssessedSite, ConfidenceEstimator, ConfidenceReflector

    chosen = _sites_to_assess(agent)
    if not (create or os.path.exists(file)):  # noqa: PTH110 (`Path.exists` raises for a name that is too long)
        raise UsageError(f"there is no experience bank at {file}\n  help: `severa eval --bank FILE` makes one")
    sites = {}
    for site, (guard, model) in chosen.items():
        model_source = agent.sources.get(model.name)
        reflector = options.reflector or _default_reflector(model_source)
        tuned = " (tuned)" if site in agent.bundle.adapters else ""
        least = threshold(guard)
        chat = _open_reflector(reflector, agent)
        sites[site] = AssessedSite(
            model=model,
            threshold=None if least is None else float(least),
            reflector=ConfidenceReflector(chat) if chat else None,
            source=f"{_describe(model_source)}{tuned} with the reflector {_describe(reflector)}",
        )
    return ConfidenceEstimator(Bank(file, options.embedder), sites)


def mismatch_notes(estimator: ConfidenceEstimator) -> list[str]:
    """Return a warning for each site at which the bank holds another agent's experience, or other models'."""
    tallies = estimator.bank.tallies()
    if not tallies:
        return []
    notes = []
    for name, site in estimator.sites.items():
        if name not in tallies:
            others = ", ".join(sorted(tallies)[:_MAX_SITES_SHOWN])
            notes.append(f"the bank has no records of {name}, only of {others}")
        elif tallies[name].source not in ("", site.source):
            notes.append(f"the bank's records of {name} are of {tallies[name].source}, not of {site.source}")
    return notes


def _sites_to_assess(agent: Agent) -> dict[str, tuple[t.Method, t.Method]]:
    """The guard and the model at each site marked `{:abstain}` or, if none is, at each that asks a language model."""
    sites = agent.machine.sites()
    marked = {}
    asking = {}
    for site, (guard, model) in sites.items():
        if guard.has("abstain"):
            marked[site] = guard, model
        if model.setting("model") == "llm":
            asking[site] = guard, model
    if not (marked or asking):
        raise UsageError(f"`{agent.name}` asks no language model and has no `{{:abstain}}`, so it has no confidence")
    return marked or asking


def _default_reflector(model_source: object) -> str:
    """A language model reflects on its own answers. Any other kind of model has no reflector."""
    if isinstance(model_source, str) and is_language_model(model_source):
        return model_source
    return NO_REFLECTOR


def _open_reflector(reflector: ReflectorSource, agent: Agent) -> Chat | None:
    if reflector == NO_REFLECTOR:
        return None
    if isinstance(reflector, str) or callable(reflector):
        return open_chat(reflector, agent.folder, agent.options)
    if not hasattr(reflector, "complete"):
        raise UsageError(f"a reflector is a MODEL or a callable, not a {type(reflector).__name__}")
    return reflector


def _describe(source: object) -> str:
    return f"`{source}`" if isinstance(source, str) else "a Python object"
