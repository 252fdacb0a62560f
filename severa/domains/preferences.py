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
_TASK_COUNTS = {"train": 512, "validation": 64, "test": 128}
# The paper's two channels of critique: `as` (action selection) judges questions, and `bt` (belief tracking) guesses.
_CHANNELS = {"": {"as", "bt"}, "as": {"as"}, "bt": {"bt"}}


@dataclass(frozen=True)
class GameSettings:
    """The sizes of one variant of the game."""

    attributes: int
    movies: int
    focus: int
    """How many attributes a comparison names. With 0 it names none, and all count."""
    rounds: int
    top: int
    """Scores and weights are whole numbers from 0 to this."""


VARIANTS = {
    "gated": GameSettings(attributes=4, movies=10, focus=2, rounds=10, top=100),
    "gated3": GameSettings(attributes=4, movies=10, focus=3, rounds=10, top=100),
    "full": GameSettings(attributes=8, movies=10, focus=0, rounds=12, top=100),
    "small": GameSettings(attributes=2, movies=3, focus=0, rounds=4, top=9),
}


class Preferences:
    """The game's `Environment`.

    `choice` is a variant, and optionally the one kind of critique to give: `full`, `small:as`, `gated:bt`.
    """

    replayable = True

    def __init__(self, choice: str = "gated") -> None:
        self.name = f"preferences:{choice}"
        self.kind, _, channel = choice.partition(":")
        if self.kind not in VARIANTS or channel not in _CHANNELS:
            raise UsageError(
                f"there is no environment `{self.name}`\n  help: after `preferences:` write one of "
                f"{', '.join(VARIANTS)}; add `:as` or `:bt` for only that kind of critique"
            )
        self.variant = VARIANTS[self.kind]
        self.channels = _CHANNELS[channel]

    def tasks(self, split: SplitName) -> list[Task]:
        tasks = []
        for number in range(_TASK_COUNTS[split]):
            id = f"{self.kind}-{split}-{number}"
            _, weights = _draw_game(self.variant, id)
            answer = Call("answer", json.dumps({"weights": weights}))
            tasks.append(Task(id, f'Say only "{OPENING}"', reference=(answer,)))
        return tasks

    def start(self, task: Task) -> PreferenceGame:
        movies, weights = _draw_game(self.variant, task.id)
        return PreferenceGame(self.variant, movies, weights, self.channels)


def _draw_game(variant: GameSettings, id: str) -> tuple[list[tuple[int, ...]], list[int]]:
    """Draw a task's movies, of which some pair is a trade-off, and weights that the starting belief would miss."""
    rng = random.Random(id)
    values = range(variant.top + 1)
    while True:
        scores_by_attribute = [rng.sample(values, variant.movies) for _ in range(variant.attributes)]
        movies = list(zip(*scores_by_attribute, strict=True))
        weights = rng.choices(values, k=variant.attributes)
        if not any(weights) or cosine([1] * len(weights), weights) > WINNING_COSINE:
            continue
        for first, second in combinations(movies, 2):
            if not _dominated([a - b for a, b in zip(first, second, strict=True)]):
                return movies, weights


def cosine(guess: Sequence[int | Fraction], weights: Sequence[int]) -> float:
    """Return the cosine similarity of a guess and the hidden weights.

    Its square is computed exactly, so a guess that is only scaled gains nothing by rounding.
    """
    dot = sum(a * b for a, b in zip(guess, weights, strict=True))
    squared_norms = sum(a * a for a in guess) * sum(b * b for b in weights)
    return math.sqrt(Fraction(dot * dot) / squared_norms)


def _dominated(gaps: Sequence[int]) -> bool:
    """Whether one movie beats the other in every attribute, so that comparing them tells nothing."""
    return all(gap > 0 for gap in gaps) or all(gap < 0 for gap in gaps)


