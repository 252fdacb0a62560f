"""Keeps the examples' answers out of advice, whatever a reflector writes. docs/prompt-learning.md gives the rules."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, pairwise

from severa.learn.prompts.words import PLAIN_WORDS, is_identifier, is_number, names, phrase, words
from severa.runtime.jsontext import read_value
from severa.runtime.public import dumps, to_json
from severa.tasks.environments.interface import Task
from severa.tasks.examples import Example

ANSWER, QUOTE, IDENTIFIER, LOOKUP = (
    "it holds an example's answer",
    "it quotes an example",
    "it holds an id from an example",
    "it ties a label to one example",
)

_QUOTED_WORDS = 6
_FEW = 2
"""What is in more examples than this is a pattern, and gives none of them away."""
_MOST_LABELS, _MOST_NUMBERS, _MOST_CHOICES = 100, 12, 8
"""The distinct values of a closed field: of texts, of numbers, and of an argument of a tool."""
_USES_A_LABEL = 3
_MOST_OF_AN_INPUT = 0.75
_TRUTHS = {" true ": " yes ", " false ": " no "}
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|$)\s*", re.MULTILINE)

Leaf = tuple[str, str]
"""A field's path, and a text or number in it."""


@dataclass(frozen=True)
class Shown:
    """What a reflector has just read."""

    places: Collection[int] = ()
    """Of the examples or tasks, among those that the check was made from."""
    heard: Sequence[str] = ()
    """What customers and tools said."""


@dataclass
class _Entry:
    """The examples that have the same inputs."""

    text: str
    """Its inputs, and after them those of its answers that are no labels."""
    words: frozenset[str]
    names: set[str]
    answers: set[Leaf] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)


