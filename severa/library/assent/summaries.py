"""The words of a summary that an answer may repeat, and whether repeating them picks out only a part of it."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from severa.library.assent.mentions import (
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
_COUNTS = {"two": 2, "three": 3, "four": 4, "five": 5, "2": 2, "3": 3, "4": 4, "5": 5}
_OBJECT = re.compile(
    r"(?P<all>(?:both|all)(?: of)? )?(?P<the>(?:the|this|that|these|those|my) )?"
    rf"(?:(?:entire|whole|current) (?=order|reservation|booking))?(?:(?P<count>{'|'.join(_COUNTS)}) )?(?P<rest>.*)"
)
_KIND_FIRST = re.compile(rf"(?P<kind>{_KINDS})(?P<plural>s)?(?: id| number)?(?: (?P<name>.+))?")
_KIND_LAST = re.compile(rf"(?P<name>.+) (?P<kind>{_KINDS})(?P<plural>s)?")
_PLURAL = re.compile(r"them(?: both| all)?|(?:both|all)(?: of (?:them|those|these))?|those|these|everything")
_PREPOSITIONS = {
    **{"from": MentionRole.SOURCE, "to": MentionRole.TARGET, "for": MentionRole.REPLACEMENT},
    **dict.fromkeys(["on", "in", "with", "using"], MentionRole.MEANS),
}
_CHARGE = re.compile("the (?:(?:price )?difference|charge|payment)")
_HOLDERS = ("order", "reservation", "booking", "subscription")
"""What a write is part of, and not its result. One may follow "from", "for", "on" or "in" whatever its label."""
_REASON = re.compile(
    r"(?:(?:with )?(?:the |my )?reason(?: for (?:the )?\w+)?(?: is)?|because|(?:it|they)(?:'s| is| are)) (?:a )?(.+)"
)
_OFFERS_CHOICE = re.compile(
    r"\b(?:which(?! is| was| will)|option \w\b|choose|prefer)\b|\bor\b[^.!?\n]*\?|\([^()]* or ", re.IGNORECASE
)
_ASKS_YES_OR_NO = re.compile(r"yes\W+or\W+no", re.IGNORECASE)
_GLUE = frozenset(words_of("a an the my your you this that it is of to for from on in with and please"))
_NEVER_A_NAME = _GLUE | frozenset(
    words_of("no not never none but if unless or only just other another instead except later first last next one")
)
"""A model can put any words into a quoted value. These would let it turn a refusal into the summary's own words."""


