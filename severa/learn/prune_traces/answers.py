"""Finds a trace's answer, the steps that state it last, and what each step has to say about it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from severa.learn.prune_traces.cues import StepCues, is_quick, normalize, numbers_in

Answer = tuple[str, ...]
"""An answer's numbers or, if it has none, its words. Empty if it is not known."""

_LONGEST_ANSWER = 6
"""In numbers or words. A reply with more is an explanation, and does not tell which is the answer."""
_OPENING_STEPS = 3
"""The first steps restate the problem. A number in them was given, so naming it again does not work it out."""
_CLOSING_STEPS = 3
"""If nothing is called the answer, it is the last number in so many last steps."""

# The content of `\boxed{...}`, with braces nested up to two deep.
_BOXED = re.compile(r"\\boxed ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,80}\}){0,80}\}){1,200})\}")
# What follows "the answer is" and its like, up to the end of the clause.
_CLAIM = re.compile(
    r"\banswer\b(?: to [^.,:]{1,40}?)?\**(?: (?:is|should be|must be|would be|will be|remains)\b:?| ?[:=]| (?=-?\d))"
    # "The answer is correct" and "the answer is a prime" name none, but "the answer is A." does.
    r"(?! ?(?:\w+ )?(?:correct|right|the same|not|an?|in|that|consistent|unchanged)\b(?! *(?:[.,)]|$)(?<=\ba.)))"
    r"(?: ?(?:indeed|still|definitely|actually)\b)?((?:[^.,;]|[.,](?=\S)){1,120})"
)
# "The answer is the sum of" says how to get it, and claims nothing.
_DESCRIBES = re.compile(r"\banswer (?:\w+ ){1,2}the \w+ (?:of|when)\b")
# "So it is 12" offers an answer without the word.
_OFFERS_ANSWER = re.compile(r"(?:so|then|thus),? it(?:'s| is| (?:would|should|must) be) -?[\d.,]+$")
# An operator. A minus counts only after a one-letter variable, since elsewhere it may be a hyphen or a number's sign.
_SIGN = re.compile(r"[+^<>]|(?<=\b[a-z])-|(?<=\b[a-z] )-")
_HEDGE = re.compile(r"\?|\b(?:if|maybe|perhaps|might|guess|recall|remember|probably|suppose|assume|whether)\b")
_CONCLUDES = re.compile(r"(?:so|thus|therefore|hence|in conclusion|in total)\b")
_LEAD_INS = ":", "final answer", " is"
_WORD = re.compile(r"(?<!\\)\b[^\W\d_]+")
_RESULT = re.compile(r"[=\u2248]|\b(?:is|are|equals|gives|get|be|total)\b")


@dataclass(frozen=True)
class AnswerStance:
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
class TraceEnding:
    """A trace's answer, and where it is stated."""

    answer: Answer
    final: range
    """The steps that give the answer for the last time."""
    stated: frozenset[int]
    """Earlier statements that stay too: the last `\\boxed` value, and the last in plain words."""
    stances: Sequence[AnswerStance]
    """One for each step."""


def find_ending(cues: Sequence[StepCues], reply: str) -> TraceEnding:
    """Find the answer and its last statement. `reply` is what followed the reasoning, if that is known."""
    claims = [claim_in(step.plain) for step in cues]
    answer = _find_answer(cues, claims, normalize(reply).lower())
    stances = list(_stances(cues, claims, answer))
    final = _final_steps(cues, claims, answer)
    boxed = [index for index, step in enumerate(cues) if _BOXED.search(step.plain)]
    stated = boxed[-1:]
    returns = [index for index in final if stances[index].reaches and not cues[index].checks]
    if returns and not is_quick(cues, range(returns[0], returns[-1])):
        # It went on after its last statement, and came back to the answer in other words.
        final = range(_with_lead_in(cues, returns[-1]), final.stop)
        stated.append(returns[0])
    return TraceEnding(answer, final, frozenset(stated), stances)


