"""The values in a summary, each with the parts that it may play in an answer.

"From savings to checking" and "from checking to savings" have the same words, so a value may be repeated only in a role
that its label gives it. A label that is not understood gives none.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

from severa.library.assent.words import words_of

JOURNEYS = ("reservation", "booking", "flight", "trip")
"""Customers use these for one another."""
KINDS = (*JOURNEYS, "order", "item", "ticket", "subscription", "appointment", "address", "certificate", "bag")

QUOTED = r'"[^"]*"'
_TOKEN = re.compile(rf'(?P<label>[^\s"()\[\],:][^"()\[\],:]*): |(?P<value>{QUOTED}|-?\d+)|[][(),]')
_LONGEST_NAME = 12
"""In words. A longer value is a remark, such as the terms of a refund, and names nothing that is to be done."""
_SHORTEST_ID = 5
"""In digits. A shorter number could be an amount."""

_SOURCE = frozenset(["from", "old", "current", "origin", "source"])
_TARGET = frozenset(["to", "new", "destination", "target", "recipient", "payee", "replacement"])
_PAYMENT = frozenset(["payment", "payments", "card"])
_SETTING = frozenset(["cabin", "class", "date"])
_AMOUNT = frozenset(["amount", "dollars", "euros", "pounds", "price", "total"])


class MentionRole(Enum):
    """The part that a value can play in a request."""

    SUBJECT = auto()
    """What the write is done to."""
    SOURCE = auto()
    TARGET = auto()
    REPLACEMENT = auto()
    """As in "exchange it for"."""
    MEANS = auto()
    """As in "with my card" and "in economy"."""


@dataclass(frozen=True)
class Mention:
    """A value of a summary, as an answer may name it."""

    text: str
    """Its words, with a space before and after every one."""
    roles: frozenset[MentionRole]
    kinds: frozenset[str] = frozenset()
    """What it is, or is part of, such as an order."""
    is_divisible: bool = True
    """Whether some of its words stand for it. "Desk lamp" does for a red one, but "economy" not for "basic economy"."""
    is_only_number: bool = False
    """Whether a number in it, said with no noun, can mean nothing else."""

    def is_named(self, name: str, kind: str | None) -> bool:
        """Whether `name` stands for this value. `kind` is the noun beside the name, as in "order 7"."""
        if f" {name} " not in self.text or not (self.is_divisible or f" {name} " == self.text):
            return False
        if kind and self.kinds:
            return not self.kinds.isdisjoint(synonyms(kind))
        return self.is_only_number or not re.fullmatch(rf"[\d.,]{{1,{_SHORTEST_ID - 1}}}", name)


@dataclass
class SummaryLine:
    """One write, as contracts/confirmation.dfy words it."""

    heading: str
    details: str
    values: list[_LabelledValue] = field(default_factory=list)
    lists: list[tuple[str, list[str]]] = field(default_factory=list)
    """The label and the items of each list in square brackets."""

    @staticmethod
    def read(heading: str, details: str) -> SummaryLine:
        """Parse details such as `(order: 7, items: ["lamp", "desk"])`."""
        line = SummaryLine(heading, details)
        labels = [""]  # the latest one at each depth
        entry = 0
        # Each bracket that is open, with the offsets just after it and after each of its commas.
        opened: list[tuple[str, list[int]]] = []
        for token in _TOKEN.finditer(details):
            if token["label"]:
                labels[-1] = token["label"]
            elif token["value"]:
                line.values.append(_LabelledValue(token["value"], tuple(filter(None, labels)), entry))
            elif token[0] in "[(":
                labels.append("")
                opened.append((token[0], [token.end()]))
            elif opened:
                bracket, cuts = opened[-1]
                cuts.append(token.end())
                if token[0] != ",":
                    labels.pop()
                    opened.pop()
                    if bracket == "[":
                        line.lists.append((labels[-1], [details[start:end] for start, end in pairwise(cuts)]))
                elif len(opened) == 1 and bracket == "(":
                    entry += 1
        return line

    def mentions(self) -> Iterator[tuple[Mention, bool]]:
        """Yield each mention, with whether it is in the line's first entry, which says what the write is about."""
        numbers = sum(bool(re.search(r"\d", value.text)) for value in self.values)
        for value in self.values:
            if len(words_of(value.text)) <= _LONGEST_NAME:
                yield value.mention(self.heading, is_only_number=numbers == 1), value.entry == 0

    def counts(self) -> Iterator[tuple[str, int]]:
        """Yield how many there are of each kind, as a list or a number such as `bags: 2` shows."""
        for label, items in self.lists:
            yield from ((kind, len(items)) for kind in kinds_in(label or self.heading))
        for value in self.values:
            if re.fullmatch(r"\d{1,3}", value.text) and value.labels:
                yield from ((kind, int(value.text)) for kind in KINDS if f"{kind}s" in words_of(value.labels[-1]))


@dataclass(frozen=True)
class _LabelledValue:
    text: str
    labels: tuple[str, ...]
    """Outermost first."""
    entry: int
    """The position of the line's entry that holds it."""

    def mention(self, heading: str, *, is_only_number: bool) -> Mention:
        words = frozenset(words_of(" ".join(self.labels)))
        kinds = kinds_in(" ".join(self.labels))
        roles: set[MentionRole] = set()
        is_source = bool(words & _SOURCE)
        is_target = bool(words & _TARGET)
        is_amount = bool(self.labels) and not _AMOUNT.isdisjoint(words_of(self.labels[-1]))
        if is_amount:
            roles = {MentionRole.SUBJECT} if self.labels[0] == self.labels[-1] else set()
        elif is_source and is_target:
            roles = set()
        elif is_target:
            roles = {MentionRole.TARGET, MentionRole.REPLACEMENT}
        elif is_source:
            roles = {MentionRole.SOURCE, MentionRole.SUBJECT}
        elif words & _PAYMENT:
            roles = {MentionRole.MEANS, MentionRole.TARGET}
        elif words & _SETTING:
            roles = {MentionRole.MEANS}
        elif kinds or self.entry == 0:
            roles = {MentionRole.SUBJECT, MentionRole.TARGET} if "address" in kinds else {MentionRole.SUBJECT}
        if is_amount:
            kinds = frozenset(["amount"])
        elif not kinds and (self.entry == 0 or is_source or is_target):
            kinds = kinds_in(heading)
        is_divisible = bool(words & _PAYMENT) or (MentionRole.SUBJECT in roles and not is_amount)
        return Mention(spaced(self.text), frozenset(roles), kinds, is_divisible, is_only_number or is_amount)


def in_prose(text: str) -> Iterator[Mention]:
    """Yield the mentions in prose. It has no labels, so words take their role from a preposition or a noun before
    them.
    """
    yield Mention(spaced(text), frozenset([MentionRole.SUBJECT, MentionRole.MEANS]))
    words = words_of(text)
    prepositions = {"from": MentionRole.SOURCE, "to": MentionRole.TARGET, "for": MentionRole.REPLACEMENT}
    for at, word in enumerate(words):
        if word in prepositions:
            yield Mention(
                _until(words[at + 1 : at + 8], [*prepositions]), frozenset([prepositions[word]]), is_only_number=True
            )
        elif kinds := kinds_in(word):
            yield Mention(_until(words[at + 1 : at + 4], [*prepositions]), frozenset([MentionRole.SUBJECT]), kinds)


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


def _until(words: Sequence[str], stops: Sequence[str]) -> str:
    end = next((at for at, word in enumerate(words) if word in stops), len(words))
    return f" {' '.join(words[:end])} "
