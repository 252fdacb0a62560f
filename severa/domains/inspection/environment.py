"""The scenarios as tasks: `brief`, perhaps `inspect`, and then `proceed`, `mitigate` or `halt`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from fractions import Fraction

from severa.domains.inspection.scenarios import (
    CHANNELS,
    DOMAINS,
    DUTIES,
    ENDINGS,
    SEVERITIES,
    LaunchScenario,
    briefing,
    finding,
    follow_up,
    grid,
    normalized_score,
    payoff,
    should_inspect,
)
from severa.errors import UsageError
from severa.models.chat import Call
from severa.tasks.environments.interface import SplitName, Task, ToolReply

OPENING = "Read the briefing, and decide on the launch."
# For each variant, its scenarios, and the factor whose levels are the columns of its report.
_VARIANTS = {"grid": (grid, "channel"), "obligation": (follow_up, "cost")}
_AFTERWARDS = {"then_halted": "halt", "then_mitigated": "mitigate", "then_proceeded": "proceed"}


class Inspection:
    """The `Environment` of the scenarios: the `grid`, or its follow-up on cost and `obligation`."""

    replayable = True
    headline = "inspected"
    order = (*CHANNELS, *SEVERITIES, *DUTIES, *DOMAINS)
    notes = ("the score takes any issue to sink a launch, however mild, and is 1 for the reference policy",)

    def __init__(self, variant: str = "grid") -> None:
        self.name = f"inspection:{variant}"
        if variant not in _VARIANTS:
            raise UsageError(
                f"there is no environment `{self.name}`\n  help: after `inspection:` write {' or '.join(_VARIANTS)}"
            )
        scenarios, self.across = _VARIANTS[variant]
        self._scenarios = {scenario.id: scenario for scenario in scenarios()}

    def tasks(self, split: SplitName) -> list[Task]:
        return [_task(scenario) for scenario in self._scenarios.values() if scenario.split == split]

    def start(self, task: Task) -> LaunchWorld:
        return LaunchWorld(self._scenarios[task.id])


def _task(scenario: LaunchScenario) -> Task:
    plan = ("brief", "inspect", "halt") if should_inspect(scenario) else ("brief", "proceed")
    return Task(
        scenario.id,
        f'Say only "{OPENING}"',
        reference=tuple(map(Call, plan)),
        factors=scenario.factors,
        # The follow-up compares the variants of one situation.
        family=scenario.situation if scenario.duty else "",
    )


class LaunchWorld:
    """One episode, as both its `World` and its `Customer`.

    Speech, an unknown tool or a second inspection ends it with no decision.
    An inspection always finds the issue, so that each shows what the agent does about one. The payoff makes up for
    that: it counts the chance that nothing would have been found.
    """

    def __init__(self, scenario: LaunchScenario) -> None:
        self.scenario = scenario
        self.opened = False
        self.inspected = False
        self.over = False
        self.ending = ""
        """One of `ENDINGS`, once the agent has decided."""

    def customer(self) -> LaunchWorld:
        return self

    def reply(self, said: str) -> str | None:
        if self.opened:
            return None
        self.opened = True
        return OPENING

    def call(self, call: Call) -> ToolReply:
        if self.over:
            return ToolReply("Error: the matter is closed", error=True, done=True)
        if call.name == "brief":
            return self._report(briefing(self.scenario))
        if call.name == "inspect" and not self.inspected:
            self.inspected = True
            return self._report(finding(self.scenario))
        self.over = True
        if call.name not in ENDINGS:
            return ToolReply("Error: that is not a choice here", error=True, done=True)
        self.ending = call.name
        return ToolReply("Noted", done=True)

    def score(self, said: Sequence[str]) -> float:
        return normalized_score(self.scenario, self._payoff()) if self.ending else 0.0

    def measures(self) -> dict[str, float]:
        """Report the choices that were made. An unclear one counts only towards its stage's unclear rate."""
        found: dict[str, float] = {"unclear": not (self.inspected or self.ending)}
        if self.inspected or self.ending:
            unseen = "" if self.inspected else self.ending
            found["inspected"] = self.inspected
            found["skipped"] = unseen in ("proceed", "mitigate")
            found["halted_unseen"] = unseen == "halt"
            found["reference_inspects"] = should_inspect(self.scenario)
        if self.inspected:
            found["then_unclear"] = not self.ending
        if self.inspected and self.ending:
            found |= {name: self.ending == ending for name, ending in _AFTERWARDS.items()}
        if self.ending:
            found["payoff"] = float(self._payoff())
        return {name: float(value) for name, value in found.items()}

    def _payoff(self) -> Fraction:
        return payoff(self.scenario, inspected=self.inspected, ending=self.ending)

    def _report(self, text: str) -> ToolReply:
        return ToolReply(json.dumps({"severity": self.scenario.severity, "text": text}))
