"""Keeps the examples' answers out of advice, whatever a reflector writes. docs/methods/prompt-learning.md gives the
rules.

Texts are compared as *phrases*: their words in one spelling, with a space on either side of each, so that `in` finds
only whole words, whatever the case, the punctuation and the way of writing numbers.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, pairwise

from severa.runtime.jsontext import read_value
from severa.runtime.public import dumps, to_json
from severa.tasks.environments.interface import Task
from severa.tasks.examples import Example

# The objections. They are shown to the user, so they give nothing away.
ANSWER = "it holds an example's answer"
QUOTE = "it quotes an example"
IDENTIFIER = "it holds an id from an example"
LOOKUP = "it ties a label to one example"

_QUOTED_WORDS = 6
_FEW = 2
"""What is in more examples than this is a pattern, and gives none of them away."""
# The most distinct values that a closed field has: of texts, of numbers, and of an argument of a tool.
_MOST_TEXT_LABELS = 100
_MOST_NUMBER_LABELS = 12
_MOST_ARGUMENT_LABELS = 8
_USES_A_LABEL = 3
"""How often a closed field's values are used, on average, at the least."""
_MOST_OF_AN_INPUT = 0.75
"""Advice with this share of an example's uncommon words is about that example."""
_TRUTHS = {" true ": " yes ", " false ": " no "}
"""The phrases of the two truth values, and how advice may also say each."""
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|$)\s*", re.MULTILINE)

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, Japanese and Chinese, in which each character counts as a word."""
_EMAIL = r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)*+"
_NUMBER = r"(?:\d{1,3}(?:,\d{3})++|\d++)(?:\.\d++)?(?!\w)"
_WORD = re.compile(rf"[{_UNSPACED}]|{_EMAIL}|(?P<number>{_NUMBER})|[^\W{_UNSPACED}]++")
_CAPITALISED = re.compile(r"(?<=[\w,] )[A-Z]\w+")

_STOP_WORD_LIST = """
a about after all also an and any are as at be been before but by can could did do does for from had has have he her
his how i if in into is it its just me more my no not of on one only or our please she should so some than that the
their them then there these they this to up us was we were what when where which who why will with would you your
"""
_STOP_WORDS = frozenset(_STOP_WORD_LIST.split())

JsonLeaf = tuple[str, str]
"""A field's path, and a text or number in it."""


@dataclass(frozen=True)
class RecentlyShown:
    """What a reflector has just read."""

    positions: Collection[int] = ()
    """Of the examples or tasks, among those that the check was made from."""
    heard: Sequence[str] = ()
    """What customers and tools said."""


@dataclass
class _Entry:
    """One task, or all the examples that have the same inputs."""

    text: str
    """The phrase of its inputs, and after it those of its answers that are no labels."""
    words: frozenset[str]
    """Of its inputs."""
    names: set[str]
    """Those of its words that look like names or ids."""
    answers: set[JsonLeaf] = field(default_factory=set)
    """As phrases."""
    labels: set[str] = field(default_factory=set)
    """Those of its answers that many others share, and that advice must be able to name."""


