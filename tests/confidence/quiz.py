"""A guard that abstains, and a model that can add but mostly cannot multiply large numbers."""

import json
import random
import re

from tests.support import ROOT

MANUAL = (ROOT / "docs" / "methods" / "confidence.md").read_text(encoding="utf-8")
SPEC, PYTHON = (re.search(rf"^```{kind}\n(.*?)^```", MANUAL, re.M | re.S)[1] for kind in ("dafny", "python"))
EASY, HARD = "What is 7 plus 412?", "What is 731 times 912?"


def truth(question):
    a, word, b = re.search(r"(\d+) (\w+) (\d+)", question).groups()
    return int(a) + int(b) if word == "plus" else int(a) * int(b)


def reply(number):
    return {"kind": "Answer", "text": str(number)}


def ask(instructions, question):
    slips = re.search(r"\d\d[1-46-9] times", question)
    return reply(truth(question) + bool(slips))


def questions(count):
    rng = random.Random(0)
    firsts = [rng.choice([rng.randint(2, 19), rng.randint(100, 999)]) for _ in range(count)]
    return [f"What is {a} {rng.choice(['plus', 'times'])} {100 + at}?" for at, a in enumerate(firsts)]


def write_rows(path, asked, answer=truth):
    rows = [{"question": question, "r": reply(answer(question))} for question in asked]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path