def claim_in(plain: str) -> Answer:
    """What a step calls the answer, if anything.

    >>> claim_in("so the answer is 5 + 2 = 7 apples, i think.")
    ('7',)
    """
    return _as_answer(_claimed_text(plain))


def _claimed_text(plain: str) -> str:
    """The text of the last claim. Of an equation, that is its right side."""
    claims: list[str] = _BOXED.findall(plain) or _CLAIM.findall(plain)
    if not claims:
        return ""
    claim = claims[-1]
    return claim.partition("=")[2].strip() if claim.count("=") == 1 else claim


def _as_answer(text: str) -> Answer:
    return numbers_in(text) or tuple(_WORD.findall(text))


def _is_numeric(answer: Answer) -> bool:
    return any(map(str.isdigit, answer[0]))


def _mentions(step: StepCues, answer: Answer) -> bool:
    """Whether a step has the answer's numbers, or its words."""
    if not answer:
        return False
    items = step.numbers if _is_numeric(answer) else tuple(_WORD.findall(step.plain))
    return _contains(items, answer)


def _contains(items: Answer, answer: Answer) -> bool:
    """Words may come in any order, but the numbers of a fraction or a pair must stand together and in order."""
    if not (answer and _is_numeric(answer)):
        return set(answer) <= set(items)
    return any(items[start : start + len(answer)] == answer for start in range(len(items)))


def _find_answer(cues: Sequence[StepCues], claims: Sequence[Answer], reply: str) -> Answer:
    """The reply's answer, if the reasoning has it; or else the last claim; or else the last number near the end."""
    answer = claim_in(reply) or _as_answer(reply)
    if len(answer) <= _LONGEST_ANSWER and any(_mentions(step, answer) for step in cues):
        return answer
    for claim in reversed(claims):
        if claim:
            return claim
    for step in reversed(cues[-_CLOSING_STEPS:]):
        if step.numbers:
            return step.numbers[-1:]
    return ()


def _final_steps(cues: Sequence[StepCues], claims: Sequence[Answer], answer: Answer) -> range:
    """The last statement of the answer, with all that follows it, unless that is a check which bears the answer out."""
    last_step = len(cues) - 1
    statement = _last_statement(cues, claims, answer)
    if statement is None:
        # Nothing calls it the answer, so it is given where it is first worked out.
        reached = (index for index, step in enumerate(cues) if answer and step.numbers[-1:] == answer)
        statement = next(reached, last_step)
        if not _is_borne_out(cues[statement:], claims[statement:], answer):
            statement = last_step
    start = _with_lead_in(cues, statement)
    if _is_borne_out(cues[statement:], claims[statement:], answer):
        return range(start, statement + 1)
    # Any other tail is of a trace that was cut off, or that changed its mind in other words.
    return range(start, len(cues))


def _last_statement(cues: Sequence[StepCues], claims: Sequence[Answer], answer: Answer) -> int | None:
    """The last step, outside a check, that claims an answer or concludes with this one."""
    for index in reversed(range(len(cues))):
        step = cues[index]
        if step.checks:
            continue
        if claims[index]:
            return index
        is_last = index == len(cues) - 1
        if _mentions(step, answer) and _concludes(step, is_last=is_last):
            return index
    return None


def _concludes(step: StepCues, *, is_last: bool) -> bool:
    """Whether a step opens with a word such as "so", or is the trace's last and neither confirms nor calculates."""
    return bool(_CONCLUDES.match(step.plain)) or (is_last and not step.confirms and not step.calculates)


def _with_lead_in(cues: Sequence[StepCues], start: int) -> int:
    """Where a statement starts, counting the steps that only introduce it, such as "Final answer:"."""
    while start > 0:
        previous = cues[start - 1]
        if previous.checks or not previous.plain.rstrip("* ").endswith(_LEAD_INS):
            break
        start -= 1
    return start


