"""Whether a user's answer to a summary is a plain yes, or a plain no.

An answer counts only if all of it is recognised. It is cut into clauses, and each clause must be a run of known
phrases. One word that is not known makes it neither a yes nor a no, which costs the user one more question.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from severa.library.assent import phrases
from severa.library.assent.summaries import Summary
from severa.library.assent.words import clauses_of

MAX_LENGTH = 2_000
"""A longer answer says more than yes."""
_LONGEST_PHRASE = 20
"""In words."""


class _State(Enum):
    BETWEEN_PHRASES = auto()
    WANTS_OBJECT = auto()
    WANTS_POINTER = auto()
    WANTS_TARGET = auto()
    AFTER_OBJECT = auto()


@dataclass(frozen=True)
class _Rule:
    """One step of the grammar: in the state `before`, a phrase that `matches` leads to the state `after`."""

    matches: Callable[[str], object]
    before: _State = _State.BETWEEN_PHRASES
    after: _State = _State.BETWEEN_PHRASES
    decides: bool = False
    """Whether the phrase is the yes or the no itself. The others may only stand beside one that is."""
    opens_clause: bool = False
    """Whether nothing may come before the phrase in its clause."""


def is_yes_to(summary: str, answer: str) -> bool:
    """Whether the answer is an affirmative, with nothing else but courtesies and the summary's own words.

    >>> summary = "Please check:\\n- Cancel order: 7\\nYes or no?"
    >>> [is_yes_to(summary, answer) for answer in ("Yes, cancel order 7.", "Yes, return it.", "Yeah, I'll pass.")]
    [True, False, False]
    """
    if (clauses := _clauses(answer)) is None:
        return False
    if len(clauses) == 1 and " ".join(clauses[0]) in phrases.YES_ONLY_ALONE:
        return True
    if clauses and phrases.UNFINISHED.fullmatch(" ".join(clauses[-1])):
        return False
    own = Summary.read(summary)
    if own.is_narrowed_by([word for clause in clauses for word in clause]):
        return False
    return any(_is_decided(clauses, [*_yes_rules(own, is_firm=is_firm)]) for is_firm in (False, True))


def is_yes(answer: str) -> bool:
    """Whether the answer is a plain yes to any summary, so that it repeats no word of one.

    >>> [is_yes(answer) for answer in ("Oui, merci!", "Yes, but not the lamp.", "Sure, my name is Ana.")]
    [True, False, False]
    """
    return is_yes_to("", answer)


def is_no(answer: str) -> bool:
    """Whether the answer is a refusal, with nothing else but courtesies.

    >>> [is_no(answer) for answer in ("No, thanks.", "Nein.", "No, the other one.", "No problem.")]
    [True, True, False, False]
    """
    clauses, rules = _clauses(answer), [_Rule(phrases.NO.fullmatch, decides=True), _Rule(phrases.COURTESY.fullmatch)]
    return clauses is not None and _is_decided(clauses, rules)


def _clauses(answer: str) -> list[list[str]] | None:
    # The mark with which τ²'s simulated customers end an episode is not one of their words.
    return clauses_of(answer.replace("###STOP###", "")) if len(answer) <= MAX_LENGTH else None


def _yes_rules(own: Summary, *, is_firm: bool) -> Iterator[_Rule]:
    """With `is_firm`, an "OK" does not decide, and the phrases that would be in doubt beside one are allowed."""
    yield _Rule(phrases.YES.fullmatch, decides=True)
    yield _Rule(phrases.ACKNOWLEDGEMENT.fullmatch, decides=not is_firm)
    yield _Rule(phrases.COURTESY.fullmatch)
    yield _Rule(phrases.APPROVAL.fullmatch)
    yield _Rule(own.is_reason)
    yield _Rule(own.is_numbered, after=_State.AFTER_OBJECT, opens_clause=True)
    requests = [(phrases.go_ahead(own.verbs), True), (phrases.request(own.verbs), False)]
    if is_firm:
        requests.append((phrases.doubtful_request(own.verbs), False))
        yield _Rule(phrases.ASIDE.fullmatch)
        yield _Rule(re.compile(phrases.bare_verb(own.verbs)).fullmatch, after=_State.WANTS_POINTER)
        yield _Rule(own.is_pointer, _State.WANTS_POINTER)
    for pattern, decides in requests:
        yield _Rule(re.compile(pattern.whole).fullmatch, decides=decides)
        yield _Rule(re.compile(pattern.with_deed).fullmatch, after=_State.AFTER_OBJECT, decides=decides)
        yield _Rule(re.compile(pattern.before_object).fullmatch, after=_State.WANTS_OBJECT, decides=decides)
    yield _Rule(phrases.REFUND_TO.fullmatch, after=_State.WANTS_TARGET)
    yield _Rule(own.is_object, _State.WANTS_OBJECT, _State.AFTER_OBJECT)
    yield _Rule(own.is_target, _State.WANTS_TARGET, _State.AFTER_OBJECT)
    yield _Rule(own.is_further_object, _State.AFTER_OBJECT, _State.AFTER_OBJECT)


def _is_decided(clauses: Sequence[Sequence[str]], rules: Sequence[_Rule]) -> bool:
    """Whether the rules account for every clause, and some phrase decides."""
    readings = [_readings(clause, rules) for clause in clauses]
    return all(readings) and any(True in reading for reading in readings)


def _readings(words: Sequence[str], rules: Sequence[_Rule]) -> set[bool]:
    """For each way to cut the clause into phrases, whether one of them decides. Empty if there is no way."""
    reached: list[set[tuple[_State, bool]]] = [{(_State.BETWEEN_PHRASES, False)}, *(set() for _ in words)]
    for start, states in enumerate(reached):
        states |= {(_State.BETWEEN_PHRASES, decided) for state, decided in states if state is _State.AFTER_OBJECT}
        for state, decided in states:
            for end in range(start + 1, min(start + _LONGEST_PHRASE, len(words)) + 1):
                phrase = " ".join(words[start:end])
                fitting = (rule for rule in rules if rule.before is state and rule.matches(phrase))
                fitting = (rule for rule in fitting if start == 0 or not rule.opens_clause)
                reached[end] |= {(rule.after, decided or rule.decides) for rule in fitting}
    return {decided for state, decided in reached[-1] if state is _State.BETWEEN_PHRASES}
