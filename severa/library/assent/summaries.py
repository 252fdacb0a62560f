"""The words of a summary that an answer may repeat, and whether repeating them picks out only a part of it."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

from severa.library.assent.mentions import (
    JOURNEYS,
    KINDS,
    QUOTED,
    Mention,
    MentionRole,
    SummaryLine,
    in_prose,
    kinds_in,
    spaced,
    synonyms,
)
from severa.library.assent.phrases import VERBS, VerbForms, verb_of
from severa.library.assent.words import words_of

_LINE = re.compile(r"- ([^:\"]+): (.+)")
_KINDS = "|".join(KINDS)
_ANY_KIND = ""
"""Stands for things of every kind in `ParsedSummary.counts`."""
_COUNTS = {"two": 2, "three": 3, "four": 4, "five": 5, "2": 2, "3": 3, "4": 4, "5": 5}

# Takes the determiners off a noun phrase, such as "both of | the | two | desk lamps". Every part is optional.
_NOUN_PHRASE = re.compile(
    r"(?P<all>(?:both|all)(?: of)? )?(?P<determiner>(?:the|this|that|these|those|my) )?"
    rf"(?:(?:entire|whole|current) (?=order|reservation|booking))?(?:(?P<count>{'|'.join(_COUNTS)}) )?(?P<rest>.*)"
)
# What is left may be "order", "order number 7" or, with the kind last, "Boston flight".
_KIND_FIRST = re.compile(rf"(?P<kind>{_KINDS})(?P<plural>s)?(?: id| number)?(?: (?P<name>.+))?")
_KIND_LAST = re.compile(rf"(?P<name>.+) (?P<kind>{_KINDS})(?P<plural>s)?")
_PLURAL_PRONOUN = re.compile(r"them(?: both| all)?|(?:both|all)(?: of (?:them|those|these))?|those|these|everything")

_PREPOSITIONS = {
    "from": MentionRole.SOURCE,
    "to": MentionRole.TARGET,
    "for": MentionRole.REPLACEMENT,
    "on": MentionRole.MEANS,
    "in": MentionRole.MEANS,
    "with": MentionRole.MEANS,
    "using": MentionRole.MEANS,
}
_CHARGE = re.compile("the (?:(?:price )?difference|charge|payment)")
_CONTAINERS = ("order", "reservation", "booking", "subscription")
"""What a write is part of, and not its result. One may follow "from", "for", "on" or "in" whatever its label."""
_REASON = re.compile(
    r"(?:(?:with )?(?:the |my )?reason(?: for (?:the )?\w+)?(?: is)?|because|(?:it|they)(?:'s| is| are)) (?:a )?(.+)"
)

# "Which one", "option B", or an "or" in a question or in parentheses.
_OFFERS_CHOICE = re.compile(
    r"\b(?:which(?! is| was| will)|option \w\b|choose|prefer)\b|\bor\b[^.!?\n]*\?|\([^()]* or ", re.IGNORECASE
)
_ASKS_YES_OR_NO = re.compile(r"yes\W+or\W+no", re.IGNORECASE)
_STOP_WORDS = frozenset(words_of("a an the my your you this that it is of to for from on in with and please"))
_NEVER_A_NAME = _STOP_WORDS | frozenset(
    words_of("no not never none but if unless or only just other another instead except later first last next one")
)
"""A model can put any words into a quoted value. These would let it turn a refusal into the summary's own words."""


