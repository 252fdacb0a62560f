"""What `severa eval` is told of confidence, and what that means in each kind of evaluation."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from severa.agents.agent import Agent, never_abstains_notes
from severa.confidence.experience import BankOptions, attach_bank
from severa.errors import UsageError
from severa.progress import log
from severa.rollouts.sections import RolloutReviser


@dataclass(frozen=True)
class ConfidenceOptions:
    """The options of `severa eval` that are about confidence. Raises `UsageError` if they make no sense."""

    experience: BankOptions = field(default_factory=BankOptions)
    coverage: float | None = None
    """The share of runs that the suggested threshold is to answer."""
    tolerance: float | None = None
    """The greatest loss that counts as right, where the loss does not itself say right or wrong."""
    learn: bool = True
    """Whether the graded runs are added to the bank that was named."""

    def __post_init__(self) -> None:
        if self.coverage is not None and not (isinstance(self.coverage, int | float) and 0 < self.coverage <= 1):
            raise UsageError("the coverage is a share above 0 and at most 1\n  help: write 90% as `0.9`")
        is_number = isinstance(self.tolerance, int | float) and math.isfinite(self.tolerance)
        if self.tolerance is not None and not is_number:
            raise UsageError("the tolerance must be a number")
        if not self.learn and self.experience.bank is None:
            raise UsageError("`--no-learn` is for a bank that is named with `--bank`")


def confidence_reviser(
    agent: Agent,
    options: ConfidenceOptions,
    *,
    unguarded: bool,
    plays_episodes: bool,
    ray: str | None,
    workers: int | None,
) -> RolloutReviser | None:
    """Set an evaluation up for confidence, and return what gives its finished examples theirs, if anything has to.

    Nothing has to without guards; in episodes, whose guards abstain as they go; or where neither the options, the spec
    nor the bundle speak of confidence. Options that do not apply are refused.
    """
    any_option_given = options != ConfidenceOptions()
    if unguarded and any_option_given:
        raise UsageError("`--unguarded` estimates no confidence\n  help: leave out `--bank`, `--coverage` and the like")
    if unguarded:
        _warn(never_abstains_notes(agent, "it is measured without its guards"))
        return None
    if plays_episodes:
        _attach_for_episodes(agent, options, ray)
        return None
    may_abstain = any(guard.has("abstain") for guard, _ in agent.machine.sites().values())
    if not (may_abstain or any_option_given or options.experience.file(agent)):
        return None

    from severa.confidence.abstention import AbstentionReviser  # it needs numpy

    return AbstentionReviser(
        agent, options.experience, options.coverage, options.tolerance, learn=options.learn, workers=workers
    )


def _attach_for_episodes(agent: Agent, options: ConfidenceOptions, ray: str | None) -> None:
    """An episode cannot be played again for nothing, so its guards consult the bank while it is played."""
    if options.coverage is not None or options.tolerance is not None:
        raise UsageError("`--coverage` and `--tolerance` are for examples, and this agent plays episodes")
    if ray is not None and options.experience.file(agent):
        raise UsageError("episodes that consult an experience bank cannot be played on Ray\n  help: leave out `--ray`")
    _warn(attach_bank(agent, options.experience))
    if agent.machine.assessor:
        _warn(["episodes consult the bank, but are not added to it"])


def _warn(notes: list[str]) -> None:
    for note in notes:
        log.info(f"warning: {note}")
