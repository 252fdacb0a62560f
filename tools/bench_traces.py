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
"""A step is decisive if resampling it moves accuracy by this much."""
LONGEST_GAP = 500
"""The most characters of a trace that may lie between one labelled step and the next."""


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
    """The traces of each split that has any, or of `only` that one."""
    splits = {
        "development": [trace for trace in traces if trace["problem_id"] in DEVELOPMENT],
        "held out": [trace for trace in traces if trace["problem_id"] not in DEVELOPMENT],
        "all": traces,
    }
    return {name: members for name, members in splits.items() if members and only in (None, name)}


@cache
def pruned(thinking, response, settings):
    return prune(thinking, settings, answer=response or "")


def cut(traces, count, options):
    """Print how many tokens go, and how often the answer stays."""
    for part, members in parts(traces, options.only).items():
        for name, settings in SETTINGS.items():
            texts = [pruned(trace["thinking"], trace["response"], settings).text for trace in members]
            before = [count(trace["thinking"]) for trace in members]
            after = [count(text) for text in texts]
            totals = f"{sum(before):,} -> {sum(after):,} tokens, {1 - sum(after) / sum(before):.1%} cut"
            print(f"{part}, {name}: {len(members)} traces, {totals}")
            shares_cut = [1 - new / old for old, new in zip(before, after, strict=True) if old]
            print(f"  the median trace loses {median(shares_cut):.1%}")
            for check in (names_answer, keeps_last_box, keeps_last_sentence):
                verdicts = [verdict for verdict in map(check, members, texts) if verdict is not None]
                print(f"  {check.__name__}: {sum(verdicts)} of {len(verdicts)}")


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
    """Align the labelled steps with ours. Their texts differ in their spaces, so they are matched without any."""
    cut_steps = set(range(len(result.steps))) - set(result.kept)
    review_steps = set()
    final_steps = set()
    for _, node in result.graph.nodes(data=True):
        if node["kind"] == "review":
            review_steps.update(node["steps"])
        if node.get("final"):
            final_steps.update(node["steps"])

    bare_steps = ["".join(step.split()) for step in result.steps]
    text = "".join(bare_steps)
    step_of_character = [index for index, step in enumerate(bare_steps) for _ in step]
    position = 0
    matched = []
    for label in labels:
        wanted = "".join(label["text"].split())
        start = text.find(wanted, position, position + len(wanted) + LONGEST_GAP)
        if not wanted or start < 0:
            continue
        position = start + len(wanted)
        steps = step_of_character[start:position]
        sentence = Sentence(
            label,
            tokens=count(label["text"]),
            cut=fmean(step in cut_steps for step in steps),
            review=fmean(step in review_steps for step in steps),
            final=fmean(step in final_steps for step in steps),
        )
        matched.append(sentence)
    return matched


def labels(traces, count, options):
    """Print how what we cut compares with the steps' labels, and with their measured importance."""
    known = {row["trace_id"]: row["steps"] for row in rows(options.folder / "step_labels.jsonl")}
    for part, members in parts([trace for trace in traces if trace["id"] in known], options.only).items():
        for name, settings in SETTINGS.items():
            each = [
                sentences(known[trace["id"]], pruned(trace["thinking"], trace["response"], settings), count)
                for trace in members
            ]
            total = sum(len(known[trace["id"]]) for trace in members)
            print(f"{part}, {name}: {len(members)} traces, {sum(map(len, each)):,} of {total:,} labelled steps matched")
            agreement([step for steps in each for step in steps])
            for measure in MEASURES:
                importance(each, measure)


def agreement(steps):
    """Print the precision and recall of our reviews, and of our cuts, against the steps labelled as review."""
    reviews = sum(step.is_review for step in steps)
    print(f"  {reviews / len(steps):.1%} of the steps are labelled as review")
    predictions = {
        "review": [step for step in steps if step.review > 0.5],
        "cut": [step for step in steps if step.cut > 0.5],
    }
    for name, chosen in predictions.items():
        hits = sum(step.is_review for step in chosen)
        print(f"  {name}: precision {hits / max(len(chosen), 1):.1%}, recall {hits / max(reviews, 1):.1%}")

    words = sum(step.words for step in steps)
    words_cut = sum(step.cut * step.words for step in steps)
    progress_cut = sum(step.cut * step.words for step in steps if not step.is_review)
    print(f"  {words_cut / words:.1%} of words cut, {progress_cut / (words_cut or 1):.1%} of them progress")

    decisive = [step for step in steps if abs(step.label["resampling_importance_accuracy"] or 0) >= DECISIVE]
    decisive_cut = sum(step.cut > 0.5 for step in decisive)
    print(f"  steps that move accuracy by {DECISIVE} or more: {decisive_cut} of {len(decisive)} cut")


