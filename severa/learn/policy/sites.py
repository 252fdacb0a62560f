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
from severa.models.registry import adapter_fits
from severa.models.retrievers import picks_retriever
from severa.runtime.machine import Machine


@dataclass(frozen=True)
class AdapterPlan:
    """One base model, the call sites that it answers, and the adapter that it uses at each."""

    base: str
    """An `hf:` MODEL, with the whole path if it is a folder."""
    methods: Mapping[str, str]
    """For each site that the base model answers, its model method."""
    adapters: Mapping[str, str]
    """For each site that has an adapter, the adapter's name."""
    tuned: tuple[str, ...]
    """The adapters that learn. The others are frozen."""
    saved: Mapping[str, Path]
    """For each adapter that is not new, the folder that it is loaded from."""

    @property
    def location(self) -> str:
        """The base model's folder, or its name on the hub."""
        return self.base.removeprefix("hf:")


def language_sites(machine: Machine, names: Sequence[str] = (), key: str = "lora.sites") -> dict[str, str]:
    """The call sites that ask a language model, each with its model method.

    With `names`, which is the recipe's setting `key`, only those sites; a model method's name stands for all of its.
    """
    sites = {}
    for site, (_, model) in machine.sites().items():
        if model.setting("model") == "llm" and not picks_retriever(machine.program, model):
            sites[site] = model.name
    if not sites:
        raise UsageError(
            f"`{machine.method().name}` calls no language model, so there is nothing to tune\n"
            "  help: `severa synthesize` fits parameters and networks"
        )
    if not names:
        return sites
    for name in names:
        if name not in (*sites, *sites.values()):
            known = f"the sites are {', '.join(f'`{site}`' for site in sites)}"
            raise UsageError(f"`{key}` names `{name}`, which is no call site\n  help: {suggestion(name, sites, known)}")
    return {site: method for site, method in sites.items() if site in names or method in names}


def plan_adapters(agent: Agent, settings: LoraSettings) -> AdapterPlan:
    """Give each site to be tuned an adapter: the bundle's own if it has one, or else a new one."""
    named = language_sites(agent.machine, settings.sites)
    to_tune = {site: method for site, method in named.items() if local_model(agent, method)}
    base = _only_base(agent, to_tune)

    # The policy also answers the base model's other sites, with whatever adapter the bundle has for them.
    all_sites = language_sites(agent.machine)
    methods = {site: method for site, method in all_sites.items() if local_model(agent, method) == base}
    bundled = {
        site: adapter.folder
        for site, adapter in agent.bundle.adapters.items()
        if site in methods and adapter_fits(adapter, base, agent.folder)
    }
    if settings.shared and len({bundled.get(site) for site in to_tune}) > 1:
        raise UsageError(
            "the sites have been tuned apart, so they cannot share one adapter now\n  help: unset `lora.shared`"
        )

    tuned, frozen = {}, {}
    for number, site in enumerate(methods, 1):
        if site in to_tune:
            tuned[site] = "shared" if settings.shared else f"site_{number}"
        elif site in bundled:
            frozen[site] = f"site_{number}"
    adapters = tuned | frozen
    saved = {adapters[site]: folder for site, folder in bundled.items()}
    tuned_names = tuple(dict.fromkeys(tuned.values()))
    return AdapterPlan(base, methods, adapters, tuned=tuned_names, saved=saved)


def local_model(agent: Agent, method: str) -> str | None:
    """A model method's `hf:` MODEL, with the whole path if it is a folder. None if it has another kind of model."""
    source = agent.sources.get(method)
    if not (isinstance(source, str) and source.startswith("hf:")):
        return None
    location, _ = locate(source.removeprefix("hf:"), agent.folder)
    return f"hf:{location}"


def _only_base(agent: Agent, sites: Mapping[str, str]) -> str:
    """The one local model that these sites use. Refuses none, and several."""
    bases = sorted({str(local_model(agent, method)) for method in sites.values()})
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
    return bases[0]
