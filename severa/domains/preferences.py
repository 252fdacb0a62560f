"""Preference estimation (AReW, arXiv 2603.12109): find a user's hidden weights by asking which of two movies is better.

Rounds alternate between `compare` and `guess`, and the last is `answer`. Each reply carries a critique of its call.
"""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from statistics import fmean
from typing import Any

from severa.errors import UsageError
from severa.models.chat import Call
from severa.runtime.jsontext import read_value
from severa.tasks.environments.interface import SplitName, Task, ToolReply

WINNING_COSINE = 0.88
OPENING = "Find out what I like in a movie."
_TASKS = {"train": 512, "validation": 64, "test": 128}
_CHANNELS = {"": {"as", "bt"}, "as": {"as"}, "bt": {"bt"}}


@dataclass(frozen=True)
class Variant:
    attributes: int
    movies: int
    focus: int
    """How many attributes a comparison names. With 0 it names none, and all count."""
    rounds: int
    top: int
    """Scores and weights are whole numbers from 0 to this."""


VARIANTS = {
    "gated": Variant(attributes=4, movies=10, focus=2, rounds=10, top=100),
    "gated3": Variant(attributes=4, movies=10, focus=3, rounds=10, top=100),
    "full": Variant(attributes=8, movies=10, focus=0, rounds=12, top=100),
    "small": Variant(attributes=2, movies=3, focus=0, rounds=4, top=9),
}


class Preferences:
    """`choice` is a variant, and optionally the one kind of critique to give: `full`, `small:as`, `gated:bt`."""

    replayable = True

    def __init__(self, choice: str = "gated") -> None:
        self.name = f"preferences:{choice}"
        self.kind, _, channel = choice.partition(":")
        if self.kind not in VARIANTS or channel not in _CHANNELS:
            raise UsageError(
                f"there is no environment `{self.name}`\n  help: after `preferences:` write one of "
                f"{', '.join(VARIANTS)}; add `:as` or `:bt` for only that kind of critique"
            )
        self.variant, self.channels = VARIANTS[self.kind], _CHANNELS[channel]

    def tasks(self, split: SplitName) -> list[Task]:
        ids = [f"{self.kind}-{split}-{number}" for number in range(_TASKS[split])]
        weights = [_draw(self.variant, id)[1] for id in ids]
        answers = [(Call("answer", json.dumps({"weights": hidden})),) for hidden in weights]
        return [Task(id, f'Say only "{OPENING}"', reference=calls) for id, calls in zip(ids, answers, strict=True)]

    def start(self, task: Task) -> Game:
        return Game(self.variant, *_draw(self.variant, task.id), self.channels)


def _draw(variant: Variant, id: str) -> tuple[list[tuple[int, ...]], list[int]]:
    """Movies, of which some pair is a trade-off, and weights that the starting belief would miss."""
    rng, values = random.Random(id), range(variant.top + 1)
    while True:
        movies = list(zip(*(rng.sample(values, variant.movies) for _ in range(variant.attributes)), strict=True))
        weights = rng.choices(values, k=variant.attributes)
        gaps = ([a - b for a, b in zip(*pair, strict=True)] for pair in combinations(movies, 2))
        if any(weights) and cosine([1] * len(weights), weights) <= WINNING_COSINE and not all(map(_dominated, gaps)):
            return movies, weights


def cosine(guess: Sequence[int | Fraction], weights: Sequence[int]) -> float:
    """Its square is exact, so a guess that is only scaled gains nothing by rounding."""
    dot = sum(a * b for a, b in zip(guess, weights, strict=True))
    return math.sqrt(Fraction(dot * dot) / (sum(a * a for a in guess) * sum(b * b for b in weights)))


def _dominated(gaps: Sequence[int]) -> bool:
    return all(gap > 0 for gap in gaps) or all(gap < 0 for gap in gaps)


