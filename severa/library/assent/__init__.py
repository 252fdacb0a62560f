"""Whether a user's answer to a summary is a plain yes, or a plain no.

An answer counts only if all of it is recognised. It is cut into clauses, and each clause must be a run of known
phrases. One word that is not known makes it neither a yes nor a no, which costs the user one more question.

This module has the externs and the grammar that joins phrases. The others have its parts:

- `words`: cuts text into clauses and words.
- `phrases`: the English phrases. `languages` has those of other languages.
- `summaries`: the words of the agent's summary that an answer may repeat.
- `mentions`: the values in a summary, and the roles that each may play.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from severa.library.assent import phrases
from severa.library.assent.summaries import ParsedSummary
from severa.library.assent.words import clauses_of

MAX_LENGTH = 2_000
"""A longer answer says more than yes."""
_LONGEST_PHRASE = 20
"""In words."""
_END_MARK = "###STOP###"
"""A customer played by a model ends the episode with this, which is not one of their words."""


class _State(Enum):
    """Where the grammar is within a clause: between phrases, or inside a request such as "cancel | order 7"."""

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
    clauses = _clauses(answer)
    if clauses is None:
        return False
    if len(clauses) == 1 and " ".join(clauses[0]) in phrases.YES_ONLY_ALONE:
        return True
    if clauses and phrases.UNFINISHED.fullmatch(" ".join(clauses[-1])):
        return False
    parsed = ParsedSummary.read(summary)
    if parsed.is_narrowed_by([word for clause in clauses for word in clause]):
        return False
    return any(_is_decided(clauses, [*_yes_rules(parsed, is_firm=is_firm)]) for is_firm in (False, True))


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
    clauses = _clauses(answer)
    rules = [_Rule(phrases.NO.fullmatch, decides=True), _Rule(phrases.COURTESY.fullmatch)]
    return clauses is not None and _is_decided(clauses, rules)


def _clauses(answer: str) -> list[list[str]] | None:
    return clauses_of(answer.replace(_END_MARK, "")) if len(answer) <= MAX_LENGTH else None


def _yes_rules(summary: ParsedSummary, *, is_firm: bool) -> Iterator[_Rule]:
    """Yield the grammar of a yes to this summary.

    With `is_firm`, an "OK" does not decide, and the phrases that would be in doubt beside one are allowed.
    """
    yield _Rule(phrases.YES.fullmatch, decides=True)
    yield _Rule(phrases.ACKNOWLEDGEMENT.fullmatch, decides=not is_firm)
    yield _Rule(phrases.COURTESY.fullmatch)
    yield _Rule(phrases.APPROVAL.fullmatch)
    yield _Rule(summary.is_reason)
    yield _Rule(summary.is_numbered, after=_State.AFTER_OBJECT, opens_clause=True)
    requests = [(phrases.go_ahead(summary.verbs), True), (phrases.request(summary.verbs), False)]
    if is_firm:
        requests.append((phrases.doubtful_request(summary.verbs), False))
        yield _Rule(phrases.ASIDE.fullmatch)
        yield _Rule(re.compile(phrases.bare_verb(summary.verbs)).fullmatch, after=_State.WANTS_POINTER)
        yield _Rule(summary.is_pointer, _State.WANTS_POINTER)
    for pattern, decides in requests:
        yield _Rule(re.compile(pattern.whole).fullmatch, decides=decides)
        yield _Rule(re.compile(pattern.with_deed).fullmatch, after=_State.AFTER_OBJECT, decides=decides)
        yield _Rule(re.compile(pattern.before_object).fullmatch, after=_State.WANTS_OBJECT, decides=decides)
    yield _Rule(phrases.REFUND_TO.fullmatch, after=_State.WANTS_TARGET)
    yield _Rule(summary.is_object, _State.WANTS_OBJECT, _State.AFTER_OBJECT)
    yield _Rule(summary.is_target, _State.WANTS_TARGET, _State.AFTER_OBJECT)
    yield _Rule(summary.is_further_object, _State.AFTER_OBJECT, _State.AFTER_OBJECT)


def _is_decided(clauses: Sequence[Sequence[str]], rules: Sequence[_Rule]) -> bool:
    """Whether the rules account for every clause, and some phrase decides."""
    readings = [_readings(clause, rules) for clause in clauses]
    return all(readings) and any(True in reading for reading in readings)


def _readings(words: Sequence[str], rules: Sequence[_Rule]) -> set[bool]:
    """For each way to cut the clause into phrases, say whether one of them decides. Empty if there is no way."""
    # A chart parser: `chart[i]` holds each state that the first `i` words can lead to, and whether a phrase decided.
    chart: list[set[tuple[_State, bool]]] = [set() for _ in range(len(words) + 1)]
    chart[0].add((_State.BETWEEN_PHRASES, False))
    for start, states in enumerate(chart):
        # A request may end after any of its objects.
        states |= {(_State.BETWEEN_PHRASES, decided) for state, decided in states if state is _State.AFTER_OBJECT}
        for state, decided in states:
            usable = [rule for rule in rules if rule.before is state and (start == 0 or not rule.opens_clause)]
            for end in range(start + 1, min(start + _LONGEST_PHRASE, len(words)) + 1):
                phrase = " ".join(words[start:end])
                chart[end] |= {(rule.after, decided or rule.decides) for rule in usable if rule.matches(phrase)}
    return {decided for state, decided in chart[-1] if state is _State.BETWEEN_PHRASES}
