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
    note: str
    start: int
    changes: tuple[int, ...]
    capacity: int

    def to_json(self) -> dict[str, object]:
        return {"note": self.note, "capacity": self.capacity, "count": self.start + sum(self.changes)}


def problem(rng: random.Random) -> Problem:
    """Two to four changes. In half of the notes they have one digit, and in the others up to two."""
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
    rng = random.Random(0)
    found: dict[tuple[int, ...], Problem] = {}
    while len(found) < sum(SIZES.values()):
        one = problem(rng)
        found.setdefault((one.start, *one.changes), one)
    problems = rng.sample(list(found.values()), len(found))
    return {name: [problems.pop() for _ in range(size)] for name, size in SIZES.items()}


if __name__ == "__main__":
    for name in ("train", "held_out"):
        lines = [f"{json.dumps(one.to_json())}\n" for one in parts()[name]]
        Path(__file__).with_name(f"{name}.jsonl").write_text("".join(lines))
