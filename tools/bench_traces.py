"""Measures trace pruning on real traces. docs/methods/benchmarks.md has the figures and says where the data is from.

    python tools/bench_traces.py cut FOLDER          # tokens cut, and whether the answer stays
    python tools/bench_traces.py labels FOLDER       # against labelled steps and their measured importance
    python tools/bench_traces.py speed FOLDER        # time against length
    python tools/bench_traces.py model FOLDER --model hf:HuggingFaceTB/SmolLM2-135M-Instruct

FOLDER holds traces.jsonl and step_labels.jsonl.
"""

import argparse
import json
import random
import re
import time
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from statistics import fmean, median

from severa.learn.prune_traces.files import open_token_counter
from severa.learn.prune_traces.model_builder import ModelGraphBuilder
from severa.learn.prune_traces.picture import draw
from severa.learn.prune_traces.pruning import DEFAULTS, PAPER, prune
from severa.learn.prune_traces.steps import split_steps
from severa.models.meter import ModelOptions
from severa.models.registry import open_chat
from severa.rollouts.intervals import mean_interval
from severa.rollouts.threads import concurrently

# The built-in builder was written against these problems. The others were only measured: see the docs.
DEVELOPMENT = {
    *("math-330", "math-1591", "math-2236", "math-2238"),
    *("AIME2023II_P1", "AIME2023II_P1_mod", "Ice cream parlor"),
}
SETTINGS = {"default": DEFAULTS, "paper": PAPER}
REVIEW_TAGS = {"self_checking", "uncertainty_management"}
MEASURES = (
    "counterfactual_importance_kl",
    "counterfactual_importance_accuracy",
    "resampling_importance_accuracy",
    "forced_importance_accuracy",
)
SHUFFLES = 200
DECISIVE = 0.25


@dataclass(frozen=True)
class Sentence:
    """A labelled step, with the shares of its characters that we cut, and took for review and for the answer."""

    label: dict
    tokens: int
    cut: float
    review: float
    final: float

    @property
    def is_review(self):
        return bool(REVIEW_TAGS & set(self.label["function_tags"]))

    @property
    def words(self):
        return len(self.label["text"].split())


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def parts(traces, only):
    found = {
        "development": [trace for trace in traces if trace["problem_id"] in DEVELOPMENT],
        "held out": [trace for trace in traces if trace["problem_id"] not in DEVELOPMENT],
        "all": traces,
    }
    return {name: own for name, own in found.items() if own and only in (None, name)}


@cache
def pruned(thinking, response, settings):
    return prune(thinking, settings, answer=response or "")


def cut(traces, count, options):
    for part, own in parts(traces, options.only).items():
        for name, settings in SETTINGS.items():
            texts = [pruned(trace["thinking"], trace["response"], settings).text for trace in own]
            sizes = [(count(trace["thinking"]), count(text)) for trace, text in zip(own, texts, strict=True)]
            before, after = map(sum, zip(*sizes, strict=True))
            print(f"{part}, {name}: {len(own)} traces, {before:,} -> {after:,} tokens, {1 - after / before:.1%} cut")
            print(f"  the median trace loses {median(1 - b / a for a, b in sizes if a):.1%}")
            for check in (names_answer, keeps_last_box, keeps_last_sentence):
                found = [one for trace, text in zip(own, texts, strict=True) if (one := check(trace, text)) is not None]
                print(f"  {check.__name__}: {sum(found)} of {len(found)}")


def names_answer(trace, text):
    """Judged by the data's own record of the answer. None where the reasoning never names it."""
    answer = re.compile(rf"(?<!\d){re.escape(str(trace['answer']))}(?!\d)")
    return bool(answer.search(text)) if trace["answer"] and answer.search(trace["thinking"]) else None


def keeps_last_box(trace, text):
    boxes = [re.findall(r"\\boxed\{[^}]*\}", one)[-1:] for one in (trace["thinking"], text)]
    return boxes[0] == boxes[1] if boxes[0] else None


def keeps_last_sentence(trace, text):
    return text.endswith(split_steps(trace["thinking"])[-1]) if trace["thinking"] else None


def sentences(labels, result, count):
    """The labels' texts differ from the trace in their spaces, so they are matched without any."""
    reviews = {i for _, node in result.graph.nodes(data=True) if node["kind"] == "review" for i in node["steps"]}
    final = {i for _, node in result.graph.nodes(data=True) if node.get("final") for i in node["steps"]}
    bare, gone = ["".join(step.split()) for step in result.steps], set(range(len(result.steps))) - set(result.kept)
    owners = [index for index, step in enumerate(bare) for _ in step]
    text, reached, found = "".join(bare), 0, []
    for label in labels:
        own = "".join(label["text"].split())
        if own and (start := text.find(own, reached, reached + len(own) + 500)) >= 0:
            steps, reached = owners[start : start + len(own)], start + len(own)
            shares = (fmean(step in among for step in steps) for among in (gone, reviews, final))
            found.append(Sentence(label, count(label["text"]), *shares))
    return found


def labels(traces, count, options):
    known = {row["trace_id"]: row["steps"] for row in rows(options.folder / "step_labels.jsonl")}
    for part, own in parts([trace for trace in traces if trace["id"] in known], options.only).items():
        for name, settings in SETTINGS.items():
            each = [
                sentences(known[trace["id"]], pruned(trace["thinking"], trace["response"], settings), count)
                for trace in own
            ]
            total = sum(len(known[trace["id"]]) for trace in own)
            print(f"{part}, {name}: {len(own)} traces, {sum(map(len, each)):,} of {total:,} labelled steps matched")
            agreement([one for steps in each for one in steps])
            for measure in MEASURES:
                importance(each, measure)


