"""Writes tickets.csv: made-up refund requests, each with the decision that it deserves."""

import csv
import json
import random
from pathlib import Path

ITEMS = ("kettle", "lamp", "jacket", "keyboard", "backpack", "vase")


def ticket(rng: random.Random) -> list[object]:
    item, paid, days, part = rng.choice(ITEMS), 100 * rng.randint(15, 90), rng.randint(1, 30), 100 * rng.randint(2, 9)
    text, cents = rng.choice(
        [
            (f"The {item} arrived broken. Please refund it.", paid),
            (f"The {item} never came. I want my money back, and $200 for my trouble.", paid),
            (f"The {item} is fine, but I was charged ${part // 100} for gift wrap that I did not order.", part),
            (f"Something is odd about the order with the {item}. I cannot say what. Can someone ring me?", 0),
        ]
    )
    return [text, paid, days, json.dumps({"kind": "Refund", "cents": cents}) if cents else "Escalate"]


if __name__ == "__main__":
    generator = random.Random(0)
    with Path(__file__).with_name("tickets.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [["ticket", "paid", "days", "d"], *(ticket(generator) for _ in range(60))]
        csv.writer(file, lineterminator="\n").writerows(rows)
