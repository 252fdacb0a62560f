"""Whether a user's answer to a summary is a plain yes, or a plain no.

An answer counts only if all of it is recognised. It is cut into clauses, and each clause must be a run of known
phrases. One word that is not known makes it neither a yes nor a no, which costs the user one more question.

A *summary* is the agent's message that lists the writes which it means to make, and asks for a yes. An answer may
repeat parts of it, as "Yes, cancel order 7" does, but may neither add to it nor pick from it.

This module has the externs of `contracts/confirmation.dfy`, and the grammar that joins phrases. The others have its
parts:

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
from typing import NamedTuple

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
    """The state in which a clause starts, and the only one in which it may end."""
    WANTS_OBJECT = auto()
    """After "please cancel", and before "order 7"."""
    WANTS_DEMONSTRATIVE = auto()
    """After "cancel", and before "that one"."""
    WANTS_TARGET = auto()
    """After "send the refund to", and before "my gift card"."""
    AFTER_OBJECT = auto()
    """After "cancel order 7". The request may end here, or go on with "and order 8"."""


class _Parse(NamedTuple):
    """One way to read the first words of a clause."""

    state: _State
    is_decided: bool
    """Whether one of the phrases so far was the yes or the no itself."""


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
    words = [word for clause in clauses for word in clause]
    # An opening "yes" is the word that the question asks for, so it picks out no item such as "Camera, waterproof yes".
    # Any other word of agreement may be an item's name, as in "Yes, Perfect" to the plans Perfect and Basic.
    if parsed.is_narrowed_by(words[1:] if words[:1] == ["yes"] else words):
        return False

    # There are two grammars. "OK" will do for a yes in the first, and the second allows more beside a real one.
    for has_explicit_yes in (False, True):
        rules = list(_yes_rules(parsed, has_explicit_yes=has_explicit_yes))
        if _is_decided(clauses, rules):
            return True
    return False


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
    """Return the words of each clause, or None if the answer is too long or has a sign such as a question mark."""
    if len(answer) > MAX_LENGTH:
        return None
    return clauses_of(answer.replace(_END_MARK, ""))


def _yes_rules(summary: ParsedSummary, *, has_explicit_yes: bool) -> Iterator[_Rule]:
    """Yield the grammar of a yes to this summary, as the transitions of a finite automaton over phrases.

    With `has_explicit_yes`, an "OK" does not decide, and the phrases that would be in doubt beside one are allowed.
    """
    # Phrases that stand alone.
    yield _Rule(phrases.YES.fullmatch, decides=True)
    yield _Rule(phrases.ACKNOWLEDGEMENT.fullmatch, decides=not has_explicit_yes)
    yield _Rule(phrases.COURTESY.fullmatch)
    yield _Rule(phrases.APPROVAL.fullmatch)
    yield _Rule(summary.is_reason)
    yield _Rule(summary.is_numbered, after=_State.AFTER_OBJECT, opens_clause=True)

    # The start of a request. Only the summary's own verbs may be used.
    yield from _request_rules(phrases.go_ahead(summary.verbs), decides=True)
    yield from _request_rules(phrases.request(summary.verbs), decides=False)
    yield _Rule(phrases.REFUND_TO.fullmatch, after=_State.WANTS_TARGET)

    # The rest of a request. Only the summary's own values may be named.
    yield _Rule(summary.is_object, before=_State.WANTS_OBJECT, after=_State.AFTER_OBJECT)
    yield _Rule(summary.is_target, before=_State.WANTS_TARGET, after=_State.AFTER_OBJECT)
    yield _Rule(summary.extends_object, before=_State.AFTER_OBJECT, after=_State.AFTER_OBJECT)

    if has_explicit_yes:
        yield _Rule(phrases.ASIDE.fullmatch)
        yield from _request_rules(phrases.doubtful_request(summary.verbs), decides=False)
        # "Yes, cancel that" agrees, where "OK, cancel that" may call the write off.
        yield _Rule(re.compile(phrases.bare_verb(summary.verbs)).fullmatch, after=_State.WANTS_DEMONSTRATIVE)
        yield _Rule(summary.is_demonstrative, before=_State.WANTS_DEMONSTRATIVE)


def _request_rules(patterns: phrases.RequestPatterns, *, decides: bool) -> Iterator[_Rule]:
    """Yield a rule for each of the three forms of a request, which differ in what may follow them."""
    yield _Rule(re.compile(patterns.whole).fullmatch, decides=decides)
    yield _Rule(re.compile(patterns.with_action).fullmatch, after=_State.AFTER_OBJECT, decides=decides)
    yield _Rule(re.compile(patterns.before_object).fullmatch, after=_State.WANTS_OBJECT, decides=decides)


def _is_decided(clauses: Sequence[Sequence[str]], rules: Sequence[_Rule]) -> bool:
    """Whether the rules account for every clause, and some phrase decides."""
    is_decided = False
    for clause in clauses:
        parses = _complete_parses(clause, rules)
        if not parses:
            return False
        if any(parse.is_decided for parse in parses):
            is_decided = True
    return is_decided


def _complete_parses(words: Sequence[str], rules: Sequence[_Rule]) -> list[_Parse]:
    """Return the ways to read a whole clause as a run of phrases.

    This is chart parsing: `chart[i]` holds every parse of the first `i` words, so no way of cutting is tried twice.
    """
    chart: list[set[_Parse]] = [set() for _ in range(len(words) + 1)]
    chart[0].add(_Parse(_State.BETWEEN_PHRASES, is_decided=False))

    for start, parses in enumerate(chart):
        # A request may end after any of its objects.
        for parse in list(parses):
            if parse.state is _State.AFTER_OBJECT:
                parses.add(_Parse(_State.BETWEEN_PHRASES, parse.is_decided))

        # Extend each parse by every phrase that starts here.
        last_end = min(start + _LONGEST_PHRASE, len(words))
        for parse in parses:
            usable = [rule for rule in rules if rule.before is parse.state]
            if start > 0:
                usable = [rule for rule in usable if not rule.opens_clause]
            for end in range(start + 1, last_end + 1):
                phrase = " ".join(words[start:end])
                for rule in usable:
                    if rule.matches(phrase):
                        chart[end].add(_Parse(rule.after, parse.is_decided or rule.decides))

    return [parse for parse in chart[-1] if parse.state is _State.BETWEEN_PHRASES]