@dataclass(frozen=True)
class ParsedSummary:
    """What an agent asked the user to confirm, reduced to what an answer may say of it."""

    verbs: frozenset[VerbForms]
    """What is to be done."""
    words: frozenset[str]
    """Its words. Of a summary in lines, only those outside quotes."""
    mentions: tuple[Mention, ...]
    """The values that an answer may name."""
    reasons: tuple[str, ...]
    """The texts that may give a reason for the write, after the word "reason"."""
    counts: frozenset[tuple[str, int]]
    """How many things of each kind it lists. A kind may have several counts."""
    groups: tuple[Sequence[frozenset[str]], ...] = ()
    """Things that are agreed to together, such as the lines of a batch or the items of a list, each as its words."""
    lists_several: bool = False
    """Whether "them" and "all" have anything to refer to."""
    is_batch: bool = False
    """Whether it has several writes."""

    @staticmethod
    def read(text: str) -> ParsedSummary:
        """Parse a summary from contracts/confirmation.dfy by its lines, and any other text as prose."""
        lines = []
        for row in text.split("\n")[1:-1]:  # The first row introduces the writes, and the last asks for a yes.
            found = _LINE.fullmatch(row)
            if not found:
                return _read_prose(text)
            lines.append(SummaryLine.read(heading=found[1], details=found[2]))
        return _read_lines(lines) if lines else _read_prose(text)

    def is_object(self, phrase: str) -> bool:
        """Whether it stands for what the summary is about, as "it", "order 7" and "the desk lamp" may."""
        if phrase == "it":
            return not self.is_batch
        if _PLURAL_PRONOUN.fullmatch(phrase):
            if "both" in phrase and not self._has_count(_ANY_KIND, 2):
                return False
            return self.lists_several
        return self._names_role(phrase, MentionRole.SUBJECT)

    def is_demonstrative(self, phrase: str) -> bool:
        """Whether it points at the one thing that the summary is about, as "that" may."""
        return phrase in ("this", "that", "this one", "that one") and not self.lists_several

    def is_target(self, phrase: str) -> bool:
        """Whether it may follow "to"."""
        return self._names_role(phrase, MentionRole.TARGET)

    def extends_object(self, phrase: str) -> bool:
        """Whether it adds to an object, as "and order 8" and "to my gift card" may."""
        word, _, rest = phrase.partition(" ")
        if word == "and":
            return self.is_object(rest)
        if word not in _PREPOSITIONS:
            return False
        if word == "for" and _CHARGE.fullmatch(rest):
            # "... for the difference" needs something to pay with.
            return any(MentionRole.MEANS in mention.roles for mention in self.mentions)
        if self._names_role(rest, _PREPOSITIONS[word]):
            return True

        # It may still say where the object is, as in "the lamp from order 7" and "add a bag to my booking".
        adds_to = word == "to" and verb_of("add") in self.verbs
        says_where = word in ("from", "for", "on", "in") or adds_to
        return says_where and self._names_container(rest)

    def is_numbered(self, phrase: str) -> bool:
        """Whether it is an object with an id, which may be a clause of its own, as in "Yes, order 7"."""
        return bool(re.search(r"\d", phrase)) and self.is_object(phrase.removeprefix("and "))

    def is_reason(self, phrase: str) -> bool:
        """Whether it repeats the summary's reason, as "it is no longer needed" may."""
        found = _REASON.fullmatch(phrase)
        return found is not None and any(f" reason {found[1]} " in text for text in self.reasons)

    def is_narrowed_by(self, answer: Sequence[str]) -> bool:
        """Whether the answer names some members of a group and not the others, which is a choice.

        To a summary that returns a lamp and a desk, "Yes, return the lamp" is not a yes.
        """
        said = {_stem(word) for word in answer} - _STOP_WORDS
        for group in self.groups:
            if all(said & member == said & group[0] for member in group):
                continue  # it says nothing that tells the members apart
            # It tells them apart, so it must name each one by a word that no other has.
            for index, member in enumerate(group):
                own_words = member.difference(*group[:index], *group[index + 1 :])
                if not said & own_words:
                    return True
        return False

    def _names_container(self, phrase: str) -> bool:
        """Whether a noun phrase names the order, booking or the like inside which the write is made."""
        if kinds_in(phrase).isdisjoint(_CONTAINERS):
            return False
        for mention in self.mentions:
            if MentionRole.SOURCE in mention.roles and not mention.kinds.isdisjoint(_CONTAINERS):
                return False  # A move from order 7 to order 8 is not made "in order 7".
        return self._names_role(phrase, MentionRole.SUBJECT)

    def _names_role(self, phrase: str, role: MentionRole) -> bool:
        """Whether a noun phrase names something that has this role in the summary."""
        found = _NOUN_PHRASE.fullmatch(phrase)
        assert found  # every part is optional
        determiner = found["determiner"]
        # "All my orders" may be more than the summary lists.
        if found["all"] and (not self.lists_several or determiner == "my "):
            return False
        count = None
        if found["count"]:
            count = _COUNTS[found["count"]]
        elif phrase.startswith("both"):
            count = 2
        # A "checked bag" is a bag, and "my savings account" is the value "savings".
        rest = re.sub(r"\bchecked (?=bag)| account$", "", found["rest"])

        # A phrase with a known kind in it stands or falls by that kind. It may be read in two ways: "flight ticket".
        readings = [match for match in (_KIND_FIRST.fullmatch(rest), _KIND_LAST.fullmatch(rest)) if match]
        for reading in readings:
            kind = reading["kind"]
            name = reading["name"]
            is_plural = bool(reading["plural"])
            if count is not None and not self._has_count(kind, count):
                continue
            if name is None:
                return self._kind_has_role(kind, role, determiner, is_plural=is_plural)
            # Where the summary gives only an id, the answer may say what kind of thing that is.
            states_kinds = bool(kinds_in(" ".join(self.words)))
            if states_kinds and not self._is_about(kind, is_plural=is_plural, is_named=True):
                continue
            if self._is_name(name, role, kind):
                return True
        if readings:
            return False

        # Otherwise it is a plain name, such as "the desk lamp".
        if count and not self._has_count(_ANY_KIND, count):
            return False
        # A subject must be definite: "return lamps" could mean any.
        is_definite = determiner or count or re.search(r"\d", rest)
        if role is MentionRole.SUBJECT and not is_definite:
            return False
        return self._is_name(rest, role, kind=None)

    def _kind_has_role(self, kind: str, role: MentionRole, determiner: str | None, *, is_plural: bool) -> bool:
        """Whether a noun with no name may have the role, as in "cancel the order" and "with my certificate"."""
        if role is MentionRole.SUBJECT:
            return self._is_about(kind, is_plural=is_plural, is_named=False)
        # "To my address" may be another than the one that the summary shows.
        if role is not MentionRole.MEANS and determiner not in ("this ", "that "):
            return False
        with_role = [mention for mention in self.mentions if role in mention.roles]
        return any(kind in mention.kinds or kind in kinds_in(mention.text) for mention in with_role)

    def _has_count(self, kind: str, count: int) -> bool:
        """Whether the summary lists exactly this many things of the kind."""
        return any((synonym, count) in self.counts for synonym in synonyms(kind))

    def _is_about(self, kind: str, *, is_plural: bool, is_named: bool) -> bool:
        """Whether the summary has things of this kind, and the noun agrees with them in number.

        `is_named` says that a name stands beside the noun, as in "order 7".
        """
        same_kinds = synonyms(kind)
        most = max((count for counted, count in self.counts if counted in same_kinds), default=1)
        if is_plural:
            return most > 1 or f"{kind}s" in self.words

        # Where several are listed, "the item" does not say which.
        is_one_trip = kind in JOURNEYS and not self.is_batch  # however many legs it has
        is_unambiguous = is_named or most == 1 or is_one_trip or not self.groups
        return is_unambiguous and any(noun in self.words or f"{noun}s" in self.words for noun in same_kinds)

    def _is_name(self, name: str, role: MentionRole, kind: str | None) -> bool:
        """Whether these words name a value that has the role. `kind` is the noun beside them, if there is one."""
        words = name.split()
        if not words or not _NEVER_A_NAME.isdisjoint(words):
            return False
        # The write itself is no object: "cancel the cancellation" is made of the summary's words, and undoes it.
        head_noun = words[-1]
        if head_noun in ("request", "reason"):
            return False
        if any(verb.is_form(head_noun) for verb in (*VERBS, *self.verbs)):
            return False
        return any(role in mention.roles and mention.is_named(name, kind) for mention in self.mentions)


