"""Write train.jsonl: word problems made from the templates below, each with its variables renamed at random."""

import argparse
import json
import random
import re
from pathlib import Path

# A, B and C are whole numbers, P is any positive number, and S is a share.
TEMPLATES = [
    ("{name} has {A} {thing} and buys {B} more. How many are there now?", "A + B"),
    ("{name} has {A} {thing}, gives away {B} and loses {C}. How many are left?", "A - B - C"),
    ("A crate holds {A} rows of {B} {thing}. How many are in {C} crates?", "A * B * C"),
    ("{name} packs {A} {thing} into bags of {B}. How many bags are full?", "A // B"),
    ("{name} shares {A} {thing} evenly among {B} friends. How many are left over?", "A % B"),
    ("{name} buys {A} {thing} at {P} each and pays with {B}. What is the change?", "B - A * P"),
    ("A shop has {A} {thing} and sells a share {S} of them. How many remain?", "A * (1 - S)"),
    ("A ticket costs {P}, and the price rises by {A} percent. What do {B} tickets cost?", "B * P * (1 + A / 100)"),
    ("{name} has {A} {thing}. A friend has {B} times as many. How many do they have together?", "A + A * B"),
    ("{name} walks {P} km an hour for {A} minutes. How many whole kilometres is that?", "int(P * A / 60)"),
    ("{name} reads {A} pages on each weekday and {B} on each day of the weekend. How many in a week?", "5 * A + 2 * B"),
    ("Of {A} {thing}, {B} are damaged. What percentage is undamaged?", "100 * (A - B) / A"),
]
KINDS = {"A": "Whole", "B": "Whole", "C": "Whole", "P": "Positive", "S": "Share"}
NAMES = ["n", "m", "k", "x", "y", "z", "n1", "n2", "n3", "p", "q", "t"]


def problems(seed: int, copies: int = 4) -> str:
    """The text of the JSON Lines file."""
    rng = random.Random(seed)
    return "".join(json.dumps(_problem(rng, *template)) + "\n" for template in TEMPLATES * copies)


def _problem(rng: random.Random, question: str, formula: str) -> dict[str, object]:
    slots = re.findall(r"\{([A-Z])\}", question)
    names = dict(zip(slots, rng.sample(NAMES, len(slots)), strict=True))
    return {
        "question": re.sub(r"(?<=\{)[A-Z](?=\})", lambda slot: names[slot[0]], question),
        "variables": {name: KINDS[slot] for slot, name in names.items()},
        "formula": re.sub("[A-Z]", lambda slot: names[slot[0]], formula),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("train.jsonl"))
    options = parser.parse_args()
    options.out.write_text(problems(options.seed), encoding="utf-8")
