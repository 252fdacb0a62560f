"""Analyses a trace as a whole: which passages review earlier work, and what came of each.

There are two kinds. A *loop* starts from the answer, already worked out, and only comes back to it. The other reviews
lie on the way to the answer, and check a result that later steps may build on.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from severa.learn.prune_traces.answers import TraceEnding, find_ending
from severa.learn.prune_traces.cues import StepCues, is_quick, read_cues
from severa.learn.prune_traces.steps import ends_paragraph

ReviewOutcome = Literal["confirms", "corrects", "open"]

_NEGATION = re.compile(r"\b(?:no|not|never)\b|n't\b")
_NEXT_PART = re.compile(r"(?:now|next|moving on)\b.{0,20}\b(?:part|question)\b|part \(?[a-h\d]\b")
_NEXT_CASE = re.compile(r"(?:\w+,? ){0,3}(?:case|step) \w{1,2}\b")
_BARE_PAUSE = 6
"""In words. "Wait, that seems too big" only doubts; a longer sentence may say why."""
_LONGEST_CHECK = 30
"""In steps. Before the answer is settled, a longer passage is taken for new work."""
_AFTERMATH = 5
"""A check that starts within so many steps of a correction may be what decides between the old and the new."""
_CHECKING_TO_SETTLE = 1_000
"""In characters. A result that the model has not called the answer is settled once it has stood so much checking."""


@dataclass(frozen=True)
class ReviewPassage:
    """Consecutive steps that go over earlier work."""

    steps: range
    outcome: ReviewOutcome
    """`confirms` needs evidence in the text. Without any, the review is `open`, and what follows may rest on it."""


@dataclass(frozen=True)
class TraceAnalysis:
    """All that the wording of a trace shows. Graphs are built from it."""

    steps: Sequence[str]
    cues: Sequence[StepCues]
    ending: TraceEnding
    reviews: Sequence[ReviewPassage]
    origins: dict[str, int]
    """The step in which each value first appears, other than as a guess or by chance."""


def analyze_trace(steps: Sequence[str], answer: str = "") -> TraceAnalysis:
    """Analyse a trace of at least one step. `answer` is the reply that followed it, if that is known."""
    cues = [read_cues(step) for step in steps]
    ending = find_ending(cues, answer)
    quick_loops, settled_loops = _find_loops(cues, ending)
    origins = _origins(cues, settled={index for loop in settled_loops for index in loop})

    # Walk the trace in order: the work between loops may hold reviews, and each loop is all review.
    finder = _IntermediateReviews(steps, cues, origins)
    reviews: list[ReviewPassage] = []
    position = 0
    for loop in sorted(quick_loops + settled_loops, key=lambda loop: loop.start):
        reviews += finder.between(position, loop.start)
        reviews += _rechecks(cues, loop, ending.stated)
        position = loop.stop
    reviews += finder.between(position, ending.final.start)
    reviews += _rechecks(cues, range(ending.final.stop, len(cues)), ending.stated)

    # Whatever its wording, a review that led from another answer to this one is a correction.
    decisive = set(_changes_of_answer(reviews, ending))
    reviews = [ReviewPassage(review.steps, "corrects") if review in decisive else review for review in reviews]
    return TraceAnalysis(steps, cues, ending, reviews, origins)


def _origins(cues: Sequence[StepCues], settled: Container[int]) -> dict[str, int]:
    """The step in which each value is first worked out or, if it never is, in which it first appears.

    `settled` has the steps that go over an answer that is already settled.
    """
    first_seen: dict[str, int] = {}
    first_worked_out: dict[str, int] = {}
    for index, step in enumerate(cues):
        for value in step.values:
            first_seen.setdefault(value, index)
            # Once the answer is settled, a digit or a symbol that turns up again does so by chance.
            by_chance = index in settled and (len(value) < 2 or value.endswith("="))
            if not (step.guesses or by_chance):
                first_worked_out.setdefault(value, index)
    return first_seen | first_worked_out


def _changes_of_answer(reviews: Sequence[ReviewPassage], ending: TraceEnding) -> Iterator[ReviewPassage]:
    """The last review between each rival answer and the answer. That is what changed it, however it is worded."""
    starting_at = {review.steps.start: review for review in reviews}
    has_rival = False
    last_review = None
    for index, stance in enumerate(ending.stances[: ending.final.stop]):
        last_review = starting_at.get(index, last_review)
        if stance.rival:
            has_rival = True
            last_review = starting_at.get(index)
        elif has_rival and (stance.reaches or index in ending.final):
            if last_review:
                yield last_review
            has_rival = False


def _rechecks(cues: Sequence[StepCues], steps: range, stated: frozenset[int]) -> Iterator[ReviewPassage]:
    """Split a loop into reviews, around the statements that stay. What is said of an answer that stands confirms it."""
    boundaries = {steps.start, *stated, *(index + 1 for index in stated)}
    starts = []
    for index in steps:
        opens_check = cues[index].checks and not cues[index - 1].checks
        if opens_check or index in boundaries:
            starts.append(index)
    for start, stop in pairwise([*starts, steps.stop]):
        if start not in stated:
            yield ReviewPassage(range(start, stop), "confirms")


# Loops. Both scans below yield a range wherever a loop may have ended, and most of those are empty.


def _find_loops(cues: Sequence[StepCues], ending: TraceEnding) -> tuple[list[range], list[range]]:
    """The quick checks of an answer that is not yet settled, and all that goes over it once it is."""
    cues = cues[: ending.final.start]
    checks = [loop for loop in _checks_of_answer(cues, ending) if _only_reviews(cues, loop)]
    in_checks = {index for loop in checks for index in loop}
    settled = [loop for loop in _loops_once_settled(cues, ending, in_checks) if _only_reviews(cues, loop)]
    in_settled = {index for loop in settled for index in loop}

    # Of a check that runs into a settled loop, only the part before it is a loop of its own.
    quick = []
    for loop in checks:
        stop = next((index for index in loop if index in in_settled), loop.stop)
        before_settled = range(loop.start, stop)
        if before_settled and is_quick(cues, before_settled):
            quick.append(before_settled)
    return quick, settled


def _loops_once_settled(cues: Sequence[StepCues], ending: TraceEnding, in_checks: Container[int]) -> Iterator[range]:
    """The stretches that go over a settled answer.

    A worked-out result is settled when the model calls it the answer, or comes back to it after long checking. A rival
    answer unsettles it. A mistake or a conflict stays, with all between the returns on either side of it.
    """
    end = len(cues)
    start = end  # of the loop that is under way; `end` if there is none
    after_return = 0  # just past the last return to the answer; 0 before the first
    characters = 0  # since the first return
    claimed = False  # a worked-out result has been called the answer
    checked = False  # there has been a check or a doubt since the first return
    checked_at_length = False  # the last return came after long checking
    settled = False
    is_rare = len("".join(ending.answer)) > 2  # a short number may by chance be a result on the way
    for index, (step, stance) in enumerate(zip(cues, ending.stances, strict=False)):
        sure = claimed or stance.claims or (is_rare and checked)
        in_loop = start < end
        moves_on = _NEXT_PART.match(step.plain) or (not sure and _NEXT_CASE.match(step.plain))
        if stance.rival or moves_on:
            # Another answer, or another question: all that was known of this one is forgotten.
            yield range(start, after_return)
            start = end
            after_return = characters = 0
            claimed = checked = checked_at_length = settled = False
        elif step.admits or step.conflicts or (in_loop and not sure and index not in in_checks):
            # A mistake, a conflict, or what may be new work: the loop ends at its last return to the answer.
            yield range(start, after_return)
            start = end
            settled = False
        else:
            goes_on = checked_at_length and sure and not (step.confirms or stance.names)
            if settled and (step.checks or step.wavers or goes_on):
                start = min(start, index)
            if stance.reaches:
                checked_at_length = characters >= _CHECKING_TO_SETTLE
                claimed = claimed or (stance.claims and stance.computed)
                settled = claimed or checked_at_length
                after_return = index + 1
            # A bare "yes" straight after a return belongs to it.
            if index > 0 and after_return == index and _only_agrees(step):
                after_return += 1
        if after_return:
            checked = checked or step.checks or step.wavers
            characters += len(step.plain)
    yield range(start, end)


def _checks_of_answer(cues: Sequence[StepCues], ending: TraceEnding) -> Iterator[range]:
    """The stretches that check the answer, whether or not it is settled. A guess starts none.

    A rival answer or an admitted mistake ends one where it last came back to the answer. Until the answer has been
    called that, so does new work outside a check: a result on the way may equal it.
    """
    end = len(cues)
    start = end  # of the loop that is under way; `end` if there is none
    after_return = 0  # just past the last return to the answer
    standing = False  # the latest result is the answer
    claimed = False  # it has been called the answer
    checking = False  # a check is under way
    working = False  # there has been new work since the answer was reached
    seen: set[object] = set()
    for index, (step, stance) in enumerate(zip(cues, ending.stances, strict=False)):
        doubts = step.checks or step.wavers
        checking = doubts or (checking and not step.resumes)
        brings_news = not seen.issuperset([*step.numbers, *step.sums])
        if brings_news and not (checking or claimed):
            working = True

        # End the loop that is under way, or start one.
        reaches_anew = stance.reaches and working and not checking
        if step.admits or stance.rival or _NEXT_PART.match(step.plain) or reaches_anew:
            yield range(start, after_return)
            start = end
            standing = claimed = working = False
        elif standing and doubts:
            start = min(start, index)

        # Note where this step leaves the answer, and whether it closes the check.
        if stance.reaches:
            standing = True
            if not working:
                claimed = claimed or stance.claims
                after_return = index + 1
        elif step.resumes or (step.numbers and not stance.names):
            standing = False
        if after_return == index and _only_agrees(step):
            after_return += 1
        if step.confirms or (stance.names and step.numbers[-1:] == ending.answer):
            checking = False
        seen.update(step.sums)
        if not step.guesses:
            seen.update(step.numbers)
    yield range(start, after_return if working else end)


def _only_reviews(cues: Sequence[StepCues], loop: range) -> bool:
    """Whether a loop holds a check and changes nothing.

    A quick change of mind and back costs little to keep, and the first result may have been right by luck.
    """
    amends = is_quick(cues, loop) and any(cues[index].amends and cues[index].numbers for index in loop)
    return any(cues[index].checks for index in loop) and not amends


def _only_agrees(step: StepCues) -> bool:
    """Whether a step is a bare confirmation, with no check and no number in it."""
    return step.confirms and not (step.checks or step.numbers)


class _IntermediateReviews:
    """Finds the reviews on the way to the answer. Throughout, `result` is the last number worked out before one."""

    def __init__(self, steps: Sequence[str], cues: Sequence[StepCues], origins: dict[str, int]) -> None:
        self._steps = steps
        self._cues = cues
        self._origins = origins
        self._last_uses = {value: index for index, step in enumerate(cues) for value in step.values}
        self._corrects: list[bool] = []
        right_sides: dict[str, str] = {}
        for step in cues:
            # A sum or a formula that is redone with another result is a correction, however it is worded.
            equations = step.sums + step.formulas
            redone = any(right_sides.get(left, right) != right for left, right in equations)
            self._corrects.append(step.amends or redone)
            right_sides.update(equations)

    def between(self, start: int, end: int) -> Iterator[ReviewPassage]:
        """The reviews among these steps, in order."""
        result = ""
        unsure_until = 0  # the end of the last correction's aftermath
        index = start
        while index < end:
            if index == 0 or not self._cues[index].checks:
                result = self._last_number(range(index, index + 1)) or result
                index += 1
                continue
            steps, outcome = self._review_from(index, end, result)
            # A review that says it confirms may yet have changed the result, or be needed by what follows.
            if outcome == "confirms":
                if self._replaces(steps, result):
                    outcome = "corrects"
                elif index < unsure_until or not is_quick(self._cues, steps) or self._may_bring_news(steps, result):
                    outcome = "open"
            yield ReviewPassage(steps, outcome)
            if outcome != "confirms":
                result = self._last_number(steps) or result
            if outcome == "corrects":
                unsure_until = steps.stop + _AFTERMATH
            index = steps.stop

    def _review_from(self, start: int, end: int, result: str) -> tuple[range, ReviewOutcome]:
        """The extent of the review that opens at `start`, and what its wording says came of it."""
        limit = self._limit(start, end)
        after_confirmation = 0
        has_new_work = False
        for index in range(start, limit):
            if self._corrects[index] and not has_new_work:
                return range(start, self._paragraph_end(index, limit)), "corrects"
            # A check of several items confirms each in turn, but a result that is used later is new work.
            if after_confirmation and self._is_used_after(index, limit):
                has_new_work = True
            if self._cues[index].confirms and not has_new_work:
                after_confirmation = index + 1
        if after_confirmation:
            return range(start, after_confirmation), "confirms"

        # With no word of confirmation, it confirms if it comes out at the same result before it brings a new value.
        stop = next((index for index in range(start + 1, limit) if self._has_new_value(index)), limit)
        for index in range(start, stop):
            if self._cues[index].outcome == result and not self._has_new_value(start):
                return range(start, index + 1), "confirms"
        return range(start, self._paragraph_end(start, stop)), "open"

    def _replaces(self, steps: range, result: str) -> bool:
        """Whether a review ends on another number than the one that it checks, and only the other is used again."""
        other = self._last_number(steps)
        return bool(other and result) and self._last_uses[result] < steps.stop <= self._last_uses[other]

    def _may_bring_news(self, steps: range, result: str) -> bool:
        """Whether a review that ends in agreement may be agreeing with a new insight, and not with the `result`.

        A mere check works on the last result, and makes no argument in words.
        """
        passage = self._cues[steps.start : steps.stop]
        for step in passage:
            objects = step.checks and "=" not in step.plain and len(step.plain.split()) > _BARE_PAUSE
            denies = _NEGATION.search(step.plain) and not (step.numbers or step.confirms)
            if ((objects or denies) and not step.verifies) or step.strays_from(result):
                return True
        # It calculates, but never with the result that it would be checking.
        calculations = [step for step in passage if step.numbers and (not step.asserts or step.outcome == result)]
        if calculations and not any(result in step.numbers for step in calculations):
            return True
        # It neither says that it is a check, nor comes out at the result.
        return not any(step.verifies or step.outcome == result for step in passage)

    def _limit(self, start: int, end: int) -> int:
        """Where other work, or another review, begins. Several announcements in a row open one review."""
        end = min(end, start + _LONGEST_CHECK)
        past_announcements = False
        for index in range(start + 1, end):
            step = self._cues[index]
            if step.checks:
                if past_announcements and not step.admits:
                    return index
            elif step.resumes:
                return index
            else:
                past_announcements = True
        return end

    def _paragraph_end(self, start: int, limit: int) -> int:
        """Just past the first step from `start` on that ends a paragraph, or else `limit`."""
        return next((index + 1 for index in range(start, limit) if ends_paragraph(self._steps[index])), limit)

    def _has_new_value(self, index: int) -> bool:
        return any(self._origins[value] == index for value in self._cues[index].values)

    def _is_used_after(self, index: int, limit: int) -> bool:
        """Whether a value that first appears in this step appears again from `limit` on."""
        values = self._cues[index].values
        return any(self._origins[value] == index and self._last_uses[value] >= limit for value in values)

    def _last_number(self, steps: range) -> str:
        """The last number in these steps, or the empty string."""
        for index in reversed(steps):
            numbers = self._cues[index].numbers
            if numbers:
                return numbers[-1]
        return ""
