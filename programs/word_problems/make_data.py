"""Write train.jsonl, whose held-out rows have names and objects of their own, and unseen.jsonl, with new wordings."""

import argparse
import json
import random
from pathlib import Path

from severa.tasks.examples import Example, split

WORDINGS = [
    ("{name} has {x} {things} and gets {y}. How many now?", "+"),
    ("{name} has {x} {things} and loses {y}. How many now?", "-"),
    ("{name} has {x} {things} and buys {y}. How many now?", "+"),
    ("{name} has {x} {things} and sells {y}. How many now?", "-"),
]
UNSEEN_WORDINGS = [
    ("{name} owns {x} {things} and finds {y} more. What is the total?", "+"),
    ("{name} had {x} {things} but gave {y} away. How many are left?", "-"),
    ("A friend adds {y} {things} to the {x} that {name} has. How many are there?", "+"),
    ("Of the {x} {things} that {name} had, {y} are gone. How many remain?", "-"),
]
VARIABLES = "bcdfghjkmnrstwxyz"
# For each part of severa's split: its rows, names and objects.
PARTS = {
    "train": (448, "Tom Ann Sam Eva Ben Mia Joe Amy Max Sue Dan Kim", "pens books cups hats eggs toys keys coins"),
    "validation": (128, "Leo Ivy Ned Zoe Ian Meg", "apples shells nails cards lamps"),
    "test": (64, "Omar Lucy Hugo Nina Ravi Cleo", "stamps plums boxes socks beads"),
}


def problem(rng: random.Random, part: str, wording: tuple[str, str]) -> Example:
    _, names, things = PARTS[part]
    (text, operator), (x, y) = wording, rng.sample(VARIABLES, 2)
    question = text.format(name=rng.choice(names.split()), things=rng.choice(things.split()), x=x, y=y)
    return Example({"question": question}, {"formula": f"<<{x} {operator} {y}>>"}, line=0)


def problems(seed: int) -> list[Example]:
    """The split goes by a hash of each row, so a row that lands in another part than its own is drawn again."""
    rng = random.Random(seed)
    slots = [(part, WORDINGS[i % len(WORDINGS)]) for part, (count, _, _) in PARTS.items() for i in range(count)]
    rows = [problem(rng, *slot) for slot in slots]
    while True:
        landed = {id(row): part for part, dealt in split(rows)._asdict().items() for row in dealt}
        astray = [i for i, row in enumerate(rows) if landed[id(row)] != slots[i][0]]
        if not astray:
            return rng.sample(rows, len(rows))
        for i in astray:
            rows[i] = problem(rng, *slots[i])


def files(seed: int) -> dict[str, str]:
    """Each file's name and text."""
    rng = random.Random(seed)
    unseen = [problem(rng, "test", wording) for wording in UNSEEN_WORDINGS * 16]
    return {
        name: "".join(json.dumps(row.inputs | row.outputs) + "\n" for row in rows)
        for name, rows in {"train.jsonl": problems(seed), "unseen.jsonl": unseen}.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent, help="the folder to write in")
    options = parser.parse_args()
    for name, text in files(options.seed).items():
        (options.out / name).write_text(text, encoding="utf-8")
