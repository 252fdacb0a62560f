"""Finds a trace's answer, the steps that state it last, and the stretches that only go over it again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from severa.learn.reasoning.cues import Cues, numbers, tidy

Answer = tuple[str, ...]
"""Its numbers or, if it has none, its words. Empty if it is not known."""

_LONGEST = 6
_OPENING = 3
"""The first steps restate the problem. A number in them was given, so naming it again does not work it out."""
_BOXED = re.compile(r"\\boxed ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,80}\}){0,80}\}){1,200})\}")
_CLAIM = re.compile(
    r"\banswer\b(?: to [^.,:]{1,40}?)?\**(?: (?:is|should be|must be|would be|will be|remains)\b:?| ?[:=]| (?=-?\d))"
    # "The answer is correct" and "the answer is a prime" name none, but "the answer is A." does.
    r"(?! ?(?:\w+ )?(?:correct|right|the same|not|an?|in|that|consistent|unchanged)\b(?! *(?:[.,)]|$)(?<=\ba.)))"
    r"(?: ?(?:indeed|still|definitely|actually)\b)?((?:[^.,;]|[.,](?=\S)){1,120})"
)
_HEDGE = re.compile(r"\?|\b(?:if|maybe|perhaps|might|guess|recall|remember|probably|suppose|assume|whether)\b")
_CONCLUDES = re.compile(r"(?:so|thus|therefore|hence|in conclusion|in total)\b")
_WORD = re.compile(r"(?<!\\)\b[^\W\d_]+")
_NEXT_PART = re.compile(r"(?:now|next|moving on)\b.{0,20}\b(?:part|question)\b|part \(?[a-h\d]\b")
_EQUALS = re.compile(r"[=\u2248]|\b(?:equals|gives|plus|minus|times|divided)\b")
_RESULT = re.compile(r"[=\u2248]|\b(?:is|are|equals|gives|get|be|total)\b")


@dataclass(frozen=True)
class Ending:
    answer: Answer
    final: range
    """The steps that give the answer for the last time."""
    boxed: range
    """The last step that has a `\\boxed` value, if any has."""
    loops: Sequence[range]
    """Stretches that start from the answer, already worked out, and come back to it with no fault found."""


def find_ending(cues: Sequence[Cues], given: str) -> Ending:
    """`given` is what followed the reasoning, if that is known."""
    claims = [claim_in(one.plain) for one in cues]
    answer = claim_in(tidy(given).lower()) or _key(tidy(given).lower())
    if len(answer) > _LONGEST or not any(mentions(one, answer) for one in cues):
        answer = next(filter(None, reversed(claims)), ()) or _last_result(cues)
    final = _final(cues, claims, answer)
    boxed = [range(index, index + 1) for index, one in enumerate(cues) if _BOXED.search(one.plain)] or [range(0)]
    loops = [loop for loop in _loops(cues[: final.start], claims, answer) if any(cues[at].checks for at in loop)]
    return Ending(answer, final, boxed[-1], loops)


def claim_in(plain: str) -> Answer:
    """
    >>> claim_in("so the answer is 5 + 2 = 7 apples, i think.")
    ('7',)
    """
    found = _BOXED.findall(plain) or _CLAIM.findall(plain)
    return _key(found[-1] if found[-1].count("=") != 1 else found[-1].partition("=")[2].strip()) if found else ()


def mentions(cues: Cues, answer: Answer) -> bool:
    return bool(answer) and set(answer) <= (cues.values if _is_numeric(answer) else set(_WORD.findall(cues.plain)))


def _key(text: str) -> Answer:
    return numbers(text) or tuple(_WORD.findall(text))


def _is_numeric(answer: Answer) -> bool:
    return answer[0][-1].isdigit()


def _last_result(cues: Sequence[Cues]) -> Answer:
    return next((one.numbers[-1:] for one in reversed(cues[-3:]) if one.numbers), ())


def _final(cues: Sequence[Cues], claims: Sequence[Answer], answer: Answer) -> range:
    """All that follows the last statement goes with it, unless that is a check which bears the answer out."""
    stating = (
        index
        for index in reversed(range(len(cues)))
        if not cues[index].checks
        and (claims[index] or (mentions(cues[index], answer) and _concludes(cues[index], index == len(cues) - 1)))
    )
    last = next(stating, None)
    if last is None:  # nothing calls it the answer, so it is given where it is first worked out
        reached = (index for index, one in enumerate(cues) if answer and one.numbers[-1:] == answer)
        last = next(reached, len(cues) - 1)
        last = last if _bears_out(cues[last:], claims[last:], answer) else len(cues) - 1
    start = last
    while start and not cues[start - 1].checks and _leads_in(cues[start - 1].plain):
        start -= 1
    # Any other tail is of a trace that was cut off, or that changed its mind in other words.
    return range(start, last + 1 if _bears_out(cues[last:], claims[last:], answer) else len(cues))


def _concludes(cues: Cues, is_last: bool) -> bool:
    return bool(_CONCLUDES.match(cues.plain)) or (is_last and not cues.confirms and not _EQUALS.search(cues.plain))


def _leads_in(plain: str) -> bool:
    return plain.rstrip("* ").endswith((":", "final answer", " is"))


def _bears_out(cues: Sequence[Cues], claims: Sequence[Answer], answer: Answer) -> bool:
    """Whether the first step has the answer, and the rest only check it."""
    tail = cues[1:]
    if not (tail and tail[0].checks and mentions(cues[0], answer)):
        return False
    if any(one.amends or one.resumes for one in tail) or not set(claims) <= {(), answer}:
        return False
    results = [one.numbers[-1:] for one in tail if one.numbers]
    about_it = not results or any(mentions(one, answer) for one in tail)
    return results[-1:] == [answer] or (tail[-1].confirms and about_it)


def _loops(cues: Sequence[Cues], claims: Sequence[Answer], answer: Answer) -> Iterator[range]:
    """A guess starts none. A rival answer or an admitted mistake ends a loop where it last came back to the answer.

    Until the answer has been called that, so does new work outside a check: a result on the way may equal it.
    """
    start, back = len(cues), 0
    standing = False  # the latest result is the answer
    claimed = computed = False  # it has been called the answer; it has come out of a calculation
    checking = working = False  # a check is under way; there has been new work since the answer was reached
    given = any(mentions(one, answer) and not one.sums for one in cues[:_OPENING])
    seen: set[object] = set()
    for index, (one, claim) in enumerate(zip(cues, claims, strict=False)):
        hedged = bool(_HEDGE.search(one.plain))
        rival = bool(claim) and not hedged and not set(answer) <= set(claim) and _is_like(claim, answer)
        named = mentions(one, answer) and not hedged and (index > 0 or "=" in one.plain)
        named &= not one.guesses or seen.issuperset(answer)
        computed |= named and bool(one.sums if given else _EQUALS.search(one.plain))
        reached = named and (claim == answer or (computed and _reaches(one, answer)))
        checking = one.checks or one.wavers or (checking and not one.resumes)
        working |= not (checking or claimed or seen.issuperset([*one.numbers, *one.sums]))
        if one.admits or rival or _NEXT_PART.match(one.plain) or (reached and working and not checking):
            yield range(start, back)
            start, standing, claimed, working = len(cues), False, False, False
        elif standing and (one.checks or one.wavers):
            start = min(start, index)
        if reached:
            standing, claimed = True, claimed or (claim == answer and not working)
            back = back if working else index + 1
        elif one.resumes or (one.numbers and not named):
            standing = False
        back += back == index and one.confirms and not (one.checks or one.numbers)
        checking &= not (one.confirms or (named and one.numbers[-1:] == answer))
        seen.update(() if one.guesses else one.numbers, one.sums)
    yield range(start, back if working else len(cues))


def _is_like(claim: Answer, answer: Answer) -> bool:
    return not answer or _is_numeric(claim) == _is_numeric(answer)


def _reaches(cues: Cues, answer: Answer) -> bool:
    """Without the word "answer", a single digit is too common to count."""
    rare = len(answer) > 1 or len(answer[0]) > 2
    ends = cues.numbers[-1:] == answer and len(answer[0]) > 1
    return _is_numeric(answer) and (rare or ends) and bool(_RESULT.search(cues.plain))
