"""The words of a summary that an answer may repeat, and whether repeating them picks out only a part of it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from severa.library.assent.phrases import VERBS, Verb, verb_of
from severa.library.assent.words import words_of

_LINE = re.compile(r"- ([^:\"]+): (.+)")
_QUOTED = r'"[^"]*"'
_VALUE = re.compile(rf"{_QUOTED}|(?<![\w ])\d+|(?<=[:,] )-?\d+")
_LONGEST_NAME = 12
"""In words. A longer value is a remark, such as the terms of a refund, and names nothing that is to be done."""

_JOURNEYS = ("reservation", "booking", "flight", "trip")
"""Customers use these for one another."""
_KINDS = "|".join([*_JOURNEYS, "order", "item", "ticket", "subscription", "appointment", "address", "certificate"])
_COUNTS = {"two": 2, "three": 3, "four": 4, "five": 5, "2": 2, "3": 3, "4": 4, "5": 5}
_OBJECT = re.compile(
    r"(?P<all>(?:both|all)(?: of)? )?(?P<the>(?:the|this|that|these|those|my) )?"
    rf"(?:(?:entire|whole|current) (?=order|reservation|booking))?(?:(?P<count>{'|'.join(_COUNTS)}) )?(?P<rest>.*)"
)
_KIND_FIRST = re.compile(rf"(?P<kind>{_KINDS})(?P<plural>s)?(?: id| number)?(?: (?P<name>.+))?")
_KIND_LAST = re.compile(rf"(?P<name>.+) (?P<kind>{_KINDS})(?P<plural>s)?")
_PLURAL = re.compile(r"them(?: both| all)?|(?:both|all)(?: of (?:them|those|these))?|those|these|everything")
_FURTHER = re.compile(r"and (.+)|(?:for|from|to|on|in|with|using) ((?:the|my|this|that) .+)|(?:for|from|on|in) (.+)")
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
class Summary:
    verbs: frozenset[Verb]
    """What is to be done."""
    words: frozenset[str]
    names: tuple[str, ...]
    """The texts in which an answer may find a name: each is its words, with a space before and after every one."""
    groups: tuple[Sequence[frozenset[str]], ...] = ()
    """Things that are agreed to together, such as the lines of a batch or the items of a list, each as its words."""
    lists_several: bool = False

    @staticmethod
    def read(text: str) -> Summary:
        """A summary from contracts/confirmation.dfy is read by its lines. Any other text is read as prose."""
        _, *rest = text.split("\n")
        lines = [_LINE.fullmatch(line) for line in rest[:-1]]
        if not lines or not all(lines):
            return _prose(text)
        return _listed([(line[1], line[2]) for line in lines if line])

    def is_object(self, phrase: str) -> bool:
        """Whether it stands for what the summary is about, as "it", "order 7" and "the desk lamp" may."""
        if phrase == "it" or _PLURAL.fullmatch(phrase):
            return phrase == "it" or self.lists_several
        found = _OBJECT.fullmatch(phrase)
        assert found  # every part is optional
        if found["all"] and (not self.lists_several or found["the"] == "my "):
            return False
        if found["count"] and not self._counts(_COUNTS[found["count"]]):
            return False
        rest = found["rest"]
        for noun in filter(None, (_KIND_FIRST.fullmatch(rest), _KIND_LAST.fullmatch(rest))):
            named = noun["name"] is None or self._is_name(noun["name"])
            # Where the summary gives only an id, the answer may say what kind of thing that is.
            is_free = noun["name"] and not any(_KIND_FIRST.fullmatch(word) for word in self.words)
            if named and (is_free or self._is_about(noun["kind"], several=bool(noun["plural"]))):
                return True
        return self._is_name(rest) and bool(found["the"] or found["count"] or re.search(r"\d", rest))

    def is_further_object(self, phrase: str) -> bool:
        """Whether it adds to an object, as "and order 8" and "to my gift card" may."""
        found = _FURTHER.fullmatch(phrase)
        return found is not None and self.is_object(found[found.lastindex or 0])

    def is_numbered(self, phrase: str) -> bool:
        """Whether it is an object with an id, which may stand alone, as in "Yes, order 7"."""
        return bool(re.search(r"\d", phrase)) and self.is_object(phrase)

    def is_reason(self, phrase: str) -> bool:
        """Whether it repeats the summary's reason, as "it is no longer needed" may."""
        found = _REASON.fullmatch(phrase)
        return found is not None and any(f" reason {found[1]} " in text for text in self.names)

    def is_narrowed_by(self, answer: Sequence[str]) -> bool:
        """Whether the answer names some members of a group and not the others, which is a choice."""
        said = {_stem(word) for word in answer} - _GLUE
        for group in self.groups:
            if any(said & member != said & group[0] for member in group):
                others = [frozenset[str]().union(*group[:i], *group[i + 1 :]) for i in range(len(group))]
                if not all(said & (member - rest) for member, rest in zip(group, others, strict=True)):
                    return True
        return False

    def _counts(self, count: int) -> bool:
        if self.groups:
            return any(len(group) == count for group in self.groups)
        return any(_COUNTS.get(word) == count for word in self.words)

    def _is_about(self, kind: str, *, several: bool) -> bool:
        if several and not self.lists_several:
            return f"{kind}s" in self.words
        return any({word, f"{word}s"} & self.words for word in (_JOURNEYS if kind in _JOURNEYS else [kind]))

    def _is_name(self, name: str) -> bool:
        words = name.split()
        # "Cancel the cancellation" is made of the summary's words.
        if not _NEVER_A_NAME.isdisjoint(words) or any(verb.is_form(words[-1]) for verb in (*VERBS, *self.verbs)):
            return False
        return words[-1] not in ("request", "reason") and any(f" {name} " in text for text in self.names)