def importance(traces, measure):
    """The share of the measure's absolute sum that goes, when each way cuts as many tokens as ours.

    `end` cuts the same share of every trace. The others are told how much we cut from each. `before the answer` is
    `matched end` held to our rule that the final answer stays.
    """
    rng = random.Random(0)
    whole = 0
    lost = {name: [] for name in ("ours", "random", "end", "matched end", "before the answer")}
    every = [step for steps in traces for step in steps]
    share = sum(step.cut * step.tokens for step in every) / sum(step.tokens for step in every)
    for steps in traces:
        sized = [(step.tokens, abs(step.label[measure] or 0)) for step in steps]
        budget = sum(step.cut * step.tokens for step in steps)
        lost["ours"].append(sum(step.cut * value for step, (_, value) in zip(steps, sized, strict=True)))
        lost["random"].append(fmean(removed(rng.sample(sized, len(sized)), budget) for _ in range(SHUFFLES)))
        lost["end"].append(removed(sized[::-1], share * sum(step.tokens for step in steps)))
        lost["matched end"].append(removed(sized[::-1], budget))
        others = [pair for step, pair in zip(steps, sized, strict=True) if step.final <= 0.5]
        lost["before the answer"].append(removed(others[::-1], budget))
        whole += sum(value for _, value in sized)
    ours = lost.pop("ours")
    print(f"  {measure}: ours {sum(ours) / whole:.1%}")
    for name, other in lost.items():
        low, high = mean_interval([(a - b) * len(traces) / whole for a, b in zip(ours, other, strict=True)]) or (0, 0)
        print(f"    {name} {sum(other) / whole:.1%}; ours less that, 95% interval: {low:+.1%} to {high:+.1%}")


def removed(sized, budget):
    """The importance lost by cutting `budget` tokens from these (tokens, importance) in order, the last in part."""
    total = 0
    for tokens, value in sized:
        if budget <= 0:
            break
        total += value * min(budget / tokens, 1)
        budget -= tokens
    return total


def speed(traces, count, options):
    """Print the time to prune and draw ever longer texts, which are real traces joined end to end."""
    sizes = list(accumulate(count(trace["thinking"]) for trace in traces))
    first = None  # the seconds for each token of the shortest text
    for wanted in (12_500, 25_000, 50_000, 100_000, 200_000, 400_000):
        number = next((n for n, size in enumerate(sizes, 1) if size >= wanted), len(sizes))
        text = "\n\n".join(trace["thinking"] for trace in traces[:number])
        seconds = []
        for _ in range(3):
            started = time.process_time()
            result = prune(text)
            draw(result)
            seconds.append(time.process_time() - started)
        rate = min(seconds) / sizes[number - 1]
        first = first or rate
        print(f"{sizes[number - 1]:,} tokens, {result.nodes:,} nodes: {min(seconds):.2f} CPU s ({rate / first:.2f}x)")


def model(traces, count, options):
    """Excerpts of five labelled steps around a trace's first self-check, since every step costs a call."""
    model_options = ModelOptions()
    excerpts = []
    for row in rows(options.folder / "step_labels.jsonl"):
        at = next((n for n, step in enumerate(row["steps"]) if n > 1 and "self_checking" in step["function_tags"]), 0)
        if at:
            excerpts.append(row["steps"][at - 2 : at + 3])
    excerpts = excerpts[: options.limit]
    for name, builder in (
        ("built-in", None),
        (options.model, ModelGraphBuilder(open_chat(options.model, Path(), model_options))),
    ):

        def work(steps, builder=builder):
            return prune(" ".join(step["text"] for step in steps), builder=builder)

        done = [(excerpts[position], result) for position, result in concurrently(work, excerpts, len(excerpts))]
        unplaced = sum(result.graph.graph.get("unplaced", 0) for _, result in done)
        print(f"{name}: {sum(len(result.steps) for _, result in done)} steps, {model_options.meter.calls} calls")
        print(f"  {unplaced} steps not placed, {sum(bool(result.failure) for _, result in done)} graphs failed")
        agreement([sentence for steps, result in done for sentence in sentences(steps, result, count)])


def main():
    benchmarks = {function.__name__: function for function in (cut, labels, speed, model)}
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