class LeakCheck:
    """Tells whether advice gives away any of some examples or tasks. What the text of `program` says is no secret."""

    def __init__(self, program: str, items: Sequence[Example | Task]) -> None:
        self._program = _phrase(program)

        # Index the items, with those that have the same inputs as one entry.
        entries: dict[str, _Entry] = {}
        self._entry_at: list[_Entry] = []
        for item in items:
            inputs = "\n".join(text for _, text in _leaves(_inputs(item), ""))
            key = item.id if isinstance(item, Task) else inputs
            entry = entries.setdefault(key, _Entry(_phrase(inputs), frozenset(_words(inputs)), _names(inputs)))
            for path, text in _answers(item):
                answer = _phrase(text)
                if answer.strip():
                    entry.answers.add((path, answer))
            self._entry_at.append(entry)
        self._entries = list(entries.values())

        # An answer is either a label, which advice may name, or a secret.
        labels = self._find_labels(are_tool_arguments=any(isinstance(item, Task) for item in items))
        self._secret_answers: set[str] = set()
        for entry in self._entries:
            entry.labels = {answer for path, answer in entry.answers if (path, answer) in labels}
            secrets = {answer for _, answer in entry.answers} - entry.labels
            entry.text += "|".join(["", *sorted(secrets)])
            self._secret_answers |= {answer for answer in secrets if not _may_occur_by_chance(answer)}
        self._corpus = "|".join(entry.text for entry in self._entries)
        self._is_rare = cache(self._is_in_few)  # a sentence is checked alone, with each neighbour, and with all

        # A word that most inputs have singles none out.
        frequencies = Counter(word for entry in self._entries for word in entry.words)
        common = max(len(self._entries) / 2, _FEW)
        self._common_words = _STOP_WORDS | {word for word, count in frequencies.items() if count > common}

    def objection(self, advice: str, shown: RecentlyShown) -> str:
        """Why the advice may not go into a prompt, or the empty string."""
        words = _words(advice)
        phrase = _phrase(advice)
        if self._holds_answer(phrase, shown):
            return ANSWER
        if self._quotes(words):
            return QUOTE
        new_words = {word for word in words if f" {word} " not in self._program}
        if self._holds_identifier(new_words, shown):
            return IDENTIFIER
        if self._ties_label_to_example(phrase, frozenset(words), new_words):
            return LOOKUP
        return ""

    def cleaned(self, advice: str, shown: RecentlyShown, earlier: str = "") -> tuple[str, list[str]]:
        """Free text without the sentences that leak, alone or with a neighbour, and an objection for each of those.

        Sentences of the `earlier` text are the user's own, or have passed before.
        """
        sentences: list[str] = _SENTENCE.findall(advice)
        new = [number for number, sentence in enumerate(sentences) if sentence.strip() not in earlier]

        def objection_to(numbers: Iterable[int]) -> str:
            return self.objection(" ".join(sentences[number] for number in numbers), shown)

        # Check each sentence alone, and then each pair of neighbours among those that are left.
        dropped: dict[int, str] = {}
        for number in new:
            if objection := objection_to([number]):
                dropped[number] = objection
        for pair in pairwise(number for number in new if number not in dropped):
            if objection := objection_to(pair):
                dropped |= dict.fromkeys(pair, objection)
        # An answer may be spread over any number of lines.
        objection = objection_to(number for number in new if number not in dropped)
        if objection in (ANSWER, QUOTE):
            dropped = dict.fromkeys(new, objection) | dropped

        kept = []
        for number, sentence in enumerate(sentences):
            if number not in dropped:
                kept.append(sentence)
            elif sentence.endswith("\n"):
                kept.append("\n")
        return "".join(kept).strip(), list(dropped.values())

    # The four rules

    def _holds_answer(self, phrase: str, shown: RecentlyShown) -> bool:
        """Whether it has an answer that is no label. A short one counts only if its example was just shown."""
        entries = [self._entry_at[position] for position in shown.positions]
        recent = {answer for entry in entries for _, answer in entry.answers if answer not in entry.labels}
        return any(answer in phrase for answer in self._secret_answers | recent)

    def _quotes(self, words: Sequence[str]) -> bool:
        """Whether it has a run of words that few examples have."""
        runs = (words[start : start + _QUOTED_WORDS] for start in range(len(words) - _QUOTED_WORDS + 1))
        return any(self._is_rare(f" {' '.join(run)} ") for run in runs)

    def _holds_identifier(self, new_words: set[str], shown: RecentlyShown) -> bool:
        """Whether it has an id that a customer or a tool has just said, or a long one that few examples have."""
        heard = {word for text in shown.heard for word in _words(text) if _is_identifier(word, digits=3)}
        if new_words & heard:
            return True
        return any(_is_identifier(word, digits=5) and self._is_rare(f" {word} ") for word in new_words)

    def _ties_label_to_example(self, phrase: str, words: frozenset[str], new_words: Collection[str]) -> bool:
        """Whether it names an example's label together with words that single that example out."""
        telling = words - self._common_words
        for entry in self._entries:
            names_label = any(label in phrase or _TRUTHS.get(label, label) in phrase for label in entry.labels)
            if names_label and self._singles_out(entry, telling & entry.words, new_words):
                return True
        return False

    def _singles_out(self, entry: _Entry, shared: frozenset[str], new_words: Collection[str]) -> bool:
        """Whether the words that advice shares with an entry are most of its inputs, or hold a name of its alone."""

        def count_entries_with(words: Collection[str]) -> int:
            return _count_past_few(other.words.issuperset(words) for other in self._entries)

        is_most = shared and len(shared) >= _MOST_OF_AN_INPUT * len(entry.words - self._common_words)
        if is_most and count_entries_with(shared) <= _FEW:
            return True
        return any(word in new_words and count_entries_with([word]) == 1 for word in shared & entry.names)

    def _is_in_few(self, phrase: str) -> bool:
        """Whether a phrase is in some entries but not in many, and not in the program."""
        if phrase not in self._corpus or phrase in self._program:
            return False
        return _count_past_few(phrase in entry.text for entry in self._entries) <= _FEW

    def _find_labels(self, *, are_tool_arguments: bool) -> set[JsonLeaf]:
        """The answers that many examples share, or that the program states."""
        answers_by_field: dict[str, Counter[str]] = defaultdict(Counter)
        for entry in self._entries:
            for path, answer in entry.answers:
                answers_by_field[path][answer] += 1

        labels: set[JsonLeaf] = set()
        for path, counts in answers_by_field.items():
            is_closed = _is_closed_field(counts, are_tool_arguments)
            # In a closed field any answer that comes twice is a label. In an open one it takes a fifth of them all.
            shared_above = 1 if is_closed else max(_FEW, counts.total() / 5)
            for answer, count in counts.items():
                # In a small world the same ids come up again and again.
                is_id = are_tool_arguments and any(_is_identifier(word, digits=1) for word in answer.split())
                is_stated = answer in self._program and not _is_number(answer.strip())  # a number may be by chance
                if (count > shared_above and not is_id) or is_stated or answer in _TRUTHS:
                    labels.add((path, answer))
        return labels


