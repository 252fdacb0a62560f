"""Warnings for a guard that is marked `{:abstain}` where no confidence is estimated, so that it cannot abstain."""

from __future__ import annotations

from severa.agents.agent import Agent


def never_abstains_notes(agent: Agent, cause: str) -> list[str]:
    """Return a note for each guard that is marked `{:abstain}`. `cause` completes "`G` never abstains, as ..."."""
    marked = [guard.name for guard in agent.program.methods("guard") if guard.has("abstain")]
    return [f"`{name}` never abstains, as {cause}" for name in marked]