class LeakCheck:
    def __init__(self, program: str, items: Sequence[Example | Task]) -> None:
        """What the text of the `program` says is no secret."""
        self._program, entries = phrase(program), dict[str, _Entry]()
        self._by_place = []
        for item in items:
            given = "\n".join(text for _, text in _leaves(_inputs(item), ""))
            key = item.id if isinstance(item, Task) else given
            entry = entries.setdefault(key, _Entry(phrase(given), frozenset(words(given)), names(given)))
            entry.answers |= {(path, said) for path, text in _answers(item) if (said := phrase(text)).strip()}
            self._by_place.append(entry)
        self._entries, self._open = list(entries.values()), set[str]()
        labels = self._labels(tools=any(isinstance(item, Task) for item in items))
        for entry in self._entries:
            entry.labels = {said for path, said in entry.answers if (path, said) in labels}
            secret = {said for _, said in entry.answers} - entry.labels
            entry.text += "|".join(["", *sorted(secret)])
            self._open |= {said for said in secret if not _is_short(said)}
        self._corpus = "|".join(entry.text for entry in self._entries)
        self._is_rare = cache(self._in_few)  # a sentence is checked alone, with each neighbour, and with all
        counts = Counter(word for entry in self._entries for word in entry.words)
        self._usual = PLAIN_WORDS | {word for word, count in counts.items() if count > max(len(entries) / 2, _FEW)}

    def objection(self, advice: str, shown: Shown) -> str:
        """Why the advice may not go into a prompt, in words that give nothing away; or nothing."""
        own, said, seen = words(advice), phrase(advice), [self._by_place[place] for place in shown.places]
        recent = {answer for entry in seen for _, answer in entry.answers if answer not in entry.labels}
        if any(answer in said for answer in self._open | recent):
            return ANSWER
        runs = (own[start : start + _QUOTED_WORDS] for start in range(len(own) - _QUOTED_WORDS + 1))
        if any(self._is_rare(f" {' '.join(run)} ") for run in runs):
            return QUOTE
        new = {word for word in own if f" {word} " not in self._program}
        heard = {word for text in shown.heard for word in words(text) if is_identifier(word, digits=3)}
        if new & heard or any(is_identifier(word, digits=5) and self._is_rare(f" {word} ") for word in new):
            return IDENTIFIER
        telling = frozenset(own) - self._usual
        for entry in self._entries:
            named = any(label in said or _TRUTHS.get(label, label) in said for label in entry.labels)
            if named and self._singles_out(entry, telling & entry.words, new):
                return LOOKUP
        return ""

    def cleaned(self, advice: str, shown: Shown, earlier: str = "") -> tuple[str, list[str]]:
        """Free text without the sentences that leak, alone or with a neighbour, and an objection for each of those.

        Sentences of the `earlier` text are the user's own, or have passed before.
        """
        sentences: list[str] = _SENTENCE.findall(advice)
        fresh = [place for place, sentence in enumerate(sentences) if sentence.strip() not in earlier]
        dropped = {place: why for place in fresh if (why := self.objection(sentences[place], shown))}
        for pair in pairwise(place for place in fresh if place not in dropped):
            if why := self.objection(" ".join(sentences[place] for place in pair), shown):
                dropped = dropped | dict.fromkeys(pair, why)
        # An answer may be spread over any number of lines.
        rest = " ".join(sentences[place] for place in fresh if place not in dropped)
        if (why := self.objection(rest, shown)) in (ANSWER, QUOTE):
            dropped = dict.fromkeys(fresh, why) | dropped
        kept = ("\n" * text.endswith("\n") if place in dropped else text for place, text in enumerate(sentences))
        return "".join(kept).strip(), list(dropped.values())

    def _labels(self, tools: bool) -> set[Leaf]:
        """The values that many examples share, and that advice must be able to name."""
        fields: dict[str, Counter[str]] = defaultdict(Counter)
        for entry in self._entries:
            for path, said in entry.answers:
                fields[path][said] += 1
        labels = set[Leaf]()
        for path, counts in fields.items():
            numeric = all(is_number(said.strip()) for said in counts)
            most = _MOST_CHOICES if tools else _MOST_NUMBERS if numeric else _MOST_LABELS
            closed = len(counts) <= min(most, counts.total() / _USES_A_LABEL)
            for said, count in counts.items():
                shared = count > 1 if closed else count > max(_FEW, counts.total() / 5)
                # In a small world the same ids come up again and again.
                shared &= not (tools and any(is_identifier(word, digits=1) for word in said.split()))
                stated = said in self._program and not is_number(said.strip())  # a number may be there by chance
                if shared or stated or said in _TRUTHS:
                    labels.add((path, said))
        return labels

    def _in_few(self, said: str) -> bool:
        if said not in self._corpus or said in self._program:
            return False
        return _count(said in entry.text for entry in self._entries) <= _FEW

    def _singles_out(self, entry: _Entry, shared: frozenset[str], new: Collection[str]) -> bool:
        def holders(some: Collection[str]) -> int:
            return _count(other.words.issuperset(some) for other in self._entries)

        if shared and len(shared) >= _MOST_OF_AN_INPUT * len(entry.words - self._usual) and holders(shared) <= _FEW:
            return True
        return any(word in new and holders([word]) == 1 for word in shared & entry.names)


def _is_short(said: str) -> bool:
    """Advice has such a word by chance, so it is a copy only of an example that was just shown."""
    return len(said.strip()) <= 2 or said.strip() in PLAIN_WORDS


def _count(holds: Iterable[bool]) -> int:
    """As far as is needed to tell a few from many."""
    return len(list(islice(filter(None, holds), _FEW + 1)))


def _inputs(item: Example | Task) -> object:
    return item.scenario if isinstance(item, Task) else to_json(item.inputs, rounded=True)


def _answers(item: Example | Task) -> Iterator[Leaf]:
    if isinstance(item, Example):
        yield from _leaves(to_json({**item.extras, **item.outputs}, rounded=True), "")
        return
    for call in item.reference:
        with suppress(ValueError):
            yield from _leaves(to_json(read_value(call.arguments), rounded=True), call.name)


def _leaves(value: object, path: str) -> Iterator[Leaf]:
    """The items of a list are also an answer together."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _leaves(part, f"{path}.{name}")
    elif isinstance(value, list):
        leaves = [leaf for part in value for leaf in _leaves(part, f"{path}[]")]
        yield from leaves
        if len(leaves) > 1:
            yield path, " ".join(text for _, text in leaves)
    elif value is not None:
        yield path, value if isinstance(value, str) else dumps(value)