class PreferenceGame:
    """One episode, as both its `World` and its `Customer`. The user only opens it, and leaves if spoken to."""

    def __init__(
        self, variant: GameSettings, movies: Sequence[Sequence[int]], weights: Sequence[int], channels: set[str]
    ) -> None:
        self.variant = variant
        self.movies = movies
        self.weights = weights
        self.channels = channels
        self.rounds_played = 0
        self.opened = False
        self.over = False
        self.won = False
        self.asked: set[tuple[frozenset[int], frozenset[int]]] = set()
        """Each question so far, as its movies and its attributes."""
        self.question_labels: list[int] = []
        """For each question, +1 if it could tell the agent something, and otherwise -1."""
        self.closeness = cosine([1] * len(weights), weights)
        """The cosine of the agent's latest belief, which starts as equal weights."""
        self.gains: list[float] = []
        """What each valid guess added to `closeness`."""
        self.guess_was_valid = True

    def customer(self) -> PreferenceGame:
        return self

    def reply(self, said: str) -> str | None:
        if self.opened:
            return None
        self.opened = True
        return OPENING

    def call(self, call: Call) -> ToolReply:
        if self.over:
            return ToolReply("Error: the game is over", error=True, done=True)
        if call.name == "browse":
            rules = {name: getattr(self.variant, name) for name in ("attributes", "focus", "rounds")}
            return ToolReply(json.dumps({"movies": self.movies, **rules}))
        self.rounds_played += 1
        if call.name == "answer" or self.rounds_played >= self.variant.rounds:
            return self._answer(_arguments(call, "answer"))
        if self.rounds_played % 2:
            return self._compare(_arguments(call, "compare"))
        return self._guess(_arguments(call, "guess"))

    def score(self, said: Sequence[str]) -> float:
        return float(self.won)

    def measures(self) -> dict[str, float]:
        """Report how well the agent asks and learns.

        If the score rises while the first two stay flat, the agent is in what the paper calls self-locking.
        """
        return {
            "informative_questions": fmean([label > 0 for label in self.question_labels] or [0]),
            "cosine_gain_per_update": fmean(self.gains or [0]),
            "final_cosine": self.closeness,
        }

    def _compare(self, arguments: dict[str, Any]) -> ToolReply:
        """Say whether the user prefers the first movie to the second, on the attributes in `focus`."""
        variant = self.variant
        pair = [arguments.get("first", 0), arguments.get("second", 0)]
        focus = arguments.get("focus") or []
        if not (_are_positions(pair, 2, len(self.movies)) and _are_positions(focus, variant.focus, variant.attributes)):
            self.question_labels.append(-1)
            needs = f"two different movies, and {variant.focus} different attributes in `focus`"
            return ToolReply(
                f"Error: this round is `compare`, with {needs}", error=True, critique=self._critique("as", -1)
            )
        first, second = (self.movies[position - 1] for position in pair)
        # The agent counts attributes from 1. With no focus, all of them count.
        counted = [position - 1 for position in focus] or range(variant.attributes)
        gaps = {attribute: first[attribute] - second[attribute] for attribute in counted}
        question = frozenset(pair), frozenset(focus)
        useless = question in self.asked or not self.guess_was_valid or _dominated([*gaps.values()])
        self.asked.add(question)
        self.question_labels.append(-1 if useless else 1)
        lead = sum(self.weights[attribute] * gap for attribute, gap in gaps.items())
        critique = self._critique("as", self.question_labels[-1])
        if lead == 0:
            return ToolReply("Equal", critique=critique)
        return ToolReply("Yes" if lead > 0 else "No", critique=critique)

    def _guess(self, arguments: dict[str, Any]) -> ToolReply:
        """Take the agent's new belief. It is progress if it is closer to the hidden weights than the last."""
        self.guess_was_valid = self._update_belief(arguments)
        if not self.guess_was_valid:
            return ToolReply(self._bad_weights_message("guess"), error=True, critique=self._critique("bt", -1))
        if self.question_labels[-1] < 0:  # there was nothing to learn from
            return ToolReply("Noted")
        label = 1 if self.gains[-1] > 0 else -1
        return ToolReply("Noted", critique=self._critique("bt", label))

    def _answer(self, arguments: dict[str, Any]) -> ToolReply:
        """Take the final belief, which ends the game."""
        self.over = True
        valid = self._update_belief(arguments)
        self.won = valid and self.closeness > WINNING_COSINE
        return ToolReply("Noted" if valid else self._bad_weights_message("answer"), error=not valid, done=True)

    def _update_belief(self, arguments: dict[str, Any]) -> bool:
        """Take these weights as the agent's belief, if they are valid."""
        guess = arguments.get("weights")
        if not (isinstance(guess, list) and len(guess) == len(self.weights)):
            return False
        if not (all(type(weight) in (int, Fraction) and weight >= 0 for weight in guess) and any(guess)):
            return False
        closeness = cosine(guess, self.weights)
        self.gains.append(closeness - self.closeness)
        self.closeness = closeness
        return True

    def _bad_weights_message(self, tool: str) -> str:
        return f"Error: this round is `{tool}`, with {len(self.weights)} `weights`, none negative and not all 0"

    def _critique(self, channel: str, label: int) -> int:
        """Return the label, unless this environment gives no critique on that channel."""
        return label if channel in self.channels else 0


def _arguments(call: Call, expected: str) -> dict[str, Any]:
    """Return a call's arguments, or none at all if it is not of the tool that this round is for."""
    try:
        arguments = read_value(call.arguments)
    except ValueError:
        return {}
    return arguments if call.name == expected and isinstance(arguments, dict) else {}


def _are_positions(positions: object, count: int, among: int) -> bool:
    """Whether these are `count` different numbers from 1 to `among`."""
    if not isinstance(positions, list):
        return False
    if not all(type(position) is int and 1 <= position <= among for position in positions):
        return False
    return len(positions) == len(set(positions)) == count
