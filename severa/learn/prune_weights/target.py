"""Which of an agent's models is pruned, and what becomes of its adapters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from severa.agents.agent import Agent
from severa.agents.bundle import OWN_MODEL
from severa.errors import UsageError
from severa.learn.policy.sites import AdapterPlan, language_sites, local_model
from severa.learn.successors import named_models
from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Adapters
from severa.models.registry import adapter_fits

NO_ADAPTER = ""
"""In place of an adapter's name, for a site that has none."""


def resolved_models(agent: Agent) -> dict[str, str]:
    """The agent's MODELs, with each folder by its whole path, so that none is taken for the new bundle's own."""
    return {method: local_model(agent, method) or source for method, source in named_models(agent).items()}


def plan_target(agent: Agent, only: str | None) -> AdapterPlan:
    """Find the `hf:` model to prune, and every site that uses it. `only` names a model method that has it."""
    sites = language_sites(agent.machine)
    bases = {
        method: source
        for method, source in resolved_models(agent).items()
        if method in sites.values() and source.startswith("hf:")
    }
    if not bases:
        raise UsageError(
            "only a model that runs in this process can be pruned, and the agent has none\n"
            f"  help: pass `--model {next(iter(sites.values()))}=hf:NAME-OR-FOLDER`"
        )
    base = _choose_base(bases, only)
    methods = {site: method for site, method in sites.items() if bases.get(method) == base}
    bundled = {
        site: adapter.folder
        for site, adapter in agent.bundle.adapters.items()
        if site in methods and adapter_fits(adapter, agent.sources[methods[site]], agent.folder)
    }
    names = {site: _content_name(bundled[site]) if site in bundled else NO_ADAPTER for site in methods}
    saved = {names[site]: folder for site, folder in bundled.items()}
    return AdapterPlan(base, methods, adapters=names, tuned=(), saved=saved)


def mergeable_adapter(plan: AdapterPlan) -> str | None:
    """The adapter that every site has, if there is one. Any other, once merged, would answer at sites not its own."""
    names = set(plan.adapters.values())
    if len(names) != 1 or NO_ADAPTER in names:
        return None
    return names.pop()


def plan_after_pruning(plan: AdapterPlan, folder: Path) -> AdapterPlan:
    """The plan for running the pruned model that was saved in `folder`."""
    if mergeable_adapter(plan):
        plan = replace(plan, adapters=dict.fromkeys(plan.adapters, NO_ADAPTER), saved={})
    return replace(plan, base=f"hf:{folder}")


def adapters_left(agent: Agent, plan: AdapterPlan) -> Adapters:
    """The new bundle's adapters: those of other models as they are, and unmerged ones for the pruned model."""
    bundled = agent.bundle.adapters
    left = {site: adapter for site, adapter in bundled.items() if site not in plan.methods}
    if not mergeable_adapter(plan):
        for site, name in plan.adapters.items():
            if name != NO_ADAPTER:
                left[site] = replace(bundled[site], base=OWN_MODEL)
    return left


def _choose_base(bases: Mapping[str, str], only: str | None) -> str:
    """Pick one of the model methods' `hf:` models: that of the method `only`, or else the one that all have."""
    help = f"pass {' or '.join(f'`--only {method}`' for method in bases)}"
    if only is not None:
        if only not in bases:
            raise UsageError(f"`{only}` is not a model method that has an `hf:` model\n  help: {help}")
        return bases[only]
    if len(set(bases.values())) > 1:
        raise UsageError(f"one model is pruned at a time, and the agent has several\n  help: {help}")
    return next(iter(bases.values()))


def _content_name(folder: Path) -> str:
    """Name an adapter for its content, so that copies of it are one."""
    content = b"".join((folder / file).read_bytes() for file in (ADAPTER_CONFIG, ADAPTER_WEIGHTS))
    return f"tuned_{sha256(content).hexdigest()[:16]}"
