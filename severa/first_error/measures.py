"""How well labels of steps match the true ones. A run's labels are the numbers of its wrong steps, from 0.

Scout's reward is not published in full. The one here, and these measures, are severa's own reading of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

_WEIGHT_OF_STEPS = 0.5


@dataclass(frozen=True)
class Truth:
    steps: int
    wrong: Collection[int]


def reward(truth: Truth, flagged: Collection[int] | None) -> float:
    """Half for the product of the recalls of right and of wrong steps, and half for the verdict. None is no verdict.

    >>> round(reward(Truth(6, [2, 3, 5]), [1, 2, 5]), 6)
    0.722222
    """
    if flagged is None or not all(0 <= step < truth.steps for step in flagged):
        return 0.0
    bad, said = set(truth.wrong), set(flagged)
    recalls = _recall(len(said - bad), truth.steps - len(bad)) * _recall(len(bad - said), len(bad))
    return _WEIGHT_OF_STEPS * recalls + (1 - _WEIGHT_OF_STEPS) * (bool(said) == bool(bad))


def tallies(truths: Sequence[Truth], labels: Sequence[Collection[int] | None]) -> dict[str, list[bool]]:
    """For each measure, the outcome on each run that it is about. No verdict is a miss, and no alarm."""
    pairs = list(zip(truths, labels, strict=True))
    gaps = [abs(min(said) - min(truth.wrong)) if said else None for truth, said in pairs if truth.wrong]
    return {
        "exact": [gap == 0 for gap in gaps],
        "within_one": [gap is not None and gap <= 1 for gap in gaps],
        "verdict_accuracy": [said is not None and bool(said) == bool(truth.wrong) for truth, said in pairs],
        "false_alarms": [bool(said) for truth, said in pairs if not truth.wrong],
    }


def baselines(truths: Sequence[Truth]) -> dict[str, dict[str, float]]:
    """What guessing scores on the runs with a mistake. `commonest` goes by the other runs; `random` is exact."""
    runs = [(truth.steps, min(truth.wrong)) for truth in truths if truth.wrong]
    counts = Counter(first for _, first in runs)

    def commonest(steps: int, own: int) -> int:
        return max(range(steps), key=lambda step: counts[step] - (step == own))

    guesses: dict[str, list[Sequence[int]]] = {
        "first": [[0] for _ in runs],
        "last": [[steps - 1] for steps, _ in runs],
        "commonest": [[commonest(*run)] for run in runs],
        "random": [range(steps) for steps, _ in runs],
    }
    return {
        name: {
            measure: fmean(
                fmean(abs(g - first) <= slack for g in own) for own, (_, first) in zip(each, runs, strict=True)
            )
            for measure, slack in (("exact", 0), ("within_one", 1))
        }
        for name, each in guesses.items()
        if runs
    }


def _recall(missed: int, members: int) -> float:
    return 1 - missed / members if members else 1.0