def _is_borne_out(cues: Sequence[StepCues], claims: Sequence[Answer], answer: Answer) -> bool:
    """Whether the first of these steps has the answer, and the rest only check it."""
    tail = cues[1:]
    if not (tail and tail[0].checks and _mentions(cues[0], answer)):
        return False
    if any(step.amends or step.resumes or step.strays_from(*answer) for step in tail):
        return False
    if any(claim not in ((), answer) for claim in claims):
        return False

    # The check bears the answer out if it ends on it, or else ends in a confirmation and is about nothing else.
    results = [step.numbers[-1:] for step in tail if step.numbers]
    if results and results[-1] == answer:
        return True
    is_about_answer = not results or any(
        _mentions(step, answer) and (not step.asserts or step.outcome in answer) for step in tail
    )
    return tail[-1].confirms and is_about_answer


def _stances(cues: Sequence[StepCues], claims: Sequence[Answer], answer: Answer) -> Iterator[AnswerStance]:
    """What each step says of the answer, given all the steps before it."""
    # Whether the problem itself has the answer's number.
    is_given = any(_mentions(step, answer) and not step.sums for step in cues[:_OPENING_STEPS])
    claiming_steps = [step for step, claim in zip(cues, claims, strict=True) if claim == answer]
    signs = _signs(claiming_steps[-1]) if claiming_steps else []
    computed = False
    seen: set[str] = set()  # the numbers so far that were not guesses
    for index, (step, claim) in enumerate(zip(cues, claims, strict=True)):
        hedged = bool(_HEDGE.search(step.plain))

        # Does it put forward another answer?
        if claim:
            agrees = _contains(claim, answer) and _signs(step) == signs
            rival = _is_same_kind(claim, answer) and not (agrees or hedged or _DESCRIBES.search(step.plain))
        elif computed and step.numbers and _OFFERS_ANSWER.match(step.plain):
            rival = step.numbers != answer and _is_same_kind(step.numbers, answer)
        else:
            rival = False

        # Does it have this answer, other than as a guess or as a part of the problem?
        was_seen = seen.issuperset(answer)
        restates_problem = index == 0 and "=" not in step.plain
        is_guess = hedged or (step.guesses and not was_seen)
        names = _mentions(step, answer) and not (is_guess or restates_problem)

        # Does it work the answer out?
        if names and (_ends_on(step, answer) or f"= {' '.join(answer)}" in step.plain):
            concludes = _CONCLUDES.match(step.plain) and not (step.guesses or was_seen)
            # A number that the problem gives is worked out only by plain arithmetic.
            calculates = step.sums if is_given else step.calculates
            if concludes or calculates:
                computed = True

        claims_it = names and claim == answer
        reaches = claims_it or (names and computed and _gives_as_result(step, answer))
        yield AnswerStance(names=names, reaches=reaches, claims=claims_it, computed=computed, rival=rival)
        if not step.guesses:
            seen.update(step.numbers)


def _ends_on(step: StepCues, answer: Answer) -> bool:
    """Whether a step's last numbers are the answer's."""
    return step.numbers[-len(answer) :] == answer


def _signs(step: StepCues) -> list[str]:
    """The operators in a step's claim, which tell `x + 1` from `x - 1`."""
    return _SIGN.findall(_claimed_text(step.plain))


def _is_same_kind(claim: Answer, answer: Answer) -> bool:
    """Whether both are numbers or both are words, as far as the answer is known."""
    return not answer or _is_numeric(claim) == _is_numeric(answer)


def _gives_as_result(step: StepCues, answer: Answer) -> bool:
    """Whether a step comes out at the answer. Without the word "answer", a single digit is too common to count."""
    is_rare = len(answer) == 1 and len(answer[0]) > 2
    ends_on_it = _ends_on(step, answer) and len("".join(answer)) > 1
    return _is_numeric(answer) and (is_rare or ends_on_it) and bool(_RESULT.search(step.plain))
