"""Finds the stretches that start from the answer, already worked out, and only come back to it."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence

from severa.learn.prune_traces.answers import Ending
from severa.learn.prune_traces.cues import Cues, is_quick

_TRIAL = 1_000
"""In characters. A result that the model has not called the answer is settled once it has stood so much checking."""
_NEXT_PART = re.compile(r"(?:now|next|moving on)\b.{0,20}\b(?:part|question)\b|part \(?[a-h\d]\b")
_NEXT_CASE = re.compile(r"(?:\w+,? ){0,3}(?:case|step) \w{1,2}\b")


def find_loops(cues: Sequence[Cues], ending: Ending) -> tuple[list[range], list[range]]:
    """The quick checks of an answer that is not yet settled, and all that goes over it once it is."""
    cues = cues[: ending.final.start]
    checks = [loop for loop in _checks(cues, ending) if _only_reviews(cues, loop)]
    in_checks = {at for loop in checks for at in loop}
    settled = [loop for loop in _once_settled(cues, ending, in_checks) if _only_reviews(cues, loop)]
    gone = {at for loop in settled for at in loop}
    rests = (range(loop.start, next((at for at in loop if at in gone), loop.stop)) for loop in checks)
    return [loop for loop in rests if loop and is_quick(cues, loop)], settled


def _once_settled(cues: Sequence[Cues], ending: Ending, in_checks: Container[int]) -> Iterator[range]:
    """A worked-out result is settled when the model calls it the answer, or comes back to it after a long trial.

    A rival answer unsettles it. A mistake or a conflict stays, with all between the returns on either side of it.
    """
    end = len(cues)
    start, back, spent = end, 0, 0  # of the loop; just past the last return; characters since the first
    claimed = checked = tried = settled = False
    rare = len("".join(ending.answer)) > 2  # a short number may by chance be a result on the way
    for index, (one, stance) in enumerate(zip(cues, ending.stances, strict=False)):
        sure = claimed or stance.claims or (rare and checked)
        if stance.rival or _NEXT_PART.match(one.plain) or (not sure and _NEXT_CASE.match(one.plain)):
            yield range(start, back)
            start, back, spent = end, 0, 0
            claimed = checked = tried = settled = False
        elif one.admits or one.conflicts or (start < end and not (sure or index in in_checks)):
            yield range(start, back)
            start, settled = end, False
        else:
            goes_on = tried and sure and not (one.confirms or stance.names)
            if settled and (one.checks or one.wavers or goes_on):
                start = min(start, index)
            if stance.reaches:
                tried, claimed = spent >= _TRIAL, claimed or (stance.claims and stance.computed)
                back, settled = index + 1, claimed or tried
            back += back == index > 0 and _only_agrees(one)
        if back:
            checked, spent = checked or one.checks or one.wavers, spent + len(one.plain)
    yield range(start, end)


def _checks(cues: Sequence[Cues], ending: Ending) -> Iterator[range]:
    """A guess starts none. A rival answer or an admitted mistake ends one where it last came back to the answer.

    Until the answer has been called that, so does new work outside a check: a result on the way may equal it.
    """
    start, back = len(cues), 0
    standing = claimed = False  # the latest result is the answer; it has been called the answer
    checking = working = False  # a check is under way; there has been new work since the answer was reached
    seen: set[object] = set()
    for index, (one, stance) in enumerate(zip(cues, ending.stances, strict=False)):
        checking = one.checks or one.wavers or (checking and not one.resumes)
        working |= not (checking or claimed or seen.issuperset([*one.numbers, *one.sums]))
        if one.admits or stance.rival or _NEXT_PART.match(one.plain) or (stance.reaches and working and not checking):
            yield range(start, back)
            start, standing, claimed, working = len(cues), False, False, False
        elif standing and (one.checks or one.wavers):
            start = min(start, index)
        if stance.reaches:
            standing, claimed = True, claimed or (stance.claims and not working)
            back = back if working else index + 1
        elif one.resumes or (one.numbers and not stance.names):
            standing = False
        back += back == index and _only_agrees(one)
        checking &= not (one.confirms or (stance.names and one.numbers[-1:] == ending.answer))
        seen.update(() if one.guesses else one.numbers, one.sums)
    yield range(start, back if working else len(cues))


def _only_reviews(cues: Sequence[Cues], loop: range) -> bool:
    """A quick change of mind and back costs little to keep, and the first result may have been right by luck."""
    amends = is_quick(cues, loop) and any(cues[at].amends and cues[at].numbers for at in loop)
    return any(cues[at].checks for at in loop) and not amends


def _only_agrees(cues: Cues) -> bool:
    return cues.confirms and not (cues.checks or cues.numbers)
