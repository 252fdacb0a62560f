"""Measure confidence from experience.

`answers FOLDER` compares it with stated confidence and with agreement among 10 samples, on questions that come with
their evidence. FOLDER has questions.jsonl and passages.jsonl. Replies are cached, so a run that was stopped goes on.
`bank` measures a large bank against reading all of it.
"""

import argparse
import json
import random
import re
import string
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from severa import evaluate_agent
from severa.confidence.abstention import FOLDS
from severa.confidence.bank import Bank
from severa.confidence.estimator import ConfidenceReflector, assess, recall
from severa.confidence.metrics import ConfidenceRanking, calibration_metrics, ranking_intervals
from severa.confidence.records import AnswerCase, BankRecord, as_line
from severa.models.cache import ReplyCache
from severa.models.chat import Chat, Completion, Message, Prompt, sampling_seed
from severa.models.local.batching import Batcher
from severa.models.meter import MeteredChat, ModelOptions
from severa.runtime.model import Reply, Request
from severa.runtime.trace import Usage

INSTRUCTIONS = "Answer the question from the passage, in a few words."
ANSWER = {
    "type": "object",
    "properties": {"answer": {"type": "string", "maxLength": 60}},
    "required": ["answer"],
    "additionalProperties": False,
}
VOTES, ROWS, SHUFFLES, COVERAGE = 10, 66, 20, 0.9
AGENT = """
method {:model "llm"} Llm(passage: string, question: string) returns (answer: string)

predicate {:extern "bench_confidence", "is_right"} IsRight(answer: string, expected: string)

method {:agent} {:guard} {:abstain THRESHOLD} {:loss "IsRight"} Answer(passage: string, question: string)
  returns (answer: string)
  ensures |answer| <= 100
{
  answer := Llm(passage, question);
  answer := "";
}
"""


class HalfPrecision:
    """An `hf:` model in bfloat16 and in large batches, which on a recent CPU is several times cheaper."""

    def __init__(self, name: str) -> None:
        self.name, self.engine = name, None
        self.complete = Batcher(self._complete_all, ROWS)

    def _complete_all(self, prompts: list[Prompt]) -> list[Completion]:
        import torch

        from severa.models.local.engine import InferenceEngine

        self.engine = engine = self.engine or InferenceEngine(self.name, dtype=torch.bfloat16)
        rows = [engine.encode(replace(prompt, max_tokens=128), sampling_seed(0, prompt)) for prompt in prompts]
        engine.generate(rows)
        return [engine.completion(row) for row in rows]


class PassageReader:
    """The agent's model. Draw 0 is greedy, and the others are samples."""

    deterministic = True

    def __init__(self, chat: Chat) -> None:
        self.chat = chat

    def sample(self, request: Request) -> Reply:
        return self.answer(*request.args)

    def answer(self, passage: str, question: str, draw: int = 0) -> Reply:
        messages = (Message("system", INSTRUCTIONS), Message("user", f"{passage}\n\nQuestion: {question}"))
        done = self.chat.complete(Prompt(messages, None, draw, ANSWER, sampling={} if draw else {"temperature": 0}))
        return Reply(None if done.failure else json.loads(done.text)["answer"], done.text, done.usage, done.failure)


def open_chat(model: str) -> Chat:
    return MeteredChat(HalfPrecision(model), f"{model} bfloat16", ModelOptions(cache=ReplyCache()))


