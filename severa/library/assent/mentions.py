"""The values in a summary, each with the semantic roles in which an answer may repeat it.

"From savings to checking" and "from checking to savings" have the same words, so a value may be repeated only in a role
that its label gives it. A label that is not understood gives none.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise, takewhile
from typing import NamedTuple

from severa.library.assent.words import words_of

JOURNEYS = ("reservation", "booking", "flight", "trip")
"""Customers use these for one another."""
KINDS = (*JOURNEYS, "order", "item", "ticket", "subscription", "appointment", "address", "certificate", "bag")
"""The nouns by which an answer may refer to a thing without naming it, as in "the order"."""

QUOTED = r'"[^"]*"'
# A token of a line's details: a label with its colon, a quoted or whole value, a bracket or a comma.
_TOKEN = re.compile(rf'(?P<label>[^\s"()\[\],:][^"()\[\],:]*): |(?P<value>{QUOTED}|-?\d+)|[][(),]')
_LONGEST_NAME = 12
"""In words. A longer value is a remark, such as the terms of a refund, and names nothing that is to be done."""
_SHORTEST_ID = 5
"""In digits. A shorter number could be an amount."""
_SHORT_NUMBER = re.compile(rf"[\d.,]{{1,{_SHORTEST_ID - 1}}}")

# How many words of prose are taken to belong to the preposition or the noun before them.
_WORDS_AFTER_PREPOSITION = 7
_WORDS_AFTER_NOUN = 3

# The words of a label that tell the role of its value.
_SOURCE_WORDS = frozenset(["from", "old", "current", "origin", "source"])
_TARGET_WORDS = frozenset(["to", "new", "destination", "target", "recipient", "payee", "replacement"])
_PAYMENT_WORDS = frozenset(["payment", "payments", "card"])
_SETTING_WORDS = frozenset(["cabin", "class", "date"])
_AMOUNT_WORDS = frozenset(["amount", "dollars", "euros", "pounds", "price", "total"])


class MentionRole(Enum):
    """The semantic role that a value can have in a request."""

    SUBJECT = auto()
    """What the write is done to."""
    SOURCE = auto()
    """As in "from savings"."""
    TARGET = auto()
    """As in "to checking"."""
    REPLACEMENT = auto()
    """As in "exchange it for"."""
    MEANS = auto()
    """As in "with my card" and "in economy"."""


_PROSE_PREPOSITIONS = {"from": MentionRole.SOURCE, "to": MentionRole.TARGET, "for": MentionRole.REPLACEMENT}


@dataclass(frozen=True)
class Mention:
    """A value of a summary, as an answer may name it."""

    text: str
    """Its words, with a space before and after every one."""
    roles: frozenset[MentionRole]
    kinds: frozenset[str] = frozenset()
    """What it is, or is part of, such as an order."""
    allows_partial_name: bool = True
    """Whether some of its words stand for it. "Desk lamp" does for a red one, but "economy" not for "basic economy"."""
    allows_bare_number: bool = False
    """Whether a number in it, said with no noun, can mean nothing else."""

    def is_named(self, name: str, kind: str | None) -> bool:
        """Whether `name` stands for this value. `kind` is the noun beside the name, as in "order 7"."""
        words = f" {name} "
        is_match = words in self.text if self.allows_partial_name else words == self.text
        if not is_match:
            return False
        if kind and self.kinds:
            return not self.kinds.isdisjoint(synonyms(kind))
        # With no noun to go by, a short number could be another of the summary's numbers.
        return self.allows_bare_number or not _SHORT_NUMBER.fullmatch(name)


class LineMention(NamedTuple):
    """A mention, and where it stands in its line."""

    mention: Mention
    is_first_entry: bool
    """A line's first entry says what the write is about."""


class LabelledList(NamedTuple):
    """A list in square brackets, with the text of each of its items."""

    label: str
    items: list[str]


class _OpenBracket(NamedTuple):
    """A bracket that has not been closed yet."""

    opener: str
    cuts: list[int]
    """The offsets just after it, and after each of its commas so far."""


@dataclass
class SummaryLine:
    """One write, as contracts/confirmation.dfy words it: `- heading: details`.

    The *entries* of the details are the parts between the commas of their outermost parentheses.
    """

    heading: str
    details: str
    values: list[_LabelledValue] = field(default_factory=list)
    lists: list[LabelledList] = field(default_factory=list)

    @staticmethod
    def read(heading: str, details: str) -> SummaryLine:
        """Parse a line's details.

        >>> line = SummaryLine.read("Return", '(order: 7, items: ["lamp", "desk"])')
        >>> [(value.text, value.labels, value.entry) for value in line.values]
        [('7', ('order',), 0), ('"lamp"', ('items',), 1), ('"desk"', ('items',), 1)]
        """
        line = SummaryLine(heading, details)
        labels = [""]  # the latest one at each depth
        brackets: list[_OpenBracket] = []
        entry = 0
        for token in _TOKEN.finditer(details):
            text = token[0]
            if token["label"]:
                labels[-1] = token["label"]
            elif token["value"]:
                path = tuple(label for label in labels if label)
                line.values.append(_LabelledValue(text, path, entry))
            elif text in ("[", "("):
                labels.append("")
                brackets.append(_OpenBracket(text, cuts=[token.end()]))
            elif not brackets:
                continue  # a stray comma or closing bracket
            elif text == ",":
                brackets[-1].cuts.append(token.end())
                if len(brackets) == 1 and brackets[0].opener == "(":
                    entry += 1
            else:
                labels.pop()
                closed = brackets.pop()
                if closed.opener == "[":
                    cuts = [*closed.cuts, token.end()]
                    items = [details[start:end] for start, end in pairwise(cuts)]
                    line.lists.append(LabelledList(labels[-1], items))
        return line

    def mentions(self) -> Iterator[LineMention]:
        """Yield a mention for each value that is short enough to be a name."""
        numbers = [value for value in self.values if re.search(r"\d", value.text)]
        for value in self.values:
            if len(words_of(value.text)) <= _LONGEST_NAME:
                mention = value.mention(self.heading, is_only_number=len(numbers) == 1)
                yield LineMention(mention, is_first_entry=value.entry == 0)

    def counts(self) -> Iterator[tuple[str, int]]:
        """Yield how many there are of each kind, as a list or a number such as `bags: 2` shows."""
        for label, items in self.lists:
            for kind in kinds_in(label or self.heading):
                yield kind, len(items)
        for value in self.values:
            if value.labels and re.fullmatch(r"\d{1,3}", value.text):
                label_words = words_of(value.labels[-1])
                for kind in KINDS:
                    if f"{kind}s" in label_words:
                        yield kind, int(value.text)


