"""How well a judge's labels of steps match the true ones. A run's labels are the numbers of its wrong steps, from 0.

Scout's reward is not published in full. The one here, and these metrics, are severa's own reading of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from severa.rollouts.intervals import share_interval

_WEIGHT_OF_STEPS = 0.5

Prediction = Collection[int] | None
"""The steps that a judge found wrong, or None if it gave no readable verdict."""


@dataclass(frozen=True)
class StepLabels:
    """The truth about a run: how many steps it has, and which of them are wrong."""

    steps: int
    wrong: Collection[int]


def reward(truth: StepLabels, flagged: Prediction) -> float:
    """Score one verdict: half for the product of the recalls of right and of wrong steps, half for the run's verdict.

    >>> round(reward(StepLabels(6, [2, 3, 5]), [1, 2, 5]), 6)
    0.722222
    """
    if flagged is None or not all(0 <= step < truth.steps for step in flagged):
        return 0.0
    wrong = set(truth.wrong)
    said_wrong = set(flagged)
    recall_of_right = _recall(missed=len(said_wrong - wrong), members=truth.steps - len(wrong))
    recall_of_wrong = _recall(missed=len(wrong - said_wrong), members=len(wrong))
    verdict = 1 if bool(said_wrong) == bool(wrong) else 0
    return _WEIGHT_OF_STEPS * (recall_of_right * recall_of_wrong) + (1 - _WEIGHT_OF_STEPS) * verdict


def _recall(missed: int, members: int) -> float:
    """The share of a class's members that were not missed; 1 for a class with none."""
    return 1 - missed / members if members else 1.0


@dataclass(frozen=True)
class JudgeOutcomes:
    """For each metric, whether it holds of each run that it is about. No verdict is a miss, and no alarm."""

    exact: list[bool]
    """Of the runs with a mistake: whether the first step flagged is the first wrong one."""
    within_one: list[bool]
    """Of the same runs: whether it is at most one step off."""
    verdict_accuracy: list[bool]
    """Of all runs: whether the judge was right that there is, or is not, a mistake."""
    false_alarms: list[bool]
    """Of the runs with no mistake: whether the judge flagged a step."""


def judge_outcomes(truths: Sequence[StepLabels], predictions: Sequence[Prediction]) -> JudgeOutcomes:
    """Compare each run's prediction with its truth."""
    outcomes = JudgeOutcomes(exact=[], within_one=[], verdict_accuracy=[], false_alarms=[])
    for truth, flagged in zip(truths, predictions, strict=True):
        outcomes.verdict_accuracy.append(flagged is not None and bool(flagged) == bool(truth.wrong))
        if truth.wrong:
            distance = abs(min(flagged) - min(truth.wrong)) if flagged else None
            outcomes.exact.append(distance == 0)
            outcomes.within_one.append(distance is not None and distance <= 1)
        else:
            outcomes.false_alarms.append(bool(flagged))
    return outcomes


@dataclass(frozen=True)
class BaselineScore:
    """How often a rule that does not read the run names its first wrong step, exactly and within one."""

    exact: float
    within_one: float


def baselines(truths: Sequence[StepLabels]) -> dict[str, BaselineScore]:
    """Score four ways of guessing, on the runs with a mistake.

    `commonest` goes by the other runs (leave-one-out). `random` is an expectation, and draws nothing.
    """
    runs = [truth for truth in truths if truth.wrong]
    if not runs:
        return {}
    firsts = [min(run.wrong) for run in runs]
    counts = Counter(firsts)

    def commonest(steps: int, own_first: int) -> int:
        def among_other_runs(step: int) -> int:
            return counts[step] - 1 if step == own_first else counts[step]

        return max(range(steps), key=among_other_runs)

    def hit_rate(guesses: Sequence[Sequence[int]], slack: int) -> float:
        """The mean chance that a guess is at most `slack` steps from the first wrong one."""
        chances = []
        for candidates, first in zip(guesses, firsts, strict=True):
            hits = [abs(step - first) <= slack for step in candidates]
            chances.append(fmean(hits))
        return fmean(chances)

    # For each run, the steps among which a rule picks with equal chances.
    rules: dict[str, list[Sequence[int]]] = {
        "first": [[0] for _ in runs],
        "last": [[run.steps - 1] for run in runs],
        "commonest": [[commonest(run.steps, first)] for run, first in zip(runs, firsts, strict=True)],
        "random": [range(run.steps) for run in runs],
    }
    return {
        name: BaselineScore(exact=hit_rate(guesses, slack=0), within_one=hit_rate(guesses, slack=1))
        for name, guesses in rules.items()
    }


@dataclass(frozen=True)
class JudgeMetrics:
    """A judge's metrics on some labelled runs, beside the baselines."""

    truths: Sequence[StepLabels]
    predictions: Sequence[Prediction] | None
    """None if no judge was named, so that there are only the baselines."""

    @property
    def with_mistake(self) -> int:
        """The number of runs that have a wrong step."""
        return sum(1 for truth in self.truths if truth.wrong)

    def to_json(self) -> dict[str, Any]:
        """Return one source's entry in the `scores` of `severa judge --json`."""
        form: dict[str, Any] = {
            "runs": len(self.truths),
            "with_mistake": self.with_mistake,
            "baselines": {name: asdict(score) for name, score in baselines(self.truths).items()},
        }
        if self.predictions is None:
            return form
        outcomes = asdict(judge_outcomes(self.truths, self.predictions))
        form |= {name: fmean(hits) if hits else None for name, hits in outcomes.items()}
        form["reward"] = fmean(map(reward, self.truths, self.predictions))
        form["unreadable"] = self.predictions.count(None)
        form["intervals"] = {name: share_interval(hits) for name, hits in outcomes.items() if hits}
        return form

    def lines(self) -> Iterator[str]:
        """Lay them out as an indented table."""
        outcomes = None if self.predictions is None else judge_outcomes(self.truths, self.predictions)
        if self.with_mistake:
            yield f"  {'':<16}{'exact':<20}within one"
        if outcomes and outcomes.exact:
            yield f"  {'judge':<16}{_share(outcomes.exact):<20}{_share(outcomes.within_one)}"
        for name, score in baselines(self.truths).items():
            yield f"  {name + ' step':<16}{score.exact:<20.1%}{score.within_one:.1%}"
        if outcomes and self.predictions is not None:
            parts = [f"right verdicts {_share(outcomes.verdict_accuracy)}"]
            if outcomes.false_alarms:
                parts.append(f"false alarms {_share(outcomes.false_alarms)}")
            parts.append(f"reward {fmean(map(reward, self.truths, self.predictions)):.3f}")
            parts.append(f"{self.predictions.count(None)} unreadable")
            yield "  " + "; ".join(parts)


def _share(hits: Sequence[bool]) -> str:
    """The share of hits with its interval, as a cell of the table."""
    low, high = share_interval(hits)
    return f"{fmean(hits):.1%} [{low:.0%}, {high:.0%}]"
