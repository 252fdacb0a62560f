"""Write corpus.jsonl and questions.jsonl: invented towns and their founders, with questions of one hop and of two."""

import argparse
import json
import random
from pathlib import Path

TOWNS = [start + end for start in ("Var", "Osk", "Thel", "Brin") for end in ("mouth", "wick", "dale")]
PEOPLE = [f"{first} {last}" for first in ("Ida", "Tomas", "Mirel") for last in ("Holt", "Quennell", "Sarto", "Drave")]
RIVERS = ["Ulm", "Sorrel", "Kest", "Avery", "Nidd", "Pell"]
GOODS = ["salt", "glass", "wool", "clocks", "paper", "rope", "cider", "slate"]
TRADES = ["surveyor", "printer", "ferry pilot", "beekeeper", "tax collector", "weaver"]


def files(seed: int) -> dict[str, str]:
    """The text of each file."""
    rng = random.Random(seed)
    passages, questions = [], []
    for town, person in zip(TOWNS, rng.sample(PEOPLE, len(TOWNS)), strict=True):
        river, goods, trade, year = rng.choice(RIVERS), rng.choice(GOODS), rng.choice(TRADES), rng.randint(1700, 1850)
        born = year - rng.randint(25, 50)
        passages += [
            (town, f"{town} is a town on the river {river}. It was founded in {year} by {person}. It sells {goods}."),
            (person, f"{person} was born in {born}, and worked as a {trade} for {rng.randint(5, 20)} years."),
        ]
        questions += [
            (f"On which river is {town}?", river),
            (f"Who founded {town}?", person),
            (f"In which year was {person} born?", str(born)),
            (f"What did the founder of {town} work as?", trade),
        ]
    return {
        "corpus.jsonl": _lines([{"id": f"p{n}", "title": p[0], "text": p[1]} for n, p in enumerate(passages, 1)]),
        "questions.jsonl": _lines([{"question": question, "answer": answer} for question, answer in questions]),
    }


def _lines(rows: list[dict[str, str]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent, help="a folder")
    options = parser.parse_args()
    for name, text in files(options.seed).items():
        (options.out / name).write_text(text, encoding="utf-8")
