"""Measure programs/gsm_symbolic on the GSM-Symbolic problems, with one model, unguarded and guarded.

PROBLEMS is a JSON Lines file with CRANE's fields `question`, `variable_types` and `gold_expression`.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from severa.api.evaluation import evaluate_agent

AGENT = Path(__file__).resolve().parent.parent / "programs" / "gsm_symbolic" / "agent.dfy"
QUANTITIES = {"int": "Whole", "float": "Positive", "float between 0 and 1": "Share"}


def converted(problem: dict[str, Any]) -> dict[str, Any]:
    """One of the agent's examples. Its variables are the numeric ones that the question shows."""
    question = problem["question"]
    variables = {
        name: QUANTITIES[kind]
        for name, kind in problem["variable_types"].items()
        if kind != "str" and f"{{{name}}}" in question
    }
    return {"question": question, "variables": variables, "formula": problem["gold_expression"]}


def read_problems(path: Path) -> list[dict[str, Any]]:
    return [converted(json.loads(line)) for line in path.read_text(encoding="utf-8").split("\n") if line]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path)
    parser.add_argument("--model", default="hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--count", type=int, help="a random subset of this size; all by default")
    parser.add_argument("--reply-tokens", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trace", type=Path, help="write every run here, as JSON Lines")
    options = parser.parse_args()
    os.environ["SEVERA_REPLY_TOKENS"] = str(options.reply_tokens)
    examples = read_problems(options.problems)
    if options.count is not None:
        examples = random.Random(options.seed).sample(examples, min(options.count, len(examples)))

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "problems.jsonl")
        data.write_text("".join(json.dumps(example) + "\n" for example in examples), encoding="utf-8")
        # The reply cache gives the guarded run the very same first samples.
        for unguarded in (True, False):
            evaluation = evaluate_agent(
                AGENT,
                data,
                models={"Llm": options.model},
                unguarded=unguarded,
                seed=options.seed,
                progress=lambda message: print(message, file=sys.stderr),
            )
            print(evaluation, end="\n\n", flush=True)
            rows += [{"unguarded": unguarded, **row} for row in evaluation.rows()]
    if options.trace:
        options.trace.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    main()