@dataclass(frozen=True)
class ParsedSummary:
    """What an agent asked the user to confirm, reduced to what an answer may say of it."""

    verbs: frozenset[VerbForms]
    """What is to be done."""
    words: frozenset[str]
    mentions: tuple[Mention, ...]
    reasons: tuple[str, ...]
    """The texts in which the reason stands, after that word."""
    counts: frozenset[tuple[str, int]]
    """How many things of each kind it lists. For the kind "", how many of anything."""
    groups: tuple[Sequence[frozenset[str]], ...] = ()
    """Things that are agreed to together, such as the lines of a batch or the items of a list, each as its words."""
    lists_several: bool = False
    is_batch: bool = False

    @staticmethod
    def read(text: str) -> ParsedSummary:
        """Parse a summary from contracts/confirmation.dfy by its lines, and any other text as prose."""
        _, *rest = text.split("\n")
        lines = [_LINE.fullmatch(line) for line in rest[:-1]]
        if not lines or not all(lines):
            return _read_prose(text)
        return _read_lines([SummaryLine.read(line[1], line[2]) for line in lines if line])

    def is_object(self, phrase: str) -> bool:
        """Whether it stands for what the summary is about, as "it", "order 7" and "the desk lamp" may."""
        if phrase == "it":
            return not self.is_batch
        if _PLURAL.fullmatch(phrase):
            return self.lists_several and ("both" not in phrase or self._has_count("", 2))
        return self._plays(phrase, MentionRole.SUBJECT)

    def is_pointer(self, phrase: str) -> bool:
        """Whether it points at the one thing that the summary is about, as "that" may."""
        return phrase in ("this", "that", "this one", "that one") and not self.lists_several

    def is_target(self, phrase: str) -> bool:
        """Whether it may follow "to"."""
        return self._plays(phrase, MentionRole.TARGET)

    def is_further_object(self, phrase: str) -> bool:
        """Whether it adds to an object, as "and order 8" and "to my gift card" may."""
        word, _, rest = phrase.partition(" ")
        if word == "and" or word not in _PREPOSITIONS:
            return word == "and" and self.is_object(rest)
        if word == "for" and _CHARGE.fullmatch(rest):
            return any(MentionRole.MEANS in mention.roles for mention in self.mentions)
        is_within = word in ("from", "for", "on", "in") or (word == "to" and verb_of("add") in self.verbs)
        is_holder = is_within and not kinds_in(rest).isdisjoint(_HOLDERS)
        return self._plays(rest, _PREPOSITIONS[word]) or (is_holder and self._is_holder(rest))

    def is_numbered(self, phrase: str) -> bool:
        """Whether it is an object with an id, which may be a clause of its own, as in "Yes, order 7"."""
        return bool(re.search(r"\d", phrase)) and self.is_object(phrase.removeprefix("and "))

    def is_reason(self, phrase: str) -> bool:
        """Whether it repeats the summary's reason, as "it is no longer needed" may."""
        found = _REASON.fullmatch(phrase)
        return found is not None and any(f" reason {found[1]} " in text for text in self.reasons)

    def is_narrowed_by(self, answer: Sequence[str]) -> bool:
        """Whether the answer names some members of a group and not the others, which is a choice."""
        said = {_stem(word) for word in answer} - _GLUE
        for group in self.groups:
            if all(said & member == said & group[0] for member in group):
                continue  # it says nothing that tells the members apart
            for index, member in enumerate(group):
                own_words = member.difference(*group[:index], *group[index + 1 :])
                if not said & own_words:
                    return True
        return False

    def _is_holder(self, phrase: str) -> bool:
        """What something is moved from is no place for it: "in order 7" does not suit a move from 7 to 8."""
        moves = any(MentionRole.SOURCE in m.roles and not m.kinds.isdisjoint(_HOLDERS) for m in self.mentions)
        return self._plays(phrase, MentionRole.SUBJECT) and not moves

    def _plays(self, phrase: str, role: MentionRole) -> bool:
        """Whether a noun phrase names something that has this role in the summary."""
        found = _OBJECT.fullmatch(phrase)
        assert found  # every part is optional
        if found["all"] and (not self.lists_several or found["the"] == "my "):
            return False
        count = None
        if found["count"]:
            count = _COUNTS[found["count"]]
        elif phrase.startswith("both"):
            count = 2
        rest = re.sub(r"\bchecked (?=bag)| account$", "", found["rest"])
        for noun in filter(None, (_KIND_FIRST.fullmatch(rest), _KIND_LAST.fullmatch(rest))):
            kind, name = noun["kind"], noun["name"]
            if count is not None and not self._has_count(kind, count):
                continue
            if name is None:
                if role is MentionRole.SUBJECT:
                    return self._is_about(kind, several=bool(noun["plural"]), is_named=False)
                # "To my address" may be another than the one that the summary shows.
                return self._has_kind(kind, role) and (role is MentionRole.MEANS or found["the"] in ("this ", "that "))
            # Where the summary gives only an id, the answer may say what kind of thing that is.
            is_free = not kinds_in(" ".join(self.words))
            if self._is_name(name, role, kind) and (is_free or self._is_about(kind, several=bool(noun["plural"]))):
                return True
        # A kind is judged above, by how many of them there are.
        if _KIND_FIRST.fullmatch(rest) or _KIND_LAST.fullmatch(rest) or (count and not self._has_count("", count)):
            return False
        is_definite = found["the"] or count or re.search(r"\d", rest) or role is not MentionRole.SUBJECT
        return bool(is_definite) and self._is_name(rest, role, None)

    def _has_kind(self, kind: str, role: MentionRole) -> bool:
        """Whether a thing of this kind has the role, as a certificate may be the means of payment."""
        return any(role in m.roles and kind in (kinds_in(m.text) | m.kinds) for m in self.mentions)

    def _has_count(self, kind: str, count: int) -> bool:
        return any((each, count) in self.counts for each in synonyms(kind))

    def _is_about(self, kind: str, *, several: bool, is_named: bool = True) -> bool:
        """Whether the summary has things of this kind, and the number of the noun is right."""
        most = max((count for each, count in self.counts if each in synonyms(kind)), default=1)
        if several:
            return most > 1 or f"{kind}s" in self.words
        is_one_trip = kind in synonyms("trip") and not self.is_batch  # however many legs it has
        is_one = is_named or most == 1 or is_one_trip or not self.groups
        return is_one and any({word, f"{word}s"} & self.words for word in synonyms(kind))

    def _is_name(self, name: str, role: MentionRole, kind: str | None) -> bool:
        words = name.split()
        # "Cancel the cancellation" is made of the summary's words.
        if not words or not _NEVER_A_NAME.isdisjoint(words) or words[-1] in ("request", "reason"):
            return False
        if any(verb.is_form(words[-1]) for verb in (*VERBS, *self.verbs)):
            return False
        return any(role in mention.roles and mention.is_named(name, kind) for mention in self.mentions)