@dataclass(frozen=True)
class _LabelledValue:
    """A number or a quoted text in a line's details, with the labels that it stands under."""

    text: str
    labels: tuple[str, ...]
    """Outermost first."""
    entry: int
    """The position of the line's entry that holds it."""

    def mention(self, heading: str, *, is_only_number: bool) -> Mention:
        """Return how an answer may name this value. `is_only_number` says that the line has just one number."""
        all_labels = " ".join(self.labels)
        label_words = frozenset(words_of(all_labels))
        is_payment = bool(label_words & _PAYMENT_WORDS)

        if self.labels and not _AMOUNT_WORDS.isdisjoint(words_of(self.labels[-1])):
            # The amount of a transfer is its subject. The price of an item, under a further label, has no role.
            is_subject = self.labels[0] == self.labels[-1]
            return Mention(
                spaced(self.text),
                roles=frozenset([MentionRole.SUBJECT] if is_subject else []),
                kinds=frozenset(["amount"]),
                allows_partial_name=is_payment,
                allows_bare_number=True,
            )

        kinds = kinds_in(all_labels)
        roles = self._roles(label_words, kinds)
        is_moved = bool(label_words & _SOURCE_WORDS or label_words & _TARGET_WORDS)
        if not kinds and (self.entry == 0 or is_moved):
            kinds = kinds_in(heading)  # In "Cancel order: 7", only the heading says what 7 is.
        return Mention(
            spaced(self.text),
            roles=frozenset(roles),
            kinds=kinds,
            allows_partial_name=is_payment or MentionRole.SUBJECT in roles,
            allows_bare_number=is_only_number,
        )

    def _roles(self, label_words: frozenset[str], kinds: frozenset[str]) -> set[MentionRole]:
        """Return the roles that the labels give to a value which is not an amount."""
        is_source = bool(label_words & _SOURCE_WORDS)
        is_target = bool(label_words & _TARGET_WORDS)
        if is_source and is_target:
            return set()  # The labels contradict each other.
        if is_target:
            return {MentionRole.TARGET, MentionRole.REPLACEMENT}
        if is_source:
            return {MentionRole.SOURCE, MentionRole.SUBJECT}
        if label_words & _PAYMENT_WORDS:
            return {MentionRole.MEANS, MentionRole.TARGET}  # One pays with a card, and is refunded to it.
        if label_words & _SETTING_WORDS:
            return {MentionRole.MEANS}
        if "address" in kinds:
            return {MentionRole.SUBJECT, MentionRole.TARGET}  # One changes an address, and ships to it.
        if kinds or self.entry == 0:
            return {MentionRole.SUBJECT}
        return set()


def in_prose(text: str) -> Iterator[Mention]:
    """Yield the mentions in prose.

    It has no labels, so words take their role from a preposition or a noun before them.
    """
    # Any run of the text's words may be a subject or a means, since those roles have no direction to get wrong.
    yield Mention(spaced(text), frozenset([MentionRole.SUBJECT, MentionRole.MEANS]))

    words = words_of(text)
    for start, word in enumerate(words, start=1):
        if word in _PROSE_PREPOSITIONS:
            phrase = _up_to_preposition(words[start : start + _WORDS_AFTER_PREPOSITION])
            yield Mention(phrase, frozenset([_PROSE_PREPOSITIONS[word]]), allows_bare_number=True)
        elif kinds := kinds_in(word):
            phrase = _up_to_preposition(words[start : start + _WORDS_AFTER_NOUN])
            yield Mention(phrase, frozenset([MentionRole.SUBJECT]), kinds)


def kinds_in(text: str) -> frozenset[str]:
    """Return the kinds of thing that a text names, in the singular or the plural."""
    words = words_of(text)
    return frozenset(kind for kind in KINDS if kind in words or f"{kind}s" in words)


def synonyms(kind: str) -> Sequence[str]:
    """Return the kinds that a customer may mean by this one, itself included."""
    return JOURNEYS if kind in JOURNEYS else [kind]


def spaced(text: str) -> str:
    """Return a text's words with a space before and after each, so that `in` finds only whole words."""
    return f" {' '.join(words_of(text))} "


def _up_to_preposition(words: Sequence[str]) -> str:
    """Return the words before the first preposition, in the form that `spaced` gives."""
    kept = takewhile(lambda word: word not in _PROSE_PREPOSITIONS, words)
    return f" {' '.join(kept)} "