def normal(text: str) -> str:
    """As SQuAD compares answers: without case, punctuation and articles."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", bare).split())


def is_right(answer: str, expected: str) -> bool:
    return f" {normal(expected)} " in f" {normal(answer)} "


def read_questions(folder: Path, count: int) -> list[dict[str, Any]]:
    def rows(name: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (folder / name).read_text(encoding="utf-8").split("\n") if line]

    passages, questions = {row["id"]: row["text"] for row in rows("passages.jsonl")}, rows("questions.jsonl")
    random.Random(0).shuffle(questions)
    return [
        {
            "passage": " ".join(row.get("evidence_sentences") or [passages[id] for id in row["evidence"]]),
            "question": row["question"],
            "answer": row["answer"],
        }
        for row in questions[:count]
    ]


def evaluate(folder: Path, questions: Sequence[dict[str, Any]], chat: Chat, threshold: float) -> Any:
    folder.mkdir()
    (folder / "answer.dfy").write_text(AGENT.replace("THRESHOLD", str(threshold)), encoding="utf-8")
    (folder / "data.json").write_text(json.dumps(questions), encoding="utf-8")
    return evaluate_agent(
        folder / "answer.dfy",
        folder / "data.json",
        models={"Llm": PassageReader(chat)},
        bank=folder / "bank.db",
        reflector=chat,
        coverage=COVERAGE,
        workers=ROWS,
        progress=lambda message: print(message, file=sys.stderr, flush=True),
    )


def recalled(records: Sequence[BankRecord], bank_without: Callable[[int], Bank]) -> list[float]:
    """Recall for each record, from a bank that lacks its fold."""
    banks = [bank_without(fold) for fold in range(FOLDS)]
    return [assess(record.case, banks[at % FOLDS]).recall for at, record in enumerate(records)]


def shuffled(records: Sequence[BankRecord], folder: Path, seed: int) -> list[float]:
    def bank_without(fold: int) -> Bank:
        others = [record for at, record in enumerate(records) if at % FOLDS != fold]
        outcomes = random.Random(f"{seed} {fold}").sample([record.correct for record in others], len(others))
        bank = Bank(folder / f"shuffled-{seed}-{fold}.db")
        bank.add(replace(record, correct=outcome) for record, outcome in zip(others, outcomes, strict=True))
        return bank

    return recalled(records, bank_without)


def embedded(records: Sequence[BankRecord], folder: Path, embedder: str) -> list[float]:
    bank = Bank(folder / "embedded.db", embedder)
    bank.add(records)
    return recalled(
        records, lambda fold: bank.without([r.example for r in records[fold::FOLDS]], folder / f"{fold}.db")
    )


def show(name: str, confidences: Sequence[float], outcomes: Sequence[bool], costs: Sequence[Usage]) -> None:
    def span(key: str) -> str:
        return "{:.3f} [{:.3f}, {:.3f}]".format(getattr(found, key), *found.intervals[key])

    found, ranking = calibration_metrics(confidences, outcomes), ConfidenceRanking.of(confidences, outcomes)
    [(low, high)] = ranking_intervals(confidences, outcomes, lambda r: [r.accuracy_at(COVERAGE) - r.accuracy_at(1)])
    gain = f"{low * 100:+.1f} to {high * 100:+.1f} points"
    tokens = f"{fmean(c.input_tokens for c in costs):.0f} + {fmean(c.output_tokens for c in costs):.0f}"
    print(f"| {name} | {span('auroc')} | {span('ece')} | {ranking.accuracy_at(COVERAGE):.1%} ({gain}) | {tokens} |")


def compare(options: argparse.Namespace, folder: Path) -> None:
    questions, chat = read_questions(options.folder, options.count), open_chat(options.model)
    draws = [(q["passage"], q["question"], draw) for q in questions for draw in range(VOTES + 1)]
    with ThreadPoolExecutor(ROWS) as threads:  # an answer and its votes share their prompt in one batch
        replies = list(threads.map(lambda job: PassageReader(chat).answer(*job), draws))
    done = evaluate(folder / "all", questions, chat, 0.0)
    records, assessments, agreement, costs = [], [], [], []
    for at, (trial, loss) in enumerate(zip(done.trials, done.losses, strict=True)):
        [call], (answer, *votes) = trial.trace.calls, replies[at * (VOTES + 1) : (at + 1) * (VOTES + 1)]
        if said := call.assessment:
            task = "\n".join(f"{name}: {as_line(text)}" for name, text in trial.example.inputs.items())
            case = AnswerCase(call.site, task, as_line(call.output), said.reflection, said.stated)
            records.append(BankRecord(case, not loss, example=str(at)))
            assessments.append((said, call.confidence))
            agreement.append(fmean(normal(vote.value or "") == normal(answer.value) for vote in votes))
            costs.append(
                (ConfidenceReflector(chat).state(case).usage, said.usage, sum((v.usage for v in votes), Usage()))
            )
    outcomes, (stating, whole, voting) = [record.correct for record in records], zip(*costs, strict=True)
    print(f"{len(records)} answers, {fmean(outcomes):.1%} right")
    usages = [reply.usage for reply in replies[:: VOTES + 1]]
    print(f"an answer costs {fmean(usage.input_tokens + usage.output_tokens for usage in usages):.0f} tokens")
    print("| Confidence | AUROC | ECE | Right at 90% coverage (gain) | Extra tokens, in + out |")
    show("XConf", [confidence for _, confidence in assessments], outcomes, whole)
    show("Recall alone", [said.recall for said, _ in assessments], outcomes, stating)
    show(
        "Reflect alone",
        [said.stated if said.reflect is None else said.reflect for said, _ in assessments],
        outcomes,
        whole,
    )
    show("Stated", [said.stated for said, _ in assessments], outcomes, stating)
    show(f"Agreement of {VOTES} samples", agreement, outcomes, voting)
    if options.embedder:
        show(f"Recall with {options.embedder}", embedded(records, folder, options.embedder), outcomes, stating)
    controls = [ConfidenceRanking.of(shuffled(records, folder, seed), outcomes) for seed in range(SHUFFLES)]
    for name, measure in {
        "AUROC": ConfidenceRanking.auroc,
        "ECE": ConfidenceRanking.ece,
        "right": lambda r: r.accuracy_at(COVERAGE),
    }.items():
        each = [measure(control) for control in controls]
        print(f"Recall on shuffled outcomes, {name}: {fmean(each):.3f}, from {min(each):.3f} to {max(each):.3f}")
    print(evaluate(folder / "abstaining", questions, chat, done.figures["confidence"]["suggested"]["threshold"]))


def synthetic(count: int, seed: int) -> list[BankRecord]:
    """Tasks on 200 topics, each with words and a rate of success of its own."""
    fixed, rng = random.Random(0), random.Random(seed)
    words = ["".join(fixed.choices(string.ascii_lowercase, k=fixed.randint(3, 9))) for _ in range(5_000)]
    topics = [(fixed.sample(words, 12), fixed.random()) for _ in range(200)]
    records = []
    for own, rate in rng.choices(topics, k=count):
        task, doubt = " ".join(rng.sample(own, 6) + rng.sample(words, 6)), " ".join(rng.sample(words[:60], 6))
        stated = round(min(max(rng.gauss(rate, 0.3), 0), 1), 1)
        records.append(BankRecord(AnswerCase("Ask", task, "", doubt, stated), rng.random() < rate))
    return records


def scale(options: argparse.Namespace, folder: Path) -> None:
    bank, queries = Bank(folder / "bank.db"), synthetic(100, 1)
    records, started = synthetic(options.records, 2), time.process_time()
    for start in range(0, len(records), 1_000):
        bank.add(records[start : start + 1_000])
    print(f"{len(bank):,} records, added 1,000 at a time in {time.process_time() - started:.0f} CPU seconds")
    print(f"{bank.path.stat().st_size / len(bank):,.0f} bytes a record")
    seconds, found = [], []
    for limit in ({}, {"most_read": len(bank)}):
        started = time.process_time()
        found.append([bank.nearest(query.case, **limit) for query in queries])
        seconds.append((time.process_time() - started) / len(queries))
    print(
        f"a query takes {seconds[0] * 1000:.0f} ms of CPU, and {seconds[1] / seconds[0]:.1f} times that with every key"
    )
    print(
        f"it finds {fmean(len({*a} & {*b}) / len(b) for a, b in zip(*found, strict=True)):.1%} of the exact neighbours"
    )
    recalls = [
        [recall(q.case.stated, [(r.case.stated, r.correct) for r in own]) for q, own in zip(queries, side, strict=True)]
        for side in found
    ]
    print(f"Recall differs by {np.abs(np.subtract(*recalls)).mean():.3f} on average")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    answers, bank = commands.add_parser("answers"), commands.add_parser("bank")
    answers.add_argument("folder", type=Path)
    answers.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    answers.add_argument("--count", type=int, default=200, help="the size of a seeded sample")
    answers.add_argument("--embedder", help="measure Recall with this one too")
    answers.set_defaults(run=compare)
    bank.add_argument("--records", type=int, default=100_000)
    bank.set_defaults(run=scale)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.run(options, Path(folder))


if __name__ == "__main__":
    main()
