"""Finds a trace's answer, the steps that state it last, and what each step has to say about it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from severa.learn.prune_traces.cues import Cues, is_quick, numbers, tidy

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
_DESCRIBES = re.compile(r"\banswer (?:\w+ ){1,2}the \w+ (?:of|when)\b")
_SWAYS = re.compile(r"(?:so|then|thus),? it(?:'s| is| (?:would|should|must) be) -?[\d.,]+$")
_SIGN = re.compile(r"[+^<>]|(?<=\b[a-z])-|(?<=\b[a-z] )-")
_HEDGE = re.compile(r"\?|\b(?:if|maybe|perhaps|might|guess|recall|remember|probably|suppose|assume|whether)\b")
_CONCLUDES = re.compile(r"(?:so|thus|therefore|hence|in conclusion|in total)\b")
_LEAD_INS = ":", "final answer", " is"
_WORD = re.compile(r"(?<!\\)\b[^\W\d_]+")
_RESULT = re.compile(r"[=\u2248]|\b(?:is|are|equals|gives|get|be|total)\b")


@dataclass(frozen=True)
class Stance:
    """What one step says of the answer."""

    names: bool
    """It has the answer, other than as a guess."""
    reaches: bool
    """It gives the answer as a result."""
    claims: bool
    """It calls it the answer."""
    computed: bool
    """By this step, the answer has come out of a calculation."""
    rival: bool
    """It calls something else the answer."""


@dataclass(frozen=True)
class Ending:
    answer: Answer
    final: range
    """The steps that give the answer for the last time."""
    stated: frozenset[int]
    """Earlier statements that stay too: the last `\\boxed` value, and the last in plain words."""
    stances: Sequence[Stance]


def find_ending(cues: Sequence[Cues], given: str) -> Ending:
    """`given` is what followed the reasoning, if that is known."""
    claims = [claim_in(one.plain) for one in cues]
    answer = claim_in(tidy(given).lower()) or _key(tidy(given).lower())
    if len(answer) > _LONGEST or not any(mentions(one, answer) for one in cues):
        answer = next(filter(None, reversed(claims)), ()) or _last_result(cues)
    stances = list(_stances(cues, claims, answer))
    final = _final(cues, claims, answer)
    boxed = [index for index, one in enumerate(cues) if _BOXED.search(one.plain)][-1:]
    returns = [index for index in final if stances[index].reaches and not cues[index].checks]
    if returns and not is_quick(cues, range(returns[0], returns[-1])):  # it went on, and came back in other words
        return Ending(answer, range(_lead_in(cues, returns[-1]), final.stop), frozenset([*boxed, returns[0]]), stances)
    return Ending(answer, final, frozenset(boxed), stances)


def claim_in(plain: str) -> Answer:
    """
    >>> claim_in("so the answer is 5 + 2 = 7 apples, i think.")
    ('7',)
    """
    return _key(_claimed(plain))


def _claimed(plain: str) -> str:
    found: str = (_BOXED.findall(plain) or _CLAIM.findall(plain) or [""])[-1]
    return found.partition("=")[2].strip() if found.count("=") == 1 else found


def mentions(cues: Cues, answer: Answer) -> bool:
    return bool(answer) and _holds(cues.numbers if _is_numeric(answer) else tuple(_WORD.findall(cues.plain)), answer)


def _holds(items: Answer, answer: Answer) -> bool:
    """The numbers of a fraction or a pair must stand together and in order."""
    if not (answer and _is_numeric(answer)):
        return set(answer) <= set(items)
    return any(items[at : at + len(answer)] == answer for at in range(len(items)))


def _key(text: str) -> Answer:
    return numbers(text) or tuple(_WORD.findall(text))


def _is_numeric(answer: Answer) -> bool:
    return any(map(str.isdigit, answer[0]))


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
    # Any other tail is of a trace that was cut off, or that changed its mind in other words.
    return range(_lead_in(cues, last), last + 1 if _bears_out(cues[last:], claims[last:], answer) else len(cues))


def _concludes(cues: Cues, is_last: bool) -> bool:
    return bool(_CONCLUDES.match(cues.plain)) or (is_last and not cues.confirms and not cues.calculates)


def _lead_in(cues: Sequence[Cues], start: int) -> int:
    while start and not cues[start - 1].checks and cues[start - 1].plain.rstrip("* ").endswith(_LEAD_INS):
        start -= 1
    return start


def _bears_out(cues: Sequence[Cues], claims: Sequence[Answer], answer: Answer) -> bool:
    """Whether the first step has the answer, and the rest only check it."""
    tail = cues[1:]
    if not (tail and tail[0].checks and mentions(cues[0], answer)):
        return False
    if any(one.amends or one.resumes or one.strays_from(*answer) for one in tail) or not set(claims) <= {(), answer}:
        return False
    results = [one.numbers[-1:] for one in tail if one.numbers]
    about_it = not results or any(mentions(one, answer) and (not one.asserts or one.outcome in answer) for one in tail)
    return results[-1:] == [answer] or (tail[-1].confirms and about_it)


def _stances(cues: Sequence[Cues], claims: Sequence[Answer], answer: Answer) -> Iterator[Stance]:
    given = any(mentions(one, answer) and not one.sums for one in cues[:_OPENING])
    signs = next((_signs(one) for one, claim in zip(cues[::-1], claims[::-1], strict=True) if claim == answer), [])
    computed = False
    seen: set[str] = set()
    for index, (one, claim) in enumerate(zip(cues, claims, strict=True)):
        hedged = bool(_HEDGE.search(one.plain))
        if not claim and computed and one.numbers and _SWAYS.match(one.plain):
            rival = one.numbers != answer and _is_like(one.numbers, answer)
        else:
            agrees = _holds(claim, answer) and _signs(one) == signs
            rival = bool(claim) and _is_like(claim, answer) and not (agrees or hedged or _DESCRIBES.search(one.plain))
        named = mentions(one, answer) and not hedged and (index > 0 or "=" in one.plain)
        named &= not one.guesses or seen.issuperset(answer)
        if named and (one.numbers[-len(answer) :] == answer or f"= {' '.join(answer)}" in one.plain):
            concludes = _CONCLUDES.match(one.plain) and not (one.guesses or seen.issuperset(answer))
            computed |= bool(concludes or (one.sums if given else one.calculates))
        claimed = named and claim == answer
        yield Stance(named, claimed or (named and computed and _reaches(one, answer)), claimed, computed, rival)
        seen.update(() if one.guesses else one.numbers)


def _signs(cues: Cues) -> list[str]:
    """They tell `x + 1` from `x - 1`."""
    return _SIGN.findall(_claimed(cues.plain))


def _is_like(claim: Answer, answer: Answer) -> bool:
    return not answer or _is_numeric(claim) == _is_numeric(answer)


def _reaches(cues: Cues, answer: Answer) -> bool:
    """Without the word "answer", a single digit is too common to count."""
    rare = len(answer) == 1 and len(answer[0]) > 2
    ends = cues.numbers[-len(answer) :] == answer and len("".join(answer)) > 1
    return _is_numeric(answer) and (rare or ends) and bool(_RESULT.search(cues.plain))