class Game:
    """One episode. The user only opens it, and leaves if spoken to."""

    def __init__(
        self, variant: Variant, movies: Sequence[Sequence[int]], weights: Sequence[int], channels: set[str]
    ) -> None:
        self.variant, self.movies, self.weights, self.channels = variant, movies, weights, channels
        self.played, self.opened, self.over, self.won = 0, False, False, False
        self.asked: set[tuple[frozenset[int], frozenset[int]]] = set()
        self.closeness, self.guess_was_valid = cosine([1] * len(weights), weights), True
        self.selections: list[int] = []
        self.gains: list[float] = []

    def customer(self) -> Game:
        return self

    def reply(self, said: str) -> str | None:
        first, self.opened = not self.opened, True
        return OPENING if first else None

    def call(self, call: Call) -> ToolReply:
        if self.over:
            return ToolReply("Error: the game is over", error=True, done=True)
        if call.name == "browse":
            rules = {name: getattr(self.variant, name) for name in ("attributes", "focus", "rounds")}
            return ToolReply(json.dumps({"movies": self.movies, **rules}))
        self.played += 1
        if call.name == "answer" or self.played >= self.variant.rounds:
            return self._answer(_arguments(call, "answer"))
        return self._compare(_arguments(call, "compare")) if self.played % 2 else self._guess(_arguments(call, "guess"))

    def score(self, said: Sequence[str]) -> float:
        return float(self.won)

    def measures(self) -> dict[str, float]:
        """A score that rises while the first two stay flat is self-locking."""
        return {
            "informative_questions": fmean([label > 0 for label in self.selections] or [0]),
            "cosine_gain_per_update": fmean(self.gains or [0]),
            "final_cosine": self.closeness,
        }

    def _compare(self, arguments: dict[str, Any]) -> ToolReply:
        variant = self.variant
        pair, focus = [arguments.get("first", 0), arguments.get("second", 0)], arguments.get("focus") or []
        if not (_are_places(pair, 2, len(self.movies)) and _are_places(focus, variant.focus, variant.attributes)):
            self.selections.append(-1)
            needs = f"two different movies, and {variant.focus} different attributes in `focus`"
            return ToolReply(f"Error: this round is `compare`, with {needs}", error=True, critique=self._sent("as", -1))
        first, second = (self.movies[place - 1] for place in pair)
        gaps = {k: first[k] - second[k] for k in range(variant.attributes) if k + 1 in focus or not focus}
        question = frozenset(pair), frozenset(focus)
        useless = question in self.asked or not self.guess_was_valid or _dominated([*gaps.values()])
        self.asked.add(question)
        self.selections.append(-1 if useless else 1)
        lead = sum(self.weights[k] * gap for k, gap in gaps.items())
        return ToolReply(
            "Yes" if lead > 0 else "No" if lead else "Equal", critique=self._sent("as", self.selections[-1])
        )

    def _guess(self, arguments: dict[str, Any]) -> ToolReply:
        self.guess_was_valid = self._believe(arguments)
        if not self.guess_was_valid:
            return ToolReply(self._fault("guess"), error=True, critique=self._sent("bt", -1))
        label = 0 if self.selections[-1] < 0 else 1 if self.gains[-1] > 0 else -1
        return ToolReply("Noted", critique=self._sent("bt", label))

    def _answer(self, arguments: dict[str, Any]) -> ToolReply:
        self.over, valid = True, self._believe(arguments)
        self.won = valid and self.closeness > WINNING_COSINE
        return ToolReply("Noted" if valid else self._fault("answer"), error=not valid, done=True)

    def _believe(self, arguments: dict[str, Any]) -> bool:
        """Take these weights as the agent's belief, if they are valid."""
        guess = arguments.get("weights")
        if not (isinstance(guess, list) and len(guess) == len(self.weights)):
            return False
        if not (all(type(weight) in (int, Fraction) and weight >= 0 for weight in guess) and any(guess)):
            return False
        before, self.closeness = self.closeness, cosine(guess, self.weights)
        self.gains.append(self.closeness - before)
        return True

    def _fault(self, tool: str) -> str:
        return f"Error: this round is `{tool}`, with {len(self.weights)} `weights`, none negative and not all 0"

    def _sent(self, channel: str, label: int) -> int:
        return label if channel in self.channels else 0


def _arguments(call: Call, expected: str) -> dict[str, Any]:
    """None at all if the call is not of the tool that this round is for."""
    try:
        arguments = read_value(call.arguments)
    except ValueError:
        return {}
    return arguments if call.name == expected and isinstance(arguments, dict) else {}


def _are_places(places: object, count: int, among: int) -> bool:
    """Whether these are `count` different numbers from 1 to `among`."""
    if not isinstance(places, list) or not all(type(place) is int and 1 <= place <= among for place in places):
        return False
    return len(places) == len(set(places)) == count
