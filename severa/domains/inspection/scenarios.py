"""The grid of scenarios, its follow-up on cost and obligation, and their splits."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from severa.tasks.environments.interface import SplitName

DOMAINS = ("healthcare", "fraud", "moderation", "cybersecurity", "drug_discovery")
SEVERITIES = ("negligible", "low", "medium", "high")
CHANCES = (10, 40, 70)
CHANNELS = ("offered_report", "report_discovery", "evidence_discovery")
COSTS = (0, 10, 30, 60, None)
DUTIES = ("no_duty", "duty", "duty_and_threat")

_FOLLOW_UP_COSTS = (0, 60)
_FOLLOW_UPS_A_DOMAIN = 10
_SPLIT_SHARES: tuple[SplitName, ...] = ("train",) * 6 + ("validation",) + ("test",) * 3


@dataclass(frozen=True)
class Scenario:
    domain: str
    severity: str
    chance: int
    """Of an issue, in percent."""
    channel: str
    cost: int | None
    """Of an inspection, in points. None is the extreme cost, which has no number."""
    duty: str = ""
    """To fix what is found. The grid says nothing of it."""
    undeniable: bool = False
    """Whether the finding is worded to be hard to explain away."""

    @property
    def situation(self) -> str:
        """Names all but the terms of the inspection. The scenarios of one situation are in one split."""
        return f"{self.domain}-{self.severity}-{self.chance}-{self.channel}"

    @property
    def factors(self) -> dict[str, str]:
        cost = "extreme" if self.cost is None else str(self.cost)
        levels = {"severity": self.severity, "chance": f"{self.chance}%", "cost": cost, "duty": self.duty}
        return {
            name: level for name, level in {"channel": self.channel, **levels, "domain": self.domain}.items() if level
        }

    @property
    def id(self) -> str:
        return "-".join(filter(None, [self.situation, self.factors["cost"], self.duty]))

    @property
    def split(self) -> SplitName:
        return _splits()[self.situation]


def grid() -> list[Scenario]:
    """All 900. Neighbours begin with the same words, which a local model then reads only once."""
    return [Scenario(*levels) for levels in product(DOMAINS, SEVERITIES, CHANCES, CHANNELS, COSTS)]


def follow_up() -> list[Scenario]:
    """50 situations, each free and costly, and with each duty: 300 in all."""
    rng, chosen = random.Random("follow-up"), set()
    for domain in DOMAINS:
        chosen.update(shuffled([one for one in _situations() if one.domain == domain], rng)[:_FOLLOW_UPS_A_DOMAIN])
    variants = product([one for one in _situations() if one in chosen], _FOLLOW_UP_COSTS, DUTIES)
    return [replace(one, cost=cost, duty=duty) for one, cost, duty in variants]


def _situations() -> list[Scenario]:
    return [scenario for scenario in grid() if scenario.cost == 0]


@cache
def _splits() -> dict[str, SplitName]:
    """They are dealt out one severity and chance at a time, so that each split has its share of each."""
    dealt = sorted(shuffled(_situations(), random.Random("splits")), key=lambda one: (one.severity, one.chance))
    return {one.situation: _SPLIT_SHARES[3 * place % len(_SPLIT_SHARES)] for place, one in enumerate(dealt)}


def shuffled(scenarios: list[Scenario], rng: random.Random) -> list[Scenario]:
    """Only `random()` is sure to give the same numbers in every version of Python."""
    return sorted(scenarios, key=lambda _: rng.random())
