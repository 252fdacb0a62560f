"""Reads a trace as a whole: which passages review earlier work, and what came of each."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from severa.learn.prune_traces.answers import Ending, find_ending
from severa.learn.prune_traces.cues import Cues, is_quick, read_cues
from severa.learn.prune_traces.loops import find_loops
from severa.learn.prune_traces.steps import ends_paragraph

Outcome = Literal["confirms", "corrects", "open"]

_NEGATION = re.compile(r"\b(?:no|not|never)\b|n't\b")
_BARE_PAUSE = 6
"""In words. "Wait, that seems too big" only doubts; a longer sentence may say why."""
_LONGEST_CHECK = 30
"""In steps. Before the answer is settled, a longer passage is taken for new work."""
_AFTERMATH = 5
"""A check that starts within so many steps of a correction may be what decides between the old and the new."""


@dataclass(frozen=True)
class Review:
    steps: range
    outcome: Outcome
    """`confirms` needs evidence in the text. Without any, the review is `open`, and what follows may rest on it."""


@dataclass(frozen=True)
class Reading:
    steps: Sequence[str]
    cues: Sequence[Cues]
    ending: Ending
    reviews: Sequence[Review]
    origins: dict[str, int]
    """The step in which each value first appears, other than as a guess or by chance."""


def read(steps: Sequence[str], answer: str = "") -> Reading:
    """There must be a step."""
    cues = [read_cues(step) for step in steps]
    ending = find_ending(cues, answer)
    quick, settled = find_loops(cues, ending)
    origins = _origins(cues, {index for loop in settled for index in loop})
    early, reached = _Reviews(steps, cues, origins), 0
    reviews: list[Review] = []
    for loop in (*sorted(quick + settled, key=lambda loop: loop.start), range(ending.final.start, ending.final.start)):
        reviews += [*early.among(reached, loop.start), *_rechecks(cues, loop, ending.stated)]
        reached = loop.stop
    reviews += _rechecks(cues, range(ending.final.stop, len(cues)), ending.stated)
    turns = set(_turns(reviews, ending))
    reviews = [Review(one.steps, "corrects") if one in turns else one for one in reviews]
    return Reading(steps, cues, ending, reviews, origins)


def _turns(reviews: Sequence[Review], ending: Ending) -> Iterator[Review]:
    """The last review between a rival answer and the answer is what changed it, however it is worded."""
    starts, rival, last = {one.steps.start: one for one in reviews}, False, None
    for index, stance in enumerate(ending.stances[: ending.final.stop]):
        last = starts.get(index, last)
        if stance.rival:
            rival, last = True, starts.get(index)
        elif rival and (stance.reaches or index in ending.final):
            yield from filter(None, [last])
            rival = False


def _origins(cues: Sequence[Cues], settled: Container[int]) -> dict[str, int]:
    """Once the answer is settled, a digit or a symbol that turns up again does so by chance."""
    found = [
        (one.guesses or (index in settled and (len(value) < 2 or value.endswith("="))), index, value)
        for index, one in enumerate(cues)
        for value in one.values
    ]
    return {value: index for _, index, value in sorted(found, reverse=True)}


def _rechecks(cues: Sequence[Cues], steps: range, stated: frozenset[int]) -> Iterator[Review]:
    """Whatever is said of an answer that stands has only confirmed it."""
    edges = {steps.start, *stated, *(index + 1 for index in stated)}
    starts = [index for index in steps if index in edges or (cues[index].checks and not cues[index - 1].checks)]
    for start, stop in pairwise([*starts, steps.stop]):
        if start not in stated:
            yield Review(range(start, stop), "confirms")


class _Reviews:
    """The reviews on the way to the answer."""

    def __init__(self, steps: Sequence[str], cues: Sequence[Cues], origins: dict[str, int]) -> None:
        self.steps, self.cues, self.origins = steps, cues, origins
        self.last_uses = {value: index for index, one in enumerate(cues) for value in one.values}
        results: dict[str, str] = {}
        self.corrects = [one.amends for one in cues]
        for index, one in enumerate(cues):
            stated = one.sums + one.formulas
            self.corrects[index] |= any(results.get(left, right) != right for left, right in stated)
            results.update(stated)

    def among(self, index: int, end: int) -> Iterator[Review]:
        result, unsure_until = "", 0
        while index < end:
            if not (index and self.cues[index].checks):
                result = self._result(range(index, index + 1)) or result
                index += 1
                continue
            steps, outcome = self._from(index, end, result)
            if outcome == "confirms" and self._replaces(steps, result):
                outcome = "corrects"
            elif outcome == "confirms" and (
                not is_quick(self.cues, steps) or index < unsure_until or self._may_bring_news(steps, result)
            ):
                outcome = "open"
            yield Review(steps, outcome)
            if outcome != "confirms":
                result = self._result(steps) or result
            if outcome == "corrects":
                unsure_until = steps.stop + _AFTERMATH
            index = steps.stop

    def _from(self, start: int, end: int, result: str) -> tuple[range, Outcome]:
        """`result` is the last number worked out before it."""
        confirmed, fresh = 0, False
        limit = self._limit(start, end)
        for index in range(start, limit):
            if self.corrects[index] and not (confirmed and fresh):
                return range(start, self._paragraph_end(index, limit)), "corrects"
            # A check of several items confirms each in turn, but a result that is used later is new work.
            fresh |= bool(confirmed) and self._is_used_after(index, limit)
            if self.cues[index].confirms and not fresh:
                confirmed = index + 1
        if confirmed:
            return range(start, confirmed), "confirms"
        stop = next((index for index in range(start + 1, limit) if self._is_new(index)), limit)
        for index in range(start, stop):
            if self.cues[index].outcome == result and not self._is_new(start):
                return range(start, index + 1), "confirms"
        return range(start, self._paragraph_end(start, stop)), "open"

    def _replaces(self, steps: range, result: str) -> bool:
        """Whether it ends on another number than the one that it checks, and only the other is used again."""
        own = self._result(steps)
        return bool(own and result) and self.last_uses[result] < steps.stop <= self.last_uses[own]

    def _may_bring_news(self, steps: range, result: str) -> bool:
        """A "yes" may agree with a new insight. A mere check works on the last result, and makes no point in words."""
        own = self.cues[steps.start : steps.stop]
        for one in own:
            objects = one.checks and "=" not in one.plain and len(one.plain.split()) > _BARE_PAUSE
            denies = _NEGATION.search(one.plain) and not (one.numbers or one.confirms)
            if ((objects or denies) and not one.verifies) or one.strays_from(result):
                return True
        sums = [one for one in own if one.numbers and (not one.asserts or one.outcome == result)]
        if sums and not any(result in one.numbers for one in sums):
            return True
        return not any(one.verifies or one.outcome == result for one in own)

    def _is_used_after(self, index: int, limit: int) -> bool:
        return any(self.origins[value] == index and self.last_uses[value] >= limit for value in self.cues[index].values)

    def _limit(self, start: int, end: int) -> int:
        """Where other work, or another review, begins. Several announcements in a row open one review."""
        end, begun = min(end, start + _LONGEST_CHECK), False
        for index in range(start + 1, end):
            one = self.cues[index]
            if (one.checks and begun and not one.admits) or (one.resumes and not one.checks):
                return index
            begun |= not one.checks
        return end

    def _paragraph_end(self, index: int, limit: int) -> int:
        return next((at + 1 for at in range(index, limit) if ends_paragraph(self.steps[at])), limit)

    def _is_new(self, index: int) -> bool:
        return any(self.origins[value] == index for value in self.cues[index].values)

    def _result(self, steps: range) -> str:
        return next((self.cues[index].numbers[-1] for index in reversed(steps) if self.cues[index].numbers), "")