def _read_lines(lines: Sequence[SummaryLine]) -> ParsedSummary:
    """Parse a summary with a line for each write.

    Only values can be named, and not labels: `insurance: "no"` does not offer "the insurance".
    """
    verbs = set()
    for line in lines:
        heading_words = words_of(line.heading)
        if heading_words:
            verbs.add(verb_of(heading_words[0]))

    texts = [f"{line.heading}: {line.details}" for line in lines]
    reasons = []
    for text in texts:
        reasons += [spaced(reason) for reason in re.findall(rf"\breason: {QUOTED}", text)]

    groups = _groups(lines, texts)
    counts = {(_ANY_KIND, len(group)) for group in groups}
    counts.update(_subject_counts(lines))
    for line in lines:
        counts.update(line.counts())

    unquoted = re.sub(QUOTED, "", " ".join(texts))
    return ParsedSummary(
        verbs=frozenset(verbs),
        words=frozenset(words_of(unquoted)),
        # Where the lines do different things, "cancel 8 and return 7" could have them the wrong way round.
        mentions=_mentions(lines) if len(verbs) == 1 else (),
        reasons=tuple(reasons),
        counts=frozenset(counts),
        groups=groups,
        lists_several=bool(groups),
        is_batch=len(lines) > 1,
    )


def _groups(lines: Sequence[SummaryLine], texts: list[str]) -> tuple[Sequence[frozenset[str]], ...]:
    """Return each list of two or more things, for `ParsedSummary.groups`. `texts` is the whole text of each line."""
    lists = [texts]
    for line in lines:
        lists += [listed.items for listed in line.lists]
        for value in line.values:
            # One quoted value may list capitalised names.
            parts = value.text.strip('"').split(", ")
            lists.append([part for part in parts if part[:1].isupper()])

    groups = []
    for items in lists:
        if len(items) > 1:
            groups.append([frozenset(map(_stem, words_of(item))) for item in items])
    return tuple(groups)