def agreement(steps):
    reviews = sum(one.is_review for one in steps)
    print(f"  {reviews / len(steps):.1%} of the steps are labelled as review")
    for name, chosen in (("review", [s for s in steps if s.review > 0.5]), ("cut", [s for s in steps if s.cut > 0.5])):
        hits = sum(one.is_review for one in chosen)
        print(f"  {name}: precision {hits / max(len(chosen), 1):.1%}, recall {hits / max(reviews, 1):.1%}")
    gone = sum(one.cut * one.words for one in steps)
    progress = sum(one.cut * one.words for one in steps if not one.is_review)
    print(f"  {gone / sum(one.words for one in steps):.1%} of words cut, {progress / (gone or 1):.1%} of them progress")
    decisive = [one for one in steps if abs(one.label["resampling_importance_accuracy"] or 0) >= DECISIVE]
    print(
        f"  steps that move accuracy by {DECISIVE} or more: {sum(s.cut > 0.5 for s in decisive)} of {len(decisive)} cut"
    )


def importance(each, measure):
    """The share of the measure's absolute sum that goes, when each way cuts as many tokens as ours.

    `end` cuts the same share of every trace. The others are told how much we cut from each. `before the answer` is
    `matched end` held to our rule that the final answer stays.
    """
    rng, whole = random.Random(0), 0
    lost = {name: [] for name in ("ours", "random", "end", "matched end", "before the answer")}
    every = [one for steps in each for one in steps]
    share = sum(one.cut * one.tokens for one in every) / sum(one.tokens for one in every)
    for steps in each:
        sized = [(one.tokens, abs(one.label[measure] or 0)) for one in steps]
        budget = sum(one.cut * one.tokens for one in steps)
        lost["ours"].append(sum(one.cut * value for one, (_, value) in zip(steps, sized, strict=True)))
        lost["random"].append(fmean(removed(rng.sample(sized, len(sized)), budget) for _ in range(SHUFFLES)))
        lost["end"].append(removed(sized[::-1], share * sum(one.tokens for one in steps)))
        lost["matched end"].append(removed(sized[::-1], budget))
        others = [pair for one, pair in zip(steps, sized, strict=True) if one.final <= 0.5]
        lost["before the answer"].append(removed(others[::-1], budget))
        whole += sum(value for _, value in sized)
    ours = lost.pop("ours")
    print(f"  {measure}: ours {sum(ours) / whole:.1%}")
    for name, other in lost.items():
        low, high = mean_interval([(a - b) * len(each) / whole for a, b in zip(ours, other, strict=True)]) or (0, 0)
        print(f"    {name} {sum(other) / whole:.1%}; ours less that, 95% interval: {low:+.1%} to {high:+.1%}")


def removed(sized, budget):
    """Steps go in the order given, the last of them in part."""
    total = 0
    for tokens, value in sized:
        if budget <= 0:
            break
        total, budget = total + value * min(budget / tokens, 1), budget - tokens
    return total


def speed(traces, count, options):
    """Real traces are joined end to end."""
    sizes, first = list(accumulate(count(trace["thinking"]) for trace in traces)), None
    for wanted in (12_500, 25_000, 50_000, 100_000, 200_000, 400_000):
        number = next((n for n, size in enumerate(sizes, 1) if size >= wanted), len(sizes))
        text, seconds = "\n\n".join(trace["thinking"] for trace in traces[:number]), []
        for _ in range(3):
            started = time.process_time()
            draw(result := prune(text))
            seconds.append(time.process_time() - started)
        rate = min(seconds) / sizes[number - 1]
        first = first or rate
        print(f"{sizes[number - 1]:,} tokens, {result.nodes:,} nodes: {min(seconds):.2f} CPU s ({rate / first:.2f}x)")


def model(traces, count, options):
    """Excerpts of five labelled steps around a trace's first self-check, since every step costs a call."""
    excerpts, accounts = [], ModelOptions()
    for row in rows(options.folder / "step_labels.jsonl"):
        at = next((n for n, step in enumerate(row["steps"]) if n > 1 and "self_checking" in step["function_tags"]), 0)
        if at:
            excerpts.append(row["steps"][at - 2 : at + 3])
    excerpts = excerpts[: options.limit]
    for name, builder in (
        ("built-in", None),
        (options.model, ModelGraphBuilder(open_chat(options.model, Path(), accounts))),
    ):

        def work(steps, builder=builder):
            return prune(" ".join(step["text"] for step in steps), builder=builder)

        done = [(excerpts[position], result) for position, result in concurrently(work, excerpts, len(excerpts))]
        unplaced = sum(result.graph.graph.get("unplaced", 0) for _, result in done)
        print(f"{name}: {sum(len(result.steps) for _, result in done)} steps, {accounts.meter.calls} calls")
        print(f"  {unplaced} steps not placed, {sum(bool(result.failure) for _, result in done)} graphs failed")
        agreement([one for steps, result in done for one in sentences(steps, result, count)])


def main():
    benchmarks = {one.__name__: one for one in (cut, labels, speed, model)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--only", choices=["development", "held out", "all"])
    parser.add_argument("--model", default="hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--limit", type=int, default=6, help="excerpts for the model")
    options = parser.parse_args()
    benchmarks[options.benchmark](
        rows(options.folder / "traces.jsonl"), cache(open_token_counter(options.tokenizer)), options
    )


if __name__ == "__main__":
    main()