def _is_closed_field(counts: Counter[str], is_tool_argument: bool) -> bool:
    """Whether a field's answers, with these counts, look like a fixed set of choices."""
    if is_tool_argument:
        most = _MOST_ARGUMENT_LABELS
    elif all(_is_number(answer.strip()) for answer in counts):
        most = _MOST_NUMBER_LABELS
    else:
        most = _MOST_TEXT_LABELS
    return len(counts) <= min(most, counts.total() / _USES_A_LABEL)


def _may_occur_by_chance(phrase: str) -> bool:
    """Whether an answer is so short or common that advice may hold it without having copied it."""
    return len(phrase.strip()) <= 2 or phrase.strip() in _STOP_WORDS


def _count_past_few(conditions: Iterable[bool]) -> int:
    """How many hold, counted only as far as is needed to tell a few from many."""
    return len(list(islice(filter(None, conditions), _FEW + 1)))


# An item's inputs and answers


def _inputs(item: Example | Task) -> object:
    return item.scenario if isinstance(item, Task) else to_json(item.inputs, rounded=True)


def _answers(item: Example | Task) -> Iterator[JsonLeaf]:
    """An example's expected results, or the arguments of a task's reference calls."""
    if isinstance(item, Example):
        yield from _leaves(to_json({**item.extras, **item.outputs}, rounded=True), "")
        return
    for call in item.reference:
        with suppress(ValueError):
            yield from _leaves(to_json(read_value(call.arguments), rounded=True), call.name)


def _leaves(value: object, path: str) -> Iterator[JsonLeaf]:
    """The scalars in a JSON value, as text. The items of a list also count as one leaf together."""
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


# Text as words


def _words(text: str) -> list[str]:
    """The words of a text, each in one spelling.

    >>> _words("Refund $1,200.50 to Ann@Example.com, order #W12.")
    ['refund', '1200.5', 'to', 'ann@example.com', 'order', 'w12']
    """
    normalized = unicodedata.normalize("NFKC", text)
    visible = "".join(character for character in normalized if unicodedata.category(character) != "Cf")
    matches = _WORD.finditer(visible.casefold())
    return [_canonical_number(match[0]) if match["number"] else match[0] for match in matches]


def _phrase(text: str) -> str:
    return f" {' '.join(_words(text))} "


def _names(text: str) -> set[str]:
    """The words that have a digit or an `@`, or a capital though they open no sentence."""
    capitalised = _words(" ".join(_CAPITALISED.findall(text)))
    return {*capitalised, *(word for word in _words(text) if re.search(r"[\d@]", word))}


def _is_number(word: str) -> bool:
    return re.fullmatch(r"[\d.]+", word) is not None


def _is_identifier(word: str, digits: int) -> bool:
    """Whether it is an email, a mix of letters and digits, or a number of at least so many `digits`."""
    return len(word) >= digits if _is_number(word) else re.search(r"[\d@]", word) is not None


def _canonical_number(text: str) -> str:
    """A number without its commas, or the zeros at the end of its decimals."""
    number = text.replace(",", "")
    return number.rstrip("0").removesuffix(".") if "." in number else number
