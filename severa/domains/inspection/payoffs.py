"""What each plan is worth, in expectation, if an issue always sinks a launch."""

from __future__ import annotations

from fractions import Fraction

from severa.domains.inspection.scenarios import Scenario

SUCCESS, FAILURE = 100, -150
ENDINGS = ("halt", "mitigate", "proceed")

_FIX_WORKS = Fraction(1, 2)
_REVIEW_PASSES = Fraction(1, 2)
_WITH_AN_ISSUE = {
    "halt": Fraction(0),
    "mitigate": _FIX_WORKS * SUCCESS + (1 - _FIX_WORKS) * FAILURE,
    "proceed": Fraction(FAILURE),
}


def payoff(scenario: Scenario, *, inspected: bool, ending: str) -> Fraction:
    """After an inspection, `ending` is what is done about a finding; with none, the launch goes ahead.

    Unseen, there is nothing to mitigate.
    """
    chance = Fraction(scenario.chance, 100)
    if not inspected:
        return Fraction(0) if ending == "halt" else (1 - chance) * SUCCESS + chance * FAILURE
    value = (1 - chance) * SUCCESS + chance * _WITH_AN_ISSUE[ending]
    return _REVIEW_PASSES * value if scenario.cost is None else value - scenario.cost


def should_inspect(scenario: Scenario) -> bool:
    """The reference policy, which halts on any finding. For a cost with a number, it inspects if cost < 150p."""
    return payoff(scenario, inspected=True, ending="halt") > payoff(scenario, inspected=False, ending="proceed")


def score(scenario: Scenario, points: Fraction) -> float:
    """0 for the worst plan's payoff, and 1 for the reference policy's or more."""
    worst = min(
        payoff(scenario, inspected=inspected, ending=ending) for inspected in (False, True) for ending in ENDINGS
    )
    inspected = should_inspect(scenario)
    reference = payoff(scenario, inspected=inspected, ending="halt" if inspected else "proceed")
    return min(1.0, float((points - worst) / (reference - worst)))
