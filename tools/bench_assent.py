"""Measures `is_yes` on customers' turns in recorded τ²-bench conversations, against model-written labels.

Usage: python tools/bench_assent.py FOLDER, which holds retail/trajectories.jsonl and airline/trajectories.jsonl.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from severa.library.assent import is_yes

LABELS = Path(__file__).resolve().parent.parent / "tests" / "confirmation" / "assent_labels.csv"


def labelled_turns(folder: Path) -> list[tuple[str, bool]]:
    """Each turn's words, and whether they are a plain yes."""
    messages = {
        (domain, log["id"]): log["messages"]
        for domain in ("retail", "airline")
        for log in map(json.loads, (folder / domain / "trajectories.jsonl").read_bytes().splitlines())
    }
    rows = [line.split(",") for line in LABELS.read_text().splitlines()[1:]]
    return [(messages[domain, id][int(at)]["content"], label == "yes") for domain, id, at, label in rows]


def tally(turns: list[tuple[str, bool]]) -> Counter[tuple[bool, bool]]:
    """By label, then by verdict."""
    return Counter((label, is_yes(words)) for words, label in turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    turns = labelled_turns(parser.parse_args().folder)
    for words, label in turns:
        if is_yes(words) != label:
            print(f"{'missed' if label else 'wrongly taken'}: {words!r}")
    counts = tally(turns)
    for name, label in (("plain yes", True), ("anything else", False)):
        print(f"{name}: {counts[label, True]} of {counts[label, True] + counts[label, False]} taken for a yes")
        naive = sum(bool(re.search(r"\byes\b", words, re.IGNORECASE)) for words, given in turns if given == label)
        print(f'  {naive} hold the word "yes"')


if __name__ == "__main__":
    main()