def _listed(lines: Sequence[tuple[str, str]]) -> Summary:
    """From each line's heading and details. A label is no name: `insurance: "no"` does not offer "the insurance"."""
    verbs = frozenset(verb_of(word) for heading, _ in lines for word in words_of(heading)[:1])
    whole = [f"{heading}: {details}" for heading, details in lines]
    values = [value for line in whole for value in _VALUE.findall(line) if len(words_of(value)) <= _LONGEST_NAME]
    reasons = [reason for line in whole for reason in re.findall(rf"\breason: {_QUOTED}", line)]
    lists = [whole, *(items for line in whole for items in _lists(line))]
    groups = tuple([frozenset(map(_stem, words_of(item))) for item in items] for items in lists if len(items) > 1)
    # Where the lines do different things, "cancel 8 and return 7" could have them the wrong way round.
    names = [*(heading for heading, _ in lines), *values, *reasons] if len(verbs) == 1 else []
    words = frozenset(words_of(re.sub(_QUOTED, "", " ".join(whole))))
    return Summary(verbs, words, tuple(map(_spaced, names)), groups, lists_several=bool(groups))


def _prose(text: str) -> Summary:
    """Where the text offers a choice, to repeat one of its names is to choose."""
    words = frozenset(words_of(text))
    verbs = frozenset(verb for verb in VERBS if any(map(verb.is_form, words)))
    names = () if _OFFERS_CHOICE.search(_ASKS_YES_OR_NO.sub("", text)) else (_spaced(text),)
    return Summary(verbs, words, names, lists_several=any(re.fullmatch(f"both|all|(?:{_KINDS})s", w) for w in words))


def _lists(line: str) -> Iterator[list[str]]:
    """The items of each list in square brackets, and the capitalised names that one quoted value lists."""
    opened: list[tuple[str, list[int]]] = []
    for mark in re.finditer(rf"{_QUOTED}|[][(),]", line):
        if mark[0] in "[(":
            opened.append((mark[0], [mark.start()]))
        elif mark[0].startswith('"'):
            yield [part for part in mark[0].strip('"').split(", ") if part[:1].isupper()]
        elif opened:
            bracket, cuts = opened[-1]
            cuts.append(mark.start())
            if mark[0] != ",":
                opened.pop()
                if bracket == "[":
                    yield [line[start:end] for start, end in pairwise(cuts)]


def _stem(word: str) -> str:
    """One word for all the forms of a known verb."""
    return next((verb.plain for verb in VERBS if verb.is_form(word)), word)


def _spaced(text: str) -> str:
    return f" {' '.join(words_of(text))} "
