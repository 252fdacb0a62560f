"""Write train.jsonl: short support runs, of which three in four have a planted mistake."""

import argparse
import json
import random
from pathlib import Path

ROWS = 800
REQUESTS = ("Please {} order {}.", "I want to {} order {}.", "Can you {} order {}?")
TOOLS = ("cancel", "return", "hold")
BEFORE = ("find({order})", "status({order})", "owner({order})")
AFTER = "Order {order} is done."


def run(rng: random.Random) -> dict[str, object]:
    """One step may name another order than the user's."""
    (order, other), tool = rng.sample(range(10, 100), 2), rng.choice(TOOLS)
    forms = [*rng.sample(BEFORE, rng.randint(1, 3)), f"{tool}({{order}})", AFTER]
    wrong = [rng.randrange(len(forms))] if rng.random() < 0.75 else []
    used = [other if number in wrong else order for number in range(len(forms))]
    checks = [f"{number}: {named} {'ok' if named == order else 'wrong'}" for number, named in enumerate(used)]
    return {
        "task": rng.choice(REQUESTS).format(tool, order),
        "steps": [form.format(order=named) for form, named in zip(forms, used, strict=True)],
        "analysis": f"Order {order}. {', '.join(checks[: wrong[0] + 1] if wrong else checks)}",
        "wrong": wrong,
    }


def text(seed: int) -> str:
    rng = random.Random(seed)
    return "".join(json.dumps(run(rng)) + "\n" for _ in range(ROWS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "train.jsonl")
    options = parser.parse_args()
    options.out.write_text(text(options.seed), encoding="utf-8")
