"""What `severa eval` is told of confidence, and what that means in each kind of evaluation."""

from __future__ import annotations

import math
from dataclasses import dataclass

from severa.agents.abstention import never_abstains_notes
from severa.agents.agent import Agent
from severa.confidence.experience import BankOptions, attach_bank
from severa.errors import UsageError


@dataclass(frozen=True)
class Calibrating:
    experience: BankOptions
    coverage: float | None = None
    tolerance: float | None = None
    learn: bool = True

    def __post_init__(self) -> None:
        if self.coverage is not None and not (isinstance(self.coverage, int | float) and 0 < self.coverage <= 1):
            raise UsageError("the coverage is a share above 0 and at most 1\n  help: write 90% as `0.9`")
        if self.tolerance is not None and not (
            isinstance(self.tolerance, int | float) and math.isfinite(self.tolerance)
        ):
            raise UsageError("the tolerance must be a number")
        if not self.learn and self.experience.bank is None:
            raise UsageError("`--no-learn` is for a bank that is named with `--bank`")

    def without_guards(self, agent: Agent) -> list[str]:
        """Refuses the options, and returns notes for the user."""
        if self != Calibrating(BankOptions()):
            raise UsageError(
                "`--unguarded` estimates no confidence\n  help: leave out `--bank`, `--coverage` and the like"
            )
        return never_abstains_notes(agent, "it is measured without its guards")

    def in_episodes(self, agent: Agent, ray: str | None) -> list[str]:
        """An episode cannot be played again for nothing, so its guards abstain as they go. Returns notes."""
        if self.coverage is not None or self.tolerance is not None:
            raise UsageError("`--coverage` and `--tolerance` are for examples, and this agent plays episodes")
        if ray is not None and self.experience.file(agent):
            raise UsageError(
                "episodes that consult an experience bank cannot be played on Ray\n  help: leave out `--ray`"
            )
        notes = attach_bank(agent, self.experience)
        return notes + ["episodes consult the bank, but are not added to it"] * bool(agent.machine.assessor)

    def apply_to(self, agent: Agent) -> bool:
        """Whether the options, the spec or the bundle speak of confidence."""
        marked = any(guard.has("abstain") for guard, _ in agent.machine.sites().values())
        return marked or self != Calibrating(BankOptions()) or self.experience.file(agent) is not None
