"""Which call sites are tuned, on which base model, and with which adapter each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from severa.agents.agent import Agent
from severa.errors import UsageError
from severa.lang.source import suggestion
from severa.learn.policy.settings import LoraSettings
from severa.models.local.chat import locate
from severa.models.registry import fits
from severa.models.routing.queries import picks_retriever
from severa.runtime.machine import Machine


@dataclass(frozen=True)
class Plan:
    base: str
    """A MODEL, with the whole path if it is a folder."""
    methods: Mapping[str, str]
    """For each site that the base model answers, its model method."""
    adapters: Mapping[str, str]
    """For each site that has one, its adapter's name."""
    tuned: tuple[str, ...]
    """The adapters that learn. The others are frozen."""
    earlier: Mapping[str, Path]
    """The folder that an adapter starts from, unless it is new."""


def language_sites(machine: Machine, names: Sequence[str] = (), key: str = "lora.sites") -> dict[str, str]:
    """The sites to tune, each with its model method. A recipe may name sites, or model methods for all of theirs."""
    asked = {site: model for site, (_, model) in machine.sites().items() if model.setting("model") == "llm"}
    sites = {site: model.name for site, model in asked.items() if not picks_retriever(machine.program, model)}
    if not sites:
        raise UsageError(
            f"`{machine.method().name}` calls no language model, so there is nothing to tune\n"
            "  help: `severa synthesize` fits parameters and networks"
        )
    for name in names:
        if name not in (*sites, *sites.values()):
            known = f"the sites are {', '.join(f'`{site}`' for site in sites)}"
            raise UsageError(f"`{key}` names `{name}`, which is no call site\n  help: {suggestion(name, sites, known)}")
    return {site: model for site, model in sites.items() if not names or {site, model} & {*names}}


def plan_sites(agent: Agent, settings: LoraSettings) -> Plan:
    def base_of(method: str) -> str | None:
        source = agent.sources.get(method)
        local = isinstance(source, str) and source.startswith("hf:")
        return f"hf:{locate(str(source).removeprefix('hf:'), agent.folder)[0]}" if local else None

    named = language_sites(agent.machine, settings.sites)
    chosen = {site: method for site, method in named.items() if base_of(method)}
    bases = sorted({str(base_of(method)) for method in chosen.values()})
    if not bases:
        raise UsageError(
            "only a model that runs in this process can be tuned, and the agent has none\n"
            '  help: write `model = "hf:NAME-OR-FOLDER"` in the recipe, or pass `--model NAME=hf:NAME-OR-FOLDER`'
        )
    if len(bases) > 1:
        raise UsageError(
            f"one base model is tuned at a time, and the agent has {' and '.join(f'`{base}`' for base in bases)}\n"
            "  help: name the call sites of one in `lora.sites`"
        )
    methods = {site: method for site, method in language_sites(agent.machine).items() if base_of(method) in bases}
    held = {
        site: adapter.folder
        for site, adapter in agent.bundle.adapters.items()
        if site in methods and fits(adapter, bases[0], agent.folder)
    }
    if settings.shared and len({held.get(site) for site in chosen}) > 1:
        raise UsageError(
            "the sites have been tuned apart, so they cannot share one adapter now\n  help: unset `lora.shared`"
        )
    names = {site: "shared" if settings.shared else f"site_{i}" for i, site in enumerate(methods, 1) if site in chosen}
    frozen = {site: f"site_{i}" for i, site in enumerate(methods, 1) if site in held and site not in chosen}
    adapters = names | frozen
    earlier = {adapters[site]: folder for site, folder in held.items()}
    return Plan(bases[0], methods, adapters, tuple(dict.fromkeys(names.values())), earlier)
