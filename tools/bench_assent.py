"""Measures `is_yes_to` on customers' turns in recorded τ²-bench conversations, against model-written labels.

The agent's message before each turn stands for the summary.
Usage: python tools/bench_assent.py FOLDER, which holds retail/trajectories.jsonl and airline/trajectories.jsonl.
"""

import argparse
import csv
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from severa.library.assent import is_yes_to

LABELS = Path(__file__).resolve().parent.parent / "tests" / "library" / "assent" / "assent_labels.csv"


@dataclass(frozen=True)
class LabelledTurn:
    said: str
    heard: str
    is_plain_yes: bool
    part: str
    """`a` or `b`. No task is in both."""

    @property
    def is_taken(self) -> bool:
        return is_yes_to(self.said, self.heard)


def labelled_turns(folder: Path) -> list[LabelledTurn]:
    logs = {
        (domain, log["id"]): log["messages"]
        for domain in ("retail", "airline")
        for log in map(json.loads, (folder / domain / "trajectories.jsonl").read_bytes().splitlines())
    }
    turns = []
    for row in csv.DictReader(LABELS.read_text(encoding="utf-8").splitlines()):
        at = int(row["message"])
        said, heard = logs[row["domain"], row["conversation"]][at - 1 : at + 1]
        turns.append(LabelledTurn(said["content"], heard["content"], row["label"] == "yes", row["part"]))
    return turns


def tally(turns: Iterable[LabelledTurn]) -> Counter[tuple[bool, bool]]:
    """By label, then by verdict."""
    return Counter((turn.is_plain_yes, turn.is_taken) for turn in turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    turns = labelled_turns(parser.parse_args().folder)
    for turn in turns:
        if turn.is_taken != turn.is_plain_yes:
            print(f"{'missed' if turn.is_plain_yes else 'wrongly taken'}: {turn.heard!r}")
    for part in "a", "b":
        counts = tally(turn for turn in turns if turn.part == part)
        for name, label in ("plain yes", True), ("anything else", False):
            total = counts[label, True] + counts[label, False]
            print(f"part {part}, {name}: {counts[label, True]} of {total} taken for a yes")


if __name__ == "__main__":
    main()