def _mentions(lines: Sequence[SummaryLine]) -> tuple[Mention, ...]:
    """Return what an answer may name.

    Of a batch, that is only what each line is about and what all share, so that no detail can be given to the wrong
    line.
    """
    mentions = []
    for line in lines:
        # To name one half of "the flights and cabin" is to choose.
        if " and " not in line.heading:
            heading = spaced(line.heading)
            mentions.append(Mention(heading, frozenset([MentionRole.SUBJECT]), kinds_in(heading)))

    by_line = [dict(line.mentions()) for line in lines]
    for of_line in by_line:
        for mention, is_first_entry in of_line.items():
            if is_first_entry or all(mention in other for other in by_line):
                mentions.append(mention)
    return tuple(mentions)


def _subject_counts(lines: Sequence[SummaryLine]) -> Collection[tuple[str, int]]:
    """Count the different things of each kind that the lines of a batch are about.

    Two lines that change the same order count as one order.
    """
    identities: dict[str, set[tuple[str, ...]]] = {}
    for line in lines:
        subjects = [mention for mention, is_first_entry in line.mentions() if is_first_entry]
        names = tuple(subject.text for subject in subjects)
        subject_kinds = {kind for subject in subjects for kind in subject.kinds}
        for kind in kinds_in(line.heading) | subject_kinds:
            # Where only the heading names the kind, the whole line tells one thing from another.
            identity = names if kind in subject_kinds else (line.details,)
            identities.setdefault(kind, set()).add(identity)
    return [(kind, len(distinct)) for kind, distinct in identities.items()]


def _read_prose(text: str) -> ParsedSummary:
    """Parse free text. Where it offers a choice, to repeat one of its names is to choose, so none may be repeated."""
    words = frozenset(words_of(text))
    verbs = frozenset(verb for verb in VERBS if any(map(verb.is_form, words)))
    offers_choice = _OFFERS_CHOICE.search(_ASKS_YES_OR_NO.sub("", text))
    lists_several = any(re.fullmatch(f"both|all|(?:{_KINDS})s", word) for word in words)

    # Prose does not show what a number counts, so it is taken to count every kind. Any plural allows "both".
    numbers = {_COUNTS[word] for word in words if word in _COUNTS}
    if lists_several:
        numbers.add(2)
    kinds = (_ANY_KIND, *kinds_in(text))
    return ParsedSummary(
        verbs=verbs,
        words=words,
        mentions=() if offers_choice else tuple(in_prose(text)),
        reasons=() if offers_choice else (spaced(text),),
        counts=frozenset(product(kinds, numbers)),
        lists_several=lists_several,
    )


def _stem(word: str) -> str:
    """Return one word for all the forms of a known verb."""
    return next((verb.plain for verb in VERBS if verb.is_form(word)), word)
