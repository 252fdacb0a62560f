"""Writes train.jsonl and held_out.jsonl: storekeepers' notes, each with the count that it comes to."""

from __future__ import annotations

import json
import random
from dataclasses import dataclass
from pathlib import Path

OPENINGS = ("Had", "Counted", "Opened with", "Stock was")
GAINS = ("got", "bought", "found", "received", "added")
LOSSES = ("sold", "lost", "shipped", "broke", "used")
SIZES = {"train": 640, "held_out": 300, "habit": 880}
"""No note is in two parts. `habit` is what make_model.py teaches on."""


@dataclass(frozen=True)
class Problem:
    """A note, and the numbers that it was made from."""

    note: str
    start: int
    changes: tuple[int, ...]
    capacity: int

    def to_json(self) -> dict[str, object]:
        return {"note": self.note, "capacity": self.capacity, "count": self.start + sum(self.changes)}


def problem(rng: random.Random) -> Problem:
    """Draw a note with two to four changes. In half of the notes they have one digit, and in the others up to two."""
    capacity = rng.choice((60, 80, 99))
    largest = rng.choice((9, 39))
    start = count = rng.randint(10, capacity - 10)
    changes = []
    words = [f"{rng.choice(OPENINGS)} {start}"]
    for _ in range(rng.randint(2, 4)):
        change = rng.choice([n for n in range(-largest, largest + 1) if abs(n) > 1 and 0 < count + n <= capacity])
        count += change
        changes.append(change)
        words.append(f"{rng.choice(GAINS if change > 0 else LOSSES)} {abs(change)}")
    return Problem(f"{', '.join(words)}.", start, tuple(changes), capacity)


def parts() -> dict[str, list[Problem]]:
    """Draw different problems, and deal them into the parts of `SIZES`."""
    rng = random.Random(0)
    distinct: dict[tuple[int, ...], Problem] = {}
    while len(distinct) < sum(SIZES.values()):
        drawn = problem(rng)
        distinct.setdefault((drawn.start, *drawn.changes), drawn)
    problems = rng.sample(list(distinct.values()), len(distinct))
    return {name: [problems.pop() for _ in range(size)] for name, size in SIZES.items()}


if __name__ == "__main__":
    for name in ("train", "held_out"):
        lines = [f"{json.dumps(one.to_json())}\n" for one in parts()[name]]
        Path(__file__).with_name(f"{name}.jsonl").write_text("".join(lines))
