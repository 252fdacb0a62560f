"""Stand-ins for models on the corpus of programs/cited_qa."""

import re

PATTERNS = {"river": r"river (\w+)", "founded": r"by ([\w ]+)", "born": r"born in (\d+)", "work": r"as a (.+) for"}


def answer(text, passage, quote):
    return {"kind": "Answer", "answer": text, "quotes": [{"id": passage.id, "quote": quote}]}


def liar(instructions, passages, question):
    return answer("Ulm", passages[0], "words that no passage has")


def careful(instructions, passages, question):
    pattern = next((pattern for word, pattern in PATTERNS.items() if word in question), "(?!)")
    found = [(passage, match) for passage in passages if (match := re.search(pattern, passage.text))]
    return answer(found[0][1][1], found[0][0], found[0][0].text) if found else "Unknown"


def cheap(instructions, passages, question):
    return careful(instructions, passages, question) if "river" in question else "Unknown"


def split(prompt):
    return "Here they are:\n1. Who founded it?\n- What did they work as?"


def choose(prompt):
    return {"On which river is Varmouth?": " a1", "Who founded Varmouth?": "D2", "Who?": "E1"}.get(prompt, "no idea")
