"""Which of an agent's models is pruned, and what becomes of its adapters."""

from __future__ import annotations

from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from severa.agents.agent import Agent
from severa.agents.bundle import OWN_MODEL
from severa.errors import UsageError
from severa.learn.policy.sites import Plan, language_sites
from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Adapters
from severa.models.local.chat import locate
from severa.models.registry import fits

BARE = ""
"""In place of an adapter's name, for a site that has none."""


def whole_names(agent: Agent) -> dict[str, str]:
    """Its models, with each folder by its whole path, so that none is taken for the new bundle's own."""
    return {
        method: f"hf:{locate(source.removeprefix('hf:'), agent.folder)[0]}" if source.startswith("hf:") else source
        for method, source in agent.sources.items()
        if isinstance(source, str)
    }


def plan_target(agent: Agent, only: str | None) -> Plan:
    """The `hf:` model, at every site that uses it. An adapter is named for its content, so that copies are one."""
    sites = language_sites(agent.machine)
    bases = {method: one for method, one in whole_names(agent).items() if method in sites.values() and one[:3] == "hf:"}
    if not bases:
        raise UsageError(
            "only a model that runs in this process can be pruned, and the agent has none\n"
            f"  help: pass `--model {next(iter(sites.values()))}=hf:NAME-OR-FOLDER`"
        )
    help = f"pass {' or '.join(f'`--only {method}`' for method in bases)}"
    if only is not None and only not in bases:
        raise UsageError(f"`{only}` is not a model method that has an `hf:` model\n  help: {help}")
    if only is None and len(set(bases.values())) > 1:
        raise UsageError(f"one model is pruned at a time, and the agent has several\n  help: {help}")
    base = bases[only or next(iter(bases))]
    methods = {site: method for site, method in sites.items() if bases.get(method) == base}
    held = {
        site: adapter.folder
        for site, adapter in agent.bundle.adapters.items()
        if site in methods and fits(adapter, agent.sources[methods[site]], agent.folder)
    }
    names = {site: _name(held[site]) if site in held else BARE for site in methods}
    return Plan(base, methods, names, (), {names[site]: folder for site, folder in held.items()})


def mergeable(plan: Plan) -> str | None:
    """The adapter that every site has, if there is one. Any other, once merged, would answer at sites not its own."""
    names = set(plan.adapters.values())
    return names.pop() or None if len(names) == 1 else None


def adapters_left(agent: Agent, plan: Plan) -> Adapters:
    """Those of other models as they are, and those that were not merged, now for the pruned model."""
    held = agent.bundle.adapters
    apart = () if mergeable(plan) else [site for site, name in plan.adapters.items() if name != BARE]
    others = {site: adapter for site, adapter in held.items() if site not in plan.methods}
    return others | {site: replace(held[site], base=OWN_MODEL) for site in apart}


def _name(folder: Path) -> str:
    content = b"".join((folder / file).read_bytes() for file in (ADAPTER_CONFIG, ADAPTER_WEIGHTS))
    return f"tuned_{sha256(content).hexdigest()[:16]}"
