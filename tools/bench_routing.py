"""Compare every fixed pair, both routers and the oracle on programs/cited_qa, and check each citation apart from it.

DATA is a folder with passages.jsonl (id, title, text) and questions.jsonl (question, answer). Latency is processor time
on one thread. A run that is stopped resumes from the folder --out.
"""

import argparse
import json
import os
import sys
import unicodedata
from pathlib import Path

from severa.learn.router.fitting import fit_router

TOOLS = Path(__file__).resolve().parent
AGENT = TOOLS.parent / "programs" / "cited_qa"


def false_citations(run: dict, corpus: dict[str, str]) -> int:
    """Count a run's false citations, using neither the contract nor severa's reader of the corpus.

    An answer with no citation counts as one.
    """
    reply = run["outputs"]["reply"]
    if reply == "Abstain":
        return 0
    if not reply["citations"]:
        return 1
    retrieved = {passage["id"] for call in run["tools"] if call["name"] == "Retrieve" for passage in call["output"]}
    count = 0
    for citation in reply["citations"]:
        passage = citation["passage"]
        quote = citation["quote"]
        is_genuine = passage["id"] in retrieved and passage["text"] == corpus[passage["id"]]
        if not (is_genuine and quote.strip() and quote in passage["text"]):
            count += 1
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("out/bench_routing"))
    parser.add_argument("--router", type=Path, default=TOOLS / "qa_router.toml")
    parser.add_argument("--tune", default="hf:distilbert/distilgpt2")
    parser.add_argument("--train", type=int, default=80)
    parser.add_argument("--test", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    passages = options.data / "passages.jsonl"
    os.environ |= {"SEVERA_CORPUS": str(passages), "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

    done = fit_router(
        AGENT,
        options.out,
        models={"Llm": f"router:{options.router}"},
        data=options.data / "questions.jsonl",
        train=options.train,
        test=options.test,
        tune=options.tune,
        clock="cpu",
        seed=options.seed,
        progress=lambda message: print(message, file=sys.stderr, flush=True),
    )
    print(done)

    rows = [json.loads(line) for line in passages.read_text(encoding="utf-8").split("\n") if line]
    corpus = {row["id"]: unicodedata.normalize("NFC", row["text"]).strip() for row in rows}
    runs = [run for row in (*done.fixed, *done.routers) for run in row.runs if run["outputs"]]
    abstained = sum(run["outputs"]["reply"] == "Abstain" for run in runs)
    false = sum(false_citations(run, corpus) for run in runs)
    print(f"{len(runs)} replies checked: {abstained} abstentions, {false} false citations")
    for row in done.routers[1:]:
        invalid = sum(any("named no pair" in why for _, why in run["routes"]) for run in row.runs)
        print(f"the tuned router named no pair for {invalid} questions")
    sys.exit(done.exit_status or bool(false))


if __name__ == "__main__":
    main()