def _read_lines(lines: Sequence[SummaryLine]) -> ParsedSummary:
    """Parse a summary with a line for each write. A label is no name: `insurance: "no"` does not offer "the
    insurance".
    """
    verbs = frozenset(verb_of(word) for line in lines for word in words_of(line.heading)[:1])
    whole = [f"{line.heading}: {line.details}" for line in lines]
    lists = [whole, *(items for line in lines for _, items in line.lists)]
    # One quoted value may list capitalised names.
    quoted = (value.text.strip('"').split(", ") for line in lines for value in line.values)
    lists += [[part for part in parts if part[:1].isupper()] for parts in quoted]
    groups = tuple([frozenset(map(_stem, words_of(item))) for item in items] for items in lists if len(items) > 1)
    counts = {("", len(group)) for group in groups}.union(*(line.counts() for line in lines), _subjects(lines))
    return ParsedSummary(
        verbs=verbs,
        words=frozenset(words_of(re.sub(QUOTED, "", " ".join(whole)))),
        # Where the lines do different things, "cancel 8 and return 7" could have them the wrong way round.
        mentions=_mentions(lines) if len(verbs) == 1 else (),
        reasons=tuple(spaced(reason) for line in whole for reason in re.findall(rf"\breason: {QUOTED}", line)),
        counts=frozenset(counts),
        groups=groups,
        lists_several=bool(groups),
        is_batch=len(lines) > 1,
    )


def _mentions(lines: Sequence[SummaryLine]) -> tuple[Mention, ...]:
    """Return what an answer may name.

    Of a batch, that is only what each line is about and what all share, so that no detail can be given to the wrong
    line.
    """
    each = [dict(line.mentions()) for line in lines]
    values = [
        mention
        for of_line in each
        for mention, is_first in of_line.items()
        if is_first or all(mention in other for other in each)
    ]
    # To name one half of "the flights and cabin" is to choose.
    headings = (spaced(line.heading) for line in lines if " and " not in line.heading)
    return (*(Mention(heading, frozenset([MentionRole.SUBJECT]), kinds_in(heading)) for heading in headings), *values)


def _subjects(lines: Sequence[SummaryLine]) -> Collection[tuple[str, int]]:
    """Count the different things of each kind that the lines of a batch are about."""
    subjects: dict[str, set[tuple[str, ...]]] = {}
    for line in lines:
        firsts = [mention for mention, is_first in line.mentions() if is_first]
        for kind in kinds_in(line.heading).union(*(mention.kinds for mention in firsts)):
            is_first = any(kind in mention.kinds for mention in firsts)
            subjects.setdefault(kind, set()).add(tuple(m.text for m in firsts) if is_first else (line.details,))
    return [(kind, len(found)) for kind, found in subjects.items()]


def _read_prose(text: str) -> ParsedSummary:
    """Parse free text. Where it offers a choice, to repeat one of its names is to choose, so none may be repeated."""
    words = frozenset(words_of(text))
    verbs = frozenset(verb for verb in VERBS if any(map(verb.is_form, words)))
    offers_choice = _OFFERS_CHOICE.search(_ASKS_YES_OR_NO.sub("", text))
    lists_several = any(re.fullmatch(f"both|all|(?:{_KINDS})s", word) for word in words)
    numbers = {_COUNTS[word] for word in words & _COUNTS.keys()} | ({2} if lists_several else set())
    return ParsedSummary(
        verbs=verbs,
        words=words,
        mentions=() if offers_choice else tuple(in_prose(text)),
        reasons=() if offers_choice else (spaced(text),),
        counts=frozenset((kind, number) for kind in ("", *kinds_in(text)) for number in numbers),
        lists_several=lists_several,
    )


def _stem(word: str) -> str:
    """Return one word for all the forms of a known verb."""
    return next((verb.plain for verb in VERBS if verb.is_form(word)), word)
